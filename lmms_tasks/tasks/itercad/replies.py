"""The program and the `<DONE>` in a reply. All in linear time."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from judges.replies import without_thinking

DONE = "<DONE>"
FENCE = "```"

_STRICT_OPENING = re.compile("```python")
_OPENING = re.compile(r"``` ?(?:python3(?=\s)|python|py3?(?=\s))", re.IGNORECASE)
_ASSIGNS_RESULT = re.compile(r"^[ \t]*r[ \t]*=", re.MULTILINE)


class Reading(NamedTuple):
    code: str | None
    done: bool


def read_strictly(reply: str) -> Reading:
    """As the official evaluator reads it."""
    blocks = list(_blocks(reply, _STRICT_OPENING))
    return Reading(blocks[-1].strip() if blocks else None, DONE in reply)


def read_reply(reply: str) -> Reading:
    """Also take other spellings of the fence, and let a new program outweigh a `<DONE>` that is only mentioned."""
    blocks = [block for block in _blocks(reply, _OPENING) if block.strip()] or _untagged_programs(reply)
    if not blocks:
        return Reading(None, DONE in reply)
    block = blocks[-1]
    said = DONE in without_thinking(reply.replace(block, "")) or reply.rstrip().endswith(DONE)
    return Reading((textwrap.dedent(block) if block[0] in "\r\n" else block).strip(), said)


def fenced(text: str, tag: str = "") -> str:
    """A code block that the text cannot close."""
    fence = "`" * max([len(FENCE), *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{tag}\n{text}\n{fence}"


def _blocks(reply: str, opening: re.Pattern[str]) -> Iterator[str]:
    position = 0
    while (start := opening.search(reply, position)) and (end := reply.find(FENCE, start.end())) >= 0:
        yield reply[start.end() : end]
        position = end + len(FENCE)


def _untagged_programs(reply: str) -> list[str]:
    """An untagged block may just as well quote an error, so it has to assign the result."""
    blocks = reply.split(FENCE)[1:-1:2]
    return [block for block in blocks if block.startswith(("\n", "\r")) and _ASSIGNS_RESULT.search(block)]
