"""Grading while the model still answers."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from judges.client import Pool
from lmms_tasks.core.records import Record
from lmms_tasks.core.task import may_pass


@dataclass(slots=True)
class _Begun:
    record: Record
    outcome: Future[Record] | Record

    def drop_the_future(self, future: Future[Record]) -> None:
        """Once it is done. A future takes 2 KB, and there is one for each answer of the run."""
        if not (future.cancelled() or future.exception()):
            self.outcome = future.result()


class EarlyGrading:
    def __init__(self, grade: Callable[[Record], Record], workers: int) -> None:
        self._grade, self.pool = grade, Pool(workers)
        self._begun: dict[tuple[int, int], _Begun] = {}

    def begin(self, record: Record) -> None:
        future = self.pool.begin(lambda: self._grade(record))
        self._begun[record.position, record.draw] = begun = _Begun(record, future)
        future.add_done_callback(begun.drop_the_future)

    def graded(self, record: Record) -> Record:
        """The graded record: the early result for this very record, or else one that is made now.

        An early result is not used if the judge was down then, since it may be up again.
        """
        begun = self._begun.pop((record.position, record.draw), None)
        if begun is None or begun.record != record:
            return self._grade(record)
        if isinstance(outcome := begun.outcome, Future):
            return outcome.result()
        return self._grade(record) if may_pass(outcome) else outcome
