"""The picture in a row: base64, a path, or the hub's `{"bytes": ...}`."""

import binascii
import re
from functools import partial
from pathlib import Path

from judges.images import BadImage, peek
from lmms_tasks.files.delimited import FarCell
from lmms_tasks.files.row import Row
from lmms_tasks.records import Picture

HEADER_BYTES = 16_384
SPREADSHEET_CELL = 32_767

_FILE_NAME = re.compile(r"\.\w{3,4}$")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def picture_in(row: Row, column: str) -> Picture:
    """A picture whose header has been checked. Its pixels are read when it is called."""
    value = row.get(column)
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
        row = Row({column: value}, row.file, row.place)
    picture: Picture
    try:
        if _length(value) == SPREADSHEET_CELL:
            raise BadImage(
                f"spreadsheets cut cells at {SPREADSHEET_CELL:,} characters, like this one; use the original"
            )
        if isinstance(value, FarCell):
            picture, start = partial(_decode_far, value), _decode(value.read(HEADER_BYTES))
        elif isinstance(value, str) and len(value) > 4096:
            start = _decode(value.encode())
            picture = partial(bytes, start)
        elif isinstance(value, bytes):
            picture, start = partial(bytes, value), value
        elif _FILE_NAME.search(text := row.text(column)):
            picture, start = row.path(column).read_bytes, _start_of(row.path(column))
        else:
            start = _decode(text.encode())
            picture = partial(bytes, start)
        _check(picture, start)
    except OSError as error:
        raise row.error(f"{error.filename} cannot be read ({error.strerror}). Paths start at this file") from None
    except BadImage as error:
        raise row.error(f"the {column} cell is unusable: {error}") from None
    return picture


def _length(value: object) -> int:
    return (
        len(value.prefix) + value.length if isinstance(value, FarCell) else len(value) if isinstance(value, str) else 0
    )


def _check(picture: Picture, start: bytes) -> None:
    try:
        peek(start)
    except BadImage:
        peek(picture())  # Some formats keep their header further in.


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def _decode_far(cell: FarCell) -> bytes:
    return _decode(cell.read())


def _decode(text: bytes) -> bytes:
    payload = text.partition(b",")[2] if text.lstrip().startswith(b"data:") else text
    try:
        url_safe = b"-" in payload or b"_" in payload
        return binascii.a2b_base64((payload.translate(_URL_SAFE) if url_safe else payload) + b"==")
    except binascii.Error:
        raise BadImage("it is not whole base64") from None
