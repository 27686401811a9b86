"""vLLM in process, kept full. lmms-eval hands it one batch at a time, and waits for that batch's longest answer."""

import copy
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace
from typing import Any

from judges.client import Allowance, in_background
from lmms_tasks.harness import internals
from lmms_tasks.harness.batched import REQUESTS_BUILT_AT_ONCE, Batched, Replies, load_image_of

WAITING = 32
"""Requests beyond the engine's slots, so that one is there when a slot falls free."""
MOST_PICTURE_BYTES = 2 * 2**30
"""The most bytes of pictures in the engine's requests at once, as they are encoded for it."""

Job = tuple[Callable[[], list[str]], Future[Any]]


def can_be_fed(lm: Any) -> bool:
    """Whether it is a vLLM that takes requests without waiting for their answers."""
    if not internals.is_vllm(lm):
        return False
    needed = {"enqueue": lm.client, "enqueue_chat": lm.client, "vllm_config": lm.client.llm_engine}
    return all(hasattr(owner, name) for name, owner in needed.items())


class Fed(Batched):
    """vLLM in process as a model that takes each request as soon as it is ready.

    The back end still builds each request, on a thread of its own. One further thread drives the engine.
    """

    def __init__(self, lm: Any, task: str, generation: dict[str, Any]) -> None:
        super().__init__(lm, task, generation)
        slots = lm.client.llm_engine.vllm_config.scheduler_config.max_num_seqs
        self.calls_at_once, self.batch_size = slots + WAITING, 1
        self._building = threading.Semaphore(REQUESTS_BUILT_AT_ONCE)
        self._pictures = Allowance(MOST_PICTURE_BYTES)
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._driver = in_background(self._drive)

    def finish(self) -> None:
        self._jobs.put(None)
        self._driver.result()

    def _reply(self, prompts: Sequence[Any]) -> Replies:
        client, building = self._lm.client, ExitStack()

        def answer(enqueue: Callable[..., list[str]], *arguments: Any, **options: Any) -> list[Any]:
            with self._pictures.hold(lambda: range(_size_of([arguments, options]))):
                building.close()
                output: Future[Any] = Future()
                self._jobs.put((partial(enqueue, *arguments, **options), output))
                return [output.result()]

        own = copy.copy(self._lm)
        own.disable_log_stats = True  # Those are of the whole engine, and would be read after each answer.
        chat, generate = partial(answer, client.enqueue_chat), partial(answer, client.enqueue)
        own.client = SimpleNamespace(chat=chat, generate=generate, llm_engine=client.llm_engine)
        with building:
            building.enter_context(self._building)
            return [failure] if (failure := load_image_of(prompts[0])) else self._watched(own, prompts)

    def _drive(self) -> None:
        """Add waiting requests to the engine, step it, and hand out the answers. Only this thread touches it."""
        engine = self._lm.client.llm_engine
        running: dict[str, Future[Any]] = {}
        while True:
            while not (running and self._jobs.empty()):
                if (job := self._jobs.get()) is None:
                    return
                try:
                    # The engine adds a suffix of its own to the id that it answers under.
                    running[job[0]()[0].partition("-")[0]] = job[1]
                except Exception as error:  # Such as a prompt that is too long.
                    job[1].set_exception(error)
            try:
                for output in engine.step():
                    if output.finished and (waiting := running.pop(output.request_id.partition("-")[0], None)):
                        waiting.set_result(output)
                if running and not engine.has_unfinished_requests():
                    raise RuntimeError("vLLM ended a request, and gave no answer under its id")
            except Exception as error:
                while running:
                    running.popitem()[1].set_exception(error)


def _size_of(request: Any) -> int:
    """A request's approximate size in bytes. It is nearly all pictures, in base64 or decoded."""
    if isinstance(request, dict | list | tuple):
        return sum(map(_size_of, request.values() if isinstance(request, dict) else request))
    return (
        len(request) if isinstance(request, str) else 3 * getattr(request, "width", 0) * getattr(request, "height", 0)
    )
