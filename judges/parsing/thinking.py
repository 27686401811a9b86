"""Removing a model's thinking from its reply, in linear time."""

import re

_NAMES = r"(?i:(?:\w{1,12}[:_])?think|thinking|thought|reasoning|analysis)"
_MARK = re.compile(
    rf"(?=[<◁\[a`])(?:(?P<opens><{_NAMES}>|◁think▷|\[THINK\]|<\|(?:begin_of_thought|START_THINKING|inner_prefix)\|>"
    r"|(?:<\|channel>|<unused94>)thought|<\|channel\|>analysis|\Aanalysis(?=[A-Z]))"
    rf"|(?P<closes></{_NAMES}>|◁/think▷|\[/THINK\]|<\|(?:end_of_thought|END_THINKING|inner_suffix)\|>"
    r"|<channel\|>|<unused95>|<\|channel\|>final<\|message\|>|assistantfinal|\[BEGIN FINAL RESPONSE\])|```)"
)
_AROUND_ANSWER = re.compile(
    r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE|return|end)\|>|<\|start\|>assistant|\[END FINAL RESPONSE\]"
)


def without_thinking(text: str, *, strip: bool = True) -> str:
    """What a model said outside its think blocks. Without `strip`, a text that has none comes back as it is.

    A block that never closes runs to the end. A closing mark with no opening one ends a block that the chat template
    opened, so all before it is thinking. Marks in code are text.
    """
    visible: list[str] = []
    start: int | None = 0
    seen_mark = fenced = quoted = False
    for mark in _MARK.finditer(text):
        in_span = text[mark.start() - 1 : mark.start()] == text[mark.end() : mark.end() + 1] == "`"
        if mark[0] == "```":
            fenced = start is not None and not fenced
        # Thinking may leave a fence open, so a closing mark counts in one unless its opening mark stood there too.
        elif start is not None and (in_span or (fenced and (quoted or mark["opens"]))):
            quoted = bool(mark["opens"])
        else:
            if start is not None and (seen_mark or mark["opens"]):
                visible.append(text[start : mark.start()])
            start, seen_mark, fenced = mark.end() if mark["closes"] else None, True, False
    if not seen_mark:
        return text.strip() if strip else text
    return _AROUND_ANSWER.sub("", "".join(visible) + ("" if start is None else text[start:])).strip()
