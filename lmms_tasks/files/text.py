"""Text files in the encodings that editors and spreadsheets use."""

import codecs
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from judges import SetupError

MAX_LINE_BYTES = 256_000_000
SAMPLE_LINES = 8  # One short line may be valid in both UTF-8 and GB18030.

_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ARCHIVE_MARKS = {b"PK\x03\x04": "a workbook or a zip archive", b"\x1f\x8b": "compressed with gzip"}


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_lines(path: Path, shorten: Callable[[bytes, int], bytes] | None = None) -> Iterator[str]:
    """The lines of a UTF-8, UTF-16 or GB18030 file, with no BOM, each ending in `\\n` if it ends at all.

    Where the encoding extends ASCII, `shorten` may replace each line, given its bytes and its offset in the file.
    """
    try:
        with path.open("rb", buffering=1 << 20) as file:
            wide = _wide_encoding(path, file.read(4))
            file.seek(0)
            if wide:
                yield from _wide_lines(path, io.TextIOWrapper(file, wide))
                return
            offset, decoder = 0, _Decoder(path)
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                _check_length(path, number, len(line))
                text = decoder.decode(shorten(line, offset) if shorten else line, number).removeprefix("\ufeff")
                offset += len(line)
                yield from io.StringIO(text, newline=None) if "\r" in text else (text,)
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None


class _Decoder:
    """UTF-8, unless the first lines that are not ASCII turn out to be GB18030."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._encoding: str | None = None

    def decode(self, line: bytes, number: int) -> str:
        if self._encoding is None and not line.isascii():
            self._encoding = "gb18030" if is_gb18030(self._path) else "utf-8"
        try:
            return line.decode(self._encoding or "ascii")
        except UnicodeDecodeError as error:
            if error.end == len(line) and not line.endswith(b"\n"):
                problem = "the file ends within a character. Copy it again"
            else:
                problem = "this is not UTF-8. Save it as UTF-8"
            raise SetupError(f"{self._path}, line {number}: {problem}.") from None


def is_gb18030(path: Path) -> bool:
    with path.open("rb") as file:
        lines = iter(lambda: file.readline(MAX_LINE_BYTES), b"")
        sample = b"".join(itertools.islice((line for line in lines if not line.isascii()), SAMPLE_LINES))
    if _is_utf8(sample):
        return False
    as_utf8 = sample.decode(errors="replace")
    if as_utf8.count("\ufffd") * 4 <= _non_ascii_count(as_utf8):  # UTF-8 with some damage.
        return False
    text = codecs.getincrementaldecoder("gb18030")("replace").decode(sample)
    # Windows-1252 often decodes as GB18030 too, but into rare characters, outside GB2312.
    common = _non_ascii_count(text.encode("gb2312", "ignore").decode("gb2312"))
    return "\ufffd" not in text and common >= 0.8 * _non_ascii_count(text)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _non_ascii_count(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


def _wide_encoding(path: Path, start: bytes) -> str | None:
    for mark, kind in _ARCHIVE_MARKS.items():
        if start.startswith(mark):
            raise SetupError(f"{path} is {kind}. Unpack it, or save it as UTF-8 text.")
    for mark, encoding in _WIDE_MARKS.items():
        if start.startswith(mark):
            return encoding
    zeros = "".join("x" if byte else "0" for byte in start)
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros)


def _wide_lines(path: Path, file: io.TextIOWrapper) -> Iterator[str]:
    number = 0
    try:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), 1):
            _check_length(path, number, len(line))
            yield line
    except UnicodeError:
        raise SetupError(f"{path}, after line {number}: the file is cut short or damaged. Copy it again.") from None


def _check_length(path: Path, number: int, length: int) -> None:
    if length > MAX_LINE_BYTES:
        raise SetupError(f"{path}, line {number}: longer than {MAX_LINE_BYTES // 10**6} MB. Write one record a line.")
