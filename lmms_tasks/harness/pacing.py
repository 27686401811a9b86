"""The `adaptive_concurrency` of lmms-eval's API back ends, across our many calls of one request each."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lmms_eval.models.model_utils.concurrency_control import decide_next_concurrency

from judges import Unscored


class AdaptiveLimit:
    def __init__(self, lm: Any, concurrency: int) -> None:
        self._config = lm.adaptive_config if getattr(lm, "adaptive_concurrency", False) else None
        self.most: int = self._config.max_concurrency if self._config else concurrency
        self._limit, self._in_flight = min(concurrency, self.most), 0
        self._calls: list[tuple[float, bool, bool]] = []
        self._room = threading.Condition()

    @contextmanager
    def call(self, tries: Sequence[object]) -> Iterator[None]:
        """Wait for room under the limit, and hold it for one call. By the end, `tries` must hold each try's outcome."""
        with self._room:
            self._room.wait_for(lambda: self._in_flight < self._limit)
            self._in_flight += 1
        started = time.monotonic()
        try:
            yield
        finally:
            failed = not tries or isinstance(tries[-1], Unscored)
            throttled = any(getattr(each, "throttled", False) for each in tries)
            with self._room:
                self._in_flight -= 1
                if self._config:
                    self._note(time.monotonic() - started, failed, throttled)
                self._room.notify_all()

    def _note(self, seconds: float, failed: bool, throttled: bool) -> None:
        self._calls.append((seconds, failed, throttled))
        if len(self._calls) >= max(4, self._limit):
            latencies, failures, throttles = zip(*self._calls, strict=True)
            self._limit = decide_next_concurrency(
                current_concurrency=self._limit,
                total_requests=len(latencies),
                failed_requests=sum(failures),
                rate_limited_requests=sum(throttles),
                latencies=list(latencies),
                config=self._config,
            ).next_concurrency
            self._calls.clear()
