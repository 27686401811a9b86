import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmms_tasks.reporting.formulas import find_formulas, to_mathml
from lmms_tasks.reporting.page import ASSETS
from lmms_tasks.reporting.prose import MAX_CHARACTERS, prose_html
from tests.support.fidelity import losses, real_texts

ALLOWED = re.compile(
    r"</?(?:p|br|hr|h6|ul|ol|li|em|strong|s|code|pre|small|table|thead|tbody|tr|th|td|m(?!eta|ap|ar)[a-z]+)"
    r'(?: (?!on|href|src|style|class|id=)[a-z]+="[a-z0-9.]+")*>'
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("So $x_1$ and $x_2$.", [("x_1", False), ("x_2", False)]),
        ("面积是$ S = a^2 $，", [("S = a^2", False)]),
        ("$$\na\n$$ and \\[ b \\\\[2pt] c \\]", [("\na\n", True), (" b \\\\[2pt] c ", True)]),
        (r"\( f(x) \)", [(" f(x) ", False)]),
        (r"It is \boxed{\frac{1}{2}}.", [(r"\boxed{\frac{1}{2}}", False)]),
        (r"$\boxed{C}$", [(r"\boxed{C}", False)]),
        (r"\boxed{two words}", [(r"\boxed{\text{two words}}", False)]),
        ("It costs $5 and $6, or $5-$6.", []),
        ("From $ 5 to $ 6, or 5$ to 6$.", []),
        (r"$ P$ lies in $ \triangle ABC$", [("P", False), (r"\triangle ABC", False)]),
        (r"\$x\$, \( never closed, \boxed{nor this", []),
        ("`$HOME` and `$PATH`", []),
    ],
)
def test_formulas_are_found(text, expected):
    assert [(each.latex, each.block) for each in find_formulas(text)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Title\n**a** *b*\nc", "<h6><small># </small>Title</h6><p><strong>a</strong> *b*<br>c</p>"),
        *((text, f"<p>{text}</p>") for text in ("2*3*4 = 24", "(a+b)*(c+d)*2", "x**2 + y**2", "长*宽*高", "2*3*-4")),
        ("**2*3** `a*b` 是**重点**内容", "<p><strong>2*3</strong> <code>a*b</code> 是<strong>重点</strong>内容</p>"),
        ("1. a\n3. b", "<ol><li><small>1. </small>a</li><li><small>3. </small>b</li></ol>"),
        *((text, f"<p>{html.escape(text)}</p>") for text in (">0.5", "a=______, b=______", "__init__", "~~1~~", r"\\")),
        *(
            (text, f"<p>{text}</p>")
            for text in ("$a=___$", "$1~5$", r"$\cancel{5}$", r"$x\not\le 5$", r"$\phantom{1}$")
        ),
        ("|a|b|\n|-|-|\n|1|2|3|", None),
        ("`$x$`\n```py\n$a<b$\n```", "<p><code>$x$</code></p><small>py </small><pre><code>$a&lt;b$\n</code></pre>"),
        (
            "$a*b*c$",
            '<p><math display="inline"><mrow><mi>a</mi><mo>*</mo><mi>b</mi><mo>*</mo><mi>c</mi></mrow></math></p>',
        ),
        ("$x^$", "<p>$x^$</p>"),
        ("a\n$$b$$\nc", '<p>a<math display="block"><mrow><mi>b</mi></mrow></math>c</p>'),
    ],
)
def test_markdown(text, expected):
    assert prose_html(text) == expected


@pytest.mark.parametrize(
    ("text", "drawn"), [(r"\boxed{25%或75%}", "25%或75%"), (r"$5\% \\% a$", "5%%a"), (r"$\sqrt[3]{5}\geq x'$", "53≥x′")]
)
def test_a_formula_keeps_its_characters(text, drawn):
    assert re.sub("<[^>]*>", "", prose_html(text)) == drawn


