"""Short free answers."""

import math

from judges.answers.boxes import find_boxes, visible_text
from judges.answers.latex import quantity, same_text

# Within this share of each other, it is for a judge to say whether the rounding was good enough.
ROUNDING = 0.05


def match_short_answer(response: str, expected: str) -> bool | None:
    """Whether the boxed answer is `expected`, where that is certain. None leaves it to a judge."""
    text = visible_text(response)
    if not text:
        return False
    boxes = [box for box in find_boxes(text) if box.content.strip() or not box.closed]
    if not boxes:
        return True if same_text(text, expected) else None
    answer = boxes[-1]
    # Differing boxes may be the parts of one answer, and a long remark after the box may take it back.
    several = any(not same_text(box.content, answer.content) for box in boxes[:-1])
    if several or not answer.closed or len(text) - answer.end > 30:
        return None
    if same_text(answer.content, expected):
        return True
    said, wanted = quantity(answer.content), quantity(expected)
    if said is None or wanted is None or (value := said.in_unit(wanted.unit)) is None:
        return None
    if said.unit == wanted.unit and math.isclose(value, wanted.value, rel_tol=1e-12):
        return True
    if said.unit.isalpha() and said.unit == wanted.unit and len(said.unit) > 3:  # Not a unit, but more of the answer.
        return None
    return None if math.isclose(value, wanted.value, rel_tol=ROUNDING) else False
