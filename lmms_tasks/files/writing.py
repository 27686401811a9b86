"""Writing files whole or not at all."""

import json
import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from judges import SetupError
from judges.client import write_atomically

MAX_NAME_BYTES = 150


def new_folder(name: Path | str) -> Path:
    if Path(name).is_file() or any(Path(name).glob("*")):
        raise SetupError(f"{name} is not empty, and nothing is ever overwritten. Name a new folder.")
    return Path(name)


def new_file(name: Path | str) -> Path:
    if os.path.lexists(name):
        raise SetupError(f"{name} exists, and nothing is ever overwritten. Name a new file.")
    return Path(name)


def safe_name(name: str) -> str:
    """A model's name as a file's name: `org/model` gives `org_model`."""
    safe = re.sub(r'[/\\:*?"<>|\x00-\x1f\ud800-\udfff]|^\.', "_", name).encode() or b"_"
    if len(safe) > MAX_NAME_BYTES:  # Long names often differ at their end alone.
        safe = b"%s_%08x_%s" % (safe[:100], zlib.crc32(safe), safe[110 - MAX_NAME_BYTES :])
    return safe.decode(errors="ignore")


def write_jsonl(path: Path, rows: Iterable[object], *, private: bool = False) -> None:
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), private=private)


def write_json(path: Path, value: object, *, private: bool = False) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n", private=private)


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"), private=private)


def write_bytes(path: Path, content: bytes, *, private: bool = False) -> None:
    try:
        write_atomically(path, content, private=private)
    except OSError as error:
        raise SetupError(f"{path} cannot be written: {error.strerror}. Free space, or name another place.") from None
