"""Tables with tabs, commas or semicolons."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from judges import SetupError
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.files.text import read_lines

DELIMITERS = "\t,;|"
MAX_TITLE_LINES = 30


def read_delimited(path: Path, required: Sequence[str], usual: Sequence[str], may_be_odd: bool) -> Iterator[Row]:
    """The rows of a delimited table.

    The header is the first line that names the `required` columns; a title above it is passed over.
    """
    csv.field_size_limit(2**31 - 1)
    lines = read_lines(path)
    top = list(itertools.islice(lines, MAX_TITLE_LINES))
    skipped, delimiter = _find_header(path, top, required, usual)
    records = _records(itertools.chain(top[skipped:], lines), delimiter)
    header, text = next(records)
    header = [name.strip() for name in header]
    uses = Counter(column_key(name) for name in header if name)
    if repeated := [name for name in header if uses[column_key(name)] > 1]:
        raise SetupError(f"{path}, line {skipped + 1}: two columns are named {repeated[-1]}. Remove one.")
    next_line, cells_before = skipped + 1 + len(text), len(header)
    for cells, text in records:
        first_line, next_line = next_line, next_line + len(text)
        if not any(cell.strip() for cell in cells) or [cell.strip() for cell in cells] == header:
            continue
        has_too_many = any(cell.strip() for cell in cells[len(header) :])
        placed = cells[:1] if has_too_many else cells  # Any but the first may then be in the wrong column.
        values = {name: cell for name, cell in itertools.zip_longest(header, placed, fillvalue="") if name}
        doubt = ""
        if not text[-1].endswith("\n"):
            doubt = "The file may be cut short here. If it is whole, end it with a line break."
        elif cells_before + len(cells) - 1 <= len(header):
            doubt = "This may be the rest of the row above. Quote a cell that holds a line break."
        elif has_too_many and len(text) > 1:
            doubt = "A stray quote may have joined several rows."
        row, cells_before = Row(values, path, f"line {first_line}", may_be_odd=may_be_odd, doubt=doubt), len(cells)
        # Editors trim empty cells from a line's end, so a short row is suspect only with a second sign.
        if len(cells) < len(header) and (len(text) > 1 or not text[-1].endswith("\n")):
            raise row.error(f"{len(cells)} cells for {len(header)} columns. The file is cut short, or a quote is open")
        if not text[-1]:
            raise row.error("a quote is never closed. Close it, or double it if it is part of the text")
        if has_too_many:
            row.reject(f"{len(cells)} cells for {len(header)} columns. Quote the cell that holds {delimiter!r}")
        yield row


def _records(lines: Iterator[str], delimiter: str) -> Iterator[tuple[list[str], list[str]]]:
    """Each record's cells, and its lines. After an open quote, the last of those is empty."""

    def going_on(text: list[str]) -> Iterator[str]:
        yield text[0]
        for line in itertools.chain(lines, [""]):
            text.append(line)
            yield line

    for line in lines:
        text = [line]
        if '"' not in line:  # `csv` takes four times as long over a line that holds an image.
            yield line.rstrip("\n").split(delimiter), text
        else:
            yield next(csv.reader(going_on(text), delimiter=delimiter)), text


def _find_header(path: Path, lines: Sequence[str], required: Sequence[str], usual: Sequence[str]) -> tuple[int, str]:
    wanted = {column_key(name) for name in (*required, *usual)}
    candidates: list[tuple[int, str, set[str]]] = []
    for number, line in enumerate(lines):
        if line.strip() and not any(wanted <= names for *_, names in candidates):
            candidates += [
                (number, each, set(map(column_key, next(csv.reader([line[:100_000]], delimiter=each)))))
                for each in DELIMITERS
            ]
    if not candidates:
        raise SetupError(f"{path} is empty.")
    number, delimiter, names = max(candidates, key=lambda found: (len(wanted & found[2]), -found[0], len(found[2])))
    if missing := [name for name in required if column_key(name) not in names]:
        found = ", ".join(sorted(names))[:300]
        raise SetupError(f"{path}, line {number + 1}: the header lacks {', '.join(missing)}. It has: {found}.")
    return number, delimiter
