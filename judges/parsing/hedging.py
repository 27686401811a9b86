"""Detecting that a statement is only supposed or quoted, or is taken back later."""

import re

_OWNING_UP = (
    r"on (?:second thought|reflection)|\bmy mistake|I was wrong|I made (?:a mistake|an error)"
    r"|等等[,，。!]|我[算看弄搞]错了"
)
RETRACTION = re.compile(
    rf"{_OWNING_UP}|\bwait\b|(?<!not )\bactually\b|\bcorrection\b|\breconsider"
    r"|(?:that|this)(?: is|['’]s) (?:wrong|not right|incorrect)|不对|[算看弄搞]错了|重新|更正",
    re.IGNORECASE,
)
ANY_VERDICT = r"\d|\b(?:yes|no|not|true|false|wrong|(?:in)?correct|differ|match)|n['’]t|[不错]|:\W{0,9}\w{1,20}\W{0,9}$"

_LEADS_TO_A_DRAFT = re.compile(
    r"(?:\b(?:if|perhaps|maybe|at first|draft|example|e\.g\.|format(?: is|:)|the form|(?:must|to) (?:answer|reply) with"
    r"|initially|wrote|claims?)(?!\w)|如果|例如)[^.。\n]{0,40}\Z|\bsays\W{1,3}\Z",
    re.IGNORECASE,
)
_GOES_ON = re.compile(
    r"[\s,*`]{0,9}(?:if|or|for a|when|means|though|[.\s]{0,4}(?:but|however|hmm"
    r"|(?:that|this)(?: is|['’]s) (?:wrong|not right|incorrect)))\b",
    re.IGNORECASE,
)
_TAKES_BACK = re.compile(
    rf"{_OWNING_UP}|\b(?:I|let me|let['’]s)(?: \w+){{0,2}} (?:actually|reconsider|revise|retract)\b|(?:我|让我)重新"
    r"|(?:^|[\n.!?。…—(])[ *#,，]{0,9}(?:(?:but|oh|well),? )?"
    r"(?:no[,:]|hmm|sorry|wait\b|actually\b|correction\b|reconsidering|revised\b|updated\b|不对|更正|重新)",
    re.IGNORECASE,
)
_MAY_TURN = re.compile(rf"{RETRACTION.pattern}|^[\W\d]*final\b|should be", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<![:*\n])\n|[.!?](?=\s)|。")


def is_hedged(text: str, start: int, end: int, rival: str = ANY_VERDICT) -> bool:
    """Whether the verdict from `start` to `end` is supposed, quoted or taken back.

    Reasons often hold a word such as "actually" or "final". That counts only in a sentence that matches `rival`.
    """
    if _LEADS_TO_A_DRAFT.search(text, max(0, start - 60), start) or _GOES_ON.match(text, end):
        return True
    sentences = (each for each in _SENTENCE_END.split(text[end:]) if _MAY_TURN.search(each))
    return bool(_TAKES_BACK.search(text[end:])) or any(re.search(rival, each, re.IGNORECASE) for each in sentences)
