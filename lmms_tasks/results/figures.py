"""One run's figures, with their intervals and directions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from judges import SetupError
from lmms_tasks.core import catalog, layout, settings
from lmms_tasks.core.grading import generation_failure, skewed_groups
from lmms_tasks.core.groups import breakdowns, by_question, collect, grouped
from lmms_tasks.core.metrics import Figures, mean, mean_score, scored, slug
from lmms_tasks.core.output import decimals_for, fixed, percent
from lmms_tasks.core.parts import Display
from lmms_tasks.core.published import departures
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.core.run_warnings import SKEWED, is_skewed
from lmms_tasks.core.task import Task
from lmms_tasks.core.views import Published
from lmms_tasks.results.differences import lead
from lmms_tasks.results.intervals import (
    NO_INTERVAL,
    Extremes,
    Interval,
    extremes_over,
    reported_interval,
    score_interval,
)
from lmms_tasks.results.reported import Reported, read_samples
from lmms_tasks.results.unscored import ANOTHER_JUDGE, HIGHEST, LOWEST, UNBOUNDED, filled, gaps_in, how_to_finish

Group = tuple[str, str]
"""A breakdown and one of its labels."""

_NOT_SCORES = ("_ci_low", "_ci_high", "_bound_low", "_bound_high", "_spread")


@dataclass(frozen=True, eq=False)
class Result:
    run: Run
    """The run, with its label as `model`. It has no records if the figures come from a results file alone."""
    task: Task | None
    """None for lmms-eval's own tasks."""
    metric: str
    figures: Figures
    higher_is_better: Mapping[str, bool | None] = field(default_factory=dict)
    standard_error: float = math.nan
    failed: int = 0
    """How many requests of one of lmms-eval's own tasks failed."""
    remarks: Sequence[str] = ()
    """Where the figures come from, if not simply from the newest log."""
    estimate_notes: Sequence[str] = ()
    """With a bridge: what the figure `estimated` is, or why it is NaN."""
    labelled: int = 0
    """How many labels of a random sample are behind the figure `audited`."""
    corrected: int = 0
    """How many verdicts were replaced by hand-picked labels."""
    audit_notes: Sequence[str] = ()
    has_headline: bool = True
    """Whether `metric` is known to be the headline. If not, it is merely the first figure, and decides nothing."""

    @property
    def label(self) -> str:
        return self.run.model

    @property
    def table(self) -> str:
        return catalog.table_of(self.run.task)

    @property
    def size(self) -> int:
        return self.run.size

    @property
    def value(self) -> float:
        return self.figures.get(self.metric, math.nan)

    @property
    def main_metrics(self) -> list[str]:
        """The name of the headline, or of all metrics if the headline is not known."""
        return [self.metric] if self.has_headline else list(self.figures)

    @property
    def estimated(self) -> str:
        """The name of the headline on an old judge's scale."""
        return f"{self.metric}_estimate"

    @property
    def audited(self) -> str:
        """The name of the headline as people would have scored it."""
        return f"{self.metric}_audited"

    @property
    def estimates(self) -> list[str]:
        """The names of the estimates that it has: `estimated`, `audited`, both or neither."""
        names = [self.estimated] if self.estimate_notes else []
        if self.labelled:
            names.append(self.audited)
        return names

    @property
    def is_private(self) -> bool:
        """Whether its texts may be hazardous."""
        return bool(self.task and self.task.benchmark.private)

    @property
    def scale(self) -> float:
        return self.task.benchmark.scale if self.task else 1

    @property
    def coverage(self) -> float:
        return self.figures.get("coverage", 1.0) if self.task else 1 - self.failed / max(1, self.size, self.failed)

    @property
    def truncation_rate(self) -> float:
        """The share of its replies that are known to have been cut off."""
        share = self.figures.get("truncation_rate", 0.0) if self.task else 0.0
        return share if share > 0 else 0.0

    @cached_property
    def is_skewed(self) -> bool:
        """Whether its figures are withheld because the judge's filter blocked too much. Bounds are shown instead."""
        return is_skewed(self.figures)

    @property
    def withheld(self) -> bool:
        """Whether the scored samples cannot speak for the run. Then it gets no interval, rank or chart."""
        return self.is_skewed or not self.coverage >= settings.MIN_COVERAGE.get()

    @property
    def lower_is_better(self) -> bool:
        return self.direction(self.metric) is False

    def direction(self, metric: str) -> bool | None:
        """Whether higher is better. None where neither is, as for a length."""
        if metric.endswith(_NOT_SCORES) or (self.task and metric in Display.of(self.task).undirected):
            return None
        if self.task and metric.startswith(self.task.benchmark.headline):
            return not self.task.benchmark.lower_is_better
        return self.higher_is_better.get(metric, True if metric == self.metric else None)

    @cached_property
    def notes(self) -> list[str]:
        """The notes that a reader needs on this result, whatever it is compared with."""
        notes = [*self.remarks, *filter(None, [" ".join(self._on_the_unscored())]), *self.cut_off_notes]
        if self.departures:
            notes.append(f"Not the published measurement: {'; '.join(self.departures)}.")
        return [*notes, *self.audit_notes]

    def _on_the_unscored(self) -> Iterator[str]:
        if self.failed:
            yield f"{self.failed:,} of its {self.size:,} requests failed, which lmms-eval scored as answers."
        elif self.is_skewed:
            yield f"Its figures are withheld: {SKEWED}."
        elif self.coverage < 1:
            least = self.run.protocol.get("min_coverage", 1)
            unless = f" unless {settings.MIN_COVERAGE.name} is {least}, as in its run" if self.coverage >= least else ""
            too_few = f", too few{unless}" if self.withheld else ""
            yield f"Only {percent(self.coverage)} of its samples are scored{too_few}."
        if not self.is_complete:
            if self.task and self.coverage and math.isfinite(sum(self.bounds(self.metric))):
                yield f"With the rest, {self.metric} would be {self.shown_bounds}."
            yield f"To finish it, {self.cure}."

    @property
    def cut_off_notes(self) -> list[str]:
        if not self.truncation_rate:
            return []
        return [f"{100 * self.truncation_rate:.3g}% of its replies were cut off at the token limit."]

    @property
    def cure(self) -> str:
        """How to get its unscored samples scored, as a clause."""
        if not self.task:
            return "run the task again"
        return ANOTHER_JUDGE if self.is_skewed else how_to_finish(self.run.records)

    @cached_property
    def departures(self) -> list[str]:
        return departures(self.run, self.task) if self.task else []

    @cached_property
    def published(self) -> Published | None:
        return Display.of(self.task).published(self.run) if self.task else None

    @cached_property
    def judge_versions(self) -> list[str]:
        return self.run.judge_versions

    @cached_property
    def ids(self) -> set[str]:
        return {record.sample.id for record in self.run.records}

    @cached_property
    def is_complete(self) -> bool:
        """Whether every sample that counts has a score."""
        return not gaps_in(self.run.records) if self.run.records else self.coverage == 1

    def bounds(self, metric: str) -> Interval:
        """The least and the most that a figure could be, whatever the unscored samples would have got."""
        value, names = self.figures.get(metric, math.nan), (f"{metric}_bound_low", f"{metric}_bound_high")
        if metric == "coverage" or (self.is_complete and not self.withheld):
            return value, value
        if all(name in self.figures for name in names):
            return self.figures[names[0]], self.figures[names[1]]
        if metric == self.metric and self.questions:
            records = self.run.records
        elif group := self.group_of(metric):
            records = grouped(self.run.records, group[0])[group[1]]
        else:
            return UNBOUNDED
        low, high = (self.scale * mean_score(filled(records, self.extremes_of, end)) for end in (LOWEST, HIGHEST))
        return low, high

    @property
    def shown_bounds(self) -> str:
        """The headline's bounds, as text."""
        low, high = self.bounds(self.metric)
        return " to ".join(fixed(end, decimals_for(max(self.scale, high))) for end in (low, high))

    @cached_property
    def questions(self) -> list[Record]:
        """A record for each scored question. None at all if the headline is not their mean."""
        records = by_question(self.run.records)
        own_hooks = self.task and self.run.own_figures
        return [] if own_hooks and not math.isclose(self.scale * mean_score(records), self.value) else records

    @cached_property
    def groups(self) -> dict[Group, list[Record]]:
        """The scored questions of each group, but for groups whose figure is withheld as skewed."""
        return {
            (name, label): questions
            for name in breakdowns(self.questions)
            for label, questions in grouped(self.questions, name).items()
            if (name, label) not in self.skewed_groups
        }

    @cached_property
    def skewed_groups(self) -> set[Group]:
        if self.is_complete or not self.task:
            return set()
        return set(skewed_groups(self.task.benchmark, self.run.records))

    def group_of(self, metric: str) -> Group | None:
        """The group that `metric` is the headline of."""
        for (breakdown, label), records in self.groups.items():
            infixes = ("", f"_{breakdown}", f"_{breakdown.partition('_')[0]}")
            is_named = metric in (f"{self.metric}{infix}_{slug(label)}" for infix in infixes)
            if is_named and math.isclose(self.scale * mean_score(records), self.figures.get(metric, math.nan)):
                return breakdown, label
        return None

    def interval(self, metric: str) -> Interval:
        """The 95% interval of a metric. NaN for a metric that is neither the headline nor a group's headline."""
        if f"{metric}_ci_low" in self.figures and f"{metric}_ci_high" in self.figures:
            return self.figures[f"{metric}_ci_low"], self.figures[f"{metric}_ci_high"]
        if self.withheld or math.isnan(self.figures.get(metric, math.nan)):
            return NO_INTERVAL
        if metric == self.metric:
            return self._interval
        return self.interval_of(self.groups[group]) if (group := self.group_of(metric)) else NO_INTERVAL

    def interval_of(self, records: Sequence[Record]) -> Interval:
        extremes = extremes_over(records, self.task.benchmark) if self.task else self.extremes
        low, high = score_interval(records, extremes)
        return self.scale * low, self.scale * high

    def extremes_of(self, sample: Sample) -> Extremes:
        return self.task.benchmark.extremes(sample) if self.task else self.extremes

    @cached_property
    def extremes(self) -> Extremes:
        """The lowest and the highest grade of any sample. For lmms-eval's own tasks the scores must tell."""
        if self.task:
            return extremes_over(self.run.records, self.task.benchmark)
        scores = [record.grade.score or 0 for record in self.run.records]
        return Grade(min([0.0, *scores])), Grade(max([1.0, *scores]))

    def merit(self, question: Record) -> float:
        """A number that orders the grades of a question. It puts "much worse" below "worse", though both score 0."""
        low, high = (grade.score or 0 for grade in self.extremes)
        centre = 0 if self.extremes[0].weight == 1 else (low + high) / 2
        return lead(question.grade, centre) / len(self.draws[question.sample.id])

    def failure_of(self, record: Record) -> str | None:
        return self.task.failure_of(record) if self.task else None

    def verdict_on(self, question: Record) -> str:
        """The label that all draws of a question got, or an empty string if their labels differ."""
        labels = {record.grade.label for record in self.draws[question.sample.id]}
        return labels.pop() if len(labels) == 1 else ""

    @cached_property
    def draws(self) -> dict[str, list[Record]]:
        """The scored records, by question."""
        return collect((record.sample.id, record) for record in scored(self.run.records))

    @cached_property
    def _interval(self) -> Interval:
        if summary := self.run.protocol.get("summary"):
            return summary["low"], summary["high"]
        if self.questions and not self.failed:
            return self.interval_of(self.questions)
        return reported_interval(self.value, self.standard_error, self.size)


