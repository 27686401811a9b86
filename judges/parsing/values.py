"""The one value that a judge's reply gives for a key. All in linear time."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from judges.parsing.hedging import is_hedged

T = TypeVar("T")

_VALUE = re.compile(
    r"""[\s*`]{0,9}("(?:[^"\\]|\\.)*"|['“][^'”\n]{0,500}['”]|\[[^][]{0,2000}\]|[\w.-]{1,60})"""
    r"[*`. \r]{0,9}(?=[,}\n]|\Z)",
    re.DOTALL,
)
_REST_OF_OBJECT = re.compile(r"""(?:[^"{}]|"(?:[^"\\]|\\.)*")*\}""", re.DOTALL)
_OPENS_A_FIELD = re.compile(r"[\n{,][ *_`#>-]{0,8}\Z")
_QUOTED_MATERIAL = re.compile(r"<(\w{1,20}-[0-9a-f]{12})>.*?(?:</\1>|\Z)", re.DOTALL)


def sole_value(reply: str, key: str, rivals: str = "(?!)") -> str | None:
    """`key`'s value, in JSON or as `key: value`. None if there are two, or if it is hedged.

    `rivals` is a pattern for the other possible values, any of which contradicts a verdict that it follows.
    """
    reply, values, start, end = "\n" + _QUOTED_MATERIAL.sub("", reply), [], 0, 0
    name = key.replace("_", "[_ ]")
    for mention in re.finditer(rf"""(?<![^\W_]){name}(?:(["'”])\s?|[*_`]{{0,3}} ?):""", reply, re.IGNORECASE):
        if value := _VALUE.match(reply, mention.end()):
            values.append(_decoded(value[1]))
            # Amid prose, as in "let me check: yes", it can contradict a verdict but is none.
            if mention[1] or _OPENS_A_FIELD.search(reply, max(0, mention.start() - 9), mention.start()):
                start, end = mention.start(), value.end()
        if (mention[1] and not value) or values[:1] != values[-1:]:
            return None
    if not end:
        return None
    if (opening := reply.rfind("{", 0, start)) > reply.rfind("}", 0, start):
        if not (rest := _REST_OF_OBJECT.match(reply, end)):
            return None
        start, end = opening, rest.end()
    named = set(re.findall(rf"(?<![\w-])(?<!no )(?<!not )(?:{rivals.lower()})(?![\w-])", reply[end:].lower()))
    return None if is_hedged(reply, start, end) or named - {str(values[0]).lower()} else values[0]


def unless_echoed(parse: Callable[[str], T | None], answer: str) -> Callable[[str], T | None]:
    """Wrap `parse` so that it ignores a copy of the judged `answer` in the judge's reply.

    Such a copy neither counts as a verdict nor takes one back.
    """
    echo = answer.strip()

    def read(reply: str) -> T | None:
        value = None if reply == echo else parse(reply)
        # A short answer may be among the judge's own words by chance.
        return parse(reply.replace(echo, "")) if value is None and len(echo) > 20 else value

    return read


def as_boolean(value: object) -> bool | None:
    """True or False for the ways in which judges write them; None for anything else."""
    words = {"true": True, "1": True, "1.0": True, "yes": True, "false": False, "0": False, "0.0": False, "no": False}
    return words.get(str(value).strip().lower())


def _decoded(value: str) -> str | None:
    with suppress(ValueError):
        return None if (found := json.loads(value, strict=False)) is None else str(found).strip()
    return value.strip("\"'“”.")
