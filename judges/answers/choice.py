"""The options that a response to a multiple-choice question settles on."""

import math
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from judges.answers.boxes import MAX_ANSWER_CHARACTERS, MOST_BOXES, Box, find_boxes, plainly_unanswered, visible_text
from judges.answers.latex import ROUNDING, plain, quantity, same_text
from judges.parsing.hedging import RETRACTION

_AND = r"(?:[,、;&+/\s]|\b(?:and|AND)\b|和|与|以?及)"
_OR = r"(?:\bor\b|\bOR\b|或者?)"
_DECORATION = re.compile(r"\\?[{}]|[()\[\]【】*`'\"“”]")
_LEAD_IN = re.compile(
    r"^(?:(?:the|final|correct|answers?|choices?|options?|is|are|both)\b|最终|正确|答案|选项|[故选是为:\s])+", re.I
)
_LIST_GAP = re.compile(rf"(?:{_AND}|[$*]|\\[()\[\], ]|\\q?quad|\\text\{{\s*(?:and|和)\s*\}})*")
_NEW_THOUGHT = re.compile(r"[.。!?](?![^.。]*(?:\balso\b|\btoo\b|也))|\n\n")
_LABEL = re.compile(r"(?:^|(?<=[\s,;、)]))(?:\(([A-H])\)|([A-H])[.:)])")
_MENTION = re.compile(r"(?<![A-Za-z\\])[A-H]{1,5}(?![A-Za-z0-9_^=])")
_ALL = re.compile(r"all(?: of)?(?: the)? (?:above|options|them)|以上(?:都|均|全部?)(?:正确|对|是)|全选", re.IGNORECASE)
_FORMAT_ECHO = re.compile(r"\bletters?\b|your answer|字母|你的答案|^\W*$", re.IGNORECASE)
_LETTER = r"[*$(\[]{0,4}(?:\\text(?:bf)?\{)?(?<![A-Za-z])[A-H]{1,5}(?![A-Za-z0-9_^'=])[}*$)\]]{0,4}"
_STATEMENT = re.compile(
    r"(?:(?i:\banswers?[*\s]{0,4}(?:is|are|should be|must be|:)|\bI (?:choose|pick|select))"
    r"|答案[*\s]{0,4}(?:应该?|就)?[是为选:】]|(?:故|应该?|本题|所以|因此|综上,?)\s?选择?"
    r"|(?P<true>(?i:\b(?:correct|right|best) (?:options?|choices?)[*\s]{0,4}(?:is|are|:))|正确的?选项[是为有]))"
    r"[:*\s]{0,6}(?:(?i:options?|choices?|actually|really|therefore)\s|选项)?"
    rf"(?P<letters>{_LETTER}(?:(?:(?!\n){_AND}|{_OR}){{1,4}}{_LETTER}){{0,7}})"
)
_ASKS_FOR_THE_FALSE = re.compile(
    r"(?:错误|不正确|不合理)的(?:是|选项|叙述|说法|一项)|不属于的|EXCEPT|NOT"
    r"|(?:incorrect|false|wrong) (?:one|statement|option)|(?:that|which) is (?:false|not|incorrect|wrong)"
)
_SUPPOSITION = re.compile(
    r"(?:\b(?:if|suppose|whether|unless|some say|do(?:n't| not) think)\b|若|如果|假[设如]|不认为)[^.。\n]*$"
    r"|(?:不|错误的?|wrong |incorrect |false |other |common |tempting |possible )$",
    re.IGNORECASE,
)
# What may follow stated letters: a mark, or a reason. After other words a capital may be an article or a point.
_ENDS_A_STATEMENT = re.compile(r" ?(?:选?项)? ?(?:[.,;:。\n(<]|\Z|(?:because|since|as|which|only(?! if| when))\b)")
_IS_WRONG = re.compile(r" ?(?:选?项)?[均都]?(?:错|不正确|(?:is|are) (?:wrong|incorrect|false))")
_ENDS_A_LIST = re.compile(r" ?(?:选?项)? ?(?:[.。\n<]|\Z)")
# Text after a box which shows that the box is one of several, or is only being discussed.
_NOT_THE_WHOLE_ANSWER = re.compile(
    rf"[$*\s]{{0,4}}(?:(?:and|or|[和与及或、]|以及) ?(?:option |选项)?{_LETTER}|也|is also|{_IS_WRONG.pattern})"
)
_ONE_OF_A_SERIES = re.compile(r"[\W\d]*\Z|[$\s]*(?:正确|is (?:correct|true))")
# Text beside a boxed value which continues the same expression, or adds a second value.
_JOINED_BEFORE = re.compile(r"(?:[-−+±×/^√<>\d负或]|\\(?:pm|times|cdot|sqrt|pi)|\bor)[ ${]*\Z")
_JOINED_AFTER = re.compile(r"[ $]*(?:[-−+±×/^√π%\d或]|\\[a-z]|or\b)")
_DOUBT = re.compile(r"\?|\b(?:but|however|or|maybe|perhaps|none|not correct)\b|但|或|可能|然而|也", re.IGNORECASE)


