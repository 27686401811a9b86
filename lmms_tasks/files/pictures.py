"""The picture in a row: base64, a path, or the hub's `{"bytes": ...}`."""

import binascii
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from judges.images import BadImage, peek
from lmms_tasks.files.row import Row

HEADER_CHARACTERS = 16_384
SPREADSHEET_CELL = 32_767

_FILE_NAME = re.compile(r"\.\w{3,4}$")


def picture_in(row: Row, column: str) -> Callable[[], bytes]:
    """A function that reads or decodes the picture in a cell. Only the picture's header is checked now."""
    value: Any = row.get(column)
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
        row = Row({column: value}, row.file, row.place)
    picture: Callable[[], bytes]
    start: Callable[[], bytes]
    try:
        if isinstance(value, bytes):
            picture = start = partial(bytes, value)
        elif not (isinstance(value, str) and len(value) > 4096) and _FILE_NAME.search(value := row.text(column)):
            picture = start = row.path(column).read_bytes
        elif len(value) == SPREADSHEET_CELL:
            raise BadImage(f"spreadsheets cut cells at {len(value):,} characters, like this one; use the original")
        else:
            picture, start = partial(_decode, value), partial(_decode, value[:HEADER_CHARACTERS])
        try:
            peek(start())
        except BadImage:
            peek(picture())  # Some formats keep their header further in.
    except OSError as error:
        raise row.error(f"{error.filename} cannot be read ({error.strerror}). Paths start at this file") from None
    except BadImage as error:
        raise row.error(f"the {column} cell is unusable: {error}") from None
    return picture


def _decode(text: str) -> bytes:
    payload = text.partition(",")[2] if text.lstrip().startswith("data:") else text
    try:
        return binascii.a2b_base64(payload.replace("-", "+").replace("_", "/").encode() + b"==")
    except binascii.Error:
        raise BadImage("it is not whole base64") from None
