"""From samples to transcripts."""

import logging
from collections.abc import Sequence
from pathlib import Path

from judges import Reason, SetupError, Unscored
from lmms_tasks.core.records import Sample
from lmms_tasks.episodes.environment import Episodes
from lmms_tasks.episodes.episode import Episode, Request
from lmms_tasks.episodes.journal import Journal, Turn
from lmms_tasks.episodes.transcript import Attempt, LoggedTurn, Transcript
from lmms_tasks.files.writing import safe_name, write_bytes

log = logging.getLogger(__name__)


class Playing:
    """All attempts at some samples. Each turn's files are kept below `folder`, if given."""

    def __init__(
        self,
        benchmark: Episodes,
        samples: Sequence[Sample],
        journal: Journal,
        folder: Path | None,
        request: Request,
    ) -> None:
        self._faults = [Unscored(Reason.BAD_DATA, sample.fault) if sample.fault else None for sample in samples]
        self.by_sample = [
            []
            if sample.fault
            else [
                Episode(environment, attempt, journal, request)
                for attempt, environment in enumerate(benchmark.environments(sample, keeps_files=folder is not None))
            ]
            for sample in samples
        ]
        self._places = {
            episode: f"episodes/{benchmark.task.name}/{safe_name(sample.id)}"
            for sample, attempts in zip(samples, self.by_sample, strict=True)
            for episode in attempts
        }
        self.episodes = list(self._places)
        self._journal, self._folder = journal, folder
        self._logged: dict[Episode, Attempt] = {}
        self._warned = False

    def keep(self, episode: Episode) -> None:
        """Log an episode that has just ended, and copy its turns' files."""
        turns = []
        for number, (turn, reply) in enumerate(zip(episode.turns, episode.replies, strict=False)):
            files = self._copy_files(turn, f"{self._places[episode]}/attempt{episode.attempt}_turn{number}")
            turns.append(LoggedTurn(turn.reply, turn.facts, turn.feedback, files, reply.cut_off))
        self._logged[episode] = Attempt(turns, episode.conclusion)

    def transcripts(self) -> list[Transcript]:
        return [
            Transcript(
                [self._logged[episode] for episode in attempts],
                next((episode.failure for episode in attempts if episode.failure), fault),
                str(self._folder or ""),
            )
            for attempts, fault in zip(self.by_sample, self._faults, strict=True)
        ]

    def _copy_files(self, turn: Turn, stem: str) -> dict[str, str]:
        """Copy a turn's files to the run's folder, and return by suffix the names of those that could be kept.

        A name holds the file's hash, so that runs can share a folder.
        """
        if self._folder is None or not turn.files:
            return {}
        names = {}
        try:
            for suffix, content in self._journal.files(turn).items():
                name = f"{stem}_{turn.files[suffix][:8]}.{suffix}"
                write_bytes(self._folder / name, content)
                names[suffix] = name
        except (SetupError, Unscored) as error:
            if not self._warned:
                log.warning("Some turns' files are not kept with the run, which changes no figure: %s", error)
            self._warned = True
        return names
