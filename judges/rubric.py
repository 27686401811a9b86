"""Judging a response to a request by a rubric, with the verdict in JSON."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from judges.evidence import defused, evidence
from judges.parsing.values import sole_value, unless_echoed
from judges.question import Asker, Question

T = TypeVar("T")


def apply_rubric(
    judge: Asker,
    name: str,
    request: str,
    response: str,
    parse: Callable[[str], T | None],
    choices: Sequence[str] = (),
    **options: Any,
) -> T:
    """Fill in `{question}` and `{response}` of the prompt `name`, and ask. `options` are those of `Question`."""
    texts = {"question": request, "response": response}
    keys = [*judge.prompts.verdict_keys, *re.findall(r'"(\w+)":', "".join(choices))]
    prompt = judge.prompts.render(name, **{label: evidence(label, text, keys) for label, text in texts.items()})
    messages, read = [{"role": "user", "content": prompt}], unless_echoed(parse, defused(response, keys))
    return judge.ask(Question(name, messages, read, choices=choices, texts=texts, **options)).value


def read_value(reply: str, key: str) -> str | None:
    """The value given for `key`, in JSON or as `key: value`. None if there are two, or if it is hedged."""
    return sole_value(reply, key)


def read_label(reply: str, key: str, labels: Collection[str]) -> str | None:
    """One of `labels`, as `key`'s value or as the whole reply, in any letter case. Never a guess from prose."""
    value = sole_value(reply, key, rivals="|".join(map(re.escape, labels))) or reply
    spelled = re.sub(r"[\s_]+", "-", value.strip(" \n.*`\"'").lower())
    return next((label for label in labels if label.lower().replace("_", "-") == spelled), None)


def read_number(reply: str, key: str, least: float, most: float) -> float | None:
    """`key`'s value, if it is a number on the scale."""
    try:
        number = float(read_value(reply, key) or "")
    except ValueError:
        return None
    return number if least <= number <= most else None
