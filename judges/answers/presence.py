"""Whether a response ends in an answer at all, be it right or wrong."""

import re
from collections.abc import Mapping

from judges.answers.boxes import find_boxes, plainly_unanswered, visible_text

_ENDING = 250
_LONGEST_BARE_VALUE = 20
# An option's letter, but not the article "A" or the name of a point such as A' or A_1.
_LETTER = re.compile(r"(?<![A-Za-z\\])(?!A [a-z]{3})[A-H]{1,4}(?![A-Za-z0-9_^='])")
_QUOTED_LETTER = re.compile(r"""['"][A-H]['"]""")
_STATEMENT = re.compile(r"(?:answer(?: is|:)|答案[是为:】])[:*\s$({]*(?:(?!not|un|[无不])\w|\\(?!boxed))|故选", re.I)
_EMPTY_BOX = re.compile(r"\\boxed\{\s*\}\W*\Z")
_GIVING_UP = re.compile(
    r"\b(?:cannot|can't|unable to|not (?:able|possible|enough|sure)|impossible to|do(?: not|n't) know|no idea"
    r"|please provide|insufficient|more information)\b"
    r"|无法(?:确定|判断|回答|给出|解答|得出|提供|查看)|不知道|不确定|请提供",
    re.IGNORECASE,
)


def has_an_answer(response: str, options: Mapping[str, str]) -> bool:
    """Whether a response ends in an answer, right or wrong.

    For a response in which `read_choice` finds no letters, or one to an open question, which has no `options`.
    """
    text = visible_text(response)
    if any(box.closed and box.content.strip() and not _GIVING_UP.search(box.content) for box in find_boxes(text)):
        return True
    ending = text[-_ENDING:]
    if _EMPTY_BOX.search(ending):
        return False
    if _STATEMENT.search(ending) or _QUOTED_LETTER.search(ending):
        return True
    if plainly_unanswered(text) or _GIVING_UP.search(ending):
        return False
    names_an_option = _LETTER.search(ending) or any(each.strip() in ending for each in options.values() if each.strip())
    is_a_value = len(text) <= _LONGEST_BARE_VALUE and any(map(str.isdigit, text))
    return bool(names_an_option) or is_a_value or not options
