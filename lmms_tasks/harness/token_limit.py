"""Telling from a reply's length whether it was cut off, where no server says so."""

from contextlib import suppress
from typing import Any

# Encoding a text anew may take a few tokens fewer than the model did, and special ones are gone.
_SURE_SHARE, _LIKELY_SHARE = 0.98, 0.85


def reached_the_limit(text: str, counts: Any, limit: int | None, lm: Any) -> bool | None:
    """Whether a reply reached the token limit, or None if nothing tells. `counts` are `TokenCounts`, or None."""
    reported = getattr(counts, "output_tokens", None)
    if not limit or (reported is not None and reported < limit):
        return False if limit else None
    counted = _count(text, lm)
    if reported is None:
        return None if counted is None else counted >= _SURE_SHARE * limit
    # Back ends in process count a batch's padding too, so that all its replies seem as long as the longest.
    return counted is None or counted >= _LIKELY_SHARE * limit


def _count(text: str, lm: Any) -> int | None:
    with suppress(Exception):  # Not every back end has a tokenizer, or one of the usual kind.
        tokenizer = getattr(lm, "tokenizer", None) or lm.processor.tokenizer
        return len(tokenizer.encode(text, add_special_tokens=False))
    return None
