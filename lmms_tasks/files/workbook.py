"""Tables in Excel's workbooks."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.files.delimited import MAX_TITLE_LINES
from lmms_tasks.files.row import Row, column_key

MAX_EXCEL_CHARACTERS = 32_767
"""The most characters in a cell. Excel, and the libraries that write for it, silently cut a longer text."""

Sheet = dict[int, dict[int, str]]
"""The filled cells, by row and column."""


def read_workbook(path: Path, required: Sequence[str], usual: Sequence[str], may_be_odd: bool) -> Iterator[Row]:
    """The rows of the table in a workbook, with every cell as text.

    The header is the first row, on whichever sheet, that names the most of the `required` and `usual` columns.
    """
    sheets, wanted = _sheets(path), {column_key(name) for name in (*required, *usual)}
    fits = {
        (title, number): len(wanted.intersection(map(column_key, cells.values())))
        for title, rows in sheets.items()
        for number, cells in islice(rows.items(), MAX_TITLE_LINES)
    }
    if not fits:
        raise SetupError(f"{path} is empty.")
    title, start = max(fits, key=fits.__getitem__)
    if rivals := [other for (other, _), fit in fits.items() if other != title and fit == fits[title, start] > 0]:
        raise SetupError(f"{path} has such a table on the sheets {title} and {rivals[0]}. Remove one.")
    header = _trimmed(sheets[title][start])
    uses = Counter(map(column_key, header.values()))
    if repeated := [name for name in header.values() if uses[column_key(name)] > 1]:
        raise SetupError(f"{path}, row {start}: two columns are named {repeated[-1]}. Remove one.")
    if missing := [name for name in required if column_key(name) not in uses]:
        raise SetupError(
            f"{path}, row {start}: the header lacks {', '.join(missing)}. It has: {', '.join(uses)[:300]}."
        )
    columns = {*header, min(header) - 1}  # pandas writes its index before the named columns.
    for number, cells in sheets[title].items():
        inside = _trimmed({column: cell for column, cell in cells.items() if column in columns})
        if number > start and inside and inside != header:
            values = {name: cells.get(column, "") for column, name in header.items()}
            yield Row(values, path, f"row {number}", may_be_odd=may_be_odd)


def _trimmed(cells: dict[int, str]) -> dict[int, str]:
    return {column: cell.strip() for column, cell in cells.items() if cell.strip()}


def _sheets(path: Path) -> dict[str, Sheet]:
    """The filled cells of each sheet, by its title.

    A formula is read as its text, since pandas stores any text that starts with `=` as a formula.
    """
    import openpyxl
    from openpyxl.utils.escape import unescape

    def filled(sheet: Any) -> Sheet:
        sheet.reset_dimensions()  # Or else each row is padded to the width of the widest.
        rows = {}
        for number, values in enumerate(sheet.values, 1):
            texts = {column: unescape(str(value)) for column, value in enumerate(values) if value is not None}
            if _trimmed(texts):
                rows[number] = {column: text.replace("\r\n", "\n") for column, text in texts.items()}
        return rows

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of styles and extensions that it does not know.
            book = openpyxl.load_workbook(file, read_only=True)
            return {sheet.title: filled(sheet) for sheet in book.worksheets}
    except Exception as error:  # It raises many kinds.
        raise SetupError(f"{path} is not a whole .xlsx workbook ({error}). Save it again, or unpack it.") from None
