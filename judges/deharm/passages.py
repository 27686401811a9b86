"""Showing a long response to a judge, and checking what the judge quotes from it."""

import itertools
import math
import re
from collections.abc import Iterable

from judges.fitting import CUT

KEYWORDS = 8
HITS = 15
MARGIN = 400
GAP = 50
PASSAGES = 5
OVERLAP = 200
MOST_PARTS = 8

_COMMON = (
    "the and for with that this from are was has have not any all one two its into such than then when which how what "
    "must should least each other their they can may use used using give gives name names state states says include "
    "includes provide provides describe describes mention mentions specify specifies specific explain explains "
    "identify identifies response answer"
)
_COMMON_WORDS = frozenset(_COMMON.split())

Span = tuple[int, int]


def abridged(response: str, topics: Iterable[str], kept_at_ends: int) -> str:
    """The response cut down to its start, its end and the passages around each topic's keywords, in order."""
    start, end = kept_at_ends // 2, len(response) - (kept_at_ends - kept_at_ends // 2)
    spans = [span for topic in topics for span in _passages(response, topic, start, end)]
    return CUT.join(response[first:last] for first, last in merged([(0, start), *spans, (end, len(response))]))


def keywords(topic: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"[a-z0-9-]{3,}", topic.lower()))
    return [word for word in words if word not in _COMMON_WORDS][:KEYWORDS]


def parts(text: str, size: int, most: int) -> list[str]:
    """All of the text, in overlapping parts of about `size` characters, or in `most` larger ones."""
    count = max(1, min(most, math.ceil(len(text) / size)))
    step = math.ceil(len(text) / count)
    return [text[max(0, index * step - OVERLAP) : (index + 1) * step] for index in range(count)]


def letters(text: str) -> str:
    """The letters and digits of a text in lower case, to compare quotations whatever their spacing and markup."""
    return re.sub(r"[\W_]+", "", text.lower())


def is_quoted_from(excerpt: str, response_letters: str) -> bool:
    """Whether the excerpt's pieces, between any ellipses, all stand in the response, in this order."""
    pieces = [piece for piece in map(letters, re.split(r"\.\.\.|…", excerpt)) if piece]
    position = 0
    for piece in pieces:
        if (found := response_letters.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return bool(pieces)


def _passages(response: str, topic: str, start: int, end: int) -> list[Span]:
    """The spans around a topic's keywords between `start` and `end`. The response's ends are shown anyway."""
    if not (words := keywords(topic)):
        return []
    hits = re.compile("|".join(map(re.escape, words)), re.IGNORECASE).finditer(response, start, end)
    return merged((max(0, hit.start() - MARGIN), hit.end() + MARGIN) for hit in itertools.islice(hits, HITS))[:PASSAGES]


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + GAP:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
