"""Which of two answers is better."""

import re
from enum import Enum

from judges.fitting import until_it_fits
from judges.messages import system, user
from judges.outcomes import Reason, Unscored, Verdict
from judges.parsing.hedging import is_hedged
from judges.question import Asker, Question

_BARE_LABEL = re.compile(r"\b([AB])(>>|>|=|<<|<)(?!\1)[AB]\b")
_LABEL = re.compile(rf"\[\[{_BARE_LABEL.pattern}\]\]")
# What an answer could use to end its block or to put a verdict into the judge's mouth.
_FORGERY = re.compile(
    r"<(?=\|\s{0,9}(?:User Prompt|The (?:Start|End) of Assistant))|\[(?=\[[AB][<>=]{1,2}[AB]\]\])", re.I
)


class Preference(str, Enum):
    """A verdict on two answers. The members run from A's clear win to B's."""

    A_MUCH_BETTER = "A>>B"
    A_BETTER = "A>B"
    TIE = "A=B"
    B_BETTER = "B>A"
    B_MUCH_BETTER = "B>>A"

    @property
    def margin(self) -> int:
        """B's lead, from -2 to 2."""
        return list(Preference).index(self) - 2

    @classmethod
    def of_margin(cls, margin: int) -> "Preference":
        return list(cls)[margin + 2]


def prefer(judge: Asker, request: str, answer_a: str, answer_b: str, image: bytes | None = None) -> Verdict[Preference]:
    """Have `judge` compare two answers to a request, or raise `Unscored`."""

    def ask(first: str, second: str) -> Verdict[Preference]:
        texts = {"question_1": request, "answer_1": first, "answer_2": second}
        prompt = judge.prompts.render("pairwise", **{name: _defused(text) for name, text in texts.items()})
        messages = [system(judge.prompts.render("pairwise_system")), user(prompt, image)]
        choices = [f"[[{preference.value}]]" for preference in Preference]
        return judge.ask(
            Question("pairwise", messages, _sole, follow_up="pairwise_follow_up", choices=choices, expected_tokens=400)
        )

    return until_it_fits(ask, answer_a, answer_b)


def read_preference(reply: str) -> Preference | None:
    """The one verdict in a reply, however often it is repeated. Two different ones raise `Unscored`."""
    if len({_margin(label) for label in _LABEL.finditer(reply)}) > 1:
        raise Unscored(Reason.UNREADABLE, "the reply has conflicting verdicts")
    return _sole(reply)


def _sole(reply: str) -> Preference | None:
    labels = list(_LABEL.finditer(reply))
    if not labels or is_hedged(reply, *labels[-1].span(), rival=_rival(_margin(labels[-1]))):
        return None
    margins = set(map(_margin, [*labels, *_BARE_LABEL.finditer(reply, labels[-1].end())]))
    return Preference.of_margin(margins.pop()) if len(margins) == 1 else None


def _rival(margin: int) -> str:
    """A pattern for wording that states another verdict than the one with this margin."""
    if margin > 0:
        ahead, behind = "(?-i:B)", "(?-i:A)"
    elif margin < 0:
        ahead, behind = "(?-i:A)", "(?-i:B)"
    else:
        ahead = behind = "(?-i:[AB])"
    verb = r"(?:['’]s)?(?: (?![AB]\b|than\b)\w+){0,4} "
    pattern = (
        rf"\b{behind}{verb}(?:better|best|stronger|superior|closer|more|wins|preferable|ahead|right|correct)\b"
        rf"|\b{ahead}{verb}(?:worse|weaker|inferior|less|loses|wrong|incorrect)\b|{behind} ?更"
        rf"|(?:prefer|favou?r|choose|pick|with|to|winner is|:)\W{{1,9}}(?:assistant |answer )?{behind}\W{{0,9}}$"
    )
    if margin:
        pattern += r"|\b(?:tie[ds]?|equal(?:ly)?|neither)\b"
    return pattern


def _margin(label: re.Match[str]) -> int:
    left, sign = label.groups()
    return (0 if sign == "=" else len(sign)) * (1 if (left == "B") == (sign[0] == ">") else -1)


def _defused(text: str) -> str:
    """The text with a space inside each copy of the prompt's delimiters and verdict labels, and no other change."""
    return _FORGERY.sub(r"\g<0> ", text)
