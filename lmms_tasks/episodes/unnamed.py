"""The journals of runs without a name, and whether each run was cut off or has ended."""

import math
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from judges.client import Store, fingerprint
from lmms_tasks.core import settings
from lmms_tasks.core.older_formats import has_ended_unnoted
from lmms_tasks.files.writing import safe_name, write_bytes

State = Literal["under way", "gaps", "complete"]
"""How far a run has come. One that is still `under way` when its command is given again was cut off."""

_TOKEN, _EARLIER, _STATE = fingerprint("token"), fingerprint("earlier token"), fingerprint("state")
_SAMPLE_SIZE = fingerprint("sample size")
_BESIDE_ANSWERS = ".journals"


class Unnamed:
    """The folder of one command. Its token names the subfolder with the journal of that command's last run."""

    def __init__(self, name: str, sample_size: int | None = None) -> None:
        """`sample_size` is that of the present run, if it is a random sample."""
        self.sample_size = sample_size
        self.folder = settings.home() / "runs" / "unfinished" / safe_name(name)
        self._store = Store(self.folder)

    @property
    def token(self) -> str | None:
        last: str | None = self._store.get(_TOKEN)
        earlier: str | None = self._store.get(_EARLIER)
        return earlier if last and earlier and not self._has_answers(last) else last

    def state(self, output: Path | None) -> State:
        state: State | None = self._store.get(_STATE)
        if self.token != self._store.get(_TOKEN):
            return "gaps"  # The state is of a fresh start that got no answer.
        if state is None and output and self.token and has_ended_unnoted(self.folder / self.token, output):
            return "gaps"
        last_size = self._store.get(_SAMPLE_SIZE)
        if state == "complete" and last_size and last_size < (self.sample_size or math.inf):
            return "gaps"  # The last run was a sample, and this one asks for more.
        return state or "under way"

    @property
    def has_answers(self) -> bool:
        return self.token is not None and self._has_answers(self.token)

    def _has_answers(self, token: str) -> bool:
        return any((self.folder / token).glob("??/*.json"))

    def begin(self, token: str) -> Path:
        """Start a run, and return its journal's folder. The last run's journal stays until this run has an answer."""
        earlier = self.token
        self._store.put(_TOKEN, token)
        self._store.put(_EARLIER, earlier)
        for folder in self.folder.glob("?" * len(token)):
            if folder.name not in (token, earlier):
                shutil.rmtree(folder, ignore_errors=True)
        self._store.put(_SAMPLE_SIZE, self.sample_size)
        self.note("under way")
        return self.folder / token

    def note(self, state: State) -> None:
        self._store.put(_STATE, state)

    def remove(self) -> None:
        self._store.put(_TOKEN, None)  # First, as removing many files can be cut off.
        shutil.rmtree(self.folder, ignore_errors=True)


def note_beside(answers: Path, journals: Iterable[Unnamed]) -> None:
    """Note in a folder of saved answers which journals they are from."""
    write_bytes(answers / _BESIDE_ANSWERS, "\n".join(each.folder.name for each in journals).encode())


def end_runs_of(answers: Path) -> None:
    """Mark as ended the runs whose saved answers have been scored. The command's next run may be another model's."""
    with suppress(OSError):
        for journal in map(Unnamed, (answers / _BESIDE_ANSWERS).read_text(encoding="utf-8").split()):
            if journal.token:
                journal.note("gaps")
        (answers / _BESIDE_ANSWERS).unlink()
