"""Benchmarks' charts, laid out for `plots.html`. Places are percentages, so a plot fits any width."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from lmms_tasks.core.groups import breakdowns, collect
from lmms_tasks.core.metrics import mean, mean_score
from lmms_tasks.core.parts import Display
from lmms_tasks.core.records import Grade
from lmms_tasks.core.views import Bars, Chart, Curve, Scatter
from lmms_tasks.reporting.sections import Section
from lmms_tasks.results.figures import Result
from lmms_tasks.results.intervals import NO_INTERVAL, ZERO_TO_ONE, cautious_interval
from lmms_tasks.results.progress import trainings_in
from lmms_tasks.results.standing import Entry

MAX_BARS_IN_A_GROUP = 4
MAX_TICKS = 6
LABEL_ROOM = 7

Place = tuple[float, float]


@dataclass(frozen=True)
class Mark:
    """A bar's end or a point."""

    value: float
    low: float = math.nan
    high: float = math.nan
    count: int = 0
    """The number of questions behind it."""
    x: float = 0
    doubt: str = ""
    """Why it stands apart from its curve."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[float]
    log: bool = False

    @classmethod
    def around(cls, values: Iterable[float], *, log: bool = False, zero: bool = True) -> "Axis":
        """An axis with round ends that take in all finite values."""
        known = [math.log10(value) if log else value for value in values if _can_place(value, log)] or [0.0]
        known += [0.0] if zero and not log else []
        least, most = min(known), max(known) if max(known) > min(known) else min(known) + 1
        finest = (most - least) / (MAX_TICKS - 1)
        if log or all(float(value).is_integer() for value in known):
            finest = max(finest, 1 if log or most > 1 else 0)
        unit = 10.0 ** math.floor(math.log10(finest))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= finest * (1 - 1e-9))
        ticks = [step * n for n in range(math.floor(least / step + 1e-9), math.ceil(most / step - 1e-9) + 1)]
        ticks = ticks if len(ticks) > 1 else [least, least + step]
        return cls(ticks[0], ticks[-1], [10**tick for tick in ticks] if log else ticks, log)

    def at(self, value: float) -> float:
        return round(100 * ((math.log10(value) if self.log else value) - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class BarPlot:
    kind: str
    """`bars`; `stacks` for shares of a whole; `grid` for more models than colours can tell apart."""
    title: str
    series: Mapping[str, Mapping[str, Mark]]
    labels: Sequence[str]
    axis: Axis
    note: str = ""

    def counts(self, label: str) -> list[int]:
        return sorted({marks[label].count for marks in self.series.values() if label in marks} - {0})


@dataclass(frozen=True)
class PointPlot:
    kind: str
    """`steps`, `curves` or `points`."""
    title: str
    series: Mapping[str, Sequence[Mark]]
    x_label: str
    y_label: str
    x: Axis
    y: Axis
    note: str = ""

    @property
    def clusters(self) -> dict[Place, list[int]]:
        """The series' numbers by their place in the plot. Points too near for a label each share one."""
        found: dict[Place, list[int]] = {}
        for number, points in enumerate(self.series.values(), 1):
            for x, y in ((self.x.at(point.x), self.y.at(point.value)) for point in points):
                near = (each for each in found if abs(each[0] - x) < LABEL_ROOM and abs(each[1] - y) < LABEL_ROOM)
                found.setdefault(next(near, (x, y)), []).append(number)
        return found


Plot = BarPlot | PointPlot


def task_plots(section: Section) -> list[Plot]:
    results = _chartable(section)
    charts = [(r.label, chart) for r in results if r.task for chart in Display.of(r.task).charts(r.run.records)]
    names = breakdowns(record for result in results for record in result.questions)
    plots = [*_plots(charts), *(_by_group(section, results, name) for name in names)]
    comparable = {entry.model for entry in section.comparable()}
    apart = ", ".join(result.label for result in results if result.label not in comparable)
    warning = f" Not comparable with the others: {apart}." if apart else ""
    return [replace(plot, note=(plot.note + warning).strip()) for plot in plots if plot.series]


def overview_plots(sections: Sequence[Section]) -> list[Plot]:
    """The plots that span the sections of one benchmark."""
    if not (shown := [each for section in sections for each in _chartable(section)]) or not shown[0].task:
        return []
    return _plots([("", chart) for chart in Display.of(shown[0].task).overview([each.run for each in shown])])


