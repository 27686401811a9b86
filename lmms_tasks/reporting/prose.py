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
# Stars mark bold type only around whole words. Elsewhere they raise to a power. Chinese has no spaces between words.
_BETWEEN_WORDS = r"\s|\"“”—\u3000-\u9fff\uff00-\uffef"
_BOLD = rf"(?<![^{_BETWEEN_WORDS}(\[])\*\*(?![\s*])(?P<bold>.{{1,1000}}?)(?<![\s*])\*\*"
_AFTER_BOLD = rf"(?=[{_BETWEEN_WORDS})\]]|[.,:;!?](?!\d)|$)"
_STARS = re.compile(rf"(?P<bullet>^ *\* (?=[^*\n]))|{_BOLD}{_AFTER_BOLD}|\*+", re.MULTILINE)
_BORDER_OF_A_CELL = re.compile(r"(?<!\\)\|")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]) +)?(?:```|~~~)")
# Markdown needs the indentation of a list's item and of a table's row. That of a formula alone means nothing.
_MARKER = r"[-*+] |\d+[.)] |\|"
_INDENTATION = re.compile(rf"^[ \t]+(?![ \t]|{_MARKER}|{_OPEN}\d+{_CLOSE}$|$)")
_BEFORE_A_MARKER = re.compile(rf"^[ \t]+(?={_MARKER})")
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
        return None
    lines = source.split("\n")
    if any(_has_uneven_rows(lines[slice(*each.map)]) for each in tokens if each.type == "table_open" and each.map):
        return None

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

    def masked(found: re.Match[str]) -> str:
        if found["bold"]:
            return f"**{found['bold'].replace('*', _STAR)}**"
        return found["bullet"] or _STAR * len(found[0])

    return _STARS.sub(masked, text)


def _with_kept_indentation(text: str) -> str:
    """The text with its indentation masked outside lists and tables, since Markdown would drop it."""

    def kept(indentation: re.Match[str]) -> str:
        width = len(indentation[0].expandtabs(4))
        return _SPACE if width == 1 else _SPACE * (width - 1) + " "  # Bold type may begin only after a real space.

    lines, is_fenced = [], False
    for line in text.split("\n"):
        is_a_fence = _FENCE.match(line) is not None
        lines.append(line if is_fenced or is_a_fence else _INDENTATION.sub(kept, line))
        is_fenced ^= is_a_fence
    if any(map(_BEFORE_A_MARKER.match, lines)):  # Only the parser knows which of these are no item or row after all.
        for token in _parser().parse("\n".join(lines)):
            if token.type == "paragraph_open" and token.map:
                start, end = token.map
                start += token.level > 0  # In a list, the first line begins the item.
                lines[start:end] = [_BEFORE_A_MARKER.sub(kept, line) for line in lines[start:end]]
    return "\n".join(lines)


def _has_uneven_rows(table: list[str]) -> bool:
    """Whether a table's rows differ in their number of cells, as when one holds `P(A|B)`."""
    rows = (line.strip().removeprefix("|").removesuffix("|") for line in table)
    return len({len(_BORDER_OF_A_CELL.findall(row)) for row in rows}) > 1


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
