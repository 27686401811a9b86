"""A sample, its grade, and the form in which both are stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from judges import Reason, Unscored
from judges.outcomes import Exchange

FORMAT_VERSION = 1
LOG_KEY = "lmms_tasks"

Picture = Callable[[], bytes]
"""Gives the bytes of an image file when called, so that a data set holds no pixels."""


@dataclass(frozen=True)
class Sample:
    """One item of a benchmark. All but the picture is logged with the answer, so it must be plain JSON."""

    id: str
    prompt: str
    target: str = ""
    picture: Picture | None = None
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each breakdown, the labels that the sample counts under: `{"subject": ["Physics"]}`."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else grading needs."""


@dataclass(frozen=True)
class Grade:
    """A task's headline metric is the weighted mean of its grades' scores, times the benchmark's `scale`."""

    score: float | None
    label: str = ""
    """The verdict in a word or two, for filters and for agreement between judges."""
    weight: float = 1.0
    details: Mapping[str, Any] = field(default_factory=dict)
    failure: Unscored | None = None
    """Why `score` is None."""

    @classmethod
    def unscored(cls, failure: Unscored, details: Mapping[str, Any] | None = None) -> "Grade":
        # A copy, since the original's traceback keeps every frame alive, images and all.
        return cls(None, details=details or {}, failure=Unscored(failure.reason, failure.detail))


PENDING = Grade.unscored(Unscored(Reason.PENDING))


@dataclass(frozen=True)
class Record:
    sample: Sample
    response: str
    grade: Grade = PENDING
    judgements: Sequence[Exchange] = ()
    position: int = 0
    """The sample's place in its data set: lmms-eval's `doc_id`."""

    @property
    def scored(self) -> bool:
        return self.grade.score is not None


@dataclass(frozen=True)
class Run:
    """One model's answers to one task, graded or not."""

    task: str
    model: str
    records: Sequence[Record]
    judge: str = ""
    prompts: str = ""
    """The fingerprint of the prompt files."""
    data: str = ""
    """Where the data was, so that its pictures can be found again."""
    path: Path | None = None
    """The file that the run was read from."""
    official: bool = False
    """Whether that is a file of the benchmark's own evaluator."""
    manner: str = ""
    """How the judge was restricted, if it was."""

    @property
    def judged_by(self) -> str:
        return f"{self.judge} ({self.manner})" if self.manner else self.judge


def log_entry(run: Run, record: Record) -> dict[str, Any]:
    """Our keys of a line in a sample log. `score` is the one that lmms-eval's `--baseline` reads."""
    sample, grade = record.sample, record.grade
    stored = {
        "version": FORMAT_VERSION,
        "task": run.task,
        "model": run.model,
        "id": sample.id,
        "status": "scored" if record.scored else "unscored",
        "reason": grade.failure.reason.value if grade.failure else None,
        "detail": grade.failure.detail if grade.failure else None,
        "label": grade.label,
        "weight": grade.weight,
        "details": grade.details,
        "judge": run.judge,
        "manner": run.manner,
        "judgements": [asdict(exchange) for exchange in record.judgements],
        "prompts": run.prompts,
        "data": run.data,
        "prompt": sample.prompt,
        "response": record.response,
        "target": sample.target,
        "has_picture": sample.picture is not None,
        "groups": sample.groups,
        "facts": sample.facts,
    }
    return {"score": grade.score, LOG_KEY: stored}


def read_log_entry(line: Mapping[str, Any], picture: Picture) -> Record:
    """The inverse of `log_entry`. Logs hold no images, so the caller says how to get the sample's, if it has one."""
    stored = line[LOG_KEY]
    shown = picture if stored["has_picture"] else None
    sample = Sample(stored["id"], stored["prompt"], stored["target"], shown, stored["groups"], stored["facts"])
    failure = Unscored(Reason(stored["reason"]), stored["detail"]) if stored["reason"] else None
    if (line["score"] is None) == (failure is None):
        raise ValueError("a sample has either a score or a reason")
    grade = Grade(line["score"], stored["label"], stored["weight"], stored["details"], failure)
    judgements = [Exchange(**exchange) for exchange in stored["judgements"]]
    return Record(sample, stored["response"], grade, judgements, line["doc_id"])
