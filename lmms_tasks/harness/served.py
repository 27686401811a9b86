"""lmms-eval's clients of an OpenAI-compatible API as models. They still build each request, and we send it."""

import asyncio
import copy
import io
import re
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, TypeVar

import httpx  # noqa: F401  The SDK looks into it, and fails calls while another thread is importing it.
import openai
from openai.types.chat import ChatCompletion
from PIL.PngImagePlugin import PngImageFile

from judges import Reason, Unscored
from judges.client import (
    Identity,
    Parameters,
    Transient,
    in_background,
    read_completion,
    read_error,
    require_whole_prompt,
)
from judges.client.listing import listed_identity
from judges.images import flatten
from judges.outcomes import TooLong
from lmms_tasks.core.grading import generation_failure
from lmms_tasks.episodes.journal import Reply
from lmms_tasks.harness import internals
from lmms_tasks.harness.batched import REQUESTS_BUILT_AT_ONCE, Batched, Replies, load_image_of
from lmms_tasks.harness.conversations import PROBE
from lmms_tasks.harness.pacing import AdaptiveLimit
from lmms_tasks.harness.watching import Arguments, sent_instead

T = TypeVar("T")

LEAST_TIMEOUT, PROBE_TIMEOUT, LONGEST_WAIT = 600, 120, 60
SLOWEST_TOKENS_A_SECOND = 10
_FORWARDED = ("top_p", "seed", "presence_penalty", "frequency_penalty", "n")
_NOT_AS_THEY_ARE = ("max_new_tokens", "temperature", "do_sample", "num_beams", "until", "extra_body")
_NOT_BLANK = "-"
"""What the back end gets in place of a blank reply, which it takes for a failure after lmms-eval 0.7.3."""
_CURES = {
    Reason.UNAUTHORIZED: "Check api_key in --model_args.",
    Reason.NO_SUCH_MODEL: "Check model in --model_args, and that base_url ends in /v1.",
    Reason.QUOTA: "Add credit, or raise the account's limit.",
    Reason.ACCOUNT_BLOCKED: "Ask the provider to restore the account.",
    Reason.UNAVAILABLE: "Check that the server is up, and that base_url in --model_args names it.",
    Reason.REJECTED: "Give the server what it asks for, with --gen_kwargs or the option extra_body.",
}