def step_plots(sections: Sequence[Section]) -> list[Plot]:
    """For each task, a curve for each training that has several checkpoints."""
    plots: list[Plot] = []
    for section in sections:
        comparable = section.comparable()
        curves = {
            name: [_checkpoint(step, entry, section.metric, entry in comparable) for step, entry in checkpoints]
            for name, checkpoints in trainings_in(section).items()
        }
        if marks := [mark for curve in curves.values() for mark in curve]:
            x = Axis.around((mark.x for mark in marks), zero=False)
            y = Axis.around((end for mark in marks for end in (mark.value, mark.low, mark.high)), zero=False)
            doubts = collect((mark.doubt, f"{mark.x:,}") for mark in marks if mark.doubt)
            note = "".join(f" {doubt.capitalize()}: step {', '.join(steps)}." for doubt, steps in doubts.items())
            measure = f"{section.metric}, {section.direction}"
            plots.append(PointPlot("steps", section.table, curves, "step", measure, x, y, _counted(marks) + note))
    return plots


def _chartable(section: Section) -> list[Result]:
    return [result for result in section.with_samples if not result.withheld]


def _checkpoint(step: float, entry: Entry, metric: str, is_comparable: bool) -> Mark:
    assert entry.result
    if entry.result.withheld or math.isnan(entry.value(metric)):
        return Mark(math.nan, x=step, doubt="withheld (×)")
    count = len(entry.result.questions) or entry.result.size
    doubt = "" if is_comparable else "not comparable (○)"
    return Mark(entry.value(metric), *entry.interval(metric), count, step, doubt)


def _counted(marks: Iterable[Mark]) -> str:
    if not (counts := sorted({mark.count for mark in marks if mark.count})):
        return ""
    span = " to ".join(f"{count:,}" for count in dict.fromkeys((counts[0], counts[-1])))
    if any(math.isfinite(mark.low) for mark in marks):
        return f"{span} questions a point, with 95% intervals."
    return f"{span} questions a point."


def _by_group(section: Section, results: Sequence[Result], breakdown: str) -> BarPlot:
    series = {
        result.label: {
            label: Mark(value, *result.interval_of(records), len(records))
            for (name, label), records in result.groups.items()
            if name == breakdown and math.isfinite(value := result.scale * mean_score(records))
        }
        for result in results
    }
    title, note = f"{section.metric} by {breakdown.replace('_', ' ')}", f"{section.direction}, with 95% intervals."
    return replace(_bar_plot(title, series, section.usual.scale), note=note.capitalize())


def _plots(charts: Sequence[tuple[str, Chart]]) -> list[Plot]:
    """The plots for `(model, chart)` pairs. Charts with the same title become one plot."""
    plots: list[Plot] = []
    for _, chart in charts:
        if isinstance(chart, Scatter):
            points = {name: [Mark(y, x=x)] for name, (x, y) in chart.points.items()}
            plots.append(_point_plot("points", chart, points))
    for title, alike in collect((chart.title, (model, chart)) for model, chart in charts).items():
        if bars := {model: chart for model, chart in alike if isinstance(chart, Bars)}:
            series = {model: {name: Mark(v) for name, v in chart.values.items()} for model, chart in bars.items()}
            plot = _bar_plot(title, series, 0)
            plots.append(replace(plot, kind="stacks") if all(chart.stacked for chart in bars.values()) else plot)
        if curves := {model: chart for model, chart in alike if isinstance(chart, Curve)}:
            lines = {model: _marks(curve, len(curves) <= MAX_BARS_IN_A_GROUP) for model, curve in curves.items()}
            plots.append(_point_plot("curves", next(iter(curves.values())), lines))
    return plots


def _marks(curve: Curve, with_intervals: bool) -> list[Mark]:
    return [
        Mark(
            mean(own),
            *(cautious_interval([list(map(Grade, own))], ZERO_TO_ONE) if with_intervals else NO_INTERVAL),
            len(own),
            x,
        )
        for x, own in curve.scores.items()
    ]


def _bar_plot(title: str, series: Mapping[str, Mapping[str, Mark]], scale: float) -> BarPlot:
    """A bar plot whose axis reaches at least `scale`, so that plots can be compared."""
    series = {model: marks for model, marks in series.items() if marks}
    labels = list(dict.fromkeys(label for marks in series.values() for label in marks))
    axis = Axis.around(
        [scale, *(end for marks in series.values() for m in marks.values() for end in (m.value, m.high))]
    )
    return BarPlot("bars" if len(series) <= MAX_BARS_IN_A_GROUP else "grid", title, series, labels, axis)


def _point_plot(kind: str, chart: Curve | Scatter, series: Mapping[str, Sequence[Mark]]) -> PointPlot:
    log_x = isinstance(chart, Curve) and chart.log_x
    series = {
        name: [m for m in own if _can_place(m.x, log_x) and math.isfinite(m.value)] for name, own in series.items()
    }
    marks = [mark for own in series.values() for mark in own]
    x = Axis.around((mark.x for mark in marks), log=log_x, zero=kind == "points")
    y = Axis.around(end for mark in marks for end in (mark.value, mark.high))
    return PointPlot(kind, chart.title, series, chart.x_label, chart.y_label, x, y, _counted(marks))


def _can_place(value: float, log: bool) -> bool:
    return math.isfinite(value) and (value > 0 or not log)
