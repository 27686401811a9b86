"""Markdown with formulas as HTML. Raw HTML, links and images stay the text that they are, and no character is lost."""

import html
import re
from functools import cache
from itertools import islice

from markdown_it import MarkdownIt
from markdown_it.token import Token

from lmms_tasks.reporting.formulas import find_formulas, to_mathml

MAX_CHARACTERS = 40_000
MAX_FORMULAS = 1000
MAX_TOKENS = 30_000
MAX_NESTING = 20

# While Markdown is parsed, a formula is a number between these, so that its `_`, `*` and `|` mean nothing.
_OPEN, _CLOSE = "\ue000", "\ue001"
_PLACE = re.compile(f"{_OPEN}([0-9]+){_CLOSE}")
# These stand in for what must not format. An underscore is a blank or an index far more often than emphasis.
_STAR, _UNDERSCORE, _SPACE = "\ue002", "\ue003", "\ue004"
_RESTORED = str.maketrans({_STAR: "*", _UNDERSCORE: "_", _SPACE: " "})
_BULLET_OR_STARS = re.compile(r"(?P<bullet>^ *\* (?=[^*\n]))|\*+", re.MULTILINE)
# Two stars between operands raise to a power. Chinese sets bold text without spaces, though.
_POWER = re.compile(
    r"(?<=[A-Za-z0-9)\]])\*\*(?=[A-Za-z0-9_])|(?<=[a-z0-9)])\*\*(?=[-(]+[0-9a-z][-+*/)\s])|(?<=[a-z0-9)])\*\*(?=[-(]+[0-9])"
)
_CLOSED_BEFORE_A_DIGIT = re.compile(r"\*\*(?=[0-9])([^*\n]*)\*\*(?=[0-9])")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]) +)?(?:```|~~~)")
# Markdown needs the indentation of a list's item and of a table's row. That of a formula alone means nothing.
_INDENTATION = re.compile(rf"^[ \t]+(?![ \t]|[-*+] |\d+[.)] |\||{_OPEN}\d+{_CLOSE}$|$)")
_PREFORMATTED_OR_NEWLINE = re.compile(r"(<pre>.*?</pre>)|\n", re.DOTALL)
_CODE = re.compile("<code>[^<]*")
_BREAK_AT_BLOCK = re.compile(r'(?:<br>)?(<math display="block">.*?</math>)(?:<br>)?', re.DOTALL)
_MARKDOWN = re.compile(r"[\s`|:-]|\*\*")
_TAG = re.compile("<[^>]*>")


def prose_html(text: str) -> str | None:
    """Markdown with formulas as HTML, or None if the text is better shown as it is.

    That is so if it is too long or too deeply nested to format in bounded time, or if formatting would lose a
    character.
    """
    if len(text) > MAX_CHARACTERS or re.search(f"[{_OPEN}-{_SPACE}]", text):
        return None
    formulas = list(islice(find_formulas(text), MAX_FORMULAS))
    pieces, position = [], 0
    for number, formula in enumerate(formulas):
        pieces += [text[position : formula.start], f"{_OPEN}{number}{_CLOSE}"]
        position = formula.end
    source = _with_kept_indentation(_with_kept_stars("".join(pieces) + text[position:])).replace("_", _UNDERSCORE)
    tokens = _parser().parse(source)
    if len(tokens) > MAX_TOKENS or any(token.level >= MAX_NESTING - 1 for token in tokens):
        return None
    markup = _parser().renderer.render([each for token in tokens for each in _plain(token)], _parser().options, {})
    if _MARKDOWN.sub("", html.unescape(_TAG.sub("", markup))) != _MARKDOWN.sub("", source):
        return None  # As for a table's row with more cells than its heading.

    # The page keeps runs of spaces, and would keep the line breaks between tags too.
    markup = _PREFORMATTED_OR_NEWLINE.sub(lambda found: found[1] or "", markup)

    def as_typed(place: re.Match[str]) -> str:
        formula = formulas[int(place[1])]
        return html.escape(text[formula.start : formula.end])

    def as_drawn(place: re.Match[str]) -> str:
        formula = formulas[int(place[1])]
        return to_mathml(formula.latex, formula.block) or as_typed(place)

    markup = _PLACE.sub(as_drawn, _CODE.sub(lambda code: _PLACE.sub(as_typed, code[0]), markup))
    return _BREAK_AT_BLOCK.sub(r"\1", markup).translate(_RESTORED).strip()


def _with_kept_stars(text: str) -> str:
    """The text with each star masked, unless it is a bullet or marks bold type.

    Any other star may multiply, unpack, or mark a conjugate.
    """
    text = _POWER.sub(2 * _STAR, text)
    text = _CLOSED_BEFORE_A_DIGIT.sub(rf"{2 * _STAR}\1{2 * _STAR}", text)
    return _BULLET_OR_STARS.sub(
        lambda found: found[0] if found["bullet"] or found[0] == "**" else _STAR * len(found[0]), text
    )


def _with_kept_indentation(text: str) -> str:
    """The text with its indentation masked, which Markdown would drop from unfenced code and aligned working."""

    def kept(indentation: re.Match[str]) -> str:
        width = len(indentation[0].expandtabs(4))
        return _SPACE if width == 1 else _SPACE * (width - 1) + " "  # Bold type may begin only after a real space.

    lines, is_fenced = [], False
    for line in text.split("\n"):
        is_a_fence = _FENCE.match(line) is not None
        lines.append(line if is_fenced or is_a_fence else _INDENTATION.sub(kept, line))
        is_fenced ^= is_a_fence
    return "\n".join(lines)


def _plain(token: Token) -> list[Token]:
    """A token without style or class, and with the marks that Markdown would drop kept as text.

    A heading is put below all of the page's own headings.
    """
    info, token.info, token.attrs = token.info, "", {}
    if token.type.startswith("heading"):
        token.tag = "h6"
    if token.type == "heading_open":  # It may be a comment in code, or stand for "number".
        return [token, _small(token.markup)]
    if token.type == "list_item_open":  # A browser would number the items anew.
        return [token, _small(info + token.markup)]
    return [_small(info), token] if token.type == "fence" and info else [token]


def _small(text: str) -> Token:
    return Token("html_inline", "", 0, content=f"<small>{html.escape(text)} </small>")


@cache
def _parser() -> MarkdownIt:
    # Models indent their working far more often than their code, which they fence. A `>` compares more than it quotes.
    rules = ["fence", "heading", "hr", "list", "table", "backticks", "emphasis", "newline"]
    return MarkdownIt("zero", {"maxNesting": MAX_NESTING, "breaks": True}).enable(rules)
