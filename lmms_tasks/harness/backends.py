"""lmms-eval's back ends as models that carry on conversations."""

import copy
import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import openai
from lmms_eval.api.instance import Instance, unwrap_generation_output
from lmms_eval.models.model_utils import gen_metrics
from lmms_eval.models.model_utils.usage_metrics import is_budget_exceeded
from loguru import logger as their_log
from openai.types.chat import ChatCompletion
from PIL.PngImagePlugin import PngImageFile

from judges import Reason, Unscored
from judges.images import flatten
from lmms_tasks.episodes.environment import Message
from lmms_tasks.episodes.scheduling import Model, Prompt
from lmms_tasks.grading import generation_failure
from lmms_tasks.harness.evaluation import gathered
from lmms_tasks.harness.threads import without_thread_pool
from lmms_tasks.judging import world_size

_SPLIT = "conversations"

Doc = dict[str, Any]

log = logging.getLogger(__name__)


def is_served(lm: Any) -> bool:
    """Whether the back end is lmms-eval's client of an OpenAI-compatible API, or built on it."""
    client = getattr(lm, "client", None)
    return (isinstance(client, openai.OpenAI) and hasattr(lm, "num_concurrent")) or (
        isinstance(client, openai.AsyncOpenAI) and hasattr(lm, "num_cpus")
    )


@contextmanager
def conversing(lm: Any, task: str, generation: dict[str, Any], extra_body: dict[str, Any] | None) -> Iterator[Model]:
    if lm.is_simple:
        log.warning("This back end takes no roles, so each conversation goes to it as one text. Prefer a chat one.")
    their_log.disable(gen_metrics.__name__)  # It would print a summary of each turn.
    try:
        if is_served(lm):
            with without_thread_pool(lm):
                yield _Served(lm, task, generation, extra_body)
        else:
            yield (_InStep if _ranks_generate_together(lm) else _Batched)(lm, task, generation)
    finally:
        their_log.enable(gen_metrics.__name__)


class _Batched:
    """Any back end, one batch at a time."""

    calls_at_once = 1

    def __init__(self, lm: Any, task: str, generation: dict[str, Any]) -> None:
        per_device = int(getattr(lm, "batch_size_per_gpu", None) or getattr(lm, "batch_size", None) or 1)
        replicas = getattr(lm, "_workers", None)  # async_hf_model spreads a call over its GPUs.
        self.batch_size = per_device * (len(replicas) if isinstance(replicas, list) else 1)
        self._lm, self._task, self._generation = lm, task, generation

    def reply(self, prompts: Sequence[Prompt]) -> Sequence[str | Unscored]:
        return self._generate(self._lm, prompts, flatten)

    def finish(self) -> None:
        pass

    def _generate(self, lm: Any, prompts: Sequence[Prompt], decode: Any) -> Sequence[str | Unscored]:
        if is_budget_exceeded():
            return [Unscored(Reason.GENERATION_FAILED, "lmms-eval's token budget is spent")] * len(prompts)
        docs = [{"messages": messages, "decode": decode} for _, messages in prompts]
        requests = [self._request(index, *prompt) for index, prompt in enumerate(prompts)]
        stock = lm.task_dict
        lm.task_dict = {**stock, self._task: {_SPLIT: docs}}
        try:
            outputs = [output for _, output in zip(requests, lm.generate_until(requests), strict=True)]
        except Exception as error:  # Such as running out of memory: it must not cost the run its other samples.
            log.warning("The model failed: %r", error)
            return [Unscored(Reason.GENERATION_FAILED, repr(error)[:300])] * len(prompts)
        finally:
            lm.task_dict = stock
        # Half a surrogate pair could be neither sent back nor logged.
        texts = [str(unwrap_generation_output(each or "")[0] or "").encode(errors="replace") for each in outputs]
        return [generation_failure(text.decode()) or text.decode() for text in texts]

    def _request(self, index: int, attempt: int, messages: list[Message]) -> Any:
        """All requests share one accessor, since several back ends use the first request's for a whole batch."""
        generation = copy.deepcopy(self._generation)
        if isinstance(generation.get("seed"), int):
            generation["seed"] += attempt  # Or all attempts would be the same.
        if self._lm.is_simple:
            text = "\n\n".join(f"{message.role.title()}:\n{message.text}" for message in messages)
            first: tuple[Any, ...] = (text, generation, _pictures)
        else:
            first = (messages[-1].text, _messages, generation)
        metadata = {"task": self._task, "doc_id": index, "repeats": 1}
        return Instance("generate_until", (*first, index, self._task, _SPLIT), idx=0, metadata=metadata)


