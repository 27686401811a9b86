"""One record of a data file, with its place in the file for error messages."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from judges import SetupError

MAX_CELL_CHARACTERS = 5_000_000


@lru_cache(maxsize=1024)  # Asked for each cell, it would be a tenth of the time that CSVQA takes to load.
def column_key(name: str) -> str:
    """A column's name, normalised: `Task Description`, `task_description` and ` TASK-DESCRIPTION` are equal."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


class Row(Mapping[str, Any]):
    """A mapping that finds its columns in any letter case and spacing.

    What is wrong with it raises `SetupError`. A row that `may_be_odd` keeps the first such thing as its `fault`
    instead, unless there is a `doubt`: a sign that the fault may not be this row's alone.
    """

    def __init__(
        self, values: Mapping[str, Any], file: Path, place: str, *, may_be_odd: bool = False, doubt: str = ""
    ) -> None:
        self._values = values
        self.file = file
        self.place = place
        self.fault = ""
        self._may_be_odd, self._doubt = may_be_odd, doubt

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            name = next((column for column in self._values if column_key(column) == column_key(name)), name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def error(self, problem: str) -> SetupError:
        return SetupError(f"{self.file}, {self.place}: {problem}.")

    def reject(self, problem: str) -> None:
        self.reject_for(self.error(problem))

    def reject_for(self, error: SetupError) -> None:
        if not self._may_be_odd:
            raise error from None
        if self._doubt:
            raise SetupError(f"{error} {self._doubt}") from None
        self.fault = self.fault or str(error)

    def text(self, name: str, default: str | None = None, *, strip: bool = True) -> str:
        """A cell as text. With no `default`, an empty or missing one is rejected."""
        value = self.get(name)
        if isinstance(value, (dict, list, bytes)):
            self.reject(f"{name} must be text, not a {type(value).__name__}")
            return ""
        text = "" if value is None else str(value)
        if len(text) > MAX_CELL_CHARACTERS:
            self.reject(f"{name} has more than {MAX_CELL_CHARACTERS:,} characters. Shorten it")
            return ""
        if text and (not text.isspace() or (not strip and default is not None)):
            return text.strip() if strip else text
        if default is None:
            self.reject(f"{name} is {'empty' if name in self else 'missing'}. Fill it in, or remove the row")
        return default or ""

    def path(self, name: str) -> Path:
        """A cell as a path, with either kind of slash, relative to the file's folder."""
        return self.file.parent / self.text(name).replace("\\", "/")
