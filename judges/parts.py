"""Judging in parts an answer that is too long for the judge, and of which nothing may be left out."""

from collections.abc import Callable
from typing import TypeVar

from judges.outcomes import Reason, TooLong, Unscored

T = TypeVar("T")


def in_parts(ask: Callable[[str], T], text: str) -> list[T]:
    """`[ask(text)]`, or if that does not fit, a result for each of the overlapping parts that do."""
    try:
        return [ask(text)]
    except TooLong:
        if len(text) <= TooLong.SHORTEST:
            raise
    reach = len(text) // 2 + min(200, len(text) // 10)
    try:
        first = in_parts(ask, text[:reach])
    except Unscored as failure:
        if failure.reason is Reason.PENDING:  # One batch should hold both halves.
            in_parts(ask, text[-reach:])
        raise
    return first + in_parts(ask, text[-reach:])