def figures_of(run: Run) -> Figures:
    """A run's figures, computed from its records.

    A user's own hooks cannot be run again, so their figures are those that lmms-eval reported.
    """
    if run.own_figures:
        return {"coverage": mean(not generation_failure(each.response) for each in run.records), **run.own_figures}
    return catalog.task_of(run).figures(run.records)


def result_of(run: Run) -> Result:
    """The result of a run that was read from a sample log or from official files."""
    task = catalog.task_of(run)
    return _of_task(run, task, Display.of(task).leaderboard_row(run, figures_of(run)))


def result_as_reported(reported: Reported) -> Result:
    run = reported.run
    if reported.is_ours and ("benchmark" in run.protocol or run.task in layout.task_files()):
        run = run if "benchmark" in run.protocol else replace(run, protocol={})
        with suppress(SetupError):  # A user's benchmark may not be on this machine.
            result = _of_task(run, catalog.task_of(run), run.own_figures)
            return replace(result, standard_error=reported.standard_error)
    records, failed = read_samples(run)
    metric, directions = next(iter(run.own_figures)), reported.higher_is_better
    run = replace(run, records=records)
    result = Result(run, None, metric, run.own_figures, directions, reported.standard_error, failed)
    return replace(result, has_headline=reported.has_headline)


def _of_task(run: Run, task: Task, figures: Figures) -> Result:
    headline, origin = task.benchmark.headline, catalog.origin_of(task)
    listed = catalog.task_config(origin)["metric_list"] if origin else ()
    directions = {each["metric"]: each.get("higher_is_better") for each in listed}
    metric = headline if headline in figures else next(iter(run.own_figures), headline)
    return Result(run, task, metric, figures, directions)
