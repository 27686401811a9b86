"""Tables and paragraphs in LaTeX. No text of a user's or a model's becomes a command."""

import re
from collections.abc import Sequence
from itertools import groupby

from lmms_tasks.core.output import markdown_text, plain_text
from lmms_tasks.reporting.table_layout import Cell, Layout

_LATEX = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    **{mark: f"{{{mark}}}" for mark in "[*"},  # After a line's end, these would be its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "▲": r"$\bigtriangleup$",
    "▼": r"$\bigtriangledown$",
}


def cited_text(text: str, keys: Sequence[str], style: str) -> str:
    """The text, escaped, with each `[@key]` of `keys` as a citation: LaTeX's, or else Pandoc's."""
    pieces = re.split(rf" \[@({'|'.join(map(re.escape, keys))})\]", text) if keys else [text]
    escaped, citation = (_tex, r"~\cite{%s}") if style == "latex" else (markdown_text, " [@%s]")
    return "".join(citation % piece if place % 2 else escaped(piece) for place, piece in enumerate(pieces))


def latex_table(layout: Layout) -> str:
    def line(*cells: str) -> str:
        return f"    {' & '.join(cells)} \\\\"

    def figure(cell: Cell) -> str:
        # The series b is as wide as the normal one, so that bold digits line up too.
        value = rf"\textbf{{\fontseries{{b}}\selectfont {_minus(cell.value)}}}" if cell.best else _minus(cell.value)
        return value + (rf"\rlap{{\textsuperscript{{{cell.marks}}}}}" if cell.marks else "")

    def small(text: str, sign: str = "") -> str:
        if not text:
            return ""
        return rf"{{\scriptsize {_minus(text)}" + (rf"\rlap{{{_tex(sign)}}}}}" if sign else "}")

    body = _spans([heading[0] for heading in layout.headings]) if len(layout.headings[0]) > 1 else []
    body.append(line("Model", *(_tex(heading[-1]) for heading in layout.headings)))
    for number, (name, published, cells) in enumerate(layout.rows):
        if not number or published != layout.rows[number - 1][1]:
            body.append(r"    \midrule")
            if published:
                body.append(line(r"\emph{Published}"))
        body.append(line(_tex(name), *map(figure, cells)))
        below = [small(cell.interval) for cell in cells], [small(cell.change, cell.sign) for cell in cells]
        body += [line("", *texts) for texts in below if any(texts)]
        body += [r"    \addlinespace[2pt]"] if any(map(any, below)) else []
    notes = [(rf"\textsuperscript{{{mark}}}" if mark else "") + _tex(text) for mark, text in layout.notes]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}. With \usepackage{graphicx}, a wide table shrinks to fit.",
            r"\begin{table}",
            r"  \centering",
            *([rf"  \caption{{{_tex(layout.caption)}}}"] if layout.caption or layout.label else []),
            *([rf"  \label{{{layout.label}}}"] if layout.label else []),
            *([r"  \smallskip"] if layout.caption or layout.label else []),
            r"  \providecommand{\resizebox}[3]{#3}",
            r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"  \begin{{tabular}}{{l{'r' * len(layout.headings)}@{{\quad}}}}",
            r"    \toprule",
            *body,
            r"    \bottomrule",
            r"  \end{tabular}}",
            r"  \par\smallskip",
            r"  \parbox{\linewidth}{\scriptsize\raggedright",
            *(rf"    {note}\par" for note in notes),
            "  }",
            r"\end{table}",
        ]
    )


def _spans(tasks: Sequence[str]) -> list[str]:
    """The LaTeX lines that set each task's name over its columns."""
    names, rules, first = [], [], 2
    for task, columns in groupby(tasks):
        last = first + len(list(columns)) - 1
        names.append(rf"\multicolumn{{{last - first + 1}}}{{{'c' if last > first else 'r'}}}{{{_tex(task)}}}")
        if last > first:
            rules.append(rf"\cmidrule(lr){{{first}-{last}}}")
        first = last + 1
    return [f"    & {' & '.join(names)} \\\\", *([f"    {' '.join(rules)}"] if rules else [])]


def _tex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", plain_text(text).translate(str.maketrans(_LATEX)))


def _minus(figures: str) -> str:
    return "--" if figures == "-" else figures.replace("-", "$-$")
