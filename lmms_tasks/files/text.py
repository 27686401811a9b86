"""Text files in the encodings that editors and spreadsheets use."""

import io
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from judges import SetupError

MAX_LINE_BYTES = 256_000_000
SAMPLE_LINES = 8
SAMPLE_WORDS = 200

_ARCHIVE_MARKS = {b"PK\x03\x04": "a workbook or a zip archive", b"\x1f\x8b\x08": "compressed with gzip"}
_NARROW = ["utf_8", "gb18030"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_WHOLE_CHARACTERS = re.compile(rb".{0,4095}\Z|(?:.{4})*(?<=[\0-/])|", re.DOTALL)
"""The start of a file, up to a place that is between two characters in each of those encodings."""
_FOREIGN_WORD = re.compile(rb"[\x80-\xff](?:\d?[\x80-\xff])+[ -~]?")
_CHAOS_OF_ZEROS = 3
"""The detector's measure of text that is half zeros, as UTF-16 read as UTF-8 is, lies above this."""


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8, UTF-16 or GB18030 file, with no BOM, each ending in `\\n` if it ends at all."""
    number = 0
    try:
        with path.open("rb", buffering=1 << 20) as file:
            _refuse_an_archive(path, start := file.read(4096))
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
    """Of the encodings that the detector finds possible, UTF-8 goes first. With none, UTF-8 names the faulty line.

    Nearly any bytes pass as UTF-16, so that is offered only for a file with zeros. Elsewhere odd text rules nothing
    out, or a model's gibberish in UTF-8 would be taken for Chinese.
    """
    if b"\0" in start:
        sample, offered, chaos = _WHOLE_CHARACTERS.findall(start)[0], _NARROW + _WIDE, float(_CHAOS_OF_ZEROS)
    else:
        sample, offered, chaos = _foreign_words(file), _NARROW, math.inf
    found = charset_normalizer.from_bytes(sample, threshold=chaos, cp_isolation=offered, preemptive_behaviour=False)
    return min((match.encoding for match in found), key=lambda name: name != "utf_8", default="utf_8")


def _foreign_words(file: BinaryIO) -> bytes:
    """The first that a file has. Images in base64 say nothing about the encoding, and a lone byte misleads."""
    file.seek(0)
    lines = iter(lambda: file.readline(MAX_LINE_BYTES), b"")
    allowed = itertools.takewhile(lambda line: len(line) < MAX_LINE_BYTES, lines)
    telling = itertools.islice(itertools.filterfalse(bytes.isascii, allowed), SAMPLE_LINES)
    words = (word[0] for line in telling for word in _FOREIGN_WORD.finditer(line))
    return b" ".join(itertools.islice(words, SAMPLE_WORDS))
