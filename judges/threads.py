"""Side-by-side work on daemon threads, which, unlike an executor's, do not outlast Ctrl-C."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

Item = TypeVar("Item")
T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start `work` now, on a thread of its own."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def map_concurrently(work: Callable[[Item], T], items: Sequence[Item], *, workers: int) -> list[T]:
    """`[work(item) for item in items]`, `workers` at once. After an exception no further item is begun."""
    results: dict[int, T] = {}
    waiting = list(enumerate(items))[::-1]

    def take_items() -> None:
        while True:
            try:
                index, item = waiting.pop()
            except IndexError:
                return
            try:
                results[index] = work(item)
            except BaseException:
                waiting.clear()
                raise

    try:
        for worker in [in_background(take_items) for _ in range(min(workers, len(items)))]:
            worker.result()
    finally:
        waiting.clear()
    return [results[index] for index in range(len(items))]


class SingleFlight:
    """Lets concurrent callers with one key share one piece of work, so that it is paid for once."""

    def __init__(self) -> None:
        self._running: dict[str, Future[object]] = {}
        self._lock = threading.Lock()

    def run(self, key: str, work: Callable[[], T]) -> T:
        mine: Future[object] = Future()
        with self._lock:
            shared = self._running.setdefault(key, mine)
        if shared is mine:
            try:
                mine.set_result(work())
            except BaseException as error:
                mine.set_exception(error)
            finally:
                with self._lock:
                    del self._running[key]
        return shared.result()  # type: ignore[return-value]
