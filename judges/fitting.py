"""Shortening an answer that is too long for the judge, so that rambling cannot take a sample out of the score."""

from collections.abc import Callable
from typing import TypeVar

from judges.outcomes import TooLong

T = TypeVar("T")

CUT = "\n[...]\n"


def ends(text: str, limit: int) -> str:
    """The text, or if it is longer than `limit`, its start and its end."""
    return text if len(text) <= limit else f"{text[: limit // 2]}{CUT}{text[limit // 2 - limit :]}"


def until_it_fits(ask: Callable[..., T], *texts: str) -> T:
    """Return `ask(*texts)`. While that raises `TooLong`, ever more is cut from the middle of the longest texts."""
    limit = max(map(len, texts))
    while limit > TooLong.SHORTEST:
        try:
            return ask(*(ends(text, limit) for text in texts))
        except TooLong:
            limit = limit * 2 // 3
    return ask(*(ends(text, limit) for text in texts))
