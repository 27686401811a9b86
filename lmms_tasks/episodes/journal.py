"""Each reply and each outcome, stored as it arrives."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from judges import Reason, Unscored
from judges.store import Store, fingerprint
from lmms_tasks.episodes.environment import Facts, Outcome

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Turn:
    """A reply and its `Outcome`, with each file's hash in place of its content."""

    reply: str
    facts: Facts
    feedback: str | None
    finished: bool
    files: Mapping[str, str]


class Journal:
    """A turn's key covers all that came before it, so a lost entry can never splice two conversations."""

    def __init__(self, folder: Path, player: object) -> None:
        """`player` is all that determines the model's replies, apart from the conversation."""
        self._store = Store(folder)
        self._player = fingerprint(FORMAT_VERSION, player)

    def first_key(self, identity: object, attempt: int) -> str:
        return fingerprint(self._player, identity, attempt)

    def next_key(self, key: str, turn: Turn) -> str:
        return fingerprint(key, asdict(turn))

    def read(self, key: str) -> Turn | str | None:
        """The whole turn, or else its reply, or else nothing."""
        entry = self._store.get(key)
        if entry is None:
            return None
        if "files" in entry and all(self._store.get(digest) is not None for digest in entry["files"].values()):
            return Turn(**entry)
        return str(entry["reply"])

    def write_reply(self, key: str, reply: str) -> None:
        self._store.put(key, {"reply": reply})

    def write_turn(self, key: str, reply: str, outcome: Outcome) -> Turn:
        files = {suffix: hashlib.sha256(content).hexdigest() for suffix, content in outcome.files.items()}
        for suffix, digest in files.items():
            self._store.put(digest, base64.b64encode(outcome.files[suffix]).decode())
        turn = Turn(reply, outcome.facts, outcome.feedback, outcome.finished, files)
        self._store.put(key, asdict(turn))
        return turn

    def read_conclusion(self, key: str) -> Facts | None:
        return self._store.get(key)

    def write_conclusion(self, key: str, conclusion: Facts) -> None:
        self._store.put(key, conclusion)

    def file(self, digest: str) -> bytes:
        if (content := self._store.get(digest)) is None:
            raise Unscored(Reason.BAD_DATA, f"a file in {self._store.folder} was removed during the run")
        return base64.b64decode(content)
