"""How a benchmark turns docs into samples, responses into grades, and grades into figures."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from judges import Judge
from judges.client import Usage
from judges.parsing.thinking import without_thinking
from judges.prompting import Templates
from judges.question import Asker
from lmms_tasks.core.metrics import Figures, mean_score
from lmms_tasks.core.records import Grade, Record, Sample
from lmms_tasks.core.settings import Setting

Doc = Mapping[str, Any]

CUT_OFF, NO_ANSWER = "cut_off", "no_answer"
"""The kinds of failure that every benchmark knows."""


class Benchmark(ABC):
    """The base class of a benchmark, which turns docs into samples and grades the responses.

    If a subclass is a dataclass, its fields are the task's options.
    """

    title: str
    headline: str  # The metric that is the weighted mean of the grades' scores, times `scale`.
    scale: float = 1.0
    lower_is_better = False
    labels: Sequence[str] = ()  # The grades' labels, in the order of their scores.
    diagnostics: tuple[str, ...] = ()  # Prefixes of metrics that hold at any coverage, such as counts.
    published_judge: str | None = None
    unofficial_judge: str | None = None  # The default under LMMS_TASKS_OFFICIAL=0, if it is not the published one.
    judge_sees_pictures = False
    official_extra_body: ClassVar[Mapping[str, Any] | None] = None  # What its evaluator adds to a server's requests.
    prompt_names: Sequence[str] = ()  # Those that the task uses. Default: all in `prompts` beside the class.
    private = False  # Whether its texts may be hazardous.
    max_turns: int = 20  # After so many replies the last one is graded, whatever `next_turn` says.

    family: ClassVar[str | None] = (
        None  # Our benchmark that this is, extends or copies. It begins its variables' names.
    )
    parts: ClassVar[Mapping[str, str]] = {}  # By role, the optional parts beside the class, as `<module>.<class>`.
    other_settings: ClassVar[Sequence[Setting[Any]]] = ()  # Variables that move no score, and so are no options.

    @abstractmethod
    def sample(self, doc: Doc, prompts: Templates) -> Sample:
        """The sample for a doc. A sample with an empty `id` is known by its place in the data."""

    def next_turn(self, sample: Sample, replies: Sequence[str]) -> str | None:
        """Given the model's raw replies so far, the next user message, or None if the last one is to be graded.

        Called from many threads at once, and again for stored replies when a run is resumed.
        """
        return None

    @abstractmethod
    def grade(self, sample: Sample, response: str, judge: Asker) -> Grade:
        """Grade one raw response, thinking included, or raise `Unscored`. Called from many threads at once."""

    def grade_cut_off(self, sample: Sample, response: str, judge: Asker) -> Grade:
        """Like `grade`, for a response that ended at the token limit."""
        return self.grade(sample, response, judge)

    def failure(self, record: Record) -> str | None:
        """The kind of failure of a scored answer. None if it has not failed, or in no known way. Asks no judge."""
        best = self.extremes(record.sample)[0 if self.lower_is_better else 1]
        if not record.scored or record.grade.score == best.score:
            return None
        if record.cut_off:
            return CUT_OFF
        return None if without_thinking(record.response) else NO_ANSWER

    def metrics(self, records: Sequence[Record]) -> Figures:
        """The figures of some records, unscored ones among them. `coverage` and the headline's bounds are added."""
        return {self.headline: self.headline_of(records)}

    def headline_of(self, records: Sequence[Record]) -> float:
        return self.scale * mean_score(records)

    def extremes(self, sample: Sample) -> tuple[Grade, Grade]:
        """The grades with the lowest and the highest score that a sample can get."""
        return Grade(0.0), Grade(1.0)

    def is_skewed(self, records: Sequence[Record]) -> bool:
        """Whether the scored records would mislead, at any coverage. The metrics are then NaN, as with too few."""
        return False

    def data_setting(self) -> Setting[Path | None] | None:
        """The variable that says where the data is, for a benchmark with a `data` part."""
        return None

    def judge_models(self, judge: Judge) -> list[str]:
        """The names of all models that grading may ask."""
        return [judge.model] if self.published_judge else []

    def prepare_grading(self) -> None:
        """Raise `SetupError` for a bad setting that only grading needs. Calls no service."""
        return

    def preflight(self, judge: Judge) -> None:
        """Before the model runs, try each service that grading needs, or raise `SetupError`."""
        for model in self.judge_models(judge):
            judge.with_model(model).preflight(images=self.judge_sees_pictures)

    def typical_response(self, sample: Sample) -> str:
        """For `estimate`: stands in for an answer that is not yet generated."""
        return "Mix the flour with water, let the dough rest, and bake it until the crust is brown. " * 25

    def later_usage(self, sample: Sample, response: str, judge: Judge) -> tuple[Usage, Usage]:
        """For `estimate`: the least and the most that grading uses once its first calls are answered."""
        return Usage(), Usage()
