"""Whether one run is really better than another."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks import settings
from lmms_tasks.benchmark import Benchmark
from lmms_tasks.intervals import paired_difference
from lmms_tasks.metrics import grouped
from lmms_tasks.records import Record, Run
from lmms_tasks.runs import benchmark_of
from lmms_tasks.workbench.scoring import runs_of_one_model

Pair = tuple[Record, Record]

log = logging.getLogger(__name__)


def compare(a: Path | str, b: Path | str) -> dict[str, dict[str, Any]]:
    """For each task in both runs: B less A in its headline metric, on the samples that both have scored.

    A task's entry has `metric`, `pairs`, `a`, `b`, `difference`, `ci_low`, `ci_high` and `p_value`; the same for each
    group under `breakdowns`; the samples whose verdict `flipped`; and `warnings`.
    """
    first, second = ({benchmark_of(run).table: run for run in runs_of_one_model(path, None)} for path in (a, b))
    if not first.keys() & second.keys():
        raise SetupError(f"{a} has {', '.join(first)} and {b} has {', '.join(second)}. Give two runs of one task.")
    return {task: _compare(first[task], second[task]) for task in first if task in second}


def scored_pairs(first: Run, second: Run) -> list[Pair]:
    theirs = {record.sample.id: record for record in second.records if record.scored}
    return [
        (record, theirs[record.sample.id]) for record in first.records if record.scored and record.sample.id in theirs
    ]


def _compare(first: Run, second: Run) -> dict[str, Any]:
    benchmark = benchmark_of(first)
    pairs = scored_pairs(first, second)
    common = {record.sample.id for record in first.records} & {record.sample.id for record in second.records}
    warnings = _differences(first, second, len(common))
    if len(pairs) < len(common):
        warnings.append(f"{len(common) - len(pairs)} of {len(common)} samples are unscored in a run, and left out.")
    if len(pairs) < settings.MIN_COVERAGE.get() * len(common):
        warnings.append(f"That leaves too few to compare ({settings.MIN_COVERAGE.name}). Run `lmms-tasks score`.")
        pairs = []
    for warning in warnings:
        log.warning("%s: %s", benchmark.table, warning)
    partner = {mine.sample.id: theirs for mine, theirs in pairs}
    breakdowns = [
        {"group": f"{breakdown}: {label}", **_row(benchmark, [(mine, partner[mine.sample.id]) for mine in members])}
        for breakdown in dict.fromkeys(name for mine, _ in pairs for name in mine.sample.groups)
        for label, members in grouped((mine for mine, _ in pairs), breakdown).items()
    ]
    overall = {"metric": benchmark.headline, **_row(benchmark, pairs)}
    return {**overall, "breakdowns": breakdowns, "flipped": _flipped(pairs), "warnings": warnings}


def _row(benchmark: Benchmark, pairs: Sequence[Pair]) -> dict[str, float]:
    found = paired_difference([(mine.grade, theirs.grade) for mine, theirs in pairs])
    values = found.first, found.second, found.second - found.first, found.low, found.high
    scaled = dict(
        zip(("a", "b", "difference", "ci_low", "ci_high"), (benchmark.scale * v for v in values), strict=True)
    )
    return {"pairs": len(pairs), **scaled, "p_value": found.p_value}


def _flipped(pairs: Sequence[Pair]) -> list[dict[str, Any]]:
    """The largest changes first."""
    rows: list[dict[str, Any]] = [
        {
            "id": mine.sample.id,
            "a": mine.grade.label,
            "b": theirs.grade.label,
            "change": (theirs.grade.score or 0) - (mine.grade.score or 0),
        }
        for mine, theirs in pairs
    ]
    return sorted((row for row in rows if abs(row["change"]) > 1e-9), key=lambda row: -abs(row["change"]))


def _differences(first: Run, second: Run, common: int) -> list[str]:
    """What differs besides the model."""
    warnings = []
    snapshots = [
        {exchange.model for record in run.records for exchange in record.judgements if not exchange.failure}
        for run in (first, second)
    ]
    if first.judged_by != second.judged_by:
        warnings.append(f"The judges differ: {first.judged_by or 'none'} and {second.judged_by or 'none'}.")
    elif all(snapshots) and snapshots[0] != snapshots[1]:
        warnings.append(f"The judge's versions differ: {' and '.join(', '.join(sorted(each)) for each in snapshots)}.")
    if first.prompts != second.prompts:
        warnings.append("The prompts differ.")
    theirs = {record.sample.id: record.sample for record in second.records}
    changed = sum(
        (mine.prompt, mine.target) != (theirs[mine.id].prompt, theirs[mine.id].target)
        for mine in (record.sample for record in first.records)
        if mine.id in theirs
    )
    if changed:
        warnings.append(f"The data differ: {changed} samples have another question or reference.")
    if not len(first.records) == len(second.records) == common:
        warnings.append(
            f"The data differ: of {len(first.records)} and {len(second.records)} samples, {common} are shared."
        )
    return warnings
