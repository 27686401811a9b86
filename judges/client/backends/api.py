"""Judging over HTTP, through the `openai` SDK."""

import time
from collections.abc import Collection, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import httpx  # noqa: F401  The SDK looks into it, and fails calls while another thread is importing it.
import openai

from judges.client.backends.errors import Forbidden, read_error
from judges.client.backends.parameters import Parameters
from judges.client.backends.wire import REASONING_ALLOWANCE, read_completion, request_body, require_whole_prompt
from judges.client.chat import Checked, Completion, Request, probe_question
from judges.client.endpoint import AZURE_V1, OPENAI_URL, Endpoint
from judges.client.gate import Fatal, Transient
from judges.client.identity import Identity
from judges.client.listing import listed_identity
from judges.client.models import is_same_model
from judges.client.threads import in_background
from judges.outcomes import Reason, Unscored
from judges.parsing.thinking import without_thinking

CONNECT_TIMEOUT = 10.0
LONGEST_QUEUE = 16
"""The longest wait for a reply, as a multiple of the time-out, however steadily the server works."""
_ENGINES = ("vllm", "sglang", "llamacpp", "library", "lmdeploy")
"""The `owned_by` of servers of open weights, which list a model under any name that they are given."""


class ApiBackend:
    """The back end for OpenAI, Azure, or any compatible server."""

    def __init__(self, endpoint: Endpoint, timeout: float, chosen: Collection[str]) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self._has_answered = False
        self._queue_moved = 0.0
        self._parameters = Parameters(chosen, REASONING_ALLOWANCE)
        self.sdk = _sdk_client(endpoint, openai.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT)))

    def complete(self, request: Request) -> Completion:
        try:
            return self._complete(request)
        except Forbidden as trouble:
            if not self._has_answered:
                raise
            try:  # If a harmless request passes, the key is fine.
                self._complete(replace(request, messages=probe_question().messages, max_tokens=2, extra_body={}))
            except Forbidden:
                raise Fatal(trouble.reason, trouble.detail) from None
            raise Unscored(Reason.FILTERED, trouble.detail) from None

    def check(self, request: Request) -> Checked:
        """Send the request, and raise `Unscored` unless the model answers it as asked.

        Only a real completion proves the key, the quota, the parameters and image input at once. It costs a few tokens.
        """
        reply = self._complete(request)
        if request.choices and without_thinking(reply.text) not in request.choices:
            raise Unscored(Reason.REJECTED, "the server does not hold it to the labels")
        with suppress(openai.OpenAIError, AttributeError, ValueError):  # Many servers lack this route.
            card = self._get(f"/models/{quote(request.model, safe='')}")
            return Checked(reply.model, card.get("shutdown_date"))
        return Checked(reply.model)

    def identify(self, model: str) -> Identity | None:
        tells_nothing = self._endpoint.url == OPENAI_URL or self._endpoint.is_azure
        return Identity() if tells_nothing else listed_identity(self.sdk, model)

    def lists(self, model: str) -> bool:
        if self._endpoint.url == OPENAI_URL:  # It has no one else's models, and a restricted key may not read its list.
            return True
        with suppress(openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
            return any(
                is_same_model(entry["id"], model)
                and is_same_model(entry.get("root") or model, model)
                and entry.get("owned_by") not in _ENGINES
                for entry in self._get("/models")["data"]
            )
        return False

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        """Turn the SDK's errors into `Unscored`, with no key in their text."""
        if self._endpoint.lacks_key:
            raise Fatal(Reason.UNAUTHORIZED, "no key is set")
        try:
            try:
                yield
            except openai.APIStatusError as error:
                raise read_error(error.status_code, error.body, error.response.headers) from None
            except (openai.APIError, ValueError) as error:  # ValueError: a body that is not JSON after all.
                raise Transient(Reason.UNAVAILABLE, f"{error} {error.__cause__ or ''}".strip()) from None
        except Unscored as trouble:
            trouble.detail = self._endpoint.redact(trouble.detail)
            raise

    def body(self, request: Request) -> dict[str, Any]:
        return self._parameters.adapted(request_body(request))

    def _get(self, route: str) -> Any:
        return self.sdk.get(route, cast_to=object, options={"timeout": CONNECT_TIMEOUT})

    def _complete(self, request: Request) -> Completion:
        with self.translated_errors():
            reply = self._parameters.send(self._post, self.body(request))[0]
            completion = read_completion(reply, request.model)
        self._has_answered = True
        require_whole_prompt(reply, request.messages)
        return completion

    def _post(self, body: dict[str, Any]) -> Any:
        """Post a chat request, and wait for the body of its reply.

        The time-out starts anew whenever another slow call is answered, since a queue that moves is worth waiting in.
        """
        limit = openai.Timeout(self._timeout * LONGEST_QUEUE, connect=min(self._timeout, CONNECT_TIMEOUT))
        # `post` spares the CPU time that `create` spends on walking and copying the messages.
        reply = in_background(
            lambda: self.sdk.post("/chat/completions", body=body, cast_to=object, options={"timeout": limit})
        )
        sent = time.monotonic()
        while not futures.wait([reply], max(sent, self._queue_moved) + self._timeout - time.monotonic()).done:
            if time.monotonic() >= max(sent, self._queue_moved) + self._timeout:
                raise Transient(Reason.UNAVAILABLE, f"no reply within {self._timeout:g} s", timed_out=True)
        if not reply.exception() and time.monotonic() - sent > self._timeout / 4:
            self._queue_moved = time.monotonic()
        return reply.result()


def _sdk_client(endpoint: Endpoint, timeout: openai.Timeout) -> openai.OpenAI:
    if endpoint.azure_version in (None, AZURE_V1):
        url = f"{endpoint.url}/openai/v1" if endpoint.azure_version else endpoint.url
        return openai.OpenAI(base_url=url, api_key=endpoint.key, timeout=timeout, max_retries=0)
    return openai.AzureOpenAI(
        azure_endpoint=endpoint.url,
        api_version=endpoint.azure_version,
        api_key=None if endpoint.key_is_token else endpoint.key,
        azure_ad_token=endpoint.key if endpoint.key_is_token else None,
        timeout=timeout,
        max_retries=0,
    )
