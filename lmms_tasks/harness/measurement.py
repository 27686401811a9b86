"""What a run knows of one of our tasks, from its preflight to its figures."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from judges import Judge, Reason, Unscored
from lmms_tasks.core.early_grading import EarlyGrading
from lmms_tasks.core.protocol import with_judge, with_protocol
from lmms_tasks.core.records import Record, Run
from lmms_tasks.core.task import Task, workers_for
from lmms_tasks.harness.evaluation import Evaluation

_LASTING = (Reason.NO_ANSWER, Reason.TOO_LARGE, Reason.GENERATION_BLOCKED, Reason.BAD_DATA, Reason.PENDING)


@dataclass(eq=False)
class Measurement:
    task: Task
    evaluation: Evaluation
    judge: Judge
    heading: Run
    """The protocol, as far as it is known before the first request."""
    config: Any
    """lmms-eval's config of the task."""
    grades_early: bool
    """Whether an answer may go to the judge as it arrives."""

    answers: dict[int, dict[int, Record]] = field(default_factory=dict)
    """This rank's answers, as they came, by position and draw."""
    sent_instead: dict[str, object] = field(default_factory=dict)
    replies_reused: int = 0
    weights: str = ""
    has_gaps: bool = False
    """Whether a rerun could score a sample that is unscored now."""

    figures: dict[str, Any] = field(default_factory=dict)
    interval: tuple[float, float] = (0, 0)
    departures: list[str] = field(default_factory=list)
    failures: dict[str, int] = field(default_factory=dict)
    """How many answers failed in each way, the commonest first."""

    @cached_property
    def grading(self) -> EarlyGrading:
        def grade(record: Record) -> Record:
            return self.evaluation.progress.count_verdict(self.task.name, self.task.grade(record, self.judge))

        return EarlyGrading(grade, workers_for(self.judge))

    @cached_property
    def run(self) -> Run:
        """The run with its protocol, but without records. Read it only once the answers are in."""
        run = with_protocol(
            self.heading,
            self.task,
            [],
            generation=self.config.generation_kwargs,
            repeats=self.config.repeats,
            sent_instead=self.sent_instead,
            reused=self.replies_reused,
            weights=self.weights,
            system_instruction=self.evaluation.system_instruction,
        )
        return run if self.evaluation.predict_only else with_judge(run, self.task, self.judge)

    def note_gaps(self, failures: Iterable[Unscored | None]) -> None:
        if any(failure and failure.reason not in _LASTING for failure in failures):
            self.has_gaps = self.evaluation.has_gaps = True
