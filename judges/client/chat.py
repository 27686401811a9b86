"""One chat request and its completion, as every back end takes and gives them."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from PIL import Image

from judges.client.identity import Identity
from judges.client.store import fingerprint
from judges.images import BadImage, data_url, encode, from_data_url
from judges.messages import RawImage, encodable, user
from judges.outcomes import Reason, Unscored
from judges.question import Message, Question

_converting = threading.Semaphore(4)  # A decoded photo takes a hundred megabytes.


def parts(message: Message) -> list[dict[str, Any]]:
    """A message's content as a list, however it was written."""
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def text_only(message: Message) -> Message:
    return {**message, "content": encodable("".join(part.get("text", "") for part in parts(message)))}


def uploadable(message: Message) -> Message:
    """The message with its texts and pictures in a form that every API takes."""
    content = message["content"]
    if isinstance(content, str):
        return {**message, "content": encodable(content)}
    return {**message, "content": list(map(_uploadable_part, content))}


def _uploadable_part(part: dict[str, Any]) -> dict[str, Any]:
    if "text" in part:
        return {**part, "text": encodable(part["text"])}
    if not isinstance(raw := part.get("image_url", {}).get("url"), RawImage):
        return part
    try:
        with _converting:
            url = data_url(from_data_url(raw))
            return part if url == raw else {**part, "image_url": {"url": url}}
    except BadImage as error:
        raise Unscored(Reason.BAD_DATA, str(error)) from None


def probe_question(
    images: bool = False, max_tokens: int = 2, temperature: float = 0.0, extra_body: Mapping[str, Any] | None = None
) -> Question[str]:
    """A cheap question with which to check a judge. No model gives its one choice unless the server enforces it."""
    picture = encode(Image.new("RGB", (64, 64), "white"), "PNG") if images else None
    # OpenAI refuses JSON mode for a prompt that does not mention JSON.
    text = "Reply with OK. Use JSON." if "response_format" in (extra_body or {}) else "Reply with OK."
    return Question(
        "probe", [user(text, picture)], str, max_tokens, temperature, choices=["[[ready]]"], extra_body=extra_body or {}
    )


@dataclass(frozen=True)
class Request:
    """A chat request: everything that determines a reply, except for the server."""

    model: str
    messages: Sequence[Message]
    max_tokens: int
    temperature: float = 0.0
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    choices: Sequence[str] = ()
    """If given, the reply must be one of these."""
    expected_tokens: int = 0
    """The usual length of the reply, for estimates alone."""

    @property
    def images(self) -> list[str]:
        return [part["image_url"]["url"] for message in self.messages for part in parts(message) if "image_url" in part]

    @cached_property
    def prompt_hash(self) -> str:
        return fingerprint(self.messages)

    @cached_property
    def key(self) -> str:
        settings = self.max_tokens, float(self.temperature), self.extra_body, self.choices
        return fingerprint(self.model, self.prompt_hash, *settings)


@dataclass(frozen=True)
class Completion:
    text: str
    model: str
    cut_off: bool = False
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Checked:
    """What a server said of a model that passed its check."""

    served_as: str = ""
    """The model's name in the reply."""
    shutdown_date: str | None = None


class Backend(Protocol):
    """Where a judge's replies come from."""

    def complete(self, request: Request) -> Completion:
        """Make one attempt, or raise `Unscored`: `Transient` to have it retried, `Fatal` to stop all calls."""

    def check(self, request: Request) -> Checked:
        """Raise `Unscored` unless the model can answer such a request."""

    def identify(self, model: str) -> Identity | None:
        """The model's identity, as far as it can be learnt at no cost. None if the server could not be asked."""

    def lists(self, model: str) -> bool:
        """Whether the server says that it has this model of OpenAI's, and not another under that name."""