@pytest.mark.parametrize(
    "text",
    [
        "z* is the conjugate of z, and w* that of w",
        "def f(*args, **kwargs):\n    # Twice as many\n    return g(*args) * 2\n\n\tpass",
        "a**_b + c**_d",
        "(1+r)**(N-1) / (1+g)**(N-1), a[i]**(2) + b[i]**(2), (x)**.5 + (y)**.5",
        "α**n + β**n in src/**/test/**/x.py, or f(**a) + g(**b)",
        "    H\n    |\nH - C - H",
        "x = (1\n     + 2\n     - 3)",
        "# of eggs = 12 #",
        "  12\n* 34\n 408",
        "*\n**\n***\n*****",
        "a   b    c\n1   22   333",
        "长**2+宽**2 and x**(n-1) + y**(n-1)",
        "#include <math.h>\n    #define  N 3",
    ],
)
def test_a_browser_shows_every_star_hash_and_run_of_spaces(text, browser):
    page, markup = browser.new_page(), prose_html(text) or f'<pre class="plain">{html.escape(text)}</pre>'
    page.set_content(f'<style>{(ASSETS / "report.css").read_text()}</style><div class="prose">{markup}</div>')
    shown = page.inner_text(".prose")
    page.close()
    assert [shown.count(mark) for mark in "*#"] == [text.count(mark) for mark in "*#"]
    assert re.findall(r" {2,}\S", shown) == re.findall(r" {2,}\S", text.expandtabs(4))


def test_a_bar_in_a_formula_does_not_split_a_cell():
    assert prose_html("|a|b|\n|-:|-|\n|$|x|$|y|").count("<td>") == 2


def test_aligned_equations_become_a_table():
    assert to_mathml(r"\begin{aligned}a&=b\\c&=d\end{aligned}", True).count("<mtr>") == 2


@pytest.mark.parametrize(
    "text", ["<b>a</b> &amp;", "[a](page.html)", "![a](picture.png)", "<mailto:a>", "[a]: page.html", "<!-- a -->"]
)
def test_html_links_and_pictures_stay_as_typed(text):
    assert prose_html(text) == f"<p>{html.escape(text)}</p>"


PIECES = ["$", "$$", r"\(", r"\)", r"\boxed{", r"\text{", r"\href{a}{", r"\style{a}{", r"\class{a}{", r"\color{", "}"]
PIECES += [
    "<script>",
    "&#x3C;",
    '"',
    "`",
    "```",
    "\n",
    "*",
    "|",
    "[a](b)",
    "x",
    " ",
    r"\hspace{",
    "\ue0001\ue001",
    "> ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from(["", "$$"]))
def test_only_allowed_markup_comes_out(text, around):
    assert "<" not in ALLOWED.sub("", prose_html(around + text + around) or "")


@pytest.mark.parametrize(
    "latex", [r"\href{page.html}{x}", r"\style{color:red}{x}", r"\text{<b>&#x3C;i>}", r"\class{a}{x}"]
)
def test_formulas_carry_no_links_styles_or_markup(latex):
    assert "<" not in ALLOWED.sub("", to_mathml(latex, False) or "")


def test_what_can_grow_without_bound_is_not_drawn():
    assert to_mathml(r"\newcommand{\a}{xx}\a", False) is None
    assert to_mathml(r"\sideset{a}{b}" * 12 + "x", False) is to_mathml(r"\sideset{a}{b}x", False) is None


@pytest.mark.parametrize("unit", ["$", "$a ", "$x$", r"\(", r"\[", r"\boxed{", "*a ", "`a``", "|a", "- a\n", "[", "\\"])
def test_repetitive_text_at_the_limit_is_shown(unit):
    text = unit * (MAX_CHARACTERS // len(unit))
    formatted = prose_html(text)
    assert formatted is None or len(formatted) >= len(text) // 3


def test_what_is_too_long_or_too_deep_is_left_unformatted():
    assert prose_html("a" * (MAX_CHARACTERS + 1)) is None
    assert prose_html("- " * 50 + "lost if it were formatted") is None


def test_real_replies_lose_no_digit_letter_or_comparison_sign(shared, browser):
    """`scripts/benchmark report_fidelity` shows it for all of them."""
    texts = real_texts(shared("data/choice-replies").parent)[::30]
    lost = losses(texts, browser)
    assert len(lost) > 0.99 * len(texts) > 250 and not any(lost.values())


@pytest.mark.parametrize(
    "text",
    [
        "| event | sign |\n|---|---|\n| P(A|B) | - |",
        "| a | b | c |\n|-|-|-|\n| |x| | 1 |",
    ],
)
def test_a_table_with_a_bar_in_a_cell_stays_as_typed(text):
    assert prose_html(text) is None