class _InStep(_Batched):
    """A model that is spread over ranks hangs unless all of them generate equally often."""

    def reply(self, prompts: Sequence[Prompt]) -> Sequence[str | Unscored]:
        gathered([True])
        return super().reply(prompts)

    def finish(self) -> None:
        while any(gathered([False])):
            super().reply([(0, [Message("user", "Reply with OK.")])])


class _Served(_Batched):
    """Each turn is a call of its own, so that no episode waits for another."""

    def __init__(self, lm: Any, task: str, generation: dict[str, Any], extra_body: dict[str, Any] | None) -> None:
        self._lm, self._task, self._generation = lm, task, generation
        self._extra_body = extra_body or {}
        self.batch_size = 1
        if isinstance(lm.client, openai.AsyncOpenAI):
            # That back end starts an event loop for each call, and its client's connections die with the first.
            self._client = openai.OpenAI(api_key=lm.client.api_key, base_url=lm.client.base_url, timeout=lm.timeout)
            create, concurrency = self._create_later, lm.num_cpus
        else:
            self._client = lm.client
            create, concurrency = self._create, lm.num_concurrent
        self.calls_at_once = max(1, int(concurrency))
        self._stand_in = SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))

    def reply(self, prompts: Sequence[Prompt]) -> Sequence[str | Unscored]:
        own = copy.copy(self._lm)
        own.client = self._stand_in
        own._rank = 1  # Rank 0 would draw a progress bar for each turn.
        return self._generate(own, prompts, flatten if own.is_simple else _UndecodedPng)

    def _create(self, extra_body: dict[str, Any] | None = None, **request: Any) -> Any:
        # `post` spares the CPU time that `create` spends on walking through the history.
        body = {**request, **(extra_body or {}), **self._extra_body}
        response = self._client.post("/chat/completions", body=body, cast_to=ChatCompletion)
        message = response.choices[0].message
        content = message.content or ""  # The back ends take a null for a failed request.
        message.content = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        return response

    async def _create_later(self, **request: Any) -> Any:
        return self._create(**request)


class _UndecodedPng(PngImageFile):
    """lmms-eval encodes every picture of a history anew in every turn, which takes longer than making them did."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self._data = data

    def save(self, fp: Any, format: str | None = None, **params: Any) -> None:
        if format == "PNG" and not params and isinstance(fp, io.BytesIO):
            fp.write(self._data)
        else:
            self.convert("RGB").save(fp, format, **params)


def _messages(doc: Doc) -> list[dict[str, Any]]:
    """A new list each time, since some back ends change it."""

    def content(message: Message) -> list[dict[str, Any]]:
        pictures = [{"type": "image", "url": doc["decode"](message.picture)}] if message.picture else []
        return [{"type": "text", "text": message.text}, *pictures]

    return [{"role": message.role, "content": content(message)} for message in doc["messages"]]


def _pictures(doc: Doc) -> list[Any]:
    return [doc["decode"](message.picture) for message in doc["messages"] if message.picture]


def _ranks_generate_together(lm: Any) -> bool:
    kind = getattr(getattr(lm, "accelerator", None), "distributed_type", None)
    return world_size() > 1 and (getattr(lm, "_tp_world_size", 1) > 1 or kind in ("FSDP", "DEEPSPEED"))
