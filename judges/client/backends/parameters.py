"""Which parameters a model takes, as learnt from its refusals."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from judges.client.backends.errors import error_object

Body = dict[str, Any]
T = TypeVar("T")

# In this order, as some models take `temperature` or `top_p` but not both.
_DISPENSABLE = ("top_p", "temperature", "response_format", "grammar", "structured_outputs")
_LIMITS = ("max_tokens", "max_completion_tokens")
_ABOUT_THE_LIMIT = re.compile(
    r"max_(?:completion_|new_|output_)?tokens|output tokens|(?:in|for) the (?:completion|output)"
)
_ASKS_FOR_THE_NEW_LIMIT = re.compile(r"[Uu]se .?max_completion_tokens")
_ABOUT_THE_PROMPT = re.compile(r"prompt|input|messages", re.IGNORECASE)

log = logging.getLogger(__name__)


class Parameters:
    """Adapts request bodies to the parameters that each model accepts.

    The parameters in `chosen` were set by the user, and are never dropped. `allowance` is the number of tokens that is
    added to the limit for hidden reasoning.
    """

    def __init__(self, chosen: Collection[str], allowance: int = 0) -> None:
        self._chosen, self._allowance = chosen, allowance
        self._reasoners: set[str] = set()
        self._dropped: dict[str, set[str]] = defaultdict(set)
        self._refused_limits: set[tuple[str, object]] = set()

    def send(self, post: Callable[[Body], T], wanted: Body) -> tuple[T, Body]:
        """Post `wanted`, dropping the parameters that the model refuses. Return the reply and the body last sent."""
        import openai

        body = self.adapted(wanted)
        while True:
            try:
                return post(body), body
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if (mended := self.mended(body, error.body or error.message)) is None:
                    raise
                body = mended

    def adapted(self, body: Body) -> Body:
        model, unwanted = body["model"], self._dropped[body["model"]]
        if model in self._reasoners and "max_tokens" in body:
            body = {**body, "max_completion_tokens": body["max_tokens"] + self._allowance}
            unwanted = unwanted | {"max_tokens", "temperature", "top_p"}.difference(self._chosen)
        if (model, _limit(body)) in self._refused_limits:
            unwanted = unwanted | set(_LIMITS)
        return {name: value for name, value in body.items() if name not in unwanted}

    def mended(self, sent: Body, refusal: Any) -> Body | None:
        """What to send in place of `sent`, if the refusal was about one of its parameters."""
        model, error = sent["model"], error_object(refusal)
        said = f"{error.get('param') or ''} {error.get('message') or refusal} {error.get('metadata') or ''}"
        ours = sent.keys() - self._chosen
        # A reasoning model behind a name that does not show it, such as an Azure deployment's.
        unsupported = error.get("code") in ("unsupported_parameter", "unsupported_value")
        unsupported &= error.get("param") in ("max_tokens", "temperature", "top_p")
        if "max_tokens" in ours and (unsupported or _ASKS_FOR_THE_NEW_LIMIT.search(said)):
            self._reasoners.add(model)
            return self.adapted(sent)
        further = sorted(ours - {"model", "messages", *_LIMITS, *_DISPENSABLE})
        named = [name for name in further if re.search(rf"\b{re.escape(name)}\b", said)]
        if name := next((name for name in (*named, *_DISPENSABLE) if name in ours and name in said), None):
            if name not in self._dropped[model]:
                self._dropped[model].add(name)
                log.info("%s refuses the parameter %s, so it is asked without it.", model, name)
            return {key: value for key, value in sent.items() if key != name}
        if ours & set(_LIMITS) and _ABOUT_THE_LIMIT.search(said):
            # Without a limit, a server allows what fits, which is less than was asked for.
            if not _ABOUT_THE_PROMPT.search(said):
                self._refused_limits.add((model, _limit(sent)))
            return {key: value for key, value in sent.items() if key not in _LIMITS}
        return None


def _limit(body: Body) -> object:
    return body.get("max_completion_tokens") or body.get("max_tokens")
