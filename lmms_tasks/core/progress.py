"""One line of progress: answers, verdicts and dollars so far."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from judges import Client
from lmms_tasks.core.records import Record

ANSWERING, SCORING = "Answering", "Scoring"
SECONDS_BETWEEN_LINES = 30


class Progress:
    """Shows a run's line of progress: redrawn on a terminal, and in a log file at each stage and now and then."""

    def __init__(self, client: Client, *, whose: str = "", is_shown: bool = True) -> None:
        """`whose` names the part of the run that is counted, if that is not all of it."""
        self.answers_wanted = 0
        self._client, self._whose, self._is_shown = client, whose, is_shown
        self._answers = 0
        self._verdicts: set[tuple[str, str, int]] = set()
        self._lock = threading.RLock()
        self._stage, self._printed_at = "", -math.inf
        self._bar: Any = None

    @contextmanager
    def stage(self, name: str, steps: int) -> Iterator[Callable[[], None]]:
        """Show the line within the block. Call what this gives after each of the `steps`, for the time that is left."""
        from tqdm import tqdm

        with self._lock:
            if name != self._stage:
                self._stage, self._printed_at = name, -math.inf
            if self._is_shown and sys.stderr.isatty():
                form = "{desc}, {remaining} left"
                self._bar = tqdm(desc=self._line, total=steps, bar_format=form, leave=False, miniters=0, smoothing=0)
            self._show()
        try:
            yield lambda: self._show(steps_done=1)
        finally:
            with self._lock:
                if self._bar is not None:
                    self._bar.close()
                self._bar = None

    def count_answer(self) -> None:
        with self._lock:
            self._answers += 1

    def count_verdict(self, task: str, record: Record) -> Record:
        """Count a scored record, once however often it is graded, and return it."""
        with self._lock:
            if record.scored:
                self._verdicts.add((task, record.sample.id, record.draw))
            self._show()
        return record

    @property
    def _line(self) -> str:
        answers = f"{self._answers:,} of {self.answers_wanted:,} answers, " if self.answers_wanted else ""
        cost = in_dollars(self._client.ledger.dollars)
        return f"lmms-tasks: {self._stage}{self._whose}: {answers}{len(self._verdicts):,} verdicts, {cost}"

    def _show(self, steps_done: int = 0) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.set_description_str(self._line, refresh=False)
                self._bar.update(steps_done)
            elif self._is_due and self._is_shown and not sys.stderr.isatty():
                self._printed_at = time.monotonic()
                print(self._line, file=sys.stderr, flush=True)

    @property
    def _is_due(self) -> bool:
        return bool(self._stage) and time.monotonic() - self._printed_at >= SECONDS_BETWEEN_LINES


def in_dollars(cost: float) -> str:
    """A cost as text. NaN stands for a cost that is not known."""
    if math.isnan(cost):
        return "cost not known (set JUDGE_PRICE)"
    return "under $0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"
