"""The optional parts of a benchmark. Each is a subclass that the benchmark names in its `parts`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from judges import Reason, SetupError, Unscored
from lmms_tasks.core import references
from lmms_tasks.core.benchmark import Benchmark, Doc
from lmms_tasks.core.metrics import Figures, scored
from lmms_tasks.core.odd_rows import require_mostly_sound
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.core.settings import Setting
from lmms_tasks.core.task import Task
from lmms_tasks.core.views import Bars, Chart, Citation, Image, Panel, Published, Text, View

P = TypeVar("P", bound="Part")

CUT_OFF = ", cut off at the token limit"


class Part:
    role: ClassVar[str]

    def __init__(self, task: Task) -> None:
        self.task = task

    @cached_property
    def benchmark(self) -> Any:
        return self.task.benchmark

    @classmethod
    def of(cls: type[P], task: Task) -> P:
        if cls not in task.parts:
            task.parts[cls] = cls.named_by(task.kind)(task)
        part: P = task.parts[cls]
        return part

    @classmethod
    def named_by(cls: type[P], benchmark: type[Benchmark]) -> type[P]:
        """The class that the benchmark, or one that it extends, names for this role. Without one, the plain part."""
        for owner in benchmark.__mro__:
            if name := vars(owner).get("parts", {}).get(cls.role):
                kind: type[P] = references.load_beside(references.file_of(owner).parent, name)
                return kind
        return cls


class Data(Part):
    """The benchmark's files, as people save them."""

    role = "data"

    def read(self, path: Path) -> Sequence[Doc]:
        """The cleaned docs at `path`, each with an `id`, unusable rows included. A bad file raises `SetupError`."""
        raise SetupError(f"The data of {self.task.name} is known to lmms-eval alone.")

    def download(self) -> Path:
        """Fetch the data, if it is not at hand already, and say where it is."""
        raise SetupError(f"{self.benchmark.title} has no copy to download.")

    def fetch(self) -> list[Path]:
        """Download all that a machine without a network would lack."""
        return [self.location]

    def prepare(self, earlier: Run | None = None) -> dict[str, str]:
        """Get ready what goes with the questions, for a new run or to grade an `earlier` one, or raise `SetupError`.

        Returns who made it, which the protocol records as `sources`.
        """
        return {}

    def complete(self, sample: Sample) -> Sample:
        """The sample of a saved response, with what its file left out taken from the data. Called before grading."""
        return sample

    @property
    def setting(self) -> Setting[Path | None]:
        if (setting := self.task.options.data_setting) is None:
            raise SetupError(
                f"The data of {self.task.name} is known to lmms-eval alone, as its benchmark names no `data` part. "
                "If its folder is a copy of one of ours from an earlier release, copy that anew."
            )
        return setting

    @cached_property
    def location(self) -> Path:
        if path := self.task.data_path:
            return path
        setting = self.setting
        try:
            return self.download()
        except SetupError as error:
            raise SetupError(f"{error}\nWith a copy of your own, set {setting.name}. {setting.help}") from None

    @cached_property
    def docs(self) -> Sequence[Doc]:
        if not (docs := self.read(self.location)):
            raise SetupError(
                f"{self.location} holds no samples of {self.task.name}. {self.setting.name}: {self.setting.help}"
            )
        require_mostly_sound(docs, self.location)
        require_unique([doc["id"] for doc in docs], str(self.location))
        return docs

    @cached_property
    def samples(self) -> list[Sample]:
        return list(map(self.task.sample, self.docs))

    @cached_property
    def samples_by_id(self) -> dict[str, Sample]:
        return {sample.id: sample for sample in self.samples}

    def picture_of(self, sample_id: str) -> bytes:
        """The image of a sample that was read from a log."""
        sample = self.samples_by_id.get(sample_id)
        if sample is None or sample.picture is None:
            fault = sample.fault if sample else ""
            raise Unscored(Reason.BAD_DATA, fault or f"{self.location} has no image for {sample_id}")
        return sample.picture()


class OfficialFiles(Part):
    """The files of the benchmark's own evaluator."""

    role = "official"

    @classmethod
    def read(cls, path: Path) -> list[Run]:
        """The runs in a file or below a folder, with the grades stored there, if any. Empty if there are none."""
        return []

    def write(self, runs: Sequence[Run], folder: Path) -> list[Path]:
        """Write several models' runs of this task below `folder`, and return the files."""
        raise SetupError(f"{self.benchmark.title} has no official file format.")

    def reread(self, record: Record) -> Record:
        """An official record, with its grade read again from the judge's stored text."""
        return record


