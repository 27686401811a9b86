"""Playing many episodes at once, so that neither the model nor the environments wait for the other."""

import copy
import heapq
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from judges import Reason, Unscored
from judges.client import in_background
from judges.outcomes import Hopeless, TooLong
from lmms_tasks.episodes.episode import Episode
from lmms_tasks.episodes.journal import Reply

TRIES = 3
"""The tries for each reply, on top of the back end's own retries."""
_LEAST_WAIT_SECONDS = 0.5
_WAIT_SHARE = 0.25

log = logging.getLogger(__name__)


class Model(Protocol):
    calls_at_once: int
    batch_size: int

    def reply(self, prompts: Sequence[Any]) -> Sequence[Reply | Unscored]: ...

    def finish(self) -> None:
        """Called once after the last `reply`."""


def play(episodes: Sequence[Episode], model: Model, steps_at_once: int, on_end: Callable[[Episode], object]) -> None:
    """Bring each episode to its conclusion or its `failure`. A model that takes one call at a time gets this thread."""
    schedule = _Schedule(episodes, model, on_end)
    threads = [in_background(schedule.work) for _ in range(steps_at_once)]
    threads += [in_background(schedule.ask) for _ in range(min(model.calls_at_once, len(episodes)) - 1)]
    schedule.ask()
    for thread in threads:
        thread.result()
    model.finish()


class _Ticket(NamedTuple):
    """An episode's place in a queue. The smallest goes first."""

    failures: int
    """The failures of the request for its next reply, so that a retry comes late."""
    rank: int
    turns: int
    episode: int


class _Schedule:
    """Moves episodes between two queues, one for the model and one for the environments' steps.

    Earlier episodes go first, so that few are under way and prefixes stay cached.

    The last ones share a rank and move up turn by turn, or a few stragglers would keep all else waiting at the end.
    """

    def __init__(self, episodes: Sequence[Episode], model: Model, on_end: Callable[[Episode], object]) -> None:
        self._episodes, self._model, self._on_end = episodes, model, on_end
        self._lock = threading.RLock()
        self._job_waits, self._reply_waits = threading.Condition(self._lock), threading.Condition(self._lock)
        self._last_rank = max(0, len(episodes) - 2 * model.calls_at_once * model.batch_size)
        # A reply is acted on before later episodes are opened, so that the judge need not wait for them.
        self._to_step = [_Ticket(0, index, 0, index) for index in range(len(episodes))]
        self._to_ask: list[_Ticket] = []
        self._unfinished = len(episodes)
        self._stopped = not episodes

    def work(self) -> None:
        try:
            while ticket := self._next_step():
                self._step(ticket.episode)
        finally:
            self._stop()

    def ask(self) -> None:
        try:
            seconds = 0.0
            while batch := self._next_batch(max(_LEAST_WAIT_SECONDS, _WAIT_SHARE * seconds)):
                started = time.monotonic()
                self._ask(batch)
                seconds = time.monotonic() - started
        finally:
            self._stop()

    def _step(self, index: int) -> None:
        try:
            over = self._episodes[index].advance()
        except Exception as error:
            self._end(index, error)
            return
        if over:
            self._end(index)
        else:
            self._queue_for_reply(index, 0)

    def _ask(self, batch: list[_Ticket]) -> None:
        prompts: dict[tuple[int, int], object] = {}
        for failures, _, _, index in batch:
            try:
                prompts[failures, index] = self._episodes[index].prompt()
            except Exception as error:
                self._end(index, error)
        replies = self._model.reply(list(prompts.values())) if prompts else []
        for (failures, index), reply in zip(prompts, replies, strict=True):
            episode = self._episodes[index]
            if isinstance(reply, Reply):
                episode.receive(reply)
                self._queue_for_step(index)
            elif isinstance(reply, TooLong) and episode.lose_a_turn():
                self._queue_for_step(index)
            elif (
                reply.reason is Reason.GENERATION_FAILED
                and failures + 1 < TRIES
                and not isinstance(reply, Hopeless | TooLong)
            ):
                self._queue_for_reply(index, failures + 1)
            else:
                self._end(index, reply)

    def _next_step(self) -> _Ticket | None:
        with self._lock:
            self._job_waits.wait_for(lambda: self._stopped or self._to_step)
            return None if self._stopped else heapq.heappop(self._to_step)

    def _next_batch(self, patience: float) -> list[_Ticket]:
        """The next episodes to ask the model for.

        A small batch takes almost as long as a full one, so it waits up to `patience` seconds for steps that are under
        way.
        """
        size = self._model.batch_size
        with self._lock:
            self._reply_waits.wait_for(lambda: self._stopped or self._to_ask)
            self._reply_waits.wait_for(lambda: len(self._to_ask) >= min(size, self._unfinished), patience)
            batch: list[_Ticket] = []
            while self._to_ask and len(batch) < size and not self._stopped:
                if batch and self._to_ask[0].failures == TRIES - 1:
                    break  # A last try goes alone, since one request can sink its whole batch.
                batch.append(heapq.heappop(self._to_ask))
            return batch

    def _queue_for_step(self, index: int) -> None:
        with self._lock:
            heapq.heappush(self._to_step, self._ticket(index))
            self._job_waits.notify()

    def _queue_for_reply(self, index: int, failures: int) -> None:
        with self._lock:
            heapq.heappush(self._to_ask, self._ticket(index, failures))
            self._reply_waits.notify()

    def _ticket(self, index: int, failures: int = 0) -> _Ticket:
        return _Ticket(failures, min(index, self._last_rank), len(self._episodes[index].replies), index)

    def _end(self, index: int, error: Exception | None = None) -> None:
        episode = self._episodes[index]
        if isinstance(error, Unscored):
            episode.failure = copy.copy(error)  # A copy, without the frames of its traceback.
        elif error:
            log.error("An episode failed. This is a fault in lmms-tasks.", exc_info=error)
            episode.failure = Unscored(Reason.INTERNAL, repr(error))
        episode.close()
        self._on_end(episode)
        with self._lock:
            self._unfinished -= 1
            self._reply_waits.notify()
            if not self._unfinished:
                self._stop()

    def _stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._job_waits.notify_all()
            self._reply_waits.notify_all()
