"""Tables with tabs, commas or semicolons. Long base64 cells stay on disk until they are needed."""

import csv
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from judges import SetupError
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.files.text import MAX_LINE_BYTES, read_lines

DELIMITERS = "\t,;|"
MAX_TITLE_LINES = 30

_BASE64_START = re.compile(rb'(?:^|(?<=[\t,;|"]))[A-Za-z0-9+/]{1024}')
_NONCE = os.urandom(8).hex()
_LIFTED = re.compile(rf"{_NONCE}:(\d+):(\d+)")


@dataclass(frozen=True)
class FarCell:
    """A cell of which only the beginning, `prefix`, was read."""

    prefix: str
    file: Path
    offset: int
    length: int

    def read(self, most: int | None = None) -> bytes:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            return file.read(min(self.length, most or self.length))

    def __str__(self) -> str:
        return self.prefix + self.read().decode()


def read_delimited(path: Path, required: Sequence[str]) -> Iterator[Row]:
    """The header is the first line that names the `required` columns; a title above it is passed over."""
    csv.field_size_limit(MAX_LINE_BYTES)
    lines = read_lines(path, shorten=_lift_base64)
    top = list(itertools.islice(lines, MAX_TITLE_LINES))
    skipped, delimiter = _find_header(path, top, required)
    last_line, ran_out = "", False

    def body() -> Iterator[str]:
        nonlocal last_line, ran_out
        for line in itertools.chain(top[skipped:], lines):
            last_line = line
            yield line
        ran_out = True

    reader = csv.reader(body(), delimiter=delimiter)
    header = [name.strip() for name in next(reader)]
    _check_unique(path, skipped + 1, header)
    while True:
        first_line = skipped + reader.line_num + 1
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise SetupError(f"{path}, line {first_line}: {error}. Save the table again.") from None
        if cells is None:
            return
        if not any(cell.strip() for cell in cells) or [cell.strip() for cell in cells] == header:
            continue
        values = {name: _lower(cell, path) for name, cell in zip(header, cells, strict=False) if name}
        row = Row(dict.fromkeys(filter(None, header), "") | values, path, f"line {first_line}")
        # Editors trim empty cells from a line's end, so a short row is suspect only with a second sign.
        spans_lines = skipped + reader.line_num > first_line
        if len(cells) < len(header) and (spans_lines or not last_line.endswith("\n")):
            raise row.error(f"{len(cells)} cells for {len(header)} columns. The file is cut short, or a quote is open")
        if ran_out:  # Only an open quote makes the parser ask for a line past the last.
            raise row.error("a quote is never closed. Close it, or double it if it is part of the text")
        if any(cell.strip() for cell in cells[len(header) :]):
            raise row.error(f"{len(cells)} cells for {len(header)} columns. Quote the cell that holds {delimiter!r}")
        yield row


def _find_header(path: Path, lines: Sequence[str], required: Sequence[str]) -> tuple[int, str]:
    candidates = [
        (number, delimiter, {column_key(name) for name in next(csv.reader([line[:100_000]], delimiter=delimiter))})
        for number, line in enumerate(lines)
        for delimiter in DELIMITERS
        if line.strip()
    ]
    if not candidates:
        raise SetupError(f"{path} is empty.")
    wanted = {column_key(name) for name in required}
    number, delimiter, names = max(candidates, key=lambda found: (len(wanted & found[2]), -found[0], len(found[2])))
    if missing := [name for name in required if column_key(name) not in names]:
        found = ", ".join(sorted(names))[:300]
        raise SetupError(f"{path}, line {number + 1}: the header lacks {', '.join(missing)}. It has: {found}.")
    return number, delimiter


def _check_unique(path: Path, line: int, header: Sequence[str]) -> None:
    seen: set[str] = set()
    for name in filter(None, header):
        if column_key(name) in seen:
            raise SetupError(f"{path}, line {line}: two columns are named {name}. Remove one.")
        seen.add(column_key(name))


def _lift_base64(line: bytes, offset: int) -> bytes:
    """Put a note of where it is in the place of a line's image, which the CSV parser would take seconds over."""
    run = _BASE64_START.search(line)
    if run is None:
        return line
    end = len(line)
    for stop in b'\t,;|"\r\n':
        found = line.find(stop, run.end(), end)
        end = end if found < 0 else found
    if not line[run.start() : end].isascii():
        return line
    return line[: run.start()] + f"{_NONCE}:{offset + run.start()}:{end - run.start()}".encode() + line[end:]


def _lower(cell: str, path: Path) -> str | FarCell:
    if (note := _LIFTED.search(cell)) is None:
        return cell
    if note.end() == len(cell) and note.start() < 100:
        return FarCell(cell[: note.start()], path, int(note[1]), int(note[2]))
    return _LIFTED.sub(lambda note: str(FarCell("", path, int(note[1]), int(note[2]))), cell)
