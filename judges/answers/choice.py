"""The options that a response to a multiple-choice question settles on."""

import math
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from judges.answers.boxes import MAX_ANSWER_CHARACTERS, MOST_BOXES, Box, find_boxes, plainly_unanswered, visible_text
from judges.answers.latex import canonical, plain, quantity, same_text

_AND = r"(?:[,、;&+/\s]|\b(?:and|AND)\b|和|与|及)"
_OR = r"(?:\bor\b|\bOR\b|或者?)"
_DECORATION = re.compile(r"\\?[{}]|[()\[\]【】*`'\"“”]")
_LEAD_IN = re.compile(
    r"^(?:(?:the|final|correct|answers?|choices?|options?|is|are|both)\b|最终|正确|答案|选项|[故选是为:\s])+", re.I
)
_LIST_GAP = re.compile(rf"(?:{_AND}|[$*]|\\[()\[\], ]|\\q?quad|\\text\{{\s*(?:and|和)\s*\}})*")
_HEDGE_GAP = re.compile(rf"[\s$,\\()]*(?:text\{{\s*)?{_OR}[\s$\\()}}]*")
_LABEL = re.compile(r"(?:^|(?<=[\s,;、]))(?:\(([A-H])\)|([A-H])[.:)、])")
_ALL = re.compile(r"all(?: of)?(?: the)? (?:above|options|them)|以上(?:都|均|全部?)(?:正确|对|是)|全选", re.IGNORECASE)
_FORMAT_ECHO = re.compile(r"\bletters?\b|your answer|字母|你的答案|^\W*$", re.IGNORECASE)
_LETTER = r"[*$(\[]{0,4}(?:\\text(?:bf)?\{)?(?<![A-Za-z])[A-H]{1,5}(?![A-Za-z0-9_^'=])[}*$)\]]{0,4}"
_STATEMENT = re.compile(
    r"(?:(?i:\b(?:answers?|(?:correct|right|best) (?:options?|choices?|statements?))[*\s]{0,4}"
    r"(?:is|are|should be|must be|:)|\bI (?:choose|pick|select))"
    r"|答案[*\s]{0,4}(?:应该?|就)?[是为选:]|(?:正确的?(?:选项|说法)?[是为有])|(?:故|应该?|本题|所以|因此|综上,?)\s?选择?)"
    r"[:*\s]{0,6}(?:(?i:options?|choices?|actually|really|therefore)\s|选项)?"
    rf"(?P<letters>{_LETTER}(?:(?:{_AND}|{_OR}){{1,4}}{_LETTER}){{0,7}})"
)
_SUPPOSITION = re.compile(
    r"(?:\b(?:if|suppose|whether|unless)\b|若|如果|假[设如])[^.。\n]*$|(?:不|错误的?|wrong |incorrect |false |other )$",
    re.IGNORECASE,
)
# After a capital, these show that it was an article, a point, or an option being ruled out.
_NOT_A_CHOICE = re.compile(
    r" (?!because|since|as |which|only|and |with |for |so |given|is (?:the )?(?:correct|right))[a-z]"
)
_LIST_GOES_ON = re.compile(r"[.:、) ][^\n]{0,500}\n\s{0,9}[-*]{0,3} ?\(?[A-H][.:、)]")
_RULED_OUT = re.compile(r"\s?(?:选?项)?(?:错|不|点|is (?:wrong|incorrect|false|not)|\?)")
_RETRACTION = re.compile(
    r"\bwait\b|\bactually\b|on second thought|(?:that|this)(?: is|['’]s) (?:wrong|not right|incorrect)"
    r"|\bmy mistake|I made (?:a mistake|an error)|不对|等等[,。!]|我?[算看弄搞]错了|重新",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Reading:
    """`letters` is in alphabetical order, empty if there is no answer, and None if only a judge can tell."""

    letters: str | None


NO_ANSWER, UNCLEAR = Reading(""), Reading(None)


@dataclass(frozen=True)
class _Claim:
    start: int
    end: int
    letters: str | None
    """None for a hedge."""


def read_choice(response: str, options: Mapping[str, str]) -> Reading:
    """Read the final choice: the last letters that were boxed or stated, else a boxed option's text."""
    text = visible_text(response)
    boxes = find_boxes(text)
    cut = boxes.pop() if boxes and not boxes[-1].closed else None
    boxed = _boxed_claims(text, boxes, options)
    claims = sorted([*boxed, *_stated_claims(text)], key=lambda claim: claim.end)
    if cut and (not claims or claims[-1].start < cut.start):
        if len(claims) > 1 and claims[-1].letters == claims[-2].letters:  # It was only repeating itself.
            return Reading(claims[-1].letters)
        return NO_ANSWER if plainly_unanswered(cut.content) else UNCLEAR
    if (
        boxed
        and boxed[-1].letters != claims[-1].letters
        and not _RETRACTION.search(text, boxed[-1].end, claims[-1].end)
    ):
        return UNCLEAR  # Prose that contradicts a box without taking it back.
    if claims:
        return UNCLEAR if _RETRACTION.search(text, claims[-1].end) else Reading(claims[-1].letters)
    if worded := [box for box in boxes if not _FORMAT_ECHO.search(box.content[:MAX_ANSWER_CHARACTERS])]:
        return UNCLEAR if _RETRACTION.search(text, worded[-1].end) else _read_words(worded[-1].content, options)
    for box in reversed(boxes):
        text = text[: box.start] + text[box.end :]
    last_line = text.rpartition("\n")[2]
    claim = _claim(Box(0, 0, text), options) or (_claim(Box(0, 0, last_line), {}) if len(last_line) < 16 else None)
    if claim and (len(text) < 200 or text != last_line):
        return Reading(claim.letters)
    if letter := _option_with_text(text, options):
        return Reading(letter)
    return NO_ANSWER if plainly_unanswered(text.strip("$ ") if boxes else text) else UNCLEAR


def _boxed_claims(text: str, boxes: list[Box], options: Mapping[str, str]) -> list[_Claim]:
    """Boxes side by side are one answer."""
    claims: list[_Claim] = []
    for claim in filter(None, (_claim(box, options) for box in boxes)):
        gap = text[claims[-1].end : claim.start] if claims else None
        if gap is not None and len(gap) < 40 and (_LIST_GAP.fullmatch(gap) or _HEDGE_GAP.fullmatch(gap)):
            earlier = claims.pop()
            joined = _in_order(earlier.letters + claim.letters) if earlier.letters and claim.letters else None
            claim = _Claim(earlier.start, claim.end, joined if _LIST_GAP.fullmatch(gap) else None)
        claims.append(claim)
    return claims


def _claim(box: Box, options: Mapping[str, str]) -> _Claim | None:
    """The letters that a box names, alone or before their options' texts."""
    if len(box.content) > MAX_ANSWER_CHARACTERS:
        return None
    content = _LEAD_IN.sub("", plain(box.content))
    bare = _DECORATION.sub(" ", content).strip(" .")
    if letters := _letter_list(re.sub(_OR, ",", bare)):
        spelt = _option_with_text(box.content, options)
        if spelt and bare.islower():  # The options are points a, b, c and d.
            return _Claim(box.start, box.end, spelt)
        unsure = re.search(_OR, bare) or (spelt and len(letters) > 1)
        return _Claim(box.start, box.end, None if unsure else letters)
    labels = list(_LABEL.finditer(content))
    if not labels or labels[0].start() > 0:
        unlabelled = content[:1] in options and canonical(content[1:]) == canonical(options[content[:1]])
        return _Claim(box.start, box.end, content[:1]) if unlabelled and content[1:2] == " " else None
    first = labels[0][1] or labels[0][2]
    if len(labels) == 1 or same_text(content[labels[0].end() :], options.get(first, "")):
        return _Claim(box.start, box.end, first)
    ends = [label.start() for label in labels[1:]] + [len(content)]
    texts = {label[1] or label[2]: content[label.end() : end] for label, end in zip(labels, ends, strict=True)}
    quoted = all(same_text(re.sub(rf"{_AND}+$", "", said), options.get(letter, "")) for letter, said in texts.items())
    return _Claim(box.start, box.end, _in_order("".join(texts)) if quoted else None)


def _letter_list(text: str) -> str | None:
    runs = [run for run in re.split(rf"{_AND}|选?项", text) if run]
    for run in runs:
        # A run of letters is a set of options, not a word or a formula, if it has no repeats and could be one.
        in_range = re.fullmatch(r"[A-H]|[A-E]+|[a-e]", run) or (
            re.fullmatch("[a-d]+", run) and run == _in_order(run).lower()
        )
        if not in_range or len(set(run)) < len(run):
            return None
    return _in_order("".join(runs)) or None


def _stated_claims(text: str) -> list[_Claim]:
    claims = []
    for statement in deque(_STATEMENT.finditer(text), maxlen=MOST_BOXES):
        start, end, letters = statement.start(), statement.end(), statement["letters"]
        if _SUPPOSITION.search(text[max(0, start - 60) : start]):
            continue
        if (letters[-1] == "A" and _NOT_A_CHOICE.match(text, end)) or _RULED_OUT.match(text, end):
            # "The answer is B, A is wrong": all but the last still stands.
            letters = re.sub(r"[A-H]+\W*$", "", letters)
        if _LIST_GOES_ON.match(text, end):
            claims.append(_Claim(start, end, None))
        elif claim := _claim(Box(start, end, letters), {}):
            claims.append(claim)
    return claims


def _read_words(content: str, options: Mapping[str, str]) -> Reading:
    if letter := _option_with_text(content, options):
        return Reading(letter)
    if _ALL.fullmatch(plain(content)):
        return Reading(_in_order("".join(options)))
    said, offered = quantity(content), [quantity(option) for option in options.values()]
    values = [option.in_unit(said.unit) if said and option else None for option in offered]
    if said and values and None not in values:
        gaps = [(letter, value) for letter, value in zip(options, values, strict=True) if value is not None]
        equal = [letter for letter, value in gaps if math.isclose(value, said.value, rel_tol=1e-9)]
        near = [letter for letter, value in gaps if math.isclose(value, said.value, rel_tol=0.05)]
        return Reading(equal[0]) if len(equal) == 1 else UNCLEAR if near else NO_ANSWER
    return NO_ANSWER if plainly_unanswered(plain(content)) else UNCLEAR


def _option_with_text(text: str, options: Mapping[str, str]) -> str | None:
    matches = [letter for letter, option in options.items() if same_text(text, option)]
    return matches[0] if len(matches) == 1 else None


def _in_order(letters: str) -> str:
    return "".join(sorted(set(letters.upper())))
