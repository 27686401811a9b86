"""The rows of a file of answers, wherever its tool has put them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.files.rows import read_rows

KEY = "key"
"""The column that gets the keys of a JSON object with an entry for each answer."""
_LISTS_OF_ROWS = ("samples", "details", "data", "rows", "results", "records", "predictions", "answers", "logs")


def rows_of(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows of a file of answers. `columns` are the names of the columns that are looked for."""
    if not path.is_file():
        raise SetupError(f"{path} is no file. With --task, name a table of answers.")
    if path.suffix == ".eval":
        raise SetupError(
            f"{path} is packed. Run `inspect log convert --to json --output-dir logs` on it, and name that."
        )
    rows = list(read_rows(path, usual=columns))
    if len(rows) == 1:
        rows = _unpacked(rows[0], set(map(column_key, columns)))
    if not rows:
        raise SetupError(f"{path} holds no answers.")
    if "sample_score" in rows[0]:
        raise SetupError(
            f"{path} holds EvalScope's reviews, which do not say how a reply ended. Name the file in predictions/."
        )
    return rows


def _unpacked(whole: Row, columns: set[str]) -> list[Row]:
    """The rows of the table in a JSON file of one object, or else that object as the only row."""

    def rows(entries: Iterable[tuple[Any, Any]]) -> list[Row]:
        return [Row(values, whole.file, f"entry {name}") for name, values in entries]

    values, has_known_columns = list(whole.values()), not columns.isdisjoint(map(column_key, whole))
    for listed in (whole.get(name) for name in _LISTS_OF_ROWS):  # As in Inspect's logs.
        if isinstance(listed, list) and listed and all(isinstance(each, dict) for each in listed):
            return rows(enumerate(listed, 1))
    if all(isinstance(each, dict) for each in values):
        if not has_known_columns:  # As OpenCompass writes it.
            return rows((key, {KEY: key, **entry}) for key, entry in whole.items())
        keys = values[0]  # As pandas writes it: for each column, its cells by the frame's index.
        return rows((key, {KEY: key, **{name: cells.get(key) for name, cells in whole.items()}}) for key in keys)
    if not has_known_columns and whole.file.suffix == ".json":
        return rows((key, {KEY: key, "response": text}) for key, text in whole.items())
    return [whole]
