"""What a benchmark provides whose turns need more than `next_turn`: pictures, files, or steps worth storing."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from judges import SetupError
from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.parts import Part
from lmms_tasks.core.records import Sample
from lmms_tasks.core.settings import Setting
from lmms_tasks.core.task import Task

PICTURE = "png"
Facts = Mapping[str, Any]
"""What an environment notes of a turn or an episode, as plain JSON for the journal and the log."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str
    picture: bytes | None = None
    """A PNG without transparency, which follows the text."""


class Conversation(NamedTuple):
    attempt: int
    messages: list[Message]


@dataclass(frozen=True)
class Outcome:
    """What came of one reply."""

    facts: Facts
    feedback: str | None = None
    """The next user message. With None the reply stays out of the conversation."""
    finished: bool = False
    files: Mapping[str, bytes] = field(default_factory=dict)
    """What to keep with the run, by file suffix. The one under `PICTURE` is shown with the feedback."""


class Environment(Protocol):
    """One attempt at one sample. Any method may raise `Unscored`.

    A resumed episode skips the steps that are in the journal, so all that decides a step must be in its arguments.
    """

    def identity(self) -> object:
        """All data, prompts and settings that determine the episode, as plain JSON."""

    def opening(self) -> list[Message]: ...

    def step(self, earlier: Sequence[Facts], reply: str) -> Outcome:
        """Act on a reply. Some step must finish the episode."""

    def conclude(self, turns: Sequence[Facts], /) -> Facts:
        """Measurements of the finished episode."""


class Episodes(Part):
    """The part of a benchmark that provides environments. Its responses are `Transcript`s."""

    role = "episodes"
    run_name: Setting[str | None]
    """The benchmark's own setting for a run's name, which goes before `LMMS_TASKS_RUN`."""

    @classmethod
    def if_any(cls, task: Task) -> "Episodes | None":
        return None if cls.named_by(task.kind) is cls else cls.of(task)

    @abstractmethod
    def check_tools(self) -> str:
        """Try what the environments need, and say what was found, or raise `SetupError`."""

    @abstractmethod
    def environments(self, sample: Sample, *, keeps_files: bool) -> Sequence[Environment]:
        """An environment for each attempt at a sample. It must be quick, as all are made before any is played."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The settings of the episodes, for the results file."""

    @abstractmethod
    def steps_at_once(self) -> int:
        """How many threads call `step`."""


def has_turns(task: Task) -> bool:
    return Episodes.if_any(task) is not None or task.kind.next_turn is not Benchmark.next_turn


def require_one_turn(task: Task) -> None:
    """Raise `SetupError` for a task of several turns, which a table of responses cannot stand for."""
    if has_turns(task):
        raise SetupError(f"{task.name} takes several turns. Run it through lmms-eval, or score its official files.")
