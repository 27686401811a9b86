"""Records from JSONL, JSON, Parquet, a workbook or a delimited table, whichever a file turns out to be."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.files.delimited import read_delimited
from lmms_tasks.files.row import Row
from lmms_tasks.files.text import read_lines
from lmms_tasks.files.workbook import read_workbook

_DECODER = json.JSONDecoder(strict=False)
_BETWEEN_VALUES = re.compile(r"[\s,\x1a]*")
_BROKEN = object()


def read_rows(
    path: Path, required: Sequence[str] = (), usual: Sequence[str] = (), *, may_be_odd: bool = False
) -> Iterator[Row]:
    """Each record of a file, or a `SetupError` with file, line and cause. No record is ever passed over.

    The `usual` columns may be absent. They help to tell a table's header from a title above it.
    With `may_be_odd`, what is wrong with a single record becomes that row's `fault`, and is not raised.
    """
    if (start := _first_bytes(path)) == b"PK\x03\x04" and path.suffix.lower() in (".xlsx", ".xlsm"):
        yield from read_workbook(path, required, usual, may_be_odd)
        return
    if start == b"\xd0\xcf\x11\xe0":
        raise SetupError(f"{path} is a workbook of the old kind, or has a password. Save it as .xlsx, without one.")
    reader = {b"PAR1": _read_parquet}.get(start)
    if reader is None and path.suffix.lower() not in (".json", ".jsonl", ".ndjson") and not _starts_like_json(path):
        try:
            yield from read_delimited(path, required, usual, may_be_odd)
        except csv.Error as error:
            raise SetupError(f"{path}: {error}. Save the table again.") from None
        return
    yield from _with_fields(required, (reader or _read_json_rows)(path, may_be_odd), may_be_odd)


def read_json(path: Path) -> Any:
    """The JSON value in a file that must hold exactly one."""
    values = [value for _, value in _json_values(path)]
    if len(values) != 1:
        raise SetupError(f"{path} must hold one JSON value, but has {len(values)}.")
    return values[0]


def first_row(path: Path) -> Row | None:
    """A file's first row, by which to tell its format. None if the file is empty or cannot be read."""
    try:
        return next(read_rows(path), None)
    except SetupError:
        return None


def _first_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None


def _starts_like_json(path: Path) -> bool:
    first = next((line for line in read_lines(path) if line.strip()), "")
    return re.match(r"\s*(\{|\[\s*(\{|$))", first) is not None


def _with_fields(required: Sequence[str], rows: Iterator[Row], may_be_odd: bool) -> Iterator[Row]:
    """Yield the rows, rejecting each that lacks a `required` field. If all rows lack one, raise `SetupError`."""
    first, never_seen = None, list(required)
    for row in rows:
        if missing := [name for name in required if name not in row]:
            if not may_be_odd:
                raise _lacking(row, missing)
            row.reject(f"{', '.join(missing)} missing. Fill that in, or remove the row")
        first, never_seen = first or row, [name for name in never_seen if name in missing]
        yield row
    if first and never_seen:
        raise _lacking(first, never_seen)


def _lacking(row: Row, names: Sequence[str]) -> SetupError:
    return row.error(f"{', '.join(names)} missing. The fields are: {', '.join(row)[:300]}")


def _read_json_rows(path: Path, may_be_odd: bool) -> Iterator[Row]:
    for line, value in _json_values(path, may_be_odd):
        if isinstance(value, list):
            for index, item in enumerate(value, 1):
                yield _row(item, path, f"line {line}, item {index}", may_be_odd)
        else:
            yield _row(value, path, f"line {line}", may_be_odd)


def _json_values(path: Path, may_be_odd: bool = False) -> Iterator[tuple[int, Any]]:
    """Each JSON value in a file, with the line on which it starts. Sound JSONL is never held whole."""
    lines = read_lines(path)
    for number, line in enumerate(lines, 1):
        try:
            yield number, _DECODER.decode(line)
        except (ValueError, RecursionError):
            if line.strip():  # Not one value a line: read the rest as a whole, which also finds the place of a fault.
                yield from (_values_or_broken_lines if may_be_odd else _values_in)(
                    path, "".join([line, *lines]), number
                )


def _values_or_broken_lines(path: Path, text: str, first_line: int) -> list[tuple[int, Any]]:
    """Like `_values_in`. A broken line that is plainly one record gives `_BROKEN` as its value."""
    try:
        return list(_values_in(path, text, first_line))
    except SetupError as error:
        as_a_whole = error
    lines = [(number, line) for number, line in enumerate(text.split("\n"), first_line) if line.strip()]
    values: list[tuple[int, Any]] = []
    follows_a_record = first_line > 1
    for number, line in lines:
        try:
            values += list(_values_in(path, line, number))
            follows_a_record = True
        except SetupError:
            if not (follows_a_record or line.startswith("{")):  # A record takes several lines.
                raise as_a_whole from None
            if number == lines[-1][0] and not (line.rstrip().endswith("}") and text.endswith("\n")):  # Cut short.
                raise
            values.append((number, _BROKEN))
            follows_a_record = False
    return values


def _values_in(path: Path, text: str, line: int) -> Iterator[tuple[int, Any]]:
    first_line, position, counted = line, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and (start := gap.end()) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, position = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated string"):
                problem = f"line {line}: the file ends within this record, as after a crash. Complete or remove it"
            else:
                problem = f"line {first_line + error.lineno - 1}: not valid JSON ({error.msg}). Mend it"
            raise SetupError(f"{path}, {problem}.") from None
        except (ValueError, RecursionError):
            raise SetupError(f"{path}, line {line}: nested too deeply, or a number is too long. Mend it.") from None
        yield line, value


def _row(value: object, path: Path, place: str, may_be_odd: bool) -> Row:
    row = Row(value if isinstance(value, dict) else {}, path, place, may_be_odd=may_be_odd)
    if value is _BROKEN:
        row.reject("not valid JSON. Mend it")
    elif not isinstance(value, dict):  # The value may be a hazardous question, so it is not quoted.
        row.reject(f"expected a JSON object, but found {'null' if value is None else type(value).__name__}")
    return row


def _read_parquet(path: Path, may_be_odd: bool) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=64)
        for number, values in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield Row(values, path, f"row {number}", may_be_odd=may_be_odd)
    except (pyarrow.ArrowException, OSError) as error:
        raise SetupError(f"{path} is not a whole Parquet file ({error}). Download it again.") from None
