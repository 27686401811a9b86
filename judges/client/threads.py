"""Side-by-side work on daemon threads, which, unlike an executor's, do not outlast Ctrl-C."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

Item = TypeVar("Item")
T = TypeVar("T")
Data = TypeVar("Data", bound=Sized)


class Pool:
    """Does work in the order given, on at most `workers` threads, which end when nothing waits."""

    def __init__(self, workers: int) -> None:
        self._idle = workers
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._lock = threading.Lock()

    def begin(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.append((work, future))
            if self._idle:
                self._idle -= 1
                threading.Thread(target=self._work, daemon=True).start()
        return future

    def cancel_waiting(self) -> None:
        with self._lock:
            while self._waiting:
                self._waiting.pop()[1].cancel()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._idle += 1
                    return
                work, future = self._waiting.popleft()
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start `work` now, on a thread of its own."""
    return Pool(1).begin(work)


def map_concurrently(work: Callable[[Item], T], items: Sequence[Item], *, workers: int) -> list[T]:
    """`[work(item) for item in items]`, `workers` at once. After an exception no further item is begun."""
    pool, stopped = Pool(workers), threading.Event()

    def unless_stopped(item: Item) -> Any:
        try:
            return None if stopped.is_set() else work(item)
        except BaseException:
            stopped.set()
            raise

    try:
        futures = deque(pool.begin(partial(unless_stopped, item)) for item in items)
        return [futures.popleft().result() for _ in items]  # Each future takes 2 KB, so none is kept.
    finally:
        stopped.set()


class Allowance:
    """Limits the bytes that threads hold at once. Data larger than the limit is held only while no other is."""

    def __init__(self, most: int) -> None:
        self._most, self._held = most, 0
        self._loading = threading.Semaphore(4)  # The others wait with nothing in hand.
        self._freed = threading.Condition()

    @contextmanager
    def hold(self, load: Callable[[], Data]) -> Iterator[Data]:
        with self._loading:
            data = load()
            with self._freed:
                self._freed.wait_for(lambda: not self._held or self._held + len(data) <= self._most)
                self._held += len(data)
        try:
            yield data
        finally:
            with self._freed:
                self._held -= len(data)
                self._freed.notify_all()


class SingleFlight:
    """Lets concurrent callers with one key share one piece of work, so that it is paid for once."""

    def __init__(self) -> None:
        self._running: dict[str, Future[dict[str, Any]]] = {}
        self._lock = threading.Lock()

    def run(self, key: str, work: Callable[[], T]) -> T:
        return self.run_together([key], lambda _: [work()])[0]

    def run_together(self, keys: Sequence[str], work: Callable[[list[str]], Sequence[T]]) -> list[T]:
        """Return a result for each key.

        `work` is called with the keys that no other caller is working on, and returns their results in order.
        """
        results: Future[dict[str, Any]] = Future()
        with self._lock:
            shared = {key: self._running.setdefault(key, results) for key in keys}
        if mine := [key for key in shared if shared[key] is results]:
            try:
                results.set_result(dict(zip(mine, work(mine), strict=True)))
            except BaseException as error:
                results.set_exception(error)
            finally:
                with self._lock:
                    for key in mine:
                        del self._running[key]
        return [shared[key].result()[key] for key in keys]
