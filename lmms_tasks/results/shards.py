"""Parts of one run, made with `--limit` and `--offset`, that lie in one folder or are given one label."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace

from judges import SetupError
from lmms_tasks.core.groups import collect, some_of
from lmms_tasks.core.protocol import differences
from lmms_tasks.core.records import Run
from lmms_tasks.results.figures import Result, result_of
from lmms_tasks.results.labels import Source
from lmms_tasks.results.reported import Reported

Found = tuple[Source, Result]


def with_shards_joined(found: Sequence[Found]) -> list[Found]:
    models = Counter(source for source, _ in {(source, result.run.model) for source, result in found})
    groups = collect(
        ((source.label, result.table, result.run.model if models[source] > 1 else None), (source, result))
        for source, result in found
    )
    return [each for group in groups.values() for each in ([_joined(group)] if _are_shards(group) else group)]


def _are_shards(group: Sequence[Found]) -> bool:
    """Whether results with one label are shards of one run.

    A labelled folder may instead hold a training's checkpoints, which all start at the same sample.
    """
    sources, starts = {source for source, _ in group}, {result.run.start for _, result in group}
    return bool(group[0][0].label) and all(result.task for _, result in group) and max(len(sources), len(starts)) > 1


def _joined(group: Sequence[Found]) -> Found:
    source = group[0][0]
    cure = f"They have one label, {source.label}: give each its own."
    remarks = dict.fromkeys(remark for _, result in group for remark in result.remarks)
    return source, replace(result_of(joined([result.run for _, result in group], cure)), remarks=list(remarks))


def joined(shards: Sequence[Run], cure: str) -> Run:
    """The shards joined into one run. If they do not form one, raise `SetupError`, with `cure` at its end."""
    runs = sorted(shards, key=lambda run: run.start)
    if len(by_weights := {weights: run for run in runs if (weights := run.protocol.get("weights"))}) > 1:
        raise _refusal(list(by_weights.values()), "They are of different weights or snapshots.", cure)
    first, owners = runs[0], dict[str, Run]()
    for run in runs:
        ids = dict.fromkeys(record.sample.id for record in run.records)
        if problem := _unfit(first, run):
            raise _refusal([first, run] if run is not first else runs[:2], problem, cure)
        if shared := [name for name in ids if name in owners]:
            raise _refusal([owners[shared[0]], run], f"They overlap in {some_of(shared)}.", cure)
        owners |= dict.fromkeys(ids, run)
    records = sorted((record for run in runs for record in run.records), key=lambda each: (each.position, each.draw))
    positions = {record.position for record in records}
    if lacking := [position for position in range(records[-1].position) if position not in positions]:
        raise SetupError(
            f"{first.path} and its fellow shards lack {len(lacking):,} of the samples, the first at --offset "
            f"{lacking[0]}. Run the missing shards. To read one shard alone, name its file."
        )
    return replace(first, records=records)


def require_whole(run: Run, places: Container[int], neighbours: Sequence[Reported]) -> None:
    """Stop if a results file of the run's folder, model and task tells of a shard that starts outside `places`."""
    if "sample" in run.protocol:
        return
    neighbours = [each for each in neighbours if "sample" not in each.run.protocol]
    if any(each.offset for each in neighbours) and (lost := [e.run for e in neighbours if e.offset not in places]):
        raise SetupError(
            f"{lost[-1].path} and {run.path} have different --offset, so neither is the whole run of {run.task}. Only "
            "shards of our tasks, made with --log_samples, can be joined. Name the one file that you mean."
        )


def _unfit(first: Run, other: Run) -> str:
    if not other.records:
        return "One has no usable sample log."
    if "sample" in other.protocol:
        return f"{other.path} is a random sample."
    if other.doubt:
        return f"{other.path}: {other.doubt}"
    if other.own_figures:
        return "Their figures come from your own hooks, which cannot be run again."
    if first.model != other.model:
        return f"They are of {first.model} and of {other.model}."
    same_data = first.protocol.get("samples") == other.protocol.get("samples")
    return " ".join(differences(first, other)) or ("" if same_data else "Their data differ.")


def _refusal(runs: Sequence[Run], problem: str, cure: str) -> SetupError:
    return SetupError(f"{' and '.join(str(run.path) for run in runs)} are not shards of one run. {problem} {cure}")
