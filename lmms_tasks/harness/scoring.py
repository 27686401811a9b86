"""From a task's answers to its figures: through the YAML's filters and its `process_results`, many docs at once."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lmms_eval.api.reasoning import parse_reasoning_tags_config, strip_reasoning_tags

from judges import Reason, Unscored
from lmms_tasks.core import settings
from lmms_tasks.core.published import departures
from lmms_tasks.core.records import Record, Run, Sample
from lmms_tasks.core.run_warnings import run_warnings
from lmms_tasks.episodes.dialogue import interrupted
from lmms_tasks.harness import internals, preflight
from lmms_tasks.harness.handover import is_item, with_items
from lmms_tasks.harness.ranks import gathered, is_first_rank
from lmms_tasks.results.intervals import extremes_over, score_interval, standard_error
from lmms_tasks.results.log_format import LOG_KEY, log_entry

if TYPE_CHECKING:
    from lmms_tasks.harness.task import BenchmarkTask

AFTER_GENERATION = ("filter_list", "reasoning_tags", "auto_strip_thinking")
"""The keys of a YAML that change a response before it is graded."""
_NOT_ASKED = Unscored(Reason.GENERATION_FAILED, "lmms-eval's token budget is spent")
_ITEM = object()

log = logging.getLogger(__name__)


def begin(task: "BenchmarkTask", record: Record) -> None:
    """Send an answer that has just come to the judge, unless something may yet change it."""
    if task.running.grades_early and _without_reasoning(task, record.response).strip() == record.response.strip():
        task.running.grading.begin(record)


def rows_of(task: "BenchmarkTask") -> dict[int, Any]:
    """Score the task, and give lmms-eval's result for each doc of this rank, by position. Every rank must call this."""
    measurement, evaluation = task.running, task.running.evaluation
    evaluation.save_answers(_ungraded_run)
    records = _filtered(task)
    if evaluation.predict_only:
        if is_first_rank():
            log.info("%s is not scored. To score it, run: %s", task.config.task, _finishing_command(task))
        measurement.figures = {"coverage": 0.0}
        results = [dict(measurement.figures) for _ in records]
    else:
        if preflight.judges_in_process(task.definition, measurement.judge) and evaluation.model_is_named:
            internals.shut_down(evaluation.lm)
        ungraded = dict(records)
        results = task.definition.until_judged(
            lambda position: _without_items(_processed(task, ungraded[position], records)),
            list(records),
            measurement.judge,
            lambda position, _: records[position],
            evaluation.progress,
        )
        evaluation.judge_cost = sum(gathered([evaluation.client.ledger.dollars]))
        _measure(task, gathered(_portable(record) for draws in records.values() for record in draws))
    return {position: _row(task, records[position], result) for position, result in zip(records, results, strict=True)}


def _answers(task: "BenchmarkTask") -> dict[int, list[Record]]:
    """This rank's unfiltered answers, by position."""
    answers = {}
    for request in task.instances or ():
        if not internals.is_padding(request):
            came, unanswered = task.running.answers.get(request.doc_id, {}), task.unanswered[request.doc_id]
            answers[request.doc_id] = [
                came.get(draw) or interrupted(replace(unanswered, draw=draw), _NOT_ASKED)
                for draw in range(request.repeats)
            ]
    return answers


def _filtered(task: "BenchmarkTask") -> dict[int, list[Record]]:
    """By position, the answers as the YAML's filters and the reasoning tags leave them."""
    answers, requests = _answers(task), task.instances or ()
    if not all(request.filtered_resps for request in requests):
        for request in requests:  # Padding has none, or has added to the last request's.
            request.resps = [each.response for each in answers.get(request.doc_id, ())] or [""] * request.repeats
        task.apply_stock_filters()
    filtered = {}
    for request in requests:
        ((name, left),) = request.filtered_resps.items()
        texts = left if isinstance(left, list) else [left]
        request.filtered_resps[name] = texts[0] if len(texts) == 1 else texts  # As lmms-eval logs a single one.
        if request.doc_id in answers:
            stripped = [_without_reasoning(task, text or "") for text in texts]
            filtered[request.doc_id] = _with_responses(answers[request.doc_id], stripped)
    return filtered


def _without_reasoning(task: "BenchmarkTask", text: Any) -> Any:
    flag = getattr(task.running.evaluation.arguments, "reasoning_tags", None)
    tags = parse_reasoning_tags_config(flag, task.config.reasoning_tags)
    return strip_reasoning_tags(text, tags) if tags and isinstance(text, str) else text


def _with_responses(answers: Sequence[Record], texts: Sequence[str]) -> list[Record]:
    """The records with the texts that a filter or a hook left, which may have chosen among the draws.

    A reply that never came stays marked as such.
    """
    if len(texts) != len(answers):
        failed = next((each for each in answers if each.interruption), None)
        by_text = {each.response.strip(): each for each in answers}
        answers = [failed or by_text.get(text.strip()) or replace(answers[0], cut_off=None) for text in texts]
    return [
        # lmms-eval strips a response, but the judge's cache and the token counts know it whole.
        replace(each, draw=draw, response=each.response if each.interruption or each.response.strip() == text else text)
        for draw, (each, text) in enumerate(zip(answers, texts, strict=True))
    ]


