"""Reading what models write: thinking set aside, JSON wherever it stands. All in linear time."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

MAX_JSON_DEPTH = 20

_THINK_TAG = re.compile(r"<(/?)(?:think|thinking|analysis)>|◁(/?)think▷|```", re.IGNORECASE)
_JSON_MARK = re.compile(r'\\.|["{}]', re.DOTALL)
_OBJECT_START = re.compile(r"""\{\s*["'“]""")


def without_thinking(text: str, *, strip: bool = True) -> str:
    """What a model said outside its think blocks.

    A block that never closes runs to the end. A closing tag with no opening one ends a block that the chat template
    opened, so all before it is thinking. Tags in code are text.

    Without `strip`, a text that has no thinking comes back as it is.
    """
    if "<" not in text and "◁" not in text:
        return text.strip() if strip else text
    visible: list[str] = []
    start: int | None = 0
    seen_tag = fenced = quoted = False
    for tag in _THINK_TAG.finditer(text):
        closes = tag[1] or tag[2]
        in_span = text[tag.start() - 1 : tag.start()] == text[tag.end() : tag.end() + 1] == "`"
        if tag[0] == "```":
            fenced = start is not None and not fenced
            continue
        # Thinking may leave a fence open, so a closing tag counts in one unless its opening tag stood there too.
        if start is not None and (in_span or (fenced and (quoted or not closes))):
            quoted = not closes
            continue
        fenced = False
        if closes:
            if start is not None and seen_tag:
                visible.append(text[start : tag.start()])
            start = tag.end()
        elif start is not None:
            visible.append(text[start : tag.start()])
            start = None
        seen_tag = True
    if start is not None:
        visible.append(text[start:])
    return "".join(visible).strip() if strip or seen_tag else text


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects in a text, in order: bare, fenced or amid prose, in double or single quotes.

    An object quoted inside another's string is part of that string, so it cannot pose as a verdict.
    """
    position = 0
    while start := _OBJECT_START.search(text, position):
        position, closed = _end_of_object(text, start.start())
        if closed and isinstance(value := _literal(text[start.start() : position]), dict):
            yield value


def last_json_value(text: str, key: str) -> Any | None:
    """`key`'s value, in any letter case, in the last object that has it: a final verdict beats a draft."""
    values = [value for found in json_objects(text) for name, value in found.items() if str(name).lower() == key]
    return values[-1] if values else None


def as_boolean(value: object) -> bool | None:
    """True or False for the ways in which judges write them; None for anything else."""
    words = {"true": True, "1": True, "1.0": True, "yes": True, "false": False, "0": False, "0.0": False, "no": False}
    return words.get(str(value).strip().lower())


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
    # Judges quote LaTeX without doubling its backslashes, leave trailing commas, and use curly quotes.
    mended = re.sub(r'\\(["\\])|\\', lambda slash: slash[0] if slash[1] else r"\\", text)
    mended = re.sub(r",\s{0,40}}", "}", mended if '"' in mended else re.sub("[“”]", '"', mended))
    for candidate in (text, mended):
        try:
            return json.loads(candidate, strict=False)
        except (ValueError, RecursionError):
            continue
    if len(text) > 10_000:  # Python's parser is not made for input of any size.
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(re.sub(r"\b(true|false)\b(?=\s*[,}])", lambda word: word[0].title(), text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
