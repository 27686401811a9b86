"""Putting into messages the names by which the caller's users know this library's arguments."""

import re
from collections.abc import Mapping


def naming(text: str, names: Mapping[str, str]) -> str:
    """`text` with each `{argument}` as `names` has it, or else in backticks."""
    return re.sub(r"\{(\w+)\}", lambda mark: names.get(mark[1], f"`{mark[1]}`"), text)
