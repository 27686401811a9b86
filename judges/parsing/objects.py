"""JSON wherever it stands in a reply, read in linear time."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

MAX_JSON_DEPTH = 20

_JSON_MARK = re.compile(r'\\.|["{}]', re.DOTALL)
_OBJECT_START = re.compile(r"""\{\s*["'“]""")
_LOOSE_TOKEN = re.compile(
    r""""((?:[^"\\]|\\.)*)"?|'((?:[^'\\]|\\.)*)'?|“([^”]*)”?|True|False|None|,(?=\s{0,40}[]}])""", re.DOTALL
)


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects in a text, in order: bare, fenced or amid prose, in double or single quotes.

    An object quoted inside another's string is part of that string, so it cannot pose as a verdict.
    """
    position = 0
    while start := _OBJECT_START.search(text, position):
        position, closed = _end_of_object(text, start.start())
        if closed and isinstance(value := _literal(text[start.start() : position]), dict):
            yield value


def listed_in(found: dict[str, Any]) -> list[dict[str, Any]]:
    return [item for value in found.values() if isinstance(value, list) for item in value if type(item) is dict]


def last_json_value(text: str, key: str) -> Any | None:
    """`key`'s value, in any letter case, in the last object that has it. Not for verdicts."""
    values = [value for found in json_objects(text) for name, value in found.items() if name.lower() == key]
    return values[-1] if values else None


def _end_of_object(text: str, start: int) -> tuple[int, bool]:
    depth, in_string = 0, False
    for mark in _JSON_MARK.finditer(text, start):
        if mark[0] == '"':
            in_string = not in_string
        elif not in_string and mark[0] in "{}":
            depth += 1 if mark[0] == "{" else -1
            if depth in (0, MAX_JSON_DEPTH + 1):
                return mark.end(), depth == 0
    return len(text), False


def _literal(text: str) -> object:
    """Parse JSON leniently, or return None.

    Judges use Python's spelling or curly quotes, leave trailing commas, and quote LaTeX with single backslashes.
    """
    for candidate in (text, _LOOSE_TOKEN.sub(_as_json, text)):
        with suppress(ValueError, RecursionError):
            return json.loads(candidate, strict=False)
    return None


def _as_json(token: re.Match[str]) -> str:
    if token.lastindex:
        return json.dumps(re.sub(r"""\\(["'\\])""", r"\1", token[token.lastindex]))
    return {"None": "null", ",": ""}.get(token[0], token[0].lower())