def _processed(task: "BenchmarkTask", answers: list[Record], graded: dict[int, list[Record]]) -> dict[str, Any]:
    """What `process_results` gives for one doc. The records that it has had graded are put into `graded`."""
    measurement, known, position = task.running, answers[0].sample, answers[0].position

    calls: list[tuple[dict[str, Any], list[Record]]] = []

    def grade(sample: Sample, responses: Sequence[str]) -> dict[str, Any]:
        sample = replace(sample, id=known.id, target=known.target, picture=known.picture)  # A hook may change the doc.
        records = [replace(each, sample=sample) for each in _with_responses(answers, responses)]
        graded[position] = list(map(measurement.grading.graded, records))
        calls.append((result := _result(task, graded[position]), graded[position]))
        return dict(result)

    texts = [each.response for each in answers]
    if known.fault:
        return grade(known, texts)
    with_media = getattr(measurement.evaluation.arguments, "process_with_media", True)
    doc = (task.eval_docs if with_media else task.eval_docs_no_media)[position]
    given = dict(task.call_process_results(task.named_in(doc, grade), [texts]))
    # A hook that grades several variants of a response means the one whose headline it returns.
    headline = task.definition.benchmark.headline
    for result, records in calls:
        if result.get(headline) == given.get(headline):
            graded[position] = records
    return given


def _without_items(result: Mapping[str, Any]) -> dict[str, Any]:
    """A result with `_ITEM` for each item of our metrics, and for its log entry, which `_row` makes anew.

    Kept for all docs until the figures are known, they would be a fifth of a run's memory.
    """
    return {
        name: _ITEM if name == LOG_KEY or (is_item(value) and value["metric"] == name) else value
        for name, value in result.items()
    }


def _result(task: "BenchmarkTask", records: Sequence[Record]) -> dict[str, Any]:
    """A sample's result for `process_results`. A user's aggregation, such as `mean`, gets the sample's own figure."""
    listed, spread = task.metric_list, f"{task.definition.benchmark.headline}_spread"
    own = task.definition.figures(records) if listed.theirs else {}
    theirs = {name: None if math.isnan(own.get(name, math.nan)) else own[name] for name in listed.theirs}
    ours = [name for name in listed.ours if len(records) > 1 or name != spread]
    return {**theirs, **with_items(log_entry(task.running.run, records), ours)}


def _measure(task: "BenchmarkTask", records: Sequence[Record]) -> None:
    """Work out the figures of all ranks' records, once."""
    measurement, definition, benchmark = task.running, task.definition, task.definition.benchmark
    measurement.note_gaps(record.grade.failure for record in records)
    figures: dict[str, Any] = definition.figures(records)
    error = benchmark.scale * standard_error(records)
    figures[f"{benchmark.headline}_stderr"] = "N/A" if math.isnan(error + figures[benchmark.headline]) else error
    measurement.figures = figures
    measurement.interval = score_interval(records, extremes_over(records, benchmark))
    measurement.departures = departures(replace(measurement.run, records=records), definition)
    measurement.failures = dict(Counter(sorted(filter(None, map(definition.failure_of, records)))).most_common())
    capped = not measurement.sent_instead.keys().isdisjoint(("max_tokens", "max_new_tokens"))
    text = run_warnings(definition.name, records, figures, _finishing_command(task), capped=capped)
    if text and is_first_rank():
        log.warning("%s", text)


def _row(task: "BenchmarkTask", records: Sequence[Record], result: Mapping[str, Any]) -> Any:
    """lmms-eval's row for a doc. Our metrics are computed by now, so their items give way to what the log shows."""
    headline, aggregations = task.definition.benchmark.headline, task.aggregation()
    verdict = ", ".join(record.grade.label or ("" if record.scored else "unscored") for record in records)
    values = {}
    for name, value in result.items():
        if value is not _ITEM or name == LOG_KEY:
            values[name] = value
        elif name in task.running.figures:
            values[name] = verdict if name == headline else ""
    metrics = {name: value for name, value in values.items() if name in aggregations and value is not None}
    # Weights & Biases looks for each name of the list in each sample.
    listed = dict.fromkeys(each["metric"] for each in task.config.metric_list if isinstance(each["metric"], str))
    return internals.Row(metrics, {**listed, **values, **log_entry(task.running.run, records)})


def _finishing_command(task: "BenchmarkTask") -> str:
    if task.episodes:
        return f"the same lmms-eval command, with {settings.RESUME.name}=1"
    return task.running.evaluation.finishing_command


def _ungraded_run(task: "BenchmarkTask") -> Run:
    """The run with the ungraded answers of all ranks."""
    run = task.running.run
    try:
        answers = _filtered(task)
    except Exception as error:
        log.warning("%s: a filter failed (%r), so its answers are saved as they came.", task.config.task, error)
        answers = _answers(task)
        changes = {key: how for key, how in run.protocol["changes"].items() if key not in AFTER_GENERATION}
        run = replace(run, protocol={**run.protocol, "changes": changes})
    return replace(run, records=gathered(_portable(record) for draws in answers.values() for record in draws))


def _portable(record: Record) -> Record:
    """A record that can be sent to another rank: without the judge's texts, and with a placeholder for its picture."""
    judgements = [replace(each, text="") for each in record.judgements]
    sample = replace(record.sample, picture=bytes if record.sample.picture else None)
    return replace(record, sample=sample, judgements=judgements)