class _SameThread(Executor):
    def submit(self, work: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(work(*arguments, **options))
        return future


WITHOUT_THREADS = [(ThreadPoolExecutor, lambda *_, **__: _SameThread())]
"""Replaces a back end's thread pool: each of our calls has a thread already, and Ctrl-C would wait for a pool."""


def is_served(lm: Any) -> bool:
    """Whether the back end is lmms-eval's client of an OpenAI-compatible API, or built on it, as `litellm` is."""
    completions = getattr(getattr(getattr(lm, "client", None), "chat", None), "completions", None)
    return completions is not None and hasattr(lm, "num_cpus" if _is_async(lm) else "num_concurrent")


def address_of(lm: Any) -> str | None:
    return str(lm.client.base_url) if is_served(lm) and hasattr(lm.client, "base_url") else None


def as_listed(lm: Any) -> Identity | None:
    """The tested model's identity in its server's list of models. None if the list cannot be had just now."""
    return listed_identity(client, lm.model_version) if (client := _plain_client(lm)) else Identity()


def replied_as(lm: Any) -> str:
    """What the server calls the model in a reply. Empty if none came."""
    reply = Served(lm, "probe", {}, None).reply([PROBE])[0]
    return reply.model if isinstance(reply, Reply) else ""


def _plain_client(lm: Any) -> openai.OpenAI | None:
    """A synchronous OpenAI client without retries for the back end's server, or None if it has no such client.

    The async back end starts an event loop for each call, and its client's connections die with the first.
    """
    client = openai.OpenAI(api_key=lm.client.api_key, base_url=lm.client.base_url) if _is_async(lm) else lm.client
    return client.with_options(max_retries=0) if isinstance(client, openai.OpenAI) else None


def newly_sent(lm: Any, generation: Arguments) -> dict[str, Any]:
    """The generation arguments that reach a server only because we add them."""
    forwarded = () if _is_async(lm) or getattr(lm, "is_simple", False) else _FORWARDED
    further = _further(generation).items() if is_served(lm) else ()
    return {name: value for name, value in further if name not in forwarded and (name, value) != ("top_p", 1)}


def _further(generation: Arguments) -> dict[str, Any]:
    """The generation arguments as a server takes them, but for those that every back end sends."""
    body = {name: value for name, value in generation.items() if name not in _NOT_AS_THEY_ARE and value is not None}
    if until := generation.get("until"):
        body["stop"] = until
    if "enable_thinking" in body:  # DashScope takes it as it is, and vLLM and SGLang in this way.
        body["chat_template_kwargs"] = {
            "enable_thinking": body["enable_thinking"],
            **body.get("chat_template_kwargs", {}),
        }
    return body | (generation.get("extra_body") or {})


def _is_async(lm: Any) -> bool:
    return isinstance(getattr(lm, "client", None), openai.AsyncOpenAI)


class Served(Batched):
    """A model behind an OpenAI-compatible API. Each request is a call of its own, so that none waits for another."""

    def __init__(self, lm: Any, task: str, generation: dict[str, Any], extra_body: dict[str, Any] | None) -> None:
        self._lm, self._task, self._generation = lm, task, generation
        self._extra_body = extra_body or {}
        self._parameters = Parameters(self._extra_body)
        self._is_async = _is_async(lm)
        self._was_reached = False
        self._client = _plain_client(lm) or lm.client  # The back end and we try again, so the client need not.
        self._limit = AdaptiveLimit(lm, max(1, int(lm.num_cpus if self._is_async else lm.num_concurrent)))
        self._building = threading.Semaphore(REQUESTS_BUILT_AT_ONCE)
        self.calls_at_once, self.batch_size = self._limit.most, 1

    def _reply(self, prompts: Sequence[Any]) -> Replies:
        endings: list[Reply | Unscored] = []
        building, generation = ExitStack(), self._arguments(prompts[0])

        def create(**request: Any) -> Any:
            building.close()
            limit = request.get("max_tokens") or request.get("max_completion_tokens") or 0
            # `openai` does not apply its `timeout`, whose default of 10 s would be far too short.
            timeout = max(getattr(self._lm, "timeout", None) or 0, LEAST_TIMEOUT, limit / SLOWEST_TOKENS_A_SECOND)
            return self._create(endings, PROBE_TIMEOUT if prompts[0] is PROBE else timeout, generation, **request)

        async def create_later(**request: Any) -> Any:
            # On a thread of its own, since Ctrl-C reaches an event loop only while that waits.
            return await asyncio.shield(asyncio.wrap_future(in_background(lambda: create(**request))))

        own = copy.copy(self._lm)
        completions = SimpleNamespace(create=create_later if self._is_async else create)
        own.client = SimpleNamespace(chat=SimpleNamespace(completions=completions))
        own.adaptive_concurrency = False
        if getattr(own, "mcp_client", None):
            own.work_dir = tempfile.mkdtemp()  # Each call removes it.
        with self._limit.call(endings), building:
            building.enter_context(self._building)
            if failure := load_image_of(prompts[0]):
                return [failure]
            (reply,) = self._generate(own, prompts, flatten if own.is_simple else _UndecodedPng)
        if not endings or isinstance(ending := endings[-1], Unscored):
            return [endings[-1] if endings else reply]
        if isinstance(reply, Unscored):  # The model itself wrote what lmms-eval writes for a failure.
            return [replace(ending, text=f" {ending.text}") if generation_failure(ending.text) else reply]
        cut_off = reply.cut_off if ending.cut_off is None else ending.cut_off
        text = reply.text if ending.text.strip() else ending.text
        return [replace(reply, text=text, cut_off=cut_off, sent_instead=ending.sent_instead, model=ending.model)]

    def _create(
        self,
        endings: list[Reply | Unscored],
        timeout: float,
        generation: Arguments,
        extra_body: Any = None,
        **request: Any,
    ) -> Any:
        """Stand in for the client's `create`: send the request, and note in `endings` how the reply ended.

        The back end gets the reply's text, and an error only if another try may help.
        """
        wanted = {**request, **(extra_body or {}), **_further(generation), **self._extra_body}
        try:
            body, sent = self._send(wanted, timeout)
            text, cut_off = _read(body)
            require_whole_prompt(body, sent["messages"])
        except Unscored as trouble:
            endings.append(failure := self._failure(trouble))
            if isinstance(trouble, Transient) and self._was_reached and not trouble.timed_out:
                time.sleep(min(trouble.wait or 0, LONGEST_WAIT))
                raise failure from None
            return ChatCompletion.model_construct(choices=[{"message": {"content": _NOT_BLANK}}])
        changed = {name: sent.get(name) for name in {**wanted, **sent} if wanted.get(name) is not sent.get(name)}
        # The back end itself drops `temperature` for a reasoning model, and no server has beams.
        asked = {name: generation.get(name) for name in ("temperature", "do_sample", "num_beams")}
        dropped = sent_instead(asked, {"temperature": sent.get("temperature")})
        endings.append(Reply(text, cut_off, sent_instead=changed | dropped, model=str(body.get("model") or "")))
        choice, shown = body["choices"][0], text if text.strip() else _NOT_BLANK
        choices = [{**choice, "message": {**(choice.get("message") or {}), "content": shown}}]
        return ChatCompletion.model_construct(**{**body, "choices": choices})

    def _send(self, wanted: dict[str, Any], timeout: float) -> tuple[Any, dict[str, Any]]:
        def post(body: dict[str, Any]) -> Any:
            if not isinstance(self._client, openai.OpenAI):
                return self._client.chat.completions.create(**body, timeout=timeout, max_retries=0).model_dump()
            # `post` spares the CPU time that `create` spends on walking through the history.
            return self._client.post("/chat/completions", body=body, cast_to=object, options={"timeout": timeout})

        try:
            answered = self._parameters.send(post, wanted)
        except openai.APIStatusError as error:
            self._was_reached = True
            raise read_error(error.status_code, error.body or error.message, error.response.headers) from None
        except (openai.APIError, ValueError) as error:
            detail, late = f"{error} {error.__cause__ or ''}".strip(), isinstance(error, openai.APITimeoutError)
            raise Transient(Reason.UNAVAILABLE, detail, timed_out=late) from None
        self._was_reached = True
        return answered

    def _failure(self, trouble: Unscored) -> Unscored:
        key = internals.key_of(self._client)
        detail = trouble.detail.replace(key, "[key]") if len(key) > 5 else trouble.detail
        if trouble.reason in (Reason.FILTERED, Reason.REFUSED):
            return Unscored(Reason.GENERATION_BLOCKED, detail.replace("the judge's reply", "the reply"))
        # A proxy's limit on a body, or an account's on tokens a minute, is not the model's context.
        if isinstance(trouble, TooLong) and not re.search("^HTTP (413|429)|request too large", detail, re.IGNORECASE):
            return TooLong(Reason.GENERATION_FAILED, detail)
        if trouble.reason is Reason.RATE_LIMITED:
            return Transient(Reason.GENERATION_FAILED, f"{detail} Lower the concurrency.", throttled=True)
        return Unscored(Reason.GENERATION_FAILED, f"{detail[:200].rstrip('.')}. {_CURES.get(trouble.reason, '')}")


def _read(body: Any) -> tuple[str, bool | None]:
    """A completion's text, and whether it was cut off."""
    try:
        completion = read_completion(body, "")
    except Unscored as trouble:
        if trouble.reason is Reason.REFUSED and trouble.detail:  # In a field of its own, it is still the model's.
            return trouble.detail, False
        raise
    return completion.text, completion.cut_off if body["choices"][0].get("finish_reason") else None


class _UndecodedPng(PngImageFile):
    """A PNG that is saved by copying its bytes.

    lmms-eval encodes every picture of a history anew in every turn, which takes longer than making them did.
    """

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self._data = data

    def save(self, fp: Any, format: str | None = None, **params: Any) -> None:
        if format == "PNG" and not params and isinstance(fp, io.BytesIO):
            fp.write(self._data)
        else:
            self.convert("RGB").save(fp, format, **params)
