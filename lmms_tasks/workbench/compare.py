"""Whether one run is really better than another, and why."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core.output import Rows, render
from lmms_tasks.files.writing import new_file, write_jsonl, write_text
from lmms_tasks.results.causes import OTHER
from lmms_tasks.results.collection import Results, read_results, warn_once
from lmms_tasks.results.comparison import Comparison
from lmms_tasks.results.figures import Result
from lmms_tasks.results.gate import UNDECIDED, Gate, gates_of
from lmms_tasks.results.pairs import RunPair
from lmms_tasks.results.standing import Standing
from lmms_tasks.workbench.samples import answer_columns, question_columns


def compare(
    a: Path | str, b: Path | str, *, output: Path | str | None = None, include_private: bool = False
) -> dict[str, dict[str, Any]]:
    """For each task in both runs: B less A in its headline metric, on the samples that both have scored.

    A task's entry has `metric`, `verdict`, `pairs`, `a`, `b`, `difference`, `ci_low`, `ci_high`, `p_value`,
    `p_corrected`, and `why` there is no verdict where these would suggest one; the same for each group under
    `breakdowns`; for `a` and `b`, the `bounds` that the unscored samples leave and the `truncation_rate`; the samples
    whose verdict `flipped`; and `warnings`, whose kinds are in `caveats`.

    `failures` splits the difference by kind of failure, `where` names the groups in which it lies, and `explanation`
    says both in words. `gate` has the `outcome` for `--fail-if-worse`: `worse`, `not worse` or `cannot tell`.

    Args:
        a: The earlier run, or the baseline.
        b: The later run.
        output: A new `.csv` or `.jsonl` file, for the questions whose score changed.
        include_private: Put the safety benchmarks' texts into that file. It is then readable by its owner alone.
    """
    return compared(a, b, output=output, include_private=include_private)[0]


def compared(
    a: Path | str, b: Path | str, *, output: Path | str | None, include_private: bool
) -> tuple[dict[str, dict[str, Any]], dict[str, Gate]]:
    """What `compare` gives, and the gate of each task of A's, also of those that B lacks."""
    file = None if output is None else new_file(output)
    if file and file.suffix.lower() not in (".csv", ".jsonl"):
        raise SetupError(f"The questions are saved as a table, so name it {file.stem}.csv or {file.stem}.jsonl.")
    both = read_results(a), read_results(b)
    first, second = _by_task(a, both[0]), _by_task(b, both[1])
    if both[0].labels == both[1].labels:  # A note must say which of the two it is about.
        first, second = _called(first, "A"), _called(second, "B")
    comparisons = {task: Comparison(first[task], second[task]) for task in first if task in second}
    left_out = [
        f"{', '.join(alone)}: left out, as only {path} has {'it' if len(alone) == 1 else 'them'}."
        for path, tasks in ((a, first), (b, second))
        if comparisons and (alone := [task for task in tasks if task not in comparisons])
    ]
    lacking = {task: Gate(UNDECIDED, f"{b} has no result of it.") for task in first if task not in second}
    if not comparisons:
        if not len(first) == len(second) == len({_measure(each) for each in (*first.values(), *second.values())}) == 1:
            raise SetupError(f"{a} has {', '.join(first)} and {b} has {', '.join(second)}. Give two runs of one task.")
        comparisons = {" against ".join([*second, *first]): Comparison(*first.values(), *second.values())}  # Ablation.
    pair = RunPair(comparisons)
    warn_once((task, caveat.text) for task, each in comparisons.items() for caveat in each.caveats)
    warn_once(("", text) for text in (*left_out, *both[0].left_out, *both[1].left_out))
    if file:
        is_private = include_private and any(each.first.is_private for each in comparisons.values())
        rows = [row for task, each in comparisons.items() for row in _changed(task, each, include_private)]
        _save(file, rows, private=is_private)
    gates = gates_of(pair)
    return {task: _entry(pair, task, gates) for task in comparisons}, gates | lacking


def _entry(pair: RunPair, task: str, gates: Mapping[str, Gate]) -> dict[str, Any]:
    comparison, split = pair.comparisons[task], pair.splits[task]
    first, second = comparison.first, comparison.second
    digits = Standing([first, second]).digits(first.metric)
    failures = [
        {"kind": cause.kind, "difference": cause.difference, "worse": worse, "better": better}
        | {"beyond_noise": cause in split.named and cause.kind != OTHER}
        for cause in split.kinds
        for worse, better in [split.counts(cause)]
    ]
    return {
        "metric": first.metric,
        "lower_is_better": first.lower_is_better,
        "digits": digits,
        **comparison.overall.as_row(),
        "explanation": pair.explanation(task, digits),
        "failures": failures,
        "where": [": ".join(group) for group in pair.places(task)],
        "gate": asdict(gates[task]),
        "breakdowns": [
            {"group": ": ".join(group), **change.as_row()}
            for group, change in pair.groups[task].items()
            if change.pairs
        ],
        "bounds": {"a": first.bounds(first.metric), "b": second.bounds(second.metric)},
        "truncation_rate": {"a": first.truncation_rate, "b": second.truncation_rate},
        "flipped": comparison.flipped(),
        "warnings": [caveat.text for caveat in comparison.caveats],
        "caveats": list(dict.fromkeys(caveat.kind for caveat in comparison.caveats)),
    }


def _changed(task: str, comparison: Comparison, include_private: bool) -> Iterator[dict[str, Any]]:
    """A row for each question whose score changed, or under `--repeats` for each of its draws."""
    sides = {"a": comparison.first, "b": comparison.second}
    for flip in comparison.flipped():
        is_better = (flip["change"] < 0) == comparison.first.lower_is_better
        draws = {side: {each.draw: each for each in result.draws[flip["id"]]} for side, result in sides.items()}
        question = question_columns(comparison.first, next(iter(draws["a"].values())), include_private)
        for draw in sorted({*draws["a"], *draws["b"]}):
            row = {"task": task, "id": flip["id"], "draw": draw, "change": "better" if is_better else "worse"}
            row |= question
            for side in (side for side in sides if draw in draws[side]):
                answer = answer_columns(sides[side], draws[side][draw], include_private)
                row |= {f"{name}_{side}": value for name, value in answer.items()}
            yield row


def _save(file: Path, rows: Rows, *, private: bool) -> None:
    if file.suffix.lower() == ".jsonl":
        write_jsonl(file, rows, private=private)
    else:  # The mark at its start tells Excel that it is UTF-8.
        table = render(rows, "csv") if rows else "task,id,draw,change"  # pandas refuses a file without a heading.
        write_text(file, f"\ufeff{table}\n", private=private)


def _by_task(path: Path | str, results: Results) -> dict[str, Result]:
    if len(results.labels) > 1:
        raise SetupError(
            f"{path} holds answers of {', '.join(results.labels)}. Name the folder or file of one, "
            "or use `lmms-tasks table --base`."
        )
    return {task: result for task, runs in results.tables.items() for result in runs.values()}


def _called(results: Mapping[str, Result], side: str) -> dict[str, Result]:
    return {
        task: replace(each, run=replace(each.run, model=f"{each.label} ({side})")) for task, each in results.items()
    }


def _measure(result: Result) -> tuple[str, str]:
    return result.task.benchmark.title if result.task else result.table, result.metric
