"""Tables in Excel's workbooks."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from judges import SetupError
from lmms_tasks.files.delimited import MAX_TITLE_LINES
from lmms_tasks.files.row import Row, column_key

MAX_EXCEL_CHARACTERS = 32_767
"""Excel, and the libraries that write for it, cut a longer text without a word."""

Cells = list[list[str]]


def read_workbook(path: Path, required: Sequence[str], usual: Sequence[str], may_be_odd: bool) -> Iterator[Row]:
    """The header is the first row that names the most of those columns, on whichever sheet. Every cell is text."""
    sheets, wanted = _sheets(path), {column_key(name) for name in (*required, *usual)}
    fits = {
        (title, number): len(wanted.intersection(map(column_key, cells)))
        for title, rows in sheets.items()
        for number, cells in enumerate(rows[:MAX_TITLE_LINES], 1)
        if any(cells)
    }
    if not fits:
        raise SetupError(f"{path} is empty.")
    title, start = max(fits, key=fits.__getitem__)
    if rivals := [other for (other, _), fit in fits.items() if other != title and fit == fits[title, start] > 0]:
        raise SetupError(f"{path} has such a table on the sheets {title} and {rivals[0]}. Remove one.")
    header = [name.strip() for name in sheets[title][start - 1]]
    uses = Counter(column_key(name) for name in header if name)
    if repeated := [name for name in header if uses[column_key(name)] > 1]:
        raise SetupError(f"{path}, row {start}: two columns are named {repeated[-1]}. Remove one.")
    if missing := [name for name in required if column_key(name) not in uses]:
        raise SetupError(
            f"{path}, row {start}: the header lacks {', '.join(missing)}. It has: {', '.join(uses)[:300]}."
        )
    for number, cells in enumerate(sheets[title][start:], start + 1):
        if any(map(str.strip, cells)) and [cell.strip() for cell in cells] != header:
            values = {name: cell for name, cell in zip(header, cells, strict=True) if name}
            yield Row(values, path, f"row {number}", may_be_odd=may_be_odd)


def _sheets(path: Path) -> dict[str, Cells]:
    """A formula is read as its text, since pandas stores any text that starts with `=` as one."""
    import openpyxl
    from openpyxl.utils.escape import unescape

    def text(value: object) -> str:
        return "" if value is None else unescape(str(value)).replace("\r\n", "\n")

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of styles and extensions that it does not know.
            book = openpyxl.load_workbook(file)
    except Exception as error:  # It raises many kinds.
        raise SetupError(f"{path} is not a whole .xlsx workbook ({error}). Save it again, or unpack it.") from None
    return {sheet.title: [list(map(text, row)) for row in sheet.values] for sheet in book.worksheets}
