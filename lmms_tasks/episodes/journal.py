"""Each reply and each outcome, stored as it arrives."""

import base64
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from judges import Reason, Unscored
from judges.client import Store, fingerprint
from lmms_tasks.core.older_formats import EarlierEpisodes, upgraded_reply
from lmms_tasks.episodes.environment import Facts, Outcome

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool | None = None
    """Whether it ended at the token limit, if that is known."""
    tokens: Mapping[str, int] = field(default_factory=dict)
    sent_instead: Mapping[str, object] = field(default_factory=dict)
    """By parameter, what the model got where its back end or server changed the value. None means left out."""
    model: str = ""
    """What the server called the model."""


@dataclass(frozen=True)
class Turn:
    """A reply and its `Outcome`, with each file's hash in place of its content."""

    key: str
    reply: str
    facts: Facts
    feedback: str | None
    finished: bool
    files: Mapping[str, str]

    @staticmethod
    def of(key: str, reply: str, outcome: Outcome) -> "Turn":
        return _turn(fingerprint(key, reply), reply, _entry(outcome))


class Journal:
    """The store of episodes' turns. Each turn is two entries, written once: the reply, and the outcome.

    Each key covers all that came before it, so a lost entry can never splice two conversations.
    """

    def __init__(self, folder: Path, player: object, earlier: EarlierEpisodes | None = None) -> None:
        """`player` is all that determines the model's replies, apart from the conversation."""
        self.earlier = earlier
        self._store = Store(folder)
        self.on_first_reply: Callable[[Reply], object] | None = None
        self._player = fingerprint(FORMAT_VERSION, player)

    def first_key(self, identity: object, attempt: int) -> str:
        return fingerprint(self._player, identity, attempt)

    def next_key(self, turn: Turn) -> str:
        return fingerprint(turn.key, turn.facts, turn.feedback, turn.finished, turn.files)

    def read_reply(self, key: str) -> Reply | None:
        entry = self._get(key)
        return None if entry is None else Reply(**upgraded_reply(entry))

    def write_reply(self, key: str, reply: Reply) -> None:
        if call := self.on_first_reply:
            call(reply)
            self.on_first_reply = None
        self._store.put(key, asdict(reply))

    def read_turn(self, key: str, reply: str) -> Turn | None:
        turn_key = fingerprint(key, reply)
        entry = self._get(turn_key)
        return None if entry is None else _turn(turn_key, reply, entry)

    def write_turn(self, key: str, reply: str, outcome: Outcome) -> Turn:
        turn_key = fingerprint(key, reply)
        self._store.put(turn_key, entry := _entry(outcome))
        return _turn(turn_key, reply, entry)

    def read_conclusion(self, key: str) -> Facts | None:
        conclusion: Facts | None = self._get(key)
        return conclusion

    def write_conclusion(self, key: str, conclusion: Facts) -> None:
        self._store.put(key, conclusion)

    def files(self, turn: Turn) -> dict[str, bytes]:
        if (entry := self._get(turn.key)) is None:
            raise Unscored(Reason.GENERATION_FAILED, f"a file in {self._store.folder} was removed during the run")
        return {suffix: base64.b64decode(content) for suffix, content in entry["files"].items()}

    def _get(self, key: str) -> Any:
        entry = self._store.get(key)
        return self.earlier.get(key, self._store) if entry is None and self.earlier else entry


def _entry(outcome: Outcome) -> dict[str, Any]:
    files = {suffix: base64.b64encode(content).decode() for suffix, content in outcome.files.items()}
    return {"facts": outcome.facts, "feedback": outcome.feedback, "finished": outcome.finished, "files": files}


def _turn(key: str, reply: str, entry: Mapping[str, Any]) -> Turn:
    hashes = {suffix: hashlib.sha256(content.encode()).hexdigest() for suffix, content in entry["files"].items()}
    return Turn(key, reply, entry["facts"], entry["feedback"], entry["finished"], hashes)