class Display(Part):
    """The benchmark in leaderboards and reports."""

    role = "display"
    paper_columns: ClassVar[Mapping[str, str]] = {}
    """The headings of the paper's main table, each with its metric."""
    decimals: ClassVar[int | None] = None
    """The decimals of the published leaderboard, where this package reproduces it."""
    undirected: ClassVar[Sequence[str]] = ()
    """The metrics of which neither more nor less is better."""
    citation: ClassVar[Citation | None] = None

    @property
    def has_published_verdicts(self) -> bool:
        """Whether anyone can get the published judge's verdicts on enough models for a bridge."""
        return False

    def leaderboard_row(self, run: Run, figures: Figures) -> Figures:
        return figures

    @property
    def published_size(self) -> int | None:
        """The number of questions in the published measurement, if that is known."""
        return None

    def published(self, run: Run) -> Published | None:
        """The published results of this task."""
        return None

    def departures(self, run: Run) -> list[str]:
        """The departures from the published measurement that only this benchmark can tell, as clauses."""
        return []

    def explanation(self) -> str:
        """How the headline comes about, where its name does not say."""
        return ""

    def method(self, run: Run) -> str:
        """For a paper: what the headline is, as in "the share of right answers"."""
        return f"the mean score ({self.benchmark.headline})"

    def grading(self) -> str:
        """For a paper: a sentence on how answers are graded, where the judge alone does not do it."""
        return ""

    def extracted(self, record: Record) -> str | None:
        """The final answer that was read from a scored response, where the benchmark reads one."""
        return None

    def view(self, record: Record, run: Run) -> View:
        return [*Display.blind_view(self, record), *judge_panels(record)]

    def blind_view(self, record: Record) -> View:
        """For an audit: the question and the answer, with no verdict and no model's name."""
        sample = record.sample
        asked: list[Panel] = [Image("Image", sample.picture)] if sample.picture else []
        expected: list[Panel] = [Text("Expected", sample.target, "plain")] if sample.target else []
        question = [*asked, Text("Prompt", sample.prompt), *expected]
        answer = Text(f"Answer{CUT_OFF}" if record.cut_off else "Answer", record.response)
        return [question, [answer]]

    def choices(self, run: Run) -> dict[str, str]:
        """For an audit: the labels that a person may give, in the order of their scores, each with its meaning."""
        return {label: f"Scores {grade.score:g}." for label, grade in self._grades(run).items()}

    def verdict(self, record: Record) -> str:
        """A scored record's grade, as one of the `choices`."""
        return record.grade.label or f"{record.grade.score:g}"

    def grade_for(self, label: str, record: Record, run: Run) -> Grade:
        """The grade that one of the `choices` gives a record."""
        return replace(self._grades(run)[label], details=record.grade.details)

    def _grades(self, run: Run) -> dict[str, Grade]:
        """The grade of each label, inferred from the run's own grades and the benchmark's extremes."""
        seen, names = scored(run.records), self.benchmark.labels or [""]
        grades = {self.verdict(record): record.grade for record in seen}
        if any(grades[self.verdict(record)].score != record.grade.score for record in seen):
            raise SetupError(f"One label of {self.task.name} has several scores. Give its display a `grade_for`.")
        for end, name in zip(self.benchmark.extremes(seen[0].sample), (names[0], names[-1]), strict=True):
            if all(grade.score != end.score for grade in grades.values()):
                grades.setdefault(name or f"{end.score:g}", replace(end, label=name))
        return dict(sorted(grades.items(), key=lambda pair: pair[1].score or 0))

    def charts(self, records: Sequence[Record]) -> list[Chart]:
        """A run's charts, besides the chart of the headline by group that every benchmark gets."""
        benchmark, graded = self.benchmark, scored(records)
        counts = Counter(record.grade.label for record in graded if record.grade.label)
        shares = {label: 100 * counts[label] / len(graded) for label in benchmark.labels or sorted(counts) if counts}
        return [Bars("Verdicts, %", shares, stacked=True)] if shares else []

    @classmethod
    def overview(cls, runs: Sequence[Run]) -> list[Chart]:
        """Charts that span tasks or models."""
        return []


def with_turns(view: View, record: Record) -> View:
    """The view with a row for each earlier reply and its follow-up, between the question and the last answer."""
    turns: View = [
        [
            Text(f"Reply {number}{CUT_OFF if turn.cut_off else ''}", turn.reply),
            Text(f"Message {number + 1}", turn.follow_up),
        ]
        for number, turn in enumerate(record.turns, 1)
    ]
    return [*view[:1], *turns, *view[1:]]


def judge_panels(record: Record) -> View:
    return [[Text(f"Judge ({each.name}, {each.model})", each.text)] for each in record.judgements if each.text]


def require_unique(ids: Sequence[str], source: str) -> None:
    for name, count in Counter(ids).most_common(1):
        if count > 1:
            raise SetupError(f"{source}: {count} samples have the id {name!r}. Give each its own.")
