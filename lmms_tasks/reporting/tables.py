"""What `table` returns, as text, Markdown, CSV or LaTeX. Notes are part of each, so that they are pasted with it."""

from tabulate import tabulate

from lmms_tasks.core.output import markdown_text, plain_text, render
from lmms_tasks.reporting.latex import latex_table
from lmms_tasks.reporting.table_layout import Cell, Layout, Table, lay_out

_PAD = "\ue000"  # Stands in for the spaces that tabulate would strip.


def render_table(table: Table, style: str, *, intervals: bool = True) -> str:
    if style == "csv":
        return _csv(table)
    layout = lay_out(table, intervals=intervals, bold=style != "table")
    return {"table": _text, "markdown": _markdown, "latex": latex_table}[style](layout)


def _text(layout: Layout) -> str:
    # What follows a figure is padded to one width in its column, so that the digits line up.
    columns = zip(*(cells for _, _, cells in layout.rows), strict=True)
    widths = [max(max(len(cell.marks), len(cell.sign)) for cell in cells) for cells in columns]
    lines = []
    for name, published, cells in layout.rows:
        title = f"{plain_text(name)} (published)" if published else plain_text(name)
        parts = [[(cell.value, cell.marks), (cell.interval, ""), (cell.change, cell.sign)] for cell in cells]
        for number, line in enumerate(zip(*parts, strict=True)):
            if any(figure for figure, _ in line):
                texts = [
                    f"{a}{_PAD}{b.ljust(width, _PAD)}" if width else a
                    for (a, b), width in zip(line, widths, strict=True)
                ]
                lines.append(["" if number else title, *texts])
    headings = ["\n".join(map(plain_text, heading)) for heading in [["model"], *layout.headings]]
    alignment = ["left", *["right"] * len(widths)]
    grid = tabulate(lines, headings, disable_numparse=True, colalign=alignment)
    notes = [plain_text(f"{mark}: {text}" if mark else text) for mark, text in layout.notes]
    caption = [plain_text(layout.caption), ""] if layout.caption else []
    return "\n".join([*caption, grid.replace(_PAD, " "), "", *notes])


def _markdown(layout: Layout) -> str:
    def shown(cell: Cell) -> str:
        value = (f"**{cell.value}**" if cell.best else cell.value) + (f"<sup>{cell.marks}</sup>" if cell.marks else "")
        change = f"({cell.change}{cell.sign})" if cell.change else ""
        return " ".join(filter(None, [value, cell.interval, change]))

    lines = [
        [markdown_text(name) + (" (published)" if published else ""), *map(shown, cells)]
        for name, published, cells in layout.rows
    ]
    headings = ["model", *(markdown_text(" ".join(heading)) for heading in layout.headings)]
    grid = tabulate(lines, headings, "pipe", disable_numparse=True, colalign=["left", *["right"] * len(headings[1:])])
    notes = [f"- {f'<sup>{mark}</sup> ' if mark else ''}{markdown_text(text)}" for mark, text in layout.notes]
    caption = [markdown_text(layout.caption), ""] if layout.caption else []
    return "\n".join([*caption, grid, "", *notes])


def _csv(table: Table) -> str:
    """The table as CSV, unrounded, for a spreadsheet to work with."""
    lines = [{name: row[name] for name in ("model", "step", "source")} for row in table["rows"]]
    for column in table["columns"]:
        key = column["key"]
        for line, row in zip(lines, table["rows"], strict=True):
            cell = dict(row["cells"].get(key, {}))
            line[key] = cell.pop("value", "")
            change, notes = cell.pop("change", {}), " ".join(cell.pop("notes", ()))
            cell |= {"higher_is_better": column["higher_is_better"], "notes": notes}
            cell |= {
                name: change.get(name, "") for name in ("difference", "p_corrected", "verdict", "why") if table["base"]
            }
            line |= {f"{key} {name}": value for name, value in cell.items()}
    lines[0]["notes"] = " ".join(table["notes"])
    return render(lines, "csv")
