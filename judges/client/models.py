"""Dated facts about OpenAI's models."""

import re
from dataclasses import dataclass
from datetime import date

from judges.outcomes import SetupError

PRICES_AS_OF = "2026-12"

RETIREMENT_GUIDE = "docs/replacing-a-retired-judge.md"


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6

    def in_batch(self) -> "Price":
        return Price(self.input / 2, self.output / 2)


class Retired(SetupError):
    """The server does not have `model`, for which OpenAI names a `successor`. The caller decides whether to take it."""

    def __init__(self, problem: str, model: str, successor: str) -> None:
        super().__init__(f"{problem} OpenAI names {successor} as its successor. {_costs(model, successor)}")
        self.model, self.successor = model, successor


_PRICES = {
    "gpt-4o": Price(2.5, 10),
    "gpt-4o-2024-05-13": Price(5, 15),
    "gpt-4o-mini": Price(0.15, 0.6),
    "gpt-4.1": Price(2, 8),
    "gpt-4.1-mini": Price(0.4, 1.6),
    "gpt-5": Price(1.25, 10),
    "gpt-5-mini": Price(0.25, 2),
    "gpt-5.6-luna": Price(0.2, 1.2),
    "gpt-5.6-sol": Price(5, 30),
    "gpt-6-luna": Price(0.1, 0.5),
    "gpt-6.1-terra": Price(1, 5),
    **dict.fromkeys(["gpt-6-sol", "gpt-6.1-sol", "gpt-6.2-sol"], Price(2, 10)),
    "gpt-6-astra": Price(10, 50),
    **dict.fromkeys(["gpt-6.2-astra", "gpt-6.3-astra"], Price(8, 40)),
}

_SHUTDOWNS = {
    **dict.fromkeys(["gpt-4o-2024-05-13", "gpt-4-turbo", "o3-mini", "o4-mini"], "2026-10-23"),
    **dict.fromkeys(["gpt-5", "gpt-5-mini", "o3"], "2026-12-11"),
    **dict.fromkeys(["gpt-4o", "gpt-4o-mini", "gpt-4.1", "gpt-4.1-mini"], "2027-01-14"),
}

_AZURE_SHUTDOWNS = {
    "gpt-5": "2027-02-09",
    **dict.fromkeys(["gpt-4o", "gpt-4o-mini", "gpt-4.1", "gpt-4.1-mini"], "2027-04-14"),
}

_SUCCESSORS = {
    **dict.fromkeys(["gpt-4o", "gpt-4o-mini", "gpt-4.1", "gpt-4.1-mini"], "gpt-6-luna"),
    **dict.fromkeys(["gpt-4o-2024-05-13", "gpt-5"], "gpt-5.6-sol"),
}


def successor(model: str) -> str | None:
    """The replacement that OpenAI names."""
    return _SUCCESSORS.get(model) or _SUCCESSORS.get(_family(model))


def is_openai_model(model: str) -> bool:
    """Whether the name is that of a model which only OpenAI and its resellers serve."""
    return re.match(r"o\d|gpt-\d", model) is not None


def is_snapshot(model: str) -> bool:
    """Whether the name ends in a date, as those in OpenAI's replies do."""
    return _family(model) != model


def is_another_model(served_as: str, model: str) -> bool:
    """Whether a reply's name is plainly that of another model: a snapshot of one, a hub's id or a file of weights.

    Any other name may be a deployment's or a gateway's own for `model`.
    """
    is_plain = is_snapshot(served_as) or "/" in served_as or served_as.endswith(".gguf")
    return is_plain and not is_same_model(served_as, model)


def is_same_model(first: str, second: str) -> bool:
    """Whether two names differ in no more than a snapshot's date and a gateway's prefix, such as `openai/`."""
    return _family(first.rpartition("/")[2]).lower() == _family(second.rpartition("/")[2]).lower()


def list_price(model: str) -> Price | None:
    return _PRICES.get(model) or _PRICES.get(_family(model))


def retirement(model: str, at_azure: bool, announced: str | None = None) -> str | None:
    """A notice of the model's shutdown date, from `announced` or from the tables above. None if no date is known."""
    kept_by_azure = _AZURE_SHUTDOWNS.get(_family(model)) if at_azure and model != "gpt-4o-2024-05-13" else None
    known = kept_by_azure or _SHUTDOWNS.get(model) or _SHUTDOWNS.get(_family(model))
    if not (last_day := announced or known):
        return None
    tense = "was due to shut" if str(last_day) <= date.today().isoformat() else "shuts"
    where = "Azure" if kept_by_azure else "OpenAI"
    return f'At {where}, {model} {tense} down on {last_day}: see "Replacing a retired judge" ({RETIREMENT_GUIDE}).'


def is_reasoning_model(model: str) -> bool:
    """Whether the model is of the o-series, or GPT-5 or later. Azure spells GPT-3.5 `gpt-35`."""
    return re.match(r"o\d|gpt-(?!35)([5-9]|\d\d)(?!.*-chat)", model) is not None


def _costs(old: str, new: str) -> str:
    def of(model: str) -> str:
        price = list_price(model)
        return f"${price.input:g} in and ${price.output:g} out" if price else "a price that we do not know"

    return f"A million tokens cost {of(new)} with it, against {of(old)} with {old}."


def _family(model: str) -> str:
    return re.sub(r"-\d{4}-\d\d-\d\d$", "", model)
