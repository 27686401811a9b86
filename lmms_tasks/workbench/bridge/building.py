"""Making a bridge from answers that both judges scored."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core.catalog import table_of, task_of
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.metrics import mean
from lmms_tasks.core.records import Run
from lmms_tasks.files.writing import new_file
from lmms_tasks.results.finding import by_table
from lmms_tasks.workbench.bridge.answers import Answers
from lmms_tasks.workbench.bridge.fit import LEAST_MODELS, fitted
from lmms_tasks.workbench.bridge.stored import Bridge, Judging, write_bridges
from lmms_tasks.workbench.estimate import estimate_run
from lmms_tasks.workbench.score import rescore
from lmms_tasks.workbench.scorings import Couple, couples_of, read_scorings, same_answers, sampled, shared_coverage

DEFAULT_SAMPLE = 100
LEAST_PAIRS = 10

log = logging.getLogger(__name__)


def bridge(
    old: Path | str,
    new: Path | str | None = None,
    *,
    output: Path | str,
    judge: str | None = None,
    sample: int = DEFAULT_SAMPLE,
    seed: int = 0,
    before_paying: Callable[[], object] | None = None,
) -> dict[str, dict[str, Any]]:
    """Write a file that puts the new judge's scores on the old one's scale, and return its quality for each task.

    `error` is how far it is off for a model that it was not fitted on, and `raw_error` how far the raw score is.

    Args:
        old: Several models' runs or official files, scored by the old judge.
        new: The same answers, scored by the new judge. Without it, a sample of `old` is judged again.
        output: A new file.
        judge: The new judge for that sample, in place of the one in the settings.
        sample: How many questions to judge again. Every model is judged on the same ones.
        seed: For drawing them.
        before_paying: Called once the cost is logged. It may raise.
    """
    output = new_file(output)
    if new and (judge or not Path(new).exists()):
        raise SetupError(f"Give either a folder of the new judge's scorings, which {new} must be, or --judge.")
    firsts, seconds = read_scorings(old, new)
    tables = _with_enough_models([run for run in firsts if task_of(run).benchmark.published_judge], old)
    if new:
        coupled = [couples_of(runs, seconds) for runs in tables]
    else:
        coupled = _judged_again([sampled(runs, sample, seed) for runs in tables], judge, before_paying)
    if not (made := [_made(couples) for couples in coupled if couples]):
        raise SetupError(f"{old} and {new} share no task and model. Give two scorings of the same answers.")
    write_bridges(output, [each for each, _ in made])
    log.info("The bridge is in %s", output)
    return {each.task: quality for each, quality in made}


def _with_enough_models(runs: Sequence[Run], path: Path | str) -> list[list[Run]]:
    """The runs by task, for the tasks with enough models. A baseline's run against itself does not count."""
    tables = by_table([run for run in runs if not (run.official and run.model == Judging.of(run).baseline)])
    if not (enough := [own for own in tables if len(own) >= LEAST_MODELS]):
        raise SetupError(f"A bridge needs {LEAST_MODELS} or more models' runs of one judged task. {path} has fewer.")
    for own in tables:
        if len(own) < LEAST_MODELS:
            log.warning("%s is left out, as it has fewer than %d models.", own[0].task, LEAST_MODELS)
        else:
            _sole_judging(own)
    return enough


def _judged_again(
    tables: Sequence[Sequence[Run]], judge: str | None, before_paying: Callable[[], object] | None
) -> list[list[Couple]]:
    client, counted = new_client(), set[str]()
    costs = [(run, estimate_run(run, client, judge, False, counted)) for runs in tables for run in runs]
    if judge is None and (same := [run.judge for run, cost in costs if cost["judge"] == run.judge]):
        raise SetupError(f"{same[0]} is the old judge. Name the new one with --judge.")
    calls, least, most = (sum(float(cost[key]) for _, cost in costs) for key in ("calls", "cost_usd", "cost_usd_max"))
    price = "an unknown price" if math.isnan(most) else f"about ${least:,.2f}"
    if most > least:
        price += f" to ${most:,.2f}"
    answers = sum(len(run.records) for run, _ in costs)
    log.info("Judging %d answers again takes %d calls or more, at %s.", answers, calls, price)
    if calls and before_paying:
        before_paying()
    return [[(run, rescore(run, client, judge)) for run in runs] for runs in tables]


def _made(couples: Sequence[Couple]) -> tuple[Bridge, dict[str, Any]]:
    task, benchmark = table_of(couples[0][0].task), task_of(couples[0][0]).benchmark
    old, new = (_sole_judging(side) for side in zip(*couples, strict=True))
    if old.baseline != new.baseline:
        raise SetupError(f"{task}: the baselines are {old.baseline} and {new.baseline}. Score against one.")
    paired = [(couple, pairs) for couple in couples if len(pairs := same_answers(*couple)) >= LEAST_PAIRS]
    if len(paired) < LEAST_MODELS:
        raise SetupError(
            f"{task}: a bridge needs {LEAST_MODELS} models with {LEAST_PAIRS} answers each that both judges scored, "
            f"and there are {len(paired)}. Add models or questions, or finish the scoring."
        )
    records = [record for _, pairs in paired for pair in pairs for record in pair]
    if any(math.isnan(record.grade.score or 0) for record in records):
        raise SetupError(f"{task}: these runs have no {benchmark.headline}. Score them in full.")
    count = len(records) // 2
    shared_coverage(couples)
    before, after = (
        [Answers.of(couple[side], [pair[side] for pair in pairs]) for couple, pairs in paired] for side in (0, 1)
    )
    ends = [grade.score or 0 for record in records for grade in benchmark.extremes(record.sample)]
    fit, left_out = fitted(before, after, min(ends), max(ends))
    scale = benchmark.scale
    rows: list[dict[str, Any]] = [
        {"model": run.model, "pairs": len(pairs), "old": scale * a.score, "new": scale * b.score}
        | {"estimate_left_out": scale * float(estimate)}
        for ((run, _), pairs), a, b, estimate in zip(paired, before, after, left_out, strict=True)
    ]
    raw_error, error = (mean(abs(row[name] - row["old"]) for row in rows) for name in ("new", "estimate_left_out"))
    scores, lengths = [row["new"] for row in rows], [float(each.lengths.mean()) for each in after]
    ranges = [(min(values), max(values)) for values in (scores, lengths)]
    made = Bridge(task, old, new, len(rows), count, raw_error, error, ranges[0], ranges[1], fit)
    if not made.helps:
        log.warning(
            "%s: this bridge does not help. It is off by %.3g, and the raw score by %.3g.", task, error, raw_error
        )
    summary = {"old_judge": old.judge, "new_judge": new.judge, "metric": benchmark.headline, "pairs": count}
    summary["method"] = "regression" if fit.trust else "offset"
    return made, summary | {"raw_error": raw_error, "error": error, "helps": made.helps, "models": rows}


def _sole_judging(runs: Sequence[Run]) -> Judging:
    first, *others = map(Judging.of, runs)
    for run, other in zip(runs[1:], others, strict=True):
        if difference := next(first.differences(other), None):
            raise SetupError(f"{run.path} has {difference}, unlike {runs[0].path}. Give runs that were judged alike.")
    return first
