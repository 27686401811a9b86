"""All attempts at a sample, in the form in which they are logged as its response."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from judges import Reason, Unscored
from lmms_tasks.episodes.environment import Facts

FORMAT_VERSION = 2
"""The version of a logged transcript. Version 2 adds each turn's `cut_off`."""


@dataclass(frozen=True)
class LoggedTurn:
    reply: str
    facts: Facts
    feedback: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    """By suffix, paths from the transcript's `folder`."""
    cut_off: bool | None = None


@dataclass(frozen=True)
class Attempt:
    turns: Sequence[LoggedTurn]
    conclusion: Facts = field(default_factory=dict)


@dataclass(frozen=True)
class Transcript:
    attempts: Sequence[Attempt] = ()
    failure: Unscored | None = None
    """Why an attempt could not be played to its end."""
    folder: str = ""
    """The run's output folder at the time."""

    def to_json(self) -> str:
        failure = {"reason": self.failure.reason.value, "detail": self.failure.detail} if self.failure else None
        attempts = [asdict(attempt) for attempt in self.attempts]
        stored = {"version": FORMAT_VERSION, "failure": failure, "folder": self.folder, "attempts": attempts}
        return json.dumps(stored, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> "Transcript":
        """Parse a transcript. A text that is none gives a transcript with a `failure`."""
        try:
            stored = json.loads(text)
            if stored["version"] > FORMAT_VERSION:
                return cls(failure=Unscored(Reason.BAD_DATA, "a later release wrote this episode. Upgrade lmms-tasks"))
            attempts = [
                Attempt([LoggedTurn(**turn) for turn in attempt["turns"]], attempt["conclusion"])
                for attempt in stored["attempts"]
            ]
            noted = stored["failure"]
            failure = Unscored(Reason(noted["reason"]), noted["detail"]) if noted else None
            return cls(attempts, failure, stored["folder"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return cls(failure=Unscored(Reason.BAD_DATA, f"the response is no episode: {text[:100]!r}"))

    def find(self, turn: LoggedTurn, suffix: str, log: Path | None) -> Path | None:
        """One of a turn's files. It is looked for above the run's `log` first, as the run may have moved."""
        if not (name := turn.files.get(suffix)):
            return None
        folders = [*(log.absolute().parents if log else ()), Path(self.folder)]
        return next((folder / name for folder in folders if (folder / name).is_file()), None)
