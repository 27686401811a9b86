"""Normalising short answers in LaTeX, and computing the value of simple numbers."""

import math
import re
from dataclasses import dataclass

from judges.answers.boxes import MAX_ANSWER_CHARACTERS, to_ascii_width

ROUNDING = 0.05
"""The relative difference within which a judge must say whether a value is the expected one, rounded."""

_WRAPPER = re.compile(r"\\(?:text\w{0,6}|math(?:rm|bf|it|sf)|operatorname|mbox|bm|boldsymbol|ce|underline)\s*(?=\{)")
_SPACING = re.compile(r"\\[,;:! ]|\\q?quad|~|\\(?:left|right|displaystyle|rm|bf)\b|\\[()\[\]]|\$|\*\*")
_SYNONYMS = {
    r"\\[dt]frac": r"\\frac",
    r"\\frac ?(\d)": r"\\frac{\1}",
    r"(\\frac\{(?:[^{}]|\{\d+\}){1,30}\}) ?(\d)": r"\1{\2}",
    r"\^\s*\{?\s*\\circ\s*\}?|\\degree": "°",
    r"\\%": "%",
    r"π": r"\\pi ",
    r"√": r"\\sqrt ",
    r"\\times": "×",
    r"\\cdot(?!s)": "·",
    r"(?<=\d)\s{0,9}[*·]\s{0,9}(?=\d)": "×",
    r"[−–]": "-",
    r"[⁻]?[⁰¹²³⁴-⁹]+": r"^{\g<0>}",
}
_SCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉", "-01234567890123456789")
# A leading zero marks a code. Nothing may follow 1/2, since 1/2x has two readings.
_TERM = r"(?=[\d\\])(?:(?:0|[1-9]\d{0,11})(?:\.\d{1,9})?)?(?:\\sqrt(?:\d|\{\d+\}))?(?:\\pi)?(?<=[\di}])"
_PART = rf"(?:\\frac\{{(-?{_TERM}(?:[-+]{_TERM})*)\}}\{{({_TERM})\}}|({_TERM}))"
_QUANTITY = re.compile(
    rf"(?P<number>-?{_PART}(?P<more>(?:[-+]{_PART})*))(?:/(?P<divisor>[1-9]\d*)$)?"
    r"(?P<unit>(?:[A-Za-zμΩ°%℃]{1,3}(?:/[A-Za-z]{1,3})?(?:\^\d)?)?)"
)


def plain(text: str) -> str:
    """The text without fonts, spacing commands and dollar signs, and with one spelling for each symbol."""
    text = _SPACING.sub(" ", to_ascii_width(text[:MAX_ANSWER_CHARACTERS]))
    for pattern, replacement in _SYNONYMS.items():
        text = re.sub(pattern, replacement, text)
    while wrapper := _WRAPPER.search(text):
        end = _closing_brace(text, wrapper.end())
        text = text[: wrapper.start()] + text[wrapper.end() + 1 : end] + text[end + 1 :]
    return re.sub(r"(?<!\.)[.。]$", "", " ".join(text.translate(_SCRIPTS).split()))


def same_text(first: str, second: str) -> bool:
    """Whether two short texts differ in typesetting alone."""
    return max(len(first), len(second)) <= MAX_ANSWER_CHARACTERS and canonical(first) == canonical(second) != ""


def canonical(text: str) -> str:
    text = plain(text)
    # Case matters in formulas and genotypes, not in words.
    if re.fullmatch(r"(?!(?i:(.)\1(.)\2))[A-Za-z][a-z]{3,}[a-z ,-]*", text):
        text = text.lower() if len(set(text.lower())) > 3 and re.search("[eiou]", text) else text
    text = re.sub(r"(?<!\d) | (?!\d)", "", text)
    return re.sub(r"\^\{(\w)\}", r"^\1", re.sub(r"_\{(\w+)\}|_(?=\w)", r"\1", text))


@dataclass(frozen=True)
class Quantity:
    value: float
    unit: str


def quantity(text: str) -> Quantity | None:
    """Parse a number or a fraction, with roots or pi, and a short unit. None for products, powers and all else."""
    if len(text) > 200 or not (found := _QUANTITY.fullmatch(canonical(text))):
        return None
    # 4+3i has no unit, and 2-4 may be a range, or a power that lost its superscript.
    if found["more"] and (found["unit"] or found["divisor"] or not re.search("sqrt|pi", found["number"])):
        return None
    try:
        return Quantity(_sum(found["number"]) / int(found["divisor"] or 1), found["unit"])
    except ZeroDivisionError:
        return None


def _sum(text: str) -> float:
    return sum(
        (-1 if minus else 1) * (_product(term) if term else _sum(above) / _product(below))
        for minus, above, below, term in re.findall(rf"(-?){_PART}", text)
    )


def _product(term: str) -> float:
    number, _, root = term.removesuffix(r"\pi").partition(r"\sqrt")
    return float(number or 1) * math.sqrt(int(root.strip("{}") or 1)) * (math.pi if term.endswith("pi") else 1)


def _closing_brace(text: str, opening: int) -> int:
    depth = 0
    for index in range(opening, len(text)):
        if text[index] == "{":
            depth += 1
        elif text[index] == "}":
            depth -= 1
        if depth == 0:
            return index
    return len(text)