@dataclass(frozen=True)
class Reading:
    """The options that a response chose.

    `letters` is in alphabetical order, empty if there is no answer, and None if only a judge can tell.
    """

    letters: str | None


NO_ANSWER, UNCLEAR = Reading(""), Reading(None)


@dataclass(frozen=True)
class _Claim:
    start: int
    end: int
    letters: str | None
    """None if the response hedges between options."""


def read_choice(response: str, options: Mapping[str, str]) -> Reading:
    """Read the final choice, where a response has only one reading: boxed or stated letters, or an option's text."""
    text = visible_text(response)
    boxes = find_boxes(text)
    cut = boxes.pop() if boxes and not boxes[-1].closed else None
    boxed, stated = _boxed_claims(text, boxes, options), _stated_claims(text, options)
    claims = sorted([*boxed, *stated], key=lambda claim: claim.end)
    if cut and (not claims or claims[-1].start < cut.start):
        if len(claims) > 1 and claims[-1].letters == claims[-2].letters:  # It was only repeating itself.
            return Reading(claims[-1].letters)
        return NO_ANSWER if plainly_unanswered(cut.content) and not stated else UNCLEAR
    if boxed:
        box, stated = boxed[-1], [claim for claim in stated if claim.end > boxed[-1].end]
        if not (RETRACTION.search(text, box.end) or _NOT_THE_WHOLE_ANSWER.match(text, box.end)):
            return Reading(box.letters) if all(claim.letters == box.letters for claim in stated) else UNCLEAR
        return _read_statements(text, stated)
    worded = [box for box in boxes if not _FORMAT_ECHO.search(box.content[:MAX_ANSWER_CHARACTERS])]
    by_value = _read_words(worded[-1].content, options) if worded else UNCLEAR
    if stated:
        reading = _read_statements(text, stated)
        return UNCLEAR if by_value.letters and by_value != reading else reading
    if worded:
        before, after = text[: worded[-1].start], text[worded[-1].end :]
        if _JOINED_BEFORE.search(before[-20:]) or _JOINED_AFTER.match(after):
            return UNCLEAR
        # If the work goes on, the value was only a step.
        return by_value if len(after) < 300 and _stands(after, by_value.letters) else UNCLEAR
    for each in reversed(boxes):
        text = text[: each.start] + text[each.end :]
    return _read_bare(text.strip("$ ") if boxes else text, options)


def _stands(after: str, letters: str | None) -> bool:
    """Whether what follows an answer leaves it alone: it names no other option, and takes nothing back."""
    return set("".join(_MENTION.findall(after))) <= set(letters or "") and not RETRACTION.search(after)


def _read_statements(text: str, stated: list[_Claim]) -> Reading:
    if len({claim.letters for claim in stated}) != 1:
        return UNCLEAR
    after = text[stated[-1].end :]
    return Reading(stated[-1].letters) if _stands(after, stated[-1].letters) and not _DOUBT.search(after) else UNCLEAR


def _read_bare(text: str, options: Mapping[str, str]) -> Reading:
    """Read the choice of a response that is, or ends with, nothing but letters or an option's text."""
    before, _, line = text.rpartition("\n")
    label = _LABEL.match(line)
    is_option = label is not None and same_text(line[label.end() :], options.get(label[1] or label[2], ""))
    only_letters = _letter_list(_DECORATION.sub(" ", _LEAD_IN.sub("", plain(line))).strip(" ."))
    claim = _claim(Box(0, 0, line), options) if is_option or only_letters else None
    if claim and not _MENTION.search(before[-300:]) and not (before and line.islower()):
        return Reading(claim.letters)
    if letter := _option_with_text(text, options):
        return Reading(letter)
    return NO_ANSWER if plainly_unanswered(text) and not _MENTION.search(text) else UNCLEAR


