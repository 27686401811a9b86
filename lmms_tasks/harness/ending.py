"""The end of a run: each task's protocol in the results, and one short line a task below lmms-eval's table."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lmms_eval import evaluator
from lmms_eval.evaluator_utils import get_task_list

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.output import percent, plain_text
from lmms_tasks.core.protocol import described
from lmms_tasks.core.records import Run
from lmms_tasks.core.task import log_account
from lmms_tasks.harness import internals, ranks
from lmms_tasks.harness.evaluation import Evaluation
from lmms_tasks.harness.running import RunningTask
from lmms_tasks.results.checking import seal
from lmms_tasks.results.log_format import LOG_KEY, read_log_entry

Results = dict[str, Any]

_AWAITING_THEIR_FILES: list[RunningTask] = []

log = logging.getLogger(__name__)


def install() -> None:
    """Both wrappers leave the results of a run without our tasks as they are."""
    internals.wrap(evaluator, "evaluate", _evaluate)
    if _prints_tables():
        internals.wrap(internals.command_line(), "make_table", _make_table)


def closing_lines(results: Results) -> Iterator[str]:
    for task, entry in results.get(LOG_KEY, {}).items():
        if not (summary := entry.get("summary")):
            continue
        digits = 1 if summary["scale"] >= 100 else 3
        value, low, high, least, most = (f"{summary[name]:.{digits}f}" for name in _SUMMARY)
        words = [f"{task}: {summary['metric']} {value}".replace(" nan", " withheld")]
        if not math.isnan(summary["value"] + summary["low"]):
            words[0] += f" (95%: {low} to {high})"
        if "spread" in summary:
            words.append(f"spread between draws {summary['spread']:.{digits}f}")
        words.append(f"coverage {percent(summary['coverage'])}")
        if summary["coverage"] < 1:
            words.append(f"with the unscored {least} to {most}")
        words += [f"judge {entry['judge']}"] if entry["judge"] else []
        unlike = "; ".join(summary["departures"])
        words.append(f"not the published measurement ({unlike})" if unlike else "the published measurement")
        yield plain_text(", ".join(words))
    if any(entry.get("resumable") for entry in results.get(LOG_KEY, {}).values()):
        yield "This run has gaps. To pay for those alone, if the model is the same, put this before your command:"
        yield f"    {settings.RESUME.name}=1"


_SUMMARY = ("value", "low", "high", "bound_low", "bound_high")


def _prints_tables() -> bool:
    return hasattr(internals.command_line(), "make_table")


def _evaluate(stock: Callable[..., Results | None], *arguments: Any, **options: Any) -> Results | None:
    ranks.agree_on_loading()
    outputs = get_task_list(options["task_dict"] if "task_dict" in options else arguments[1])
    ours = {output.task_name: output.task for output in outputs if hasattr(type(output.task), "running")}
    running = [task.running for task in ours.values()]
    for each in running:
        each.evaluation.has_other_answers = len(ours) < len(outputs)
    try:
        results = stock(*arguments, **options)
    finally:
        for each in running:
            each.grading.pool.cancel_waiting()  # A run that has ended must pay for nothing more.
            each.evaluation.close()
    for client in dict.fromkeys(each.judge.client for each in running):
        judged = [each for each in running if each.judge.client is client and each.judge.model]
        if judged:
            log_account([each.task.name for each in judged], [each.judge for each in judged])
    if results is None or not ours:
        return results
    results[LOG_KEY] = {name: _entry(results, name, task) for name, task in sorted(ours.items())}
    _match_versions(results, ours)
    evaluations = dict.fromkeys(each.evaluation for each in running)
    if _prints_tables():
        _AWAITING_THEIR_FILES.extend(running)
        for evaluation in evaluations:
            internals.after_results_are_written(evaluation.tracker, evaluation.end)
    else:
        for evaluation in evaluations:
            _end_in_python(evaluation, [each for each in running if each.evaluation is evaluation], results)
        for line in closing_lines(results):
            log.info("%s", line)
    return results


def _end_in_python(evaluation: Evaluation, running: Sequence[RunningTask], results: Results) -> None:
    internals.name_the_back_end(evaluation.tracker)
    evaluation.end()
    try:
        evaluation.write_logs([_as_logged(results, each) for each in running])
    except SetupError as error:
        log.warning("The scored samples are not saved, so the answers are kept. %s", error)
    else:
        evaluation.finish()
        if evaluation.output_folder:
            log.info("The scored samples are in %s", evaluation.output_folder)


def _as_logged(results: Results, running: RunningTask) -> Run:
    lines = {line["doc_id"]: line for line in results.get("samples", {}).get(running.task.name, ())}.values()
    own_figures = next((line[LOG_KEY].get("own_figures", {}) for line in lines), dict[str, float]())
    records = [record for line in lines for record in read_log_entry(line, bytes)]
    return replace(running.run, records=records, own_figures=own_figures)


def _make_table(stock: Callable[..., str], results: Results, column: str = "results", **options: Any) -> str:
    _finish()  # The command line prints its tables once it has written its files.
    table = stock(results, column, **options)
    is_last = column == "groups" or "groups" not in results
    return "\n".join([table, *closing_lines(results)]) if is_last else table


def _finish() -> None:
    ended, _AWAITING_THEIR_FILES[:] = list(_AWAITING_THEIR_FILES), []
    for evaluation in dict.fromkeys(each.evaluation for each in ended):
        tasks = [each.task.name for each in ended if each.evaluation is evaluation]
        if not evaluation.output_folder or all(map(evaluation.has_logged, tasks)):
            evaluation.finish()


def _entry(results: Results, name: str, task: Any) -> dict[str, Any]:
    running, row = task.running, results["results"].get(name, {})
    for key in [key for key in row if "_stderr_stderr" in key]:
        del row[key]
    entry, benchmark = described(running.run), running.task.benchmark
    if records := _as_logged(results, running).records:
        entry |= seal(records)
    if running.has_gaps and running.evaluation.output_path:
        entry["resumable"] = True
    if running.evaluation.predict_only:
        return entry
    if "process_results" in running.changes or running.metric_list.theirs:
        numbers = {key.partition(",")[0]: value for key, value in row.items() if isinstance(value, int | float)}
        own = {metric: float(value) for metric, value in numbers.items() if "_stderr" not in metric}
        for sample in results.get("samples", {}).get(name, ()):
            sample[LOG_KEY]["own_figures"] = own
        if own.get(benchmark.headline) != running.figures[benchmark.headline]:
            return entry
    return {**entry, "summary": _summary(benchmark, running.figures, task.interval) | {"departures": task.departures}}


def _summary(benchmark: Any, figures: Mapping[str, float], interval: tuple[float, float]) -> dict[str, Any]:
    headline = benchmark.headline
    low, high = (math.nan if math.isnan(figures[headline]) else benchmark.scale * end for end in interval)
    more = {
        end: figures[key] for end in ("bound_low", "bound_high", "spread") if (key := f"{headline}_{end}") in figures
    }
    shown = {"metric": headline, "scale": benchmark.scale, "value": figures[headline], "low": low, "high": high}
    return {**shown, **more, "coverage": figures["coverage"]}


def _match_versions(results: Results, ours: Mapping[str, Any]) -> None:
    """A table in Weights & Biases takes numbers or texts in a column, and stock tasks' versions are either."""
    versions = results["versions"]
    groups = [group for group, tasks in results["group_subtasks"].items() if tasks and set(tasks) <= ours.keys()]
    if any(isinstance(version, str) for name, version in versions.items() if name not in (*ours, *groups)):
        versions.update({name: str(versions[name]) for name in (*ours, *groups) if name in versions})
