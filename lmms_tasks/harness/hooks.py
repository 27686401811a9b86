"""Any single-turn `Benchmark` as the plain functions that lmms-eval's own tasks name in their YAML.

This is the form that is sent upstream. Judge calls block here, so `--process_docs_parallel` says how many run at once.
"""

import logging
import math
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import datasets

from judges import Judge
from judges.images import flatten
from lmms_tasks.benchmark import Benchmark
from lmms_tasks.grading import figures, grade_record, shortfall
from lmms_tasks.harness.chat import user_turn
from lmms_tasks.harness.loading import load_task
from lmms_tasks.harness.result import SampleResult, portable
from lmms_tasks.judging import judged, new_client
from lmms_tasks.metrics import FURTHER, Figures
from lmms_tasks.records import Record, Run, Sample, log_entry

Doc = Mapping[str, Any]
Graded = tuple[str, Record]

log = logging.getLogger(__name__)
_client = cache(new_client)


def process_docs(task: str, _placeholder: object) -> datasets.Dataset:
    benchmark, _ = _loaded(task)
    return datasets.Dataset.from_list([{"task": task, "position": n} for n in range(len(benchmark.samples))])


def doc_to_text(doc: Doc, lmms_eval_specific_kwargs: object = None) -> str:
    return _sample(doc).prompt


def doc_to_target(doc: Doc) -> str:
    return _sample(doc).target


def doc_to_visual(doc: Doc) -> list[Any]:
    picture = _sample(doc).picture
    return [] if picture is None else [flatten(picture())]


def doc_to_messages(doc: Doc, lmms_eval_specific_kwargs: object = None) -> list[dict[str, Any]]:
    return user_turn(doc_to_text(doc), doc_to_visual(doc), picture_first=_loaded(doc["task"])[0].picture_first)


def process_results(doc: Doc, results: Sequence[str]) -> SampleResult:
    benchmark, judge = _loaded(doc["task"])
    record = grade_record(benchmark, Record(_sample(doc), results[0], position=doc["position"]), judge)
    run = Run(benchmark.task, "", [], "", benchmark.prompts.fingerprint(), str(benchmark.last_known_data))
    names = [*_fixed_names(benchmark), FURTHER]
    return SampleResult(
        log_entry(judged(run, benchmark, judge), record), dict.fromkeys(names, (benchmark.task, portable(record)))
    )


def aggregate(metric: str, results: Sequence[Graded]) -> float | Figures:
    benchmark, records = _loaded(results[0][0])[0], [record for _, record in results]
    measured = figures(benchmark, records)
    if metric != FURTHER:
        return measured.get(metric, math.nan)
    if text := shortfall(benchmark.task, records, "the same command"):
        log.warning("%s", text)
    return {name: value for name, value in measured.items() if name not in _fixed_names(benchmark)}


@cache
def _fixed_names(benchmark: Benchmark) -> list[str]:
    return list(figures(benchmark, []))


@cache
def _loaded(task: str) -> tuple[Benchmark, Judge]:
    judged_later = any(argument.startswith(("--predict_only", "--launcher_args")) for argument in sys.argv)
    return load_task(task, _client, check_scoring=not judged_later)


def _sample(doc: Doc) -> Sample:
    return _loaded(doc["task"])[0].samples[int(doc["position"])]