def _boxed_claims(text: str, boxes: list[Box], options: Mapping[str, str]) -> list[_Claim]:
    """The choices that the boxes of a response name, in order.

    Boxes side by side are one answer. Otherwise a later box replaces an earlier one only after a break.
    """
    claims: list[_Claim] = []
    for claim in filter(None, (_claim(box, options) for box in boxes)):
        if claims and claims[-1].letters != claim.letters:
            earlier, gap = claims[-1], text[claims[-1].end : claim.start]
            if len(gap) < 40 and _LIST_GAP.fullmatch(gap) and earlier.letters and claim.letters:
                claim = _Claim(claims.pop().start, claim.end, _in_order(earlier.letters + claim.letters))
            elif not RETRACTION.search(gap) and (_ONE_OF_A_SERIES.match(gap) or not _NEW_THOUGHT.search(gap[:2000])):
                claim = _Claim(claims.pop().start, claim.end, None)
        claims.append(claim)
    return claims


def _claim(box: Box, options: Mapping[str, str]) -> _Claim | None:
    """The letters that a box names, alone or before their options' texts."""
    if len(box.content) > MAX_ANSWER_CHARACTERS:
        return None
    content, claim = _LEAD_IN.sub("", plain(box.content)), partial(_Claim, box.start, box.end)
    labels = list(_LABEL.finditer(content)) if _LABEL.match(content) else []
    first, rest = (labels[0][1] or labels[0][2], content[labels[0].end() :]) if labels else (content[:1], content[1:])
    if (labels or rest.startswith(" ")) and same_text(rest, options.get(first, "")):
        return claim(first)
    bare = _DECORATION.sub(" ", content).strip(" .")
    if letters := _letter_list(re.sub(_OR, ",", bare)):
        spelt = _option_with_text(box.content, options)
        if spelt and (bare.islower() or not set(letters) <= set(options)):  # The options are points, such as a or G.
            return claim(spelt)
        text_of_an_option = len(letters) > 1 and (spelt or len(labels) == 1)
        is_a_sum = bare.islower() and "+" in bare  # Of variables, as in `a + b + c`.
        return claim(None if text_of_an_option or is_a_sum or re.search(_OR, bare) else letters)
    if len(labels) <= 1:
        return claim(first if _stands(rest, first) else None) if labels else None
    ends = [label.start() for label in labels[1:]] + [len(content)]
    texts = {label[1] or label[2]: content[label.end() : end] for label, end in zip(labels, ends, strict=True)}
    quoted = all(same_text(re.sub(rf"{_AND}+$", "", said), options.get(letter, "")) for letter, said in texts.items())
    return claim(_in_order("".join(texts)) if quoted else None)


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


def _stated_claims(text: str, options: Mapping[str, str]) -> list[_Claim]:
    claims, seeks_the_false = [], _ASKS_FOR_THE_FALSE.search(text)
    for statement in deque(_STATEMENT.finditer(text), maxlen=MOST_BOXES):
        start, end, letters = statement.start(), statement.end(), statement["letters"]
        if _SUPPOSITION.search(text[max(0, start - 60) : start]) or (statement["true"] and seeks_the_false):
            continue
        if (wrong := _IS_WRONG.match(text, end)) and letters.count(",") == 1:  # "The answer is B, A and C are wrong."
            letters, end = letters.partition(",")[0], wrong.end()
        elif not (_ENDS_A_LIST if re.search("[,;]", letters) else _ENDS_A_STATEMENT).match(text, end):
            letters = ""
        claims.append(_claim(Box(start, end, letters), options) or _Claim(start, end, None))
    return claims


def _read_words(content: str, options: Mapping[str, str]) -> Reading:
    if letter := _option_with_text(content, options):
        return Reading(letter)
    if _ALL.fullmatch(plain(content)):
        return Reading(_in_order("".join(options)))
    said, offered = quantity(content), {letter: quantity(option) for letter, option in options.items()}
    values = {letter: each.value for letter, each in offered.items() if said and each and each.unit == said.unit}
    if said and values and len(values) == len(options):
        equal = [letter for letter, value in values.items() if math.isclose(value, said.value, rel_tol=1e-9)]
        is_near = any(math.isclose(value, said.value, rel_tol=ROUNDING) for value in values.values())
        return Reading(equal[0]) if len(equal) == 1 else UNCLEAR if is_near else NO_ANSWER
    return NO_ANSWER if plainly_unanswered(plain(content)) else UNCLEAR


def _option_with_text(text: str, options: Mapping[str, str]) -> str | None:
    matches = [letter for letter, option in options.items() if same_text(text, option)]
    return matches[0] if len(matches) == 1 else None


def _in_order(letters: str) -> str:
    return "".join(sorted(set(letters.upper())))
