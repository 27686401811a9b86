"""Rows as docs, and docs in the form that lmms-eval loads."""

import io
import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from judges import SetupError
from judges.client import fingerprint, write_atomically
from judges.images import encode, peek
from lmms_tasks.core import settings
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.records import Picture
from lmms_tasks.files.pictures import picture_in
from lmms_tasks.files.row import Row, column_key

IMAGE = "image"


@dataclass(frozen=True)
class Embedded:
    """A picture that lies within a data file."""

    read: Picture
    file: Path
    place: str
    is_base64: bool = False

    def __call__(self) -> bytes:
        return self.read()


_NOT_YET_WRITTEN: dict[str, Embedded] = {}


def doc_of(row: Row, cleaned: Mapping[str, Any]) -> dict[str, Any]:
    """The doc for a row: the `cleaned` columns, and the row's other columns as they are, for a user's filter."""
    taken = {column_key(name) for name in cleaned}
    return {**cleaned, **{name: row[name] for name in row if column_key(name) not in taken}}


def image_in(row: Row, column: str = IMAGE) -> str | Embedded:
    """For a doc's `image`: the path of a picture that has been checked, or the picture itself."""
    try:
        picture, value = picture_in(row, column), row.get(column)
    except SetupError as error:
        row.reject_for(error)
        return Embedded(_blank_picture, row.file, row.place)  # A user's `process_docs` may open every image.
    is_path = isinstance(value, str) and "." in value[-6:]
    return (
        str(row.path(column).absolute()) if is_path else Embedded(picture, row.file, row.place, isinstance(value, str))
    )


def saved(docs: Sequence[Doc], split: str, *, lazily: bool = False) -> Path:
    """Save docs for `datasets.load_from_disk`, and return the folder, which is named after its content.

    Each `image` in it is a file's path.

    `lazily` leaves pictures in base64 to `read_image`, as decoding them all takes longer than the rest of loading.
    """
    import datasets
    import pyarrow

    folder_for = cache(_folder_for)
    docs = [
        {**doc, IMAGE: _path_of(image, folder_for(image.file), lazily)}
        if isinstance(image := doc.get(IMAGE), Embedded)
        else doc
        for doc in docs
    ]
    names = dict.fromkeys(name for doc in docs for name in doc)
    columns = {name: _column([doc.get(name) for doc in docs]) for name in names}
    folder = settings.home() / "docs" / sha256(json.dumps([split, columns], default=str).encode()).hexdigest()[:32]
    with tempfile.TemporaryDirectory() as draft, redirect_stderr(io.StringIO()):  # Or each run shows a progress bar.
        datasets.DatasetDict({split: datasets.Dataset.from_dict(columns)}).save_to_disk(draft)
        for file in filter(Path.is_file, Path(draft).rglob("*")):
            _keep(folder / file.relative_to(draft), file.read_bytes())
    pyarrow.default_memory_pool().release_unused()  # Or Arrow keeps its buffers for the whole run.
    return folder


def read_image(name: str) -> bytes:
    """The file that a doc's `image` names, written now if it was left until needed."""
    if (picture := _NOT_YET_WRITTEN.get(name)) is None:
        return Path(name).read_bytes()
    content = picture()
    with suppress(SetupError):
        _keep(Path(name), content)
    return content


def image_state(name: object) -> tuple[int, int] | None:
    """The size and modification time of the file that a doc's `image` names.

    None for a picture that is unpacked on demand, whose name changes with its source anyway.
    """
    if not isinstance(name, str) or name in _NOT_YET_WRITTEN:
        return None
    try:
        state = Path(name).stat()
    except (OSError, ValueError):
        return None
    return state.st_size, state.st_mtime_ns


def _blank_picture() -> bytes:
    from PIL import Image

    return encode(Image.new("RGB", (32, 32), "white"), "PNG")


def _keep(file: Path, content: bytes) -> None:
    """Write a copy unless it is there and whole. It is the owner's alone, as hazardous texts must be."""
    with suppress(OSError):
        if file.read_bytes() == content:
            return
    try:
        write_atomically(file, content, private=True)
    except OSError as error:
        raise SetupError(f"{file} cannot be written: {error.strerror}. Set {settings.HOME.name}.") from None


def _column(values: list[Any]) -> list[Any]:
    """A column's values, as texts if Arrow cannot take them: it needs one type, and no half surrogate pair."""
    import pyarrow

    try:
        pyarrow.array(values)
    except (pyarrow.ArrowException, UnicodeError, OverflowError):
        return [None if value is None else str(value).encode(errors="replace").decode() for value in values]
    return values


def _folder_for(file: Path) -> Path:
    state = file.stat()
    return (
        settings.home() / "docs" / f"images-{fingerprint(str(file.resolve()), state.st_size, state.st_mtime_ns)[:24]}"
    )


def _path_of(picture: Embedded, folder: Path, lazily: bool) -> str:
    stem = f"{folder}/{picture.place.replace(' ', '_')}"
    if lazily and picture.is_base64:
        _NOT_YET_WRITTEN[f"{stem}.img"] = picture
        return f"{stem}.img"
    content = picture()
    file = Path(f"{stem}.{str(peek(content).format).lower()}")
    _keep(file, content)
    return str(file)
