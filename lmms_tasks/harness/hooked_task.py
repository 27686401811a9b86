"""A task as its hooks see it, and what they give lmms-eval."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakValueDictionary

from judges import Client, Judge, Reason
from judges.client import Rehearsal
from judges.images import BadImage, flatten
from judges.outcomes import Hopeless
from lmms_tasks.core import references
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.checks import checked_judge, has_default_judge
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.parts import Data
from lmms_tasks.core.protocol import with_judge, with_protocol
from lmms_tasks.core.records import Picture, Record, Run, Sample
from lmms_tasks.core.task import Task
from lmms_tasks.results.log_format import log_entry

TASK_COLUMN = "lmms_task"
"""Names a loaded doc's task, for hooks that are called by hand."""

TOLD: ContextVar["HookedTask | None"] = ContextVar("task", default=None)
_RUNNING: "WeakValueDictionary[str, HookedTask]" = WeakValueDictionary()
LOADED: dict[str, Task] = {}


class Item(str):
    """What `process_results` gives a metric: a sample's graded responses. A log shows the headline's as its verdict."""

    metric: str
    task: "HookedTask"
    records: Sequence[Record]


class Result(dict[str, Any]):
    """lmms-eval logs all of a sample's result, and makes a row in its table of each key that `items` gives."""

    def __init__(self, aggregated: Mapping[str, Any], logged: Mapping[str, Any]) -> None:
        super().__init__({**logged, **aggregated})
        self._aggregated = aggregated

    def items(self) -> Any:
        return self._aggregated.items()


class HookedTask:
    """Enough for hooks that are called by hand. Within a run, `RunningTask` adds what only the run knows."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __reduce__(self) -> tuple[Any, ...]:
        """Items travel to the first rank, which has the same task."""
        return _found_again, (self.task.name, self.task.reference, self.task.options.stated)

    @cached_property
    def judge(self) -> Judge:
        return self.task.judge(_client_for(frozenset(os.environ.items())))

    @cached_property
    def run(self) -> Run:
        """What the log says of each sample's run."""
        task = self.task
        return with_judge(with_protocol(Run(task.name, "", []), task, task.options.names), task, self.judge)

    def sample(self, doc: Doc) -> Sample:
        return self.task.sample(doc)

    def images(self, doc: Doc) -> list[Any]:
        return [decoded(sample.picture, sample.id)] if (sample := self.sample(doc)).picture else []

    def as_configured(self, doc: Doc) -> tuple[str, list[Any]] | None:
        return None

    def graded(self, doc: Doc, responses: Sequence[str]) -> list[Record]:
        sample, task = self.sample(doc), self.task
        records = [Record(sample, text or "", draw=n) for n, text in enumerate(responses)]
        Data.of(task).prepare()
        if has_default_judge(task, self.judge):
            # By hand there is no preflight. An answer that the rules decide needs none either.
            rehearsal = replace(self.judge, client=Rehearsal(self.judge.client))
            if any(task.grade(record, rehearsal).judgements for record in records):
                self.judge = checked_judge(task, self.judge)
        return [task.grade(record, self.judge) for record in records]

    def result(self, records: Sequence[Record]) -> Result:
        return Result(self.items(list(self.figures_of(records)), records), log_entry(self.run, records))

    def items(self, metrics: Sequence[str], records: Sequence[Record]) -> dict[str, Any]:
        verdict = ", ".join(record.grade.label or ("" if record.scored else "unscored") for record in records)
        items = {name: Item(verdict if name == self.task.benchmark.headline else "") for name in metrics}
        carried = list(map(portable, records))
        for name, item in items.items():
            item.metric, item.task, item.records = name, self, carried
        return items

    def figures_of(self, records: Sequence[Record]) -> Mapping[str, Any]:
        return self.task.figures(records)

    def note_as_loaded(self) -> None:
        _RUNNING[self.task.name], LOADED[self.task.name] = self, self.task

    @contextmanager
    def telling_the_hooks(self) -> Iterator[None]:
        token = TOLD.set(self)
        try:
            yield
        finally:
            TOLD.reset(token)


def aggregate(results: Sequence[Item]) -> Any:
    """The aggregation of every metric: a figure of all samples together."""
    if not results:
        return math.nan
    records = [record for item in results for record in item.records]
    return results[0].task.figures_of(records).get(results[0].metric, math.nan)


def decoded(picture: Picture, sample_id: str) -> Any:
    try:
        return flatten(picture())
    except (BadImage, OSError, ValueError) as error:  # Only its header was checked at the start.
        raise Hopeless(Reason.BAD_DATA, f"the image of {sample_id} could not be shown: {error}") from None


def portable(record: Record) -> Record:
    """What the figures and the closing line need of a record, for sending to another rank."""
    judgements = [replace(each, text="") for each in record.judgements]
    return replace(record, sample=replace(record.sample, picture=None), judgements=judgements)


def _found_again(name: str, reference: str, stated: Mapping[str, Any]) -> HookedTask:
    return _RUNNING.get(name) or HookedTask(Task(name, references.load(reference), stated))


@lru_cache(maxsize=1)
def _client_for(_environment: object) -> Client:
    """One for as long as the settings stay, since a judge in process takes long to load."""
    return new_client()
