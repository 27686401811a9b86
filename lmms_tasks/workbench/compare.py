"""Whether one run is really better than another."""

from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.results.collection import Results, read_results, warn_once
from lmms_tasks.results.comparison import Comparison, decide
from lmms_tasks.results.figures import Result
from lmms_tasks.results.standing import Standing


def compare(a: Path | str, b: Path | str) -> dict[str, dict[str, Any]]:
    """For each task in both runs: B less A in its headline metric, on the samples that both have scored.

    A task's entry has `metric`, `verdict`, `pairs`, `a`, `b`, `difference`, `ci_low`, `ci_high`, `p_value`,
    `p_corrected`, and `why` there is no verdict where these would suggest one; the same for each group under
    `breakdowns`; for `a` and `b`, the `bounds` that the unscored samples leave and the `truncation_rate`; the samples
    whose verdict `flipped`; and `warnings`, whose kinds are in `caveats`.
    """
    both = read_results(a), read_results(b)
    first, second = _by_task(a, both[0]), _by_task(b, both[1])
    comparisons = {task: Comparison(first[task], second[task]) for task in first if task in second}
    left_out = [
        f"{', '.join(alone)}: left out, as only {path} has {'it' if len(alone) == 1 else 'them'}."
        for path, tasks in ((a, first), (b, second))
        if comparisons and (alone := [task for task in tasks if task not in comparisons])
    ]
    if not comparisons:
        if not len(first) == len(second) == len({_measure(each) for each in (*first.values(), *second.values())}) == 1:
            raise SetupError(f"{a} has {', '.join(first)} and {b} has {', '.join(second)}. Give two runs of one task.")
        comparisons = {" against ".join([*second, *first]): Comparison(*first.values(), *second.values())}  # Ablation.
    groups = {task: each.of_groups() for task, each in comparisons.items()}
    decide(each.overall for each in comparisons.values())
    decide(change for changes in groups.values() for change in changes.values())
    warn_once((task, caveat.text) for task, each in comparisons.items() for caveat in each.caveats)
    warn_once(("", text) for text in (*left_out, *both[0].left_out, *both[1].left_out))
    return {
        task: {
            "metric": each.first.metric,
            "lower_is_better": each.first.lower_is_better,
            "digits": Standing([each.first, each.second]).digits(each.first.metric),
            **each.overall.as_row(),
            "breakdowns": [
                {"group": ": ".join(group), **change.as_row()} for group, change in groups[task].items() if change.pairs
            ],
            "bounds": {"a": each.first.bounds(each.first.metric), "b": each.second.bounds(each.second.metric)},
            "truncation_rate": {"a": each.first.truncation_rate, "b": each.second.truncation_rate},
            "flipped": each.flipped(),
            "warnings": [caveat.text for caveat in each.caveats],
            "caveats": list(dict.fromkeys(caveat.kind for caveat in each.caveats)),
        }
        for task, each in comparisons.items()
    }


def _by_task(path: Path | str, results: Results) -> dict[str, Result]:
    if len(results.labels) > 1:
        raise SetupError(
            f"{path} holds answers of {', '.join(results.labels)}. Name the folder or file of one, "
            "or use `lmms-tasks table --base`."
        )
    return {task: result for task, runs in results.tables.items() for result in runs.values()}


def _measure(result: Result) -> tuple[str, str]:
    return result.task.benchmark.title if result.task else result.table, result.metric
