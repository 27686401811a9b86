"""A sample, a model's response to it, its grade, and a run of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from judges.outcomes import Reason, Unscored

Picture = Callable[[], bytes]  # Gives the bytes of an image file when called, so that a data set holds no pixels.

FAULT = "lmms_bad_data"
"""The column of a doc, and the fact of its sample, that says why their row cannot be used: file, row and cause."""


@dataclass(frozen=True)
class Sample:
    """One item of a benchmark. All but the picture is logged with the response, so it must be plain JSON."""

    id: str
    prompt: str
    target: str = ""
    picture: Picture | None = None
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each breakdown, the labels that the sample counts under: `{"subject": ["Physics"]}`."""
    facts: Mapping[str, Any] = field(default_factory=dict)  # Whatever else grading needs.

    @property
    def fault(self) -> str:
        """Why its row cannot be used, if it cannot. It then goes to no model and no judge."""
        return str(self.facts.get(FAULT, ""))


@dataclass(frozen=True)
class Grade:
    """The score of one response, or the reason why it has none.

    A task's headline metric is the weighted mean of its grades' scores, times the benchmark's `scale`.
    """

    score: float | None
    label: str = ""
    weight: float = 1.0
    details: Mapping[str, Any] = field(default_factory=dict)
    failure: Unscored | None = None  # Why `score` is None.

    @classmethod
    def unscored(cls, failure: Unscored, details: Mapping[str, Any] | None = None) -> "Grade":
        # A copy, since the original's traceback keeps every frame alive, images and all.
        return cls(None, details=details or {}, failure=Unscored(failure.reason, failure.detail))


PENDING = Grade.unscored(Unscored(Reason.PENDING))


@dataclass(frozen=True)
class EarlierTurn:
    """A reply that was not the model's last, and the user message that followed it."""

    reply: str
    follow_up: str
    cut_off: bool | None = None


@dataclass(frozen=True)
class Record:
    sample: Sample
    response: str
    grade: Grade = PENDING
    judgements: Sequence[Any] = ()  # Each question that was put to the judge, as its trace has it.
    position: int = 0  # The sample's place in its data set: lmms-eval's `doc_id`.
    draw: int = 0  # Which of the sample's responses this is, under `--repeats`.
    cut_off: bool | None = None  # Whether the response ended at the token limit, if that is known.
    turns: Sequence[EarlierTurn] = ()  # What was said between the prompt and the response.
    interruption: Unscored | None = None  # What kept the model from answering, or from having its next turn.
    tokens: int | None = None  # How many the model wrote, by its back end's count.

    @property
    def scored(self) -> bool:
        return self.grade.score is not None


@dataclass(frozen=True)
class Run:
    """One model's responses to one task."""

    task: str
    model: str
    records: Sequence[Record]
    judge: str = ""
    prompts: str = ""
    """The fingerprint of the prompts that the task uses."""
    data: str = ""
    """Where the data was, so that its pictures can be found again."""
    path: Path | None = None
    """The file that the run was read from."""
    official: bool = False
    """Whether that is a file of the benchmark's own evaluator."""
    restrictions: str = ""
    """How the judge was held back, if it was."""
    protocol: Mapping[str, Any] = field(default_factory=dict)
    """Everything else that can move a score: see `protocol.py`. Official files and logs of version 1 have none."""
    own_figures: dict[str, float] = field(default_factory=dict)
    """What lmms-eval reported, where a user's own hooks had a part in it, or where there is no log."""
    reported_size: int = 0
    """Its number of samples, where only a results file tells of it."""
    doubt: str = ""
    """How its log is at odds with its results file, if it is."""

    @property
    def size(self) -> int:
        """The number of samples, however many responses each has."""
        return sum(not record.draw for record in self.records) or self.reported_size

    @property
    def start(self) -> int:
        """The position of its first sample, which is its `--offset`."""
        return min((record.position for record in self.records), default=0)

    @property
    def judge_versions(self) -> list[str]:
        """The models that gave its verdicts, as their server named them."""
        return sorted({each.model for record in self.records for each in record.judgements if not each.failure})

    @property
    def judged_by(self) -> str:
        return f"{self.judge} ({self.restrictions})" if self.restrictions else self.judge
