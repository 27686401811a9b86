"""Matching a short free-text answer with the expected answer by rule."""

import math

from judges.answers.boxes import find_boxes, stands_alone, visible_text
from judges.answers.latex import ROUNDING, quantity, same_text


def match_short_answer(response: str, expected: str) -> bool | None:
    """Whether the boxed answer is `expected`, where that is certain. None leaves it to a judge."""
    text = visible_text(response)
    if not text:
        return False
    boxes = [box for box in find_boxes(text) if box.content.strip() or not box.closed]
    if not boxes:
        return True if same_text(text, expected) else None
    answer = boxes[-1]
    # Differing boxes may be the parts of one answer.
    if any(not same_text(box.content, answer.content) for box in boxes[:-1]) or not stands_alone(answer, text):
        return None
    if same_text(answer.content, expected):
        return True
    said, wanted = quantity(answer.content), quantity(expected)
    if said is None or wanted is None or said.unit != wanted.unit:
        return None
    if math.isclose(said.value, wanted.value, rel_tol=1e-14):
        return True
    return None if _may_be_meant(abs(said.value), abs(wanted.value)) else False


def _may_be_meant(said: float, wanted: float) -> bool:
    """Whether two different numbers may still mean the same answer.

    The gap may come from rounding, a sign convention, a unit left out, or a key that lost a superscript (103 for 10³).
    """
    if any(round(said, places) == wanted or round(wanted, places) == said for places in range(4)):
        return True
    if not (said and wanted):
        return False
    is_rescaled = abs(math.remainder(math.log10(said / wanted), 1)) < math.log10(1 + ROUNDING)
    return is_rescaled or f"{wanted:g}" == f"10{math.log10(said):g}"
