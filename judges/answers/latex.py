"""Short answers in LaTeX: how they read, and what they amount to."""

import math
import re
from dataclasses import dataclass

from judges.answers.boxes import MAX_ANSWER_CHARACTERS, to_ascii_width

_WRAPPER = re.compile(r"\\(?:text\w{0,6}|math(?:rm|bf|it|sf)|operatorname|mbox|bm|boldsymbol|ce|underline)\s*(?=\{)")
_SPACING = re.compile(r"\\[,;:! ]|\\q?quad|~|\\(?:left|right|displaystyle|rm|bf)\b|\\[()\[\]]|\$|\*\*")
_SYNONYMS = {
    r"\\[dt]frac": r"\\frac",
    r"\^\s*\{?\s*\\circ\s*\}?|\\degree": "°",
    r"\\%": "%",
    r"π": r"\\pi ",
    r"√": r"\\sqrt ",
    r"\\times|\\cdot|[×·]": "*",
    r"[−–]": "-",
    r"[⁻]?[⁰¹²³⁴-⁹]+": r"^{\g<0>}",
}
_SCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉", "-01234567890123456789")
_NUMBER_TOKEN = re.compile(r"\s*(\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|\\frac|\\sqrt|\\pi|[-+*/^(){}])")
_RANGE_OR_ITEMS = re.compile(r"[\d.]+ ?- ?\d|\(\d+\) ?(?:\(|$)")
_PREFIXES = {"k": 1e3, "": 1.0, "d": 0.1, "c": 0.01, "m": 1e-3, "μ": 1e-6, "n": 1e-9}
_UNIT = re.compile(r"([kdcmμn]??)(m|g|s|L|A|V|W|J|N|Pa|Hz|mol)")


def plain(text: str) -> str:
    """Without fonts, spacing commands and dollar signs."""
    text = _SPACING.sub(" ", to_ascii_width(text[:MAX_ANSWER_CHARACTERS]))
    for pattern, replacement in _SYNONYMS.items():
        text = re.sub(pattern, replacement, text)
    while wrapper := _WRAPPER.search(text):
        end = _closing_brace(text, wrapper.end())
        text = text[: wrapper.start()] + text[wrapper.end() + 1 : end] + text[end + 1 :]
    return " ".join(text.translate(_SCRIPTS).split()).rstrip(".。")


def same_text(first: str, second: str) -> bool:
    """Whether two short texts differ in typesetting alone."""
    return max(len(first), len(second)) <= MAX_ANSWER_CHARACTERS and canonical(first) == canonical(second) != ""


def canonical(text: str) -> str:
    text = plain(text)
    if re.fullmatch(r"[A-Za-z][a-z]{3,}[a-z ,-]*", text):  # Case matters in formulas and genotypes, not in words.
        text = text.lower() if len(set(text.lower())) > 3 and re.search("[eiou]", text) else text
    text = re.sub(r"(?<!\d) | (?!\d)", "", text)
    return re.sub(r"\^\{(\w)\}", r"^\1", re.sub(r"_\{(\w+)\}|_(?=\w)", r"\1", text))


@dataclass(frozen=True)
class Quantity:
    value: float
    unit: str

    def in_unit(self, unit: str) -> float | None:
        """None unless the units are the same, or differ in an SI prefix alone."""
        if unit == self.unit:
            return self.value
        mine, theirs = _UNIT.fullmatch(self.unit), _UNIT.fullmatch(unit)
        if mine and theirs and mine[2] == theirs[2]:
            return self.value * _PREFIXES[mine[1]] / _PREFIXES[theirs[1]]
        return None


def quantity(text: str) -> Quantity | None:
    """A number, made of fractions, roots, powers and pi, and the unit after it. None for anything else."""
    text = plain(text)
    if len(text) > 200 or _RANGE_OR_ITEMS.match(text):
        return None
    tokens, end = [], 0
    while token := _NUMBER_TOKEN.match(text, end):
        tokens.append(token[1])
        end = token.end()
    unit = canonical(text[end:])
    if not re.fullmatch(r"(?:[^\W\d]|[°%℃/*])*(?:\^\d)?", unit):
        return None
    try:
        value = _Arithmetic(tokens).whole()
    except (ArithmeticError, ValueError, IndexError, RecursionError):
        return None
    return Quantity(value, unit) if math.isfinite(value) else None


class _Arithmetic:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens[::-1]

    def whole(self) -> float:
        value = self._sum()
        if self._tokens:
            raise ValueError
        return value

    def _take(self, *kinds: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in kinds else None

    def _sum(self) -> float:
        value = self._product()
        while sign := self._take("+", "-"):
            value += self._product() * (1 if sign == "+" else -1)
        return value

    def _product(self) -> float:
        value = self._power()
        while True:
            if self._take("/"):
                value /= self._power()
                if self._tokens[-1:] in ([r"\sqrt"], [r"\pi"], ["("]):
                    raise ValueError("1/2π can be read in two ways")
            # Not `\frac`: 1\frac{1}{2} may be one and a half.
            elif self._take("*") or self._tokens[-1:] in ([r"\sqrt"], [r"\pi"], ["("]):
                value *= self._power()
            else:
                return value

    def _power(self) -> float:
        if sign := self._take("+", "-"):
            return self._power() * (1 if sign == "+" else -1)
        base = self._atom()
        return math.pow(base, self._power()) if self._take("^") else base

    def _atom(self) -> float:
        token = self._tokens.pop()
        if token in "({":
            value = self._sum()
            if not self._take(")", "}"):
                raise ValueError
            return value
        if token == r"\frac":
            return self._atom() / self._atom()
        if token == r"\sqrt":
            return math.sqrt(self._atom())
        if re.match(r"0\d", token):
            raise ValueError("a code, not a number")
        return math.pi if token == r"\pi" else float(token)


def _closing_brace(text: str, opening: int) -> int:
    depth = 0
    for index in range(opening, len(text)):
        depth += (text[index] == "{") - (text[index] == "}")
        if depth == 0:
            return index
    return len(text)
