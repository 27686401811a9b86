"""LaTeX formulas: where they are in a text, and their MathML, which browsers draw with no script or font of ours."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

MAX_CHARACTERS = 2000
MAX_MARKUP = 200_000

_UP_TO = f"{{1,{MAX_CHARACTERS}}}"
# No body holds its own opener, so an opener that is never closed costs only the way to the next one.
_FORMULA = re.compile(
    rf"""\\[\\$]
    | \$\$(?P<block>[^$`]{_UP_TO})\$\$
    | \\\[(?P<bracketed>(?:[^\\`]|\\[^\[\]]){_UP_TO})\\\]
    | \\\((?P<inline>(?:[^\\`]|\\[^()]){_UP_TO})\\\)
    | \$(?P<tight>(?!\s)(?:[^$`\n\\]|\\.){_UP_TO}(?<!\s))\$(?!\d)
    | \$[ ](?P<spaced>(?!\d+[ ][^\W\d])[^$`\n]{_UP_TO})[ ]\$(?![ ]?\d)
    | \$[ ](?P<led>(?=[\\{{]|[A-Za-z]\b)[^$`\n]{_UP_TO}(?<!\s))\$(?!\d)
    | (?P<box>\\boxed\{{)""",
    re.VERBOSE,
)
_BRACE_OR_BOX = re.compile(r"\\boxed\{|\\.|[{}`]")
# As mathematics, words would lose their spaces.
_BOXED_WORDS = re.compile(r"^\\boxed\{(?=.*[a-z] [A-Za-z])([^\\{}^_$]+)\}$")
# Macros can expand without bound, and each nested \sideset doubles the work.
_EXPANDING = re.compile(r"\\(?:(?:re)?new(?:command|environment)|providecommand|[egx]?def\b|let\b|DeclareMath|sideset)")
# The converter aligns rows only in `align*`, so these environments are renamed to that.
_ALIGNED = re.compile(r"(\\begin|\\end)\{(?:aligned|align|gathered)\}")
# An unescaped `%`. In an answer it means percent, and never begins a comment.
_PERCENT = re.compile(r"(?<!\\)((?:\\\\)*)%")
# What shapes a formula, and is not itself drawn. A run of underscores is a blank to fill in.
_LATEX = re.compile(
    r"\\begin\{array\}\{[^}]*\}|\\(?:begin|end)\{[^}]*\}|\\(?:left|right)\.|\\\\\[[^\]]*\]|\\[a-zA-Z]+|\\[,;:!>|\\]"
    r"|\\|[{}^&$]|(?<!_)_(?!_)|(?<![0-9])~|~(?![0-9])"
)
_INDEX = re.compile(r"\\(?:sqrt|x(?:left|right)arrow)\s*\[([^\]]*)\]")
_AS_TYPED = str.maketrans("−∗′∣∶·", "-*'|:⋅")
# Browsers hide a phantom, and draw no line through a sign or a term. An unknown command would run into what follows.
_UNDRAWN = re.compile(r'<mphantom>(?:<[^>]*>)*?[^<]|⧸|\\[a-zA-Z]|notation="(?!box")')

_ELEMENTS = re.compile(
    r"m(?:i|n|o|text|space|row|frac|sqrt|root|style|padded|phantom|su[bp]|subsup|under|over|underover|table|t[rd])"
)
_ATTRIBUTES = re.compile(
    r"accent(?:under)?|columnalign|displaystyle|fence|form|largeop|linethickness|[lr]space|mathvariant|m(?:in|ax)size"
    r"|movablelimits|notation|stretchy"
)
_PLAIN_VALUE = re.compile(r"[a-z]{1,20}|\d(?:\.\d{1,4})?(?:em|ex|pt|px)?")
_CHARACTER_CODE = re.compile(r"&#x[0-9A-Fa-f]{1,6};")


class Formula(NamedTuple):
    start: int
    end: int
    latex: str
    block: bool


def find_formulas(text: str) -> Iterator[Formula]:
    """Find the formulas in `$`, `$$`, `\\(` or `\\[`, and each bare `\\boxed{}`. `$5 and $6` is no formula."""
    position = 0
    while found := _FORMULA.search(text, position):
        position = found.end()
        if found["box"]:
            if end := _end_of_box(text, position):
                position = end
                latex = _BOXED_WORDS.sub(r"\\boxed{\\text{\1}}", text[found.start() : end])
                yield Formula(found.start(), end, latex, block=False)
        elif kind := found.lastgroup:
            yield Formula(found.start(), position, found[kind], block=kind in ("block", "bracketed"))


@lru_cache(maxsize=4096)
def to_mathml(latex: str, block: bool) -> str | None:
    """A formula as MathML. None if it cannot be drawn, or not with all its characters."""
    if _EXPANDING.search(latex):
        return None
    display = "block" if block else "inline"
    try:
        formula = convert_to_element(_PERCENT.sub(r"\1\\%", _ALIGNED.sub(r"\1{align*}", latex)), display=display)
        markup = "".join(map(_allowed, formula))
    except Exception:  # The converter has a dozen errors with no common base, and lets Python's own through too.
        return None
    if len(markup) > MAX_MARKUP or _UNDRAWN.search(markup):
        return None
    lost = _characters(_LATEX.sub("", _INDEX.sub(r" \1", latex))) - _characters(
        html.unescape(re.sub("<[^>]*>", "", markup))
    )
    return None if lost else f'<math display="{display}">{markup}</math>'


def _characters(text: str) -> Counter[str]:
    """Count the characters of a text, ignoring spaces and fonts: a bold 𝐱 counts as an x."""
    return Counter("".join(unicodedata.normalize("NFKC", text).translate(_AS_TYPED).split()))


def _end_of_box(text: str, start: int) -> int | None:
    depth = 1
    for mark in _BRACE_OR_BOX.finditer(text, start, start + MAX_CHARACTERS):
        if mark[0] in ("`", "\\boxed{"):
            return None
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if not depth:
            return mark.end()
    return None


def _allowed(element: Element) -> str:
    """An element's markup, with only the allowed tags and attributes.

    The converter passes links, styles and raw text through.
    """
    tag = element.tag if _ELEMENTS.fullmatch(element.tag) else "mrow"
    attributes = "".join(
        f' {name}="{value}"'
        for name, value in element.items()
        if (_ATTRIBUTES.fullmatch(name) or (tag, name) == ("mspace", "width")) and _PLAIN_VALUE.fullmatch(value)
    )
    text = html.escape(_CHARACTER_CODE.sub(lambda code: html.unescape(code[0]), element.text or ""))
    return f"<{tag}{attributes}>{text}{''.join(map(_allowed, element))}</{tag}>"
