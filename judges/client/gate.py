"""Admission to a remote service: how many calls at once, when to try again, and when to stop."""

import logging
import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from judges.outcomes import Reason, Unscored

T = TypeVar("T")

FIRST_WAIT = 0.5
LONGEST_BACKOFF = 30.0
LONGEST_RETRY_AFTER = 120.0
GROWTH_PER_SUCCESS = 0.25
# Seconds, for each retry allowed, for which a service may throttle everything. Five outlast a limit per minute.
QUIET_SPELL = 25.0
# So many calls that used up their retries, with no success since they began, mean that the service is down.
PATIENCE = 8
# Seconds for which calls to a service that is down fail at once. Then it is tried again.
CLOSED_FOR = 10.0

log = logging.getLogger(__name__)


class Transient(Unscored):
    """A failure that waiting may cure.

    `throttled` means that the service asked for fewer calls. `timed_out` means that it was too slow, which is a reason
    to slow down too. `wait` is the number of seconds that it asked to wait.
    """

    def __init__(
        self,
        reason: Reason,
        detail: str,
        *,
        wait: float | None = None,
        throttled: bool = False,
        timed_out: bool = False,
    ) -> None:
        super().__init__(reason, detail)
        self.wait = wait
        self.throttled = throttled
        self.timed_out = timed_out


class Fatal(Unscored):
    """Trouble that every later call would meet too, such as a spent quota."""


class Gate:
    """Limits and retries the calls to one service.

    Calls pass in order, at most `concurrency` at once. The limit halves after a sign of overload, and then grows again.
    """

    def __init__(self, concurrency: int, retries: int, *, quiet: bool = False) -> None:
        self._concurrency = concurrency
        self._retries = retries
        self._quiet = quiet
        self._limit = float(concurrency)
        self._in_flight = 0
        self._waiting: deque[threading.Event] = deque()
        self._round = 0
        """Counts the overloads. A call that was admitted before the last overload says nothing about the new limit."""
        self._throttled_rounds = 0
        self._last_success: float | None = None
        self._hopeless_calls = 0
        self._halt: Unscored | None = None
        self._halted = threading.Event()
        self._reopens: float | None = None
        self._was_down = False
        self._lock = threading.RLock()

    def call(self, attempt: Callable[[], T]) -> T:
        """Return `attempt()`, retried on `Transient`. Throttling uses up no retry while the service makes progress."""
        success_before, failures = self._last_success, 0
        while True:
            with self._place() as admitted_in:
                try:
                    result = attempt()
                except Fatal as trouble:
                    self._stop(trouble)
                    raise
                except Transient as trouble:
                    if not trouble.throttled:
                        failures += 1
                    wait = self._wait_after(trouble, failures, admitted_in)
                    if wait is None:
                        self._give_up(trouble, success_before)
                        raise Unscored(trouble.reason, trouble.detail) from None
                    if trouble.throttled:  # It keeps its place, or all who wait would be throttled in its stead.
                        self._halted.wait(wait)
                        continue
                else:
                    self._note_success()
                    return result
            self._halted.wait(wait)

    def reopen(self) -> bool:
        """Allow calls to a service that was down again. Return whether it has been down since this was last called."""
        with self._lock:
            was_down, self._was_down = self._was_down, False
            self._open_if_due(math.inf)
            return was_down and self._halt is None

    def _open_if_due(self, now: float) -> None:
        if self._reopens is not None and now >= self._reopens:
            self._halt = self._reopens = None
            self._halted.clear()

    @contextmanager
    def _place(self) -> Iterator[int]:
        turn = threading.Event()
        with self._lock:
            self._open_if_due(time.monotonic())
            self._waiting.append(turn)
            self._admit()
        try:
            turn.wait()
            if (halt := self._halt) is not None:
                raise Unscored(halt.reason, halt.detail)
            yield self._round
        finally:
            with self._lock:
                if turn.is_set():
                    self._in_flight -= 1
                else:  # Ctrl-C.
                    self._waiting.remove(turn)
                self._admit()

    def _admit(self) -> None:
        while self._waiting and (self._halt is not None or self._in_flight < int(self._limit)):
            self._in_flight += 1
            self._waiting.popleft().set()

    def _note_success(self) -> None:
        with self._lock:
            if self._hopeless_calls >= PATIENCE and not self._quiet:
                log.info("The service answers again.")
            self._last_success = time.monotonic()
            self._hopeless_calls = self._throttled_rounds = 0
            self._limit = min(self._concurrency, self._limit + GROWTH_PER_SUCCESS)

    def _wait_after(self, trouble: Transient, failures: int, admitted_in: int) -> float | None:
        """Slow down if that is called for. Return how long the call should wait, or None if it should give up."""
        with self._lock:
            alive = (
                self._last_success is not None and time.monotonic() - self._last_success < QUIET_SPELL * self._retries
            )
            if (trouble.throttled or trouble.timed_out) and admitted_in == self._round:
                # Being throttled again, with no success between, means that a quota is spent, not that we are too many.
                if not (alive and self._throttled_rounds):
                    self._limit = max(1.0, min(self._limit, self._in_flight) / 2)
                self._round += 1
                if trouble.throttled:
                    self._throttled_rounds += 1
            if not trouble.throttled:
                backoff = _backoff(failures) if failures <= self._retries else None
            elif alive:
                backoff = _backoff(min(self._throttled_rounds, 3))
            else:
                backoff = (
                    _backoff(self._throttled_rounds) if max(1, self._throttled_rounds) <= 3 * self._retries else None
                )
        if backoff is None or (trouble.wait or 0) > LONGEST_RETRY_AFTER:
            return None
        # A server that keeps saying "at once" must not be asked without pause.
        return backoff if trouble.wait is None or (alive and not trouble.wait) else trouble.wait

    def _give_up(self, trouble: Transient, success_before: float | None) -> None:
        with self._lock:
            was_up = self._hopeless_calls < PATIENCE
            if self._last_success == success_before or trouble.throttled:
                self._hopeless_calls += 1
            if self._hopeless_calls >= PATIENCE and self._halt is None:
                if was_up and not self._quiet:
                    log.error("The service is down (%s). It is tried again for as long as the run lasts.", trouble)
                self._reopens, self._was_down = time.monotonic() + CLOSED_FOR, True
                self._close(trouble)

    def _stop(self, trouble: Fatal) -> None:
        with self._lock:
            if not isinstance(self._halt, Fatal):
                if not self._quiet:
                    log.error("No further calls will be made (%s).", trouble)
                self._reopens = None
                self._close(trouble)

    def _close(self, trouble: Unscored) -> None:
        self._halt = trouble
        self._halted.set()
        self._admit()


def call_alone(attempt: Callable[[], T], retries: int) -> T:
    """Make one call with retries, apart from any shared gate. Its failure stops no other call, and is not logged."""
    return Gate(1, retries, quiet=True).call(attempt)


class RateLimit:
    """Spaces events evenly, at most `per_second` of them; 0 means no limit."""

    def __init__(self, per_second: float) -> None:
        self._gap = 1 / per_second if per_second else 0.0
        self._next = 0.0
        self._lock = threading.Lock()

    def wait(self, events: int = 1) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next)
            self._next = start + events * self._gap
        time.sleep(start - now)


def _backoff(failures: int) -> float:
    # Not the global generator, which lmms-eval seeds: retries must not shift anyone's random numbers.
    return min(LONGEST_BACKOFF, FIRST_WAIT * 2.0 ** (failures - 1)) * random.SystemRandom().uniform(0.75, 1)
