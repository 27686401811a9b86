"""Results as tables, Markdown, CSV or JSON. Text from users and models stays text in each."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

Rows = Sequence[Mapping[str, Any]]
Command = TypeVar("Command", bound=Callable[..., Any])

FORMATS = ("table", "markdown", "csv", "json")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def format_option(default: str = "table", *more: str) -> Callable[[Command], Command]:
    return click.option("--format", "style", type=click.Choice([*FORMATS, *more]), default=default, show_default=True)


def emit(style: str, result: object, *tables: Rows) -> None:
    """Print `result` as JSON, or `tables` in any other style."""
    click.echo(to_json(result) if style == "json" else "\n\n".join(render(rows, style) for rows in tables if rows))


def to_json(value: object) -> str:
    """Strict JSON, which has no NaN: a figure that is NaN is null."""
    finite = json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)
    text = json.dumps(finite, indent=2, ensure_ascii=False)
    return _CONTROL.sub(lambda mark: f"\\u{ord(mark[0]):04x}", text)


def render(rows: Rows, style: str) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    if style == "csv":
        text = io.StringIO()
        lines = [columns, *([row.get(name, "") for name in columns] for row in rows)]
        csv.writer(text, lineterminator="\n").writerows([inert(cell) for cell in line] for line in lines)
        return text.getvalue().rstrip("\n")
    from tabulate import tabulate

    markdown = style == "markdown"
    cells = [[_cell(row.get(name), markdown) for name in columns] for row in rows]
    numeric = [
        all(isinstance(cell := row.get(name), Figure) or not isinstance(cell, str) for row in rows) for name in columns
    ]
    return tabulate(
        cells,
        [_cell(name, markdown) for name in columns],
        tablefmt="pipe" if markdown else "simple",
        disable_numparse=True,
        colalign=["right" if is_number else "left" for is_number in numeric],
    )


def plain_text(text: str) -> str:
    """The text on one line, without control characters that a terminal would obey."""
    return re.sub(r"[\t\n]", " ", plain_lines(text))


def plain_lines(text: str) -> str:
    return _CONTROL.sub(" ", text)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", lambda mark: "\\" + mark[0], plain_text(text))


def decimals_for(largest: float) -> int:
    """The number of decimals that suits a column of figures, given its largest."""
    return 1 if largest >= 10 else 2 if largest > 1 else 3


def fixed(value: float, digits: int, *, signed: bool = False) -> str:
    """A figure as every command prints it. What rounds to zero has no minus."""
    sign = "+" if signed else ""
    return "NaN" if math.isnan(value) else f"{round(value, digits) + 0.0:{sign}.{digits}f}"


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.0001" if p < 0.0001 else f"{p:.2g}" if p < 0.1 else f"{p:.2f}"


def percent(share: float) -> str:
    """A share as a percentage, rounded down so that only the whole is 100%."""
    return "NaN" if math.isnan(share) else f"{math.floor(1000 * share + 1e-9) / 10:g}%"


class OwnText(str):
    """Markdown that this package wrote, which needs no escaping."""


class Figure(OwnText):
    """A number that is formatted already."""


def _cell(value: object, markdown: bool) -> str:
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else f"{round(value, 4):.10g}"
    text = "" if value is None else str(value)
    return markdown_text(text) if markdown and not isinstance(value, OwnText) else plain_text(text)


def inert(cell: object) -> object:
    """A CSV cell that no spreadsheet will run: a text that starts like a formula gets a leading apostrophe."""
    if not isinstance(cell, str):
        return cell
    if cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + plain_lines(cell)
    return plain_lines(cell)
