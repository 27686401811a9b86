"""Around lmms-eval's `evaluate`: the preflight before, and after it each task's protocol and what the run ends with."""

import inspect
import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lmms_eval import evaluator
from lmms_eval.evaluator_utils import get_task_list

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.credentials import without_credentials
from lmms_tasks.core.groups import some_of
from lmms_tasks.core.protocol import described
from lmms_tasks.core.records import Run
from lmms_tasks.core.task import log_account
from lmms_tasks.harness import closing, internals, leaks, preflight, ranks
from lmms_tasks.harness.evaluation import Evaluation
from lmms_tasks.harness.measurement import Measurement
from lmms_tasks.harness.task import BenchmarkTask
from lmms_tasks.results.checking import seal
from lmms_tasks.results.log_format import LOG_KEY, read_log_entry

Results = dict[str, Any]

_AWAITING_THEIR_FILES: list[Evaluation] = []

log = logging.getLogger(__name__)


def install() -> None:
    """Wrap lmms-eval's `evaluate` and its output. The results of a run without our tasks stay as they are."""
    leaks.install()
    internals.store_in_response_caches(without_credentials)
    internals.wrap(evaluator, "evaluate", _evaluate)
    if module := _printer_of_tables():
        internals.wrap(module, "make_table", _make_table)


def _printer_of_tables() -> object:
    """The module of lmms-eval's command line if that is what runs, else None."""
    module = internals.callers().command_line
    return module if hasattr(module, "make_table") else None


def _evaluate(stock: Callable[..., Results | None], *arguments: Any, **options: Any) -> Results | None:
    ranks.agree_on_loading()
    call = {**inspect.signature(stock).bind(*arguments, **options).arguments, **internals.callers().run_arguments}
    outputs = get_task_list(call["task_dict"])
    if not (ours := {each.task_name: each.task for each in outputs if isinstance(each.task, BenchmarkTask)}):
        return stock(*arguments, **options)
    evaluation = Evaluation.of(call)
    evaluation.has_other_answers = len(ours) < len(outputs)
    is_private = {name: task.definition.benchmark.private for name, task in ours.items()}
    leaks.guard(is_private, evaluation.tracker, evaluation.arguments)
    with ranks.together():
        measurements = [preflight.start(task, evaluation) for task in ours.values()]
    others = [each.task_name for each in outputs if each.task_name not in ours]
    if others and settings.SAMPLE.is_set and ranks.is_first_rank():
        log.info(
            "%s samples only the tasks of lmms-tasks. These run in full: %s.", settings.SAMPLE.name, some_of(others)
        )
    try:
        results = stock(*arguments, **options)
    finally:
        for each in measurements:
            each.grading.pool.cancel_waiting()  # A run that has ended must pay for nothing more.
    if judged := [each for each in measurements if each.judge.model]:
        log_account([each.task.name for each in judged], [each.judge for each in judged])
    if results is None:
        return None
    results[LOG_KEY] = {name: _entry(results, name, task) for name, task in sorted(ours.items())}
    results[closing.KEY] = closing.noted(results, evaluation, is_on_the_command_line=bool(_printer_of_tables()))
    _match_versions(results, ours)
    if _printer_of_tables():
        _AWAITING_THEIR_FILES.append(evaluation)
        internals.after_results_are_written(evaluation.tracker, evaluation.end)
    else:
        _end_in_python(evaluation, results)
    return results


def _end_in_python(evaluation: Evaluation, results: Results) -> None:
    internals.name_the_back_end(evaluation.tracker)
    try:
        evaluation.write_logs([_as_logged(results, task) for task in evaluation.tasks])
    except SetupError as error:
        log.warning("The scored samples are not saved. %s", error)
    else:
        if evaluation.output_folder:
            log.info("The scored samples are in %s", evaluation.output_folder)
    evaluation.end()
    evaluation.finish()
    for line in closing.lines(results):
        log.info("%s", line)


def _as_logged(results: Results, task: BenchmarkTask) -> Run:
    lines = {line["doc_id"]: line for line in results.get("samples", {}).get(task.definition.name, ())}.values()
    own_figures = next((line[LOG_KEY].get("own_figures", {}) for line in lines), dict[str, float]())
    records = [record for line in lines for record in read_log_entry(line, bytes)]
    return replace(task.running.run, records=records, own_figures=own_figures)


def _make_table(stock: Callable[..., str], results: Results, column: str = "results", **options: Any) -> str:
    while _AWAITING_THEIR_FILES:  # The command line prints its tables once it has written its files.
        _AWAITING_THEIR_FILES.pop(0).finish()
    table = stock(closing.with_few_rows(results, column), column, **options)
    is_last = column == "groups" or "groups" not in results
    return "\n".join([table, *closing.lines(results)]) if is_last else table


def _entry(results: Results, name: str, task: BenchmarkTask) -> dict[str, Any]:
    measurement, row = task.running, results["results"].get(name, {})
    for key in [key for key in row if "_stderr_stderr" in key]:
        del row[key]
    entry, headline = described(measurement.run), task.definition.benchmark.headline
    if records := _as_logged(results, task).records:
        entry |= seal(records)
    if measurement.has_gaps and measurement.evaluation.output_path:
        entry["resumable"] = True
    if measurement.evaluation.predict_only:
        return entry
    if "process_results" in task.changes or task.metric_list.theirs:
        numbers = {key.partition(",")[0]: value for key, value in row.items() if isinstance(value, int | float)}
        own = {metric: float(value) for metric, value in numbers.items() if "_stderr" not in metric}
        for sample in results.get("samples", {}).get(name, ()):
            sample[LOG_KEY]["own_figures"] = own
        if own.get(headline) != measurement.figures[headline]:
            return entry
    return {**entry, "summary": _summary(measurement)}


def _summary(measurement: Measurement) -> dict[str, Any]:
    benchmark, figures = measurement.task.benchmark, measurement.figures
    headline = benchmark.headline
    low, high = (math.nan if math.isnan(figures[headline]) else benchmark.scale * end for end in measurement.interval)
    more = {
        end: figures[key] for end in ("bound_low", "bound_high", "spread") if (key := f"{headline}_{end}") in figures
    }
    if figures["truncation_rate"] > 0:
        more["truncation_rate"] = figures["truncation_rate"]
    shown = {"metric": headline, "scale": benchmark.scale, "value": figures[headline], "low": low, "high": high}
    findings = {"failures": measurement.failures, "departures": measurement.departures}
    return {**shown, **more, "coverage": figures["coverage"], **findings}


def _match_versions(results: Results, ours: Mapping[str, Any]) -> None:
    """Turn our tasks' versions into texts if any other task's is one: a column in Weights & Biases has one type."""
    versions = results["versions"]
    groups = [group for group, tasks in results["group_subtasks"].items() if tasks and set(tasks) <= ours.keys()]
    if any(isinstance(version, str) for name, version in versions.items() if name not in (*ours, *groups)):
        versions.update({name: str(versions[name]) for name in (*ours, *groups) if name in versions})
