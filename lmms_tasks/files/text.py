"""Text files in the encodings that editors and spreadsheets use."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from judges import SetupError

MAX_LINE_BYTES = 256_000_000
SAMPLE_LINES = 8

_ARCHIVE_MARKS = {b"PK\x03\x04": "a workbook or a zip archive", b"\x1f\x8b\x08": "compressed with gzip"}
_TWO_INVALID_CHARACTERS = re.compile("\ufffd.?\ufffd")


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8, UTF-16 or GB18030 file, with no BOM, each ending in `\\n` if it ends at all."""
    number = 0
    try:
        with path.open("rb", buffering=1 << 20) as file:
            _refuse_an_archive(path, start := file.read(4))
            text = io.TextIOWrapper(file, _encoding(start, file))
            text.seek(0)
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), 1):
                if len(line) > MAX_LINE_BYTES:
                    raise SetupError(f"{path}, line {number}: longer than 256 MB. Write one record a line.")
                yield line.removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        number += 1 + error.object[: error.start].count(b"\n")
        cut_short = error.reason.startswith(("unexpected end", "incomplete", "truncated"))
        problem = (
            "the file ends within a character. Copy it again" if cut_short else "this is not UTF-8. Save it as UTF-8"
        )
        raise SetupError(f"{path}, line {number}: {problem}.") from None
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None


def _refuse_an_archive(path: Path, start: bytes) -> None:
    for mark, kind in _ARCHIVE_MARKS.items():
        if start.startswith(mark):
            raise SetupError(f"{path} is {kind}. Unpack it, or save it as UTF-8 text.")


def _encoding(start: bytes, file: BinaryIO) -> str:
    """The encoding of a file that begins with the bytes `start`.

    Windows-1252 is a candidate only so that it is not taken for GB18030. It is read as UTF-8, whose error names the
    line.
    """
    if (marked := json.detect_encoding(start)) != "utf-8":  # A BOM, or the zeros of UTF-16.
        return marked
    found = charset_normalizer.from_bytes(_sample(file), threshold=1, cp_isolation=["gb18030", "cp1252"]).best()
    return "gb18030" if found and found.encoding == "gb18030" else "utf-8"


def _sample(file: BinaryIO) -> bytes:
    """The first lines that are not ASCII, without long runs of it such as base64. Empty if they may well be UTF-8.

    The detector would take short UTF-8, UTF-8 that was cut within a character, or a lone accent for Chinese.
    """
    file.seek(0)
    lines = iter(lambda: file.readline(MAX_LINE_BYTES), b"")
    allowed = itertools.takewhile(lambda line: len(line) < MAX_LINE_BYTES, lines)
    telling = itertools.islice(itertools.filterfalse(bytes.isascii, allowed), SAMPLE_LINES)
    sample = re.sub(rb"([ -~]{40})[ -~]+", rb"\1", b"".join(telling))
    return sample if _TWO_INVALID_CHARACTERS.search(sample.decode(errors="replace")) else b""
