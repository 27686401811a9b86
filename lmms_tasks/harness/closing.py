"""What a run prints as it ends: a few rows of lmms-eval's table for each task, and then our summary."""

import math
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from lmms_tasks.core import settings
from lmms_tasks.core.metrics import slug
from lmms_tasks.core.output import percent, plain_text
from lmms_tasks.core.progress import in_dollars
from lmms_tasks.harness.evaluation import Evaluation
from lmms_tasks.harness.task import BenchmarkTask
from lmms_tasks.results.log_format import LOG_KEY

KEY = "lmms_tasks_closing"
"""Where the results keep what `noted` gives."""
MOST_ROWS = 10

Results = Mapping[str, Any]


def noted(results: Results, evaluation: Evaluation, *, is_on_the_command_line: bool) -> dict[str, Any]:
    """What the ending needs besides each task's summary. lmms-eval prints it from the results alone."""
    rows = {
        task.definition.name: _rows(task, results["results"].get(task.definition.name, {})) for task in evaluation.tasks
    }
    is_judged = not evaluation.predict_only and any(task.running.judge.model for task in evaluation.tasks)
    # A caller in Python may not have lmms-eval write anything.
    has_files = is_on_the_command_line or evaluation.output_folder
    return {
        "rows": rows,
        **({"judge_cost_usd": evaluation.judge_cost} if is_judged else {}),
        **({"next": _next_command(evaluation)} if has_files else {}),
    }


def with_few_rows(results: Results, column: str) -> Results:
    """For printing: of our tasks and their groups only the chosen metrics, each with its standard errors."""
    if KEY not in results:
        return results
    table = {}
    for name, row in results[column].items():
        chosen = _chosen(results, name)
        hidden = [] if chosen is None else [metric for metric in _metrics(row) if metric not in chosen]
        table[name] = {key: value for key, value in row.items() if key.partition(",")[0] not in hidden}
    return {**results, column: table}


def lines(results: Results) -> Iterator[str]:
    entries, closing = results.get(LOG_KEY, {}), results.get(KEY, {})
    for task, entry in entries.items():
        if "summary" in entry:
            yield plain_text(f"{task}: {', '.join(_findings(entry['summary'], entry))}")
    if "judge_cost_usd" in closing:
        yield f"The judge in this run: {in_dollars(closing['judge_cost_usd'])}."
    if any(entry.get("resumable") for entry in entries.values()):
        yield "This run has gaps. To pay for those alone, if the model is the same, put this before your command:"
        yield f"    {settings.RESUME.name}=1"
    if "next" in closing:
        yield plain_text(f"Next: {closing['next']}")


def _findings(summary: Mapping[str, Any], entry: Mapping[str, Any]) -> Iterator[str]:
    def shown(name: str) -> str:
        return f"{summary[name]:.{1 if summary['scale'] >= 100 else 3}f}"

    lacking = "withheld" if summary["coverage"] < 1 else "not measured"
    headline = f"{summary['metric']} {lacking if math.isnan(summary['value']) else shown('value')}"
    has_interval = not math.isnan(summary["value"] + summary["low"])
    yield f"{headline} (95%: {shown('low')} to {shown('high')})" if has_interval else headline
    if not math.isnan(summary.get("spread", math.nan)):
        yield f"spread between draws {shown('spread')}"
    yield f"coverage {percent(summary['coverage'])}"
    if summary["coverage"] < 1 and not math.isnan(summary["bound_low"]):
        yield f"with the unscored {shown('bound_low')} to {shown('bound_high')}"
    if summary.get("truncation_rate"):
        yield f"{100 * summary['truncation_rate']:.3g}% of the replies cut off"
    if failures := summary["failures"]:
        kind = max(failures, key=failures.get)
        yield f"commonest failure {kind} ({failures[kind]:,})"
    if entry["judge"]:
        yield f"judge {entry['judge']}"
    if not summary["departures"]:
        yield "the published measurement"
    else:
        first, *others = summary["departures"]
        yield f"not the published measurement ({first}{f'; {len(others)} more' if others else ''})"


def _next_command(evaluation: Evaluation) -> str:
    if evaluation.predict_only or not evaluation.output_path:
        return evaluation.finishing_command
    command = "report" if evaluation.output_folder else "table"
    return shlex.join(["lmms-tasks", command, str(evaluation.output_path)])


def _rows(task: BenchmarkTask, row: Mapping[str, Any]) -> list[str]:
    """The metrics to print: the headline, coverage and the user's own, and then others in the order of the YAML.

    Of a list that is too long, the figures of groups are left out, and those that say nothing in this run.
    """
    metrics, headline = _metrics(row), task.definition.benchmark.headline
    if len(metrics) <= MOST_ROWS:
        return list(metrics)
    labels = {label for each in task.unanswered for labels in each.sample.groups.values() for label in labels}
    of_groups = tuple(f"_{slug(label)}" for label in labels)

    def is_telling(metric: str) -> bool:
        value = metrics[metric]
        if not isinstance(value, int | float) or math.isnan(value) or metric.endswith(of_groups):
            return False
        if "_bound_" in metric:
            return bool(task.running.figures["coverage"] < 1)
        is_a_count_of_faults = metric.startswith("n_") or metric == "truncation_rate"
        return value > 0 if is_a_count_of_faults else not metric.endswith(("_ci_low", "_ci_high"))

    own = [metric for metric in metrics if metric not in task.metric_list.ours]
    listed = [metric for metric in task.metric_list.ours if metric in metrics and is_telling(metric)]
    return [metric for metric in dict.fromkeys([headline, "coverage", *own, *listed]) if metric in metrics][:MOST_ROWS]


def _metrics(row: Mapping[str, Any]) -> dict[str, Any]:
    """Those entries of a task's results that lmms-eval gives a row of its table, and not a column."""
    columns = ("_expected_accuracy", "_consensus_accuracy", "_internal_variance", "_consistency_rate")
    named = {key.partition(",")[0]: value for key, value in row.items() if "," in key}
    return {name: value for name, value in named.items() if "_stderr" not in name and not name.endswith(columns)}


def _chosen(results: Results, name: str) -> list[str] | None:
    """The metrics to print for a task or a group. None for a stock task, and for a group that contains one."""
    if name in results[KEY]["rows"]:
        return list(results[KEY]["rows"][name])
    members = [_chosen(results, member) for member in results["group_subtasks"].get(name, ()) if member != name]
    if not members or None in members:
        return None
    if len(pooled := _metrics(results["results"][name])) <= MOST_ROWS:
        return list(pooled)
    of_members = dict.fromkeys(metric for chosen in members for metric in chosen or ())
    return [metric for metric in of_members if metric in pooled][:MOST_ROWS]
