"""What `table` returns, as the texts that each of its formats sets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

from lmms_tasks.core.output import fixed
from lmms_tasks.results.comparison import BETTER, UNTESTED, WORSE
from lmms_tasks.results.leaders import CLEAR, NOT_TESTED, TIE
from lmms_tasks.results.pairs import FAMILY

Table = Mapping[str, Any]

_SIGNS = {BETTER: "▲", WORSE: "▼", UNTESTED: "?"}
_LEADS = {CLEAR: "*", TIE: "=", NOT_TESTED: "+"}
"""Marks beside a figure. Where a format has bold type, that takes the place of the first."""
_MEANINGS = {
    CLEAR: "better than every comparable row, beyond noise.",
    TIE: "tied for the best, within noise.",
    NOT_TESTED: "the best figure, which could not be tested.",
}
_ARROWS = {True: " ↑", False: " ↓", None: ""}


@dataclass(frozen=True)
class Cell:
    value: str = "-"
    marks: str = ""
    best: bool = False
    """Whether it is set in bold."""
    interval: str = ""
    change: str = ""
    sign: str = ""


@dataclass(frozen=True)
class Layout:
    headings: list[list[str]]
    """The lines of each column's heading."""
    rows: list[tuple[str, bool, list[Cell]]]
    """Each row's name, whether it is published, and its cells."""
    notes: list[tuple[str, str]]
    """Each note's mark, which may be empty, and its text."""
    caption: str
    label: str


def lay_out(table: Table, *, intervals: bool, bold: bool) -> Layout:
    marks: dict[str, str] = {}
    rows = []
    for row in table["rows"]:
        cells, marked = [], set()
        for column in table["columns"]:
            if (cell := row["cells"].get(column["key"])) is None:
                cells.append(Cell())
                continue
            notes = [] if column["task"] in marked else list(cell["notes"])
            marked.add(column["task"])
            if why := cell.get("change", {}).get("why"):
                notes.append(f"The difference is not marked: {why}.")
            own = ",".join(marks.setdefault(note, _letters(len(marks))) for note in notes)
            cells.append(_cell(cell, column["digits"], own, intervals, bold))
        rows.append((row["model"], row["source"] == "published", cells))
    is_one_paper = len({each["task"] for each in table["columns"]}) == 1 and all(c["heading"] for c in table["columns"])
    headings = []
    for column in table["columns"]:
        heading = (column["heading"] or column["metric"]) + _ARROWS[column["higher_is_better"]]
        headings.append([heading] if is_one_paper else [column["task"], heading])
    key = _key([cell for _, _, cells in rows for cell in cells], table["base"])
    notes = [("", text) for text in (key, *table["notes"])] + [(mark, text) for text, mark in marks.items()]
    return Layout(headings, rows, notes, table["caption"], table["label"])


def _cell(cell: Mapping[str, Any], digits: int, marks: str, intervals: bool, bold: bool) -> Cell:
    value, low, high = (fixed(cell[name], digits) for name in ("value", "ci_low", "ci_high"))
    if "bound_low" in cell:
        value = f"{fixed(cell['bound_low'], digits)} to {fixed(cell['bound_high'], digits)}"
    interval = f"[{low}, {high}]" if intervals and math.isfinite(cell["ci_low"]) else ""
    change, best = cell.get("change"), bold and cell["lead"] == CLEAR
    if (lead := _LEADS.get(cell["lead"], "")) and not best:
        marks = f"{lead}{marks}"
    if not change or math.isnan(change["difference"]):
        return Cell(value, marks, best, interval)
    difference = fixed(change["difference"], digits, signed=True)
    return Cell(value, marks, best, interval, difference, _SIGNS.get(change["verdict"], ""))


def _letters(number: int) -> str:
    rounds, place = divmod(number, len(ascii_lowercase))
    return ascii_lowercase[place] + (str(rounds) if rounds else "")


def _key(cells: Sequence[Cell], base: str | None) -> str:
    parts = ["↑ higher is better, ↓ lower is better."]
    if any(cell.best for cell in cells):
        parts.append(f"Bold: {_MEANINGS[CLEAR]}")
    for lead, mark in _LEADS.items():
        if any(cell.marks.startswith(mark) for cell in cells):
            parts.append(f"{mark} {_MEANINGS[lead]}")
    if any(cell.interval for cell in cells):
        parts.append("In brackets: 95% intervals.")
    if base:
        parts.append(
            f"Signed figures are paired differences from {base}: ▲ better and ▼ worse beyond noise, at 5%. {FAMILY}"
        )
    if any(cell.sign == _SIGNS[UNTESTED] for cell in cells):
        parts.append("? could not be paired, and is not tested.")
    return " ".join(parts)
