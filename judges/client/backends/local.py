"""Judging with a model in this process, in batches."""

import importlib.util
import logging
import queue
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from judges.client.chat import Checked, Completion, Request
from judges.client.gate import Fatal
from judges.client.identity import Identity
from judges.outcomes import Reason, TooLong, Unscored
from judges.parsing.errors import is_too_long

PREFIX = "hf:"
GATHER_SECONDS = 0.05
FREE_GPU_SHARE = 0.85

log = logging.getLogger(__name__)

_Job = tuple[Request, Future[Completion]]


class Engine(Protocol):
    batch_size: int

    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        """Answer requests that differ in their messages alone."""


class LocalBackend:
    """The back end for a model that runs in this process.

    It loads the model at the first request, which in lmms-eval comes after the tested model has been freed.
    """

    def __init__(self, model: str, engine_args: Mapping[str, Any]) -> None:
        self._model_id, self._engine_args = model.removeprefix(PREFIX), engine_args
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def complete(self, request: Request) -> Completion:
        future: Future[Completion] = Future()
        self._jobs.put((request, future))
        return future.result()

    def check(self, request: Request) -> Checked:
        """Raise `Unscored` unless the model exists and can take such a request.

        Only its configuration is read, since its weights would compete for memory with the tested model's.
        """
        from judges.client.backends.transformers_engine import require_version, sees_images

        if importlib.util.find_spec("vllm") is None:
            if self._engine_args:
                raise Unscored(Reason.REJECTED, "engine arguments are for vLLM, which is not installed")
            require_version()
        try:
            sighted = sees_images(self._model_id)
        except (OSError, ValueError) as error:
            raise Unscored(Reason.NO_SUCH_MODEL, str(error).splitlines()[0]) from None
        if request.images and not sighted:
            raise Unscored(Reason.REJECTED, "it takes no images")
        return Checked()

    def identify(self, model: str) -> Identity:
        return Identity.of_weights(self._model_id)

    def lists(self, model: str) -> bool:
        return False

    def _serve(self) -> None:
        self._jobs.put(self._jobs.get())  # Waits for the first request.
        try:
            engine = load_engine(self._model_id, self._engine_args)
        except BaseException as error:  # vLLM may exit, which would leave every caller waiting.
            while True:  # Every request, now or later, gets the reason.
                self._jobs.get()[1].set_exception(Fatal(Reason.UNAVAILABLE, f"{self._model_id} did not load: {error}"))
        while True:
            jobs = [self._jobs.get()]
            time.sleep(GATHER_SECONDS)
            jobs += [self._jobs.get() for _ in range(self._jobs.qsize())]
            for batch in _batches(jobs, engine.batch_size):
                _answer(engine, batch)


def load_engine(model_id: str, engine_args: Mapping[str, Any]) -> Engine:
    if engine_args or (importlib.util.find_spec("vllm") is not None and _gpu_is_free()):
        from judges.client.backends.vllm_engine import VllmEngine

        log.info("Loading %s with vLLM.", model_id)
        return VllmEngine(model_id, {"gpu_memory_utilization": FREE_GPU_SHARE, **engine_args})
    from judges.client.backends.transformers_engine import TransformersEngine

    log.info("Loading %s with transformers.", model_id)
    return TransformersEngine(model_id)


def _gpu_is_free() -> bool:
    import torch

    # vLLM takes the first GPU and its own process group, so it cannot share a machine with other ranks.
    if not torch.cuda.is_available() or torch.distributed.is_initialized():
        return False
    free, total = torch.cuda.mem_get_info()
    return bool(free / total > FREE_GPU_SHARE)


def _batches(jobs: list[_Job], size: int) -> list[list[_Job]]:
    """Split the jobs into batches with equal sampling settings, and with similar lengths to spare padding."""
    groups: dict[object, list[_Job]] = {}
    for job in sorted(jobs, key=lambda job: len(str(job[0].messages))):
        request = job[0]
        settings = request.max_tokens, request.temperature, tuple(request.choices), str(request.extra_body)
        groups.setdefault(settings, []).append(job)
    return [group[start : start + size] for group in groups.values() for start in range(0, len(group), size)]


def _answer(engine: Engine, batch: list[_Job]) -> None:
    try:
        answered = list(zip(batch, engine.generate([request for request, _ in batch]), strict=True))
    except BaseException as error:
        if len(batch) == 1:
            detail = f"{type(error).__name__}: {error}"[:300]
            too_long = is_too_long(detail) or "out of memory" in detail
            batch[0][1].set_exception((TooLong if too_long else Unscored)(Reason.REJECTED, detail))
            return
        # Too little memory, or one bad request: neither should cost the others their answers.
        _answer(engine, batch[: len(batch) // 2])
        _answer(engine, batch[len(batch) // 2 :])
        return
    for (_, future), completion in answered:
        future.set_result(completion)
