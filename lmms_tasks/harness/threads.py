"""Keeping a call of lmms-eval's API back ends on the thread that makes it."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


@contextmanager
def without_thread_pool(lm: Any) -> Iterator[None]:
    """They start a pool for each call. For a single request that only costs CPU time, and Ctrl-C waits for it."""
    backend = vars(sys.modules[lm.generate_until.__module__])
    pools = [name for name, value in backend.items() if value is ThreadPoolExecutor]
    backend.update(dict.fromkeys(pools, lambda *_, **__: _SameThread()))
    try:
        yield
    finally:
        backend.update(dict.fromkeys(pools, ThreadPoolExecutor))


class _SameThread(Executor):
    def submit(self, work: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(work(*arguments, **options))
        return future
