"""What the hooks in a benchmark's `utils.py` do. They learn their task from the doc, and give plain data."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from judges import Client, SetupError
from judges.client import Rehearsal
from lmms_tasks.core import catalog, layout, references
from lmms_tasks.core.benchmark import Benchmark, Doc
from lmms_tasks.core.checks import checked_judge, has_default_judge
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.parts import Data
from lmms_tasks.core.protocol import as_json, with_judge, with_protocol
from lmms_tasks.core.records import Record, Run, Sample
from lmms_tasks.core.task import Task
from lmms_tasks.harness import internals
from lmms_tasks.harness.handover import LOADED, TASK_COLUMN, Item, aggregate, decoded, loaded_in, with_items
from lmms_tasks.harness.registration import give_tasks_their_class
from lmms_tasks.results.log_format import log_entry

__all__ = ["Hooks", "Item", "aggregate", "framed", "process_results"]

_NOT_THE_RUNS_DOC = (
    f"In a run, our hooks need the `{TASK_COLUMN}` of the doc that the task gave, as it is. To change a doc, write "
    "{**doc, ...}. The task's metadata must name its benchmark."
)


class Hooks:
    """The work of a benchmark's hooks. `usual` is the task of a doc that names none."""

    def __init__(self, benchmark: type[Benchmark] | None = None, usual: str = "") -> None:
        self.benchmark, self._usual = benchmark, usual
        give_tasks_their_class()

    def sample(self, doc: Doc) -> Sample:
        return self._task_of(doc).sample(doc)

    def images(self, doc: Doc) -> list[Any]:
        """The sample's picture, if it has one: upright, in RGB, and white where it was transparent."""
        sample = self.sample(doc)
        if loaded := loaded_in(doc):
            return loaded.images(sample)
        return [decoded(sample.picture, sample.id)] if sample.picture else []

    def as_configured(self, doc: Doc) -> tuple[str, list[Any]] | None:
        """For a loaded task, what its `doc_to_text` and `doc_to_visual` give, which a YAML may have replaced."""
        return loaded.as_configured(doc) if (loaded := loaded_in(doc)) else None

    def grade(self, doc: Doc, responses: Sequence[str]) -> dict[str, Any]:
        task = self._task_of(doc)
        if (loaded := loaded_in(doc)) and loaded.grade:
            return loaded.grade(task.sample(doc), responses)
        if internals.callers().is_running:
            raise SetupError(_NOT_THE_RUNS_DOC)
        return _graded_by_hand(task, task.sample(doc), responses)

    def measure(self, items: Sequence[Item]) -> Any:
        return aggregate(items)

    def _task_of(self, doc: Doc) -> Task:
        """The task of a doc. For a plain name it is made anew each time, so that a changed setting counts at once."""
        if loaded := loaded_in(doc):
            return loaded.task
        if internals.callers().is_running:  # As in `process_docs`, or in a hook that has made a doc of its own.
            if doc.get(TASK_COLUMN) not in LOADED:
                raise SetupError(_NOT_THE_RUNS_DOC)
            return LOADED[doc[TASK_COLUMN]]
        if not (name := doc.get(TASK_COLUMN) or self._usual):
            raise SetupError(f"A doc must name its task, as in doc[{TASK_COLUMN!r}] = 'csvqa_en'.")
        kind = self.benchmark
        if kind and (file := references.file_of(kind).with_name(f"{name}.yaml")).exists():
            return Task(name, kind, layout.read_yaml(file)["metadata"])
        known = LOADED.get(name) or catalog.task_named(name)
        return Task(name, kind or known.kind, known.options.stated, own_data=known.own_data)


_OF_ANY_BENCHMARK = Hooks()


def framed(prompt: str, lmms_eval_specific_kwargs: Doc | None) -> str:
    """The prompt, between `pre_prompt` and `post_prompt`."""
    chosen = lmms_eval_specific_kwargs or {}
    return f"{chosen.get('pre_prompt') or ''}{prompt}{chosen.get('post_prompt') or ''}"


def process_results(doc: Doc, results: Sequence[str]) -> dict[str, Any]:
    """Grade a sample's responses, for any benchmark. Gives its `score`, its log entry, and an item for each metric."""
    return _OF_ANY_BENCHMARK.grade(doc, results)


def _graded_by_hand(task: Task, sample: Sample, responses: Sequence[str]) -> dict[str, Any]:
    records = [Record(sample, text or "", draw=draw) for draw, text in enumerate(responses)]
    judge = task.judge(_client_for(frozenset(os.environ.items())))
    Data.of(task).prepare()
    references.trust(task.reference)
    if has_default_judge(task, judge):
        # By hand there is no preflight. An answer that the rules decide needs none either.
        rehearsal = replace(judge, client=Rehearsal(judge.client))
        if any(task.grade(record, rehearsal).judgements for record in records):
            judge = checked_judge(task, judge)
    records = [task.grade(record, judge) for record in records]
    run = with_judge(with_protocol(Run(task.name, "", []), task, task.options.names), task, judge)
    return with_items(as_json(log_entry(run, records)), task.figures(records))


@lru_cache(maxsize=1)
def _client_for(_environment: object) -> Client:
    """The judges' client, kept for as long as the environment stays the same: a judge in process is slow to load."""
    return new_client()
