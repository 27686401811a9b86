"""What judging has used, what it will use, and the budget that bounds it."""

import math
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass

from judges.client.chat import Completion, Request, parts
from judges.client.models import Price
from judges.client.naming import naming
from judges.images import from_data_url, peek
from judges.outcomes import Reason, Unscored

# Pieces that OpenAI's vocabularies mostly take as one token each. Needs no download, unlike the vocabularies.
_TOKEN = re.compile(r" ?[A-Za-z]{1,10}|\d{1,3}| ?[!-/:-@\[-`{-~]{1,3}\n*|\s{1,16}|.", re.DOTALL)
_TOKENS_PER_MESSAGE = 4


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    searches: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


def estimate_tokens(text: str) -> int:
    return _TOKEN.subn("", text)[1]


def estimate_usage(request: Request) -> Usage:
    tokens = sum(
        estimate_tokens(part["text"]) if "text" in part else _image_tokens(part["image_url"]["url"], request.model)
        for message in request.messages
        for part in parts(message)
    )
    overhead = _TOKENS_PER_MESSAGE * (len(request.messages) + 1)
    return Usage(1, tokens + overhead, min(request.expected_tokens, request.max_tokens))


def _image_tokens(url: str, model: str) -> int:
    """The tokens of a picture, by OpenAI's rule: fit it into 2048 pixels, its shorter side into 768, count tiles."""
    size = peek(from_data_url(url)).size
    scale = min(1, 2048 / max(size), 768 / min(size))
    tiles = math.prod(math.ceil(side * scale / 512) for side in size)
    return 2833 + 5667 * tiles if model.startswith("gpt-4o-mini") else 85 + 170 * tiles


class Ledger:
    """Counts calls, and refuses one whose estimated cost no longer fits into `budget` dollars."""

    def __init__(self, budget: float | None, names: Mapping[str, str]) -> None:
        self._names = names
        self._budget = budget
        self._committed = 0.0
        self.dollars = 0.0
        """What all calls so far have cost. NaN once there was one to a model whose price is not known."""
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def reserve(self, request: Request, price: Price | None) -> Iterator[None]:
        """Reserve a call's estimated cost while it is in flight, or raise `Unscored` if the budget has no room.

        Otherwise many concurrent calls could pass a nearly spent budget together.
        """
        cost = 0.0
        if self._budget is not None:
            if price is None:
                raise Unscored(Reason.BUDGET, naming("a budget needs the model's price; set {price}", self._names))
            usage = estimate_usage(request)
            cost = price.of(usage.input_tokens, usage.output_tokens)
        with self._lock:
            if self._budget is not None and self._committed + cost > self._budget:
                raise Unscored(Reason.BUDGET, naming(f"${self._budget:g} is spent; raise {{budget}}", self._names))
            self._committed += cost
        try:
            yield
        finally:
            with self._lock:
                self._committed -= cost

    def record(self, completion: Completion, price: Price | None) -> None:
        with self._lock:
            self._counts.update(calls=1, input=completion.input_tokens, output=completion.output_tokens)
            cost = price.of(completion.input_tokens, completion.output_tokens) if price else math.nan
            self._committed += cost if price else 0
            self.dollars += cost

    def count(self, event: str) -> None:
        with self._lock:
            self._counts[event] += 1

    def close_account(self) -> str | None:
        """Reset the counts, and return a line that sums them up, or None if nothing happened. The budget runs on."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        if not counts:
            return None
        return (
            f"{counts['calls']:,} calls, {counts['hits']:,} cache hits, {counts['input']:,} tokens in, "
            f"{counts['output']:,} tokens out, {counts['failures']:,} failures"
        ) + (f", {counts['too long']:,} prompts too long for the judge" if counts["too long"] else "")
