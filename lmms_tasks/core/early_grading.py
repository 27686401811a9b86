"""Grading while the model still answers."""

from collections.abc import Callable
from concurrent.futures import Future

from judges.client import Pool
from lmms_tasks.core.records import Record
from lmms_tasks.core.task import may_pass


class EarlyGrading:
    def __init__(self, grade: Callable[[Record], Record], workers: int) -> None:
        self._grade, self.pool = grade, Pool(workers)
        self._begun: dict[tuple[int, int], tuple[Record, Future[Record]]] = {}

    def begin(self, record: Record) -> None:
        self._begun[record.position, record.draw] = record, self.pool.begin(lambda: self._grade(record))

    def graded(self, record: Record) -> Record:
        """The graded record: the early result for this very record, or else one that is made now.

        An early result is not used if the judge was down then, since it may be up again.
        """
        begun, future = self._begun.pop((record.position, record.draw), (None, None))
        if future is None or begun != record:
            return self._grade(record)
        return self._grade(record) if future.done() and may_pass(future.result()) else future.result()
