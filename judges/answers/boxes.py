"""Finding the boxed answers in a response: LaTeX boxes and answer tags."""

import re
from dataclasses import dataclass

from judges.parsing.thinking import without_thinking

MAX_ANSWER_CHARACTERS = 1000
MOST_BOXES = 100

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20}
# `\b` becomes a backspace, and `\f` a form feed, wherever the text passed through an unescaped string.
_MARK = re.compile(
    r"(?P<box>(?:\\boxed|\x08oxed|\\fbox|\x0cbox|\\framebox)\s{0,9}\{)"
    r"|\\boxed\s{1,9}(?P<bare>[A-Za-z0-9])\b"
    r"|(?P<tag><answer>|<\|begin_of_box\|>)|(?P<end_tag></answer>|<\|end_of_box\|>)"
    r"|\\[\\{}]|[{}]"
)
_END_TOKEN = re.compile(r"<\|(?:im_end|endoftext|eot_id|end)\|>|</s>|<end_of_utterance>")
_CUT_OFF = re.compile(r"(?:[=+,、(:{\\]|\\frac)\s{0,9}$")
_GIVING_UP = re.compile(
    r"(?:cannot|can['’]t|can not|unable to|impossible to|no way to) (?:be )?(?:determine|answer|see|view|solve|tell)"
    r"|not enough information|无法(?:作答|回答|确定|判断|解答|查看)|看不到",
    re.IGNORECASE,
)

_OPENING = re.compile(r"\\[(\[,;! ]|\\displaystyle|\$|\*\*|<answer>|#")
_CLOSING = re.compile(r"(?:[\s$.。]|\*\*|\\[)\]]|</answer>)*")
_LEADS_TO_AN_ANSWER = re.compile(
    r"(?:^|(?<![<>!+*/-])=|:|[是为得]|等于|答案|所以|因此|\b(?:is|are|be|equals|get|gives|so|thus|therefore|answer),?)\s*\Z",
    re.I,
)
_ONE_OF_SEVERAL = re.compile(
    r"\b(?:or|and|not|if|also|other|another|wrong|incorrect)\b|n['’]t|[或和及不若也另错]|如果|=.*[,;、].*=", re.I | re.S
)


@dataclass(frozen=True)
class Box:
    start: int
    end: int
    content: str
    closed: bool = True


def visible_text(response: str) -> str:
    """The response without its thinking and end tokens, with full-width letters and marks as ASCII."""
    return _END_TOKEN.sub("", to_ascii_width(without_thinking(response))).strip()


def to_ascii_width(text: str) -> str:
    return text.translate(_FULL_WIDTH)


def find_boxes(text: str) -> list[Box]:
    """The last innermost boxes, in order, with their braces balanced. The very last may never have been closed."""
    spans: list[tuple[int, int, int, int]] = []
    open_braces: list[re.Match[str]] = []
    open_tag: re.Match[str] | None = None

    def close(opening: re.Match[str], closing: re.Match[str]) -> None:
        if not spans or spans[-1][0] < opening.start():
            spans.append((opening.start(), opening.end(), closing.start(), closing.end()))

    for mark in _MARK.finditer(text):
        if mark["box"] or mark[0] == "{":
            open_braces.append(mark)
        elif mark[0] == "}" and open_braces and (opening := open_braces.pop())["box"]:
            close(opening, mark)
        elif mark["bare"]:
            spans.append((mark.start(), *mark.span("bare"), mark.end()))
        elif mark["tag"]:
            open_tag = mark
        elif mark["end_tag"] and open_tag:
            close(open_tag, mark)
            open_tag = None
    boxes = [Box(start, end, text[first:last]) for start, first, last, end in spans[-MOST_BOXES:]]
    unclosed = next((mark for mark in reversed(open_braces) if mark["box"]), None)
    if unclosed and (not boxes or boxes[-1].end <= unclosed.start()):
        boxes.append(Box(unclosed.start(), len(text), text[unclosed.end() :], closed=False))
    return boxes


def stands_alone(box: Box, text: str) -> bool:
    """Whether a box is the whole answer.

    Whether a box is the whole answer: nothing follows it, and no sign, factor, rival or denial leads to it.
    """
    before = _OPENING.sub(" ", text[max(0, box.start - 300) : box.start])
    sentence = re.split(r"[.!?]\s|。", before)[-1]
    is_led_to = _LEADS_TO_AN_ANSWER.search(sentence) and not _ONE_OF_SEVERAL.search(sentence)
    return bool(box.closed and is_led_to and _CLOSING.fullmatch(text, box.end))


def plainly_unanswered(text: str) -> bool:
    """Whether a text with no stated answer is empty, stops in mid-formula, or is a short giving up."""
    return not text.strip() or bool(_CUT_OFF.search(text[-20:])) or (len(text) < 120 and bool(_GIVING_UP.search(text)))
