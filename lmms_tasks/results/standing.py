"""One task's results side by side: which are comparable, their order, their notes and their digits."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from lmms_tasks.core.output import decimals_for
from lmms_tasks.core.parts import Display
from lmms_tasks.results.collection import Results
from lmms_tasks.results.comparison import Caveat, caveats_between, most_usual
from lmms_tasks.results.figures import Result
from lmms_tasks.results.intervals import Interval
from lmms_tasks.results.labels import in_order

NO_HEADLINE = "no metric is known to be the headline, so no run is called best."
_ANOTHER_TASK = "it is another task"

Place = int | str | None
"""A rank, or a range such as `2 to 3` where unscored samples leave it open. None for what is not ranked."""


@dataclass(frozen=True, eq=False)
class Entry:
    """One row of a standing: a run, or a published row, which has no `result`."""

    model: str
    figures: Mapping[str, float]
    result: Result | None = None
    caveats: Sequence[Caveat] = ()
    """How it is unlike the usual run."""
    unlike_published: Sequence[str] = ()

    @property
    def is_sound(self) -> bool:
        """Whether its figures may be ranked at all."""
        return self.result is None or not (self.result.withheld or self.result.run.doubt)

    def value(self, metric: str) -> float:
        return self.figures.get(metric, math.nan)

    def bounds(self, metric: str) -> Interval:
        return self.result.bounds(metric) if self.result else (self.value(metric), self.value(metric))

    def interval(self, metric: str) -> Interval:
        if self.result:
            return self.result.interval(metric)
        return self.value(f"{metric}_ci_low"), self.value(f"{metric}_ci_high")


class Standing:
    def __init__(self, results: Sequence[Result], base: str | None = None) -> None:
        """`results` are in the order of their labels. They are held against `base`, or else against the most usual."""
        self.results = results
        named = [each for each in results if each.label == base]
        self.usual = most_usual(named or [each for each in results if each.task] or results)
        self.table, self.metric = self.usual.table, self.usual.metric

    @cached_property
    def ours(self) -> list[Entry]:
        return [
            Entry(each.label, each.figures, each, caveats_between(each, self.usual), self._unlike_published(each))
            for each in self.results
        ]

    @cached_property
    def published(self) -> list[Entry]:
        return [
            Entry(str(row["model"]), {name: value for name, value in row.items() if not isinstance(value, str)})
            for row in (self.usual.published.rows if self.usual.published else ())
        ]

    @property
    def source(self) -> str:
        """The source of the published rows, in sentences."""
        published = self.usual.published
        return " ".join([f"{published.source}.", *published.remarks]) if published else ""

    @property
    def main_metrics(self) -> list[str]:
        """The headline, any estimate of it, and the columns of the paper's table."""
        estimate = [self.usual.estimated + end for end in ("", "_ci_low", "_ci_high")]
        papers = Display.of(self.usual.task).paper_columns.values() if self.usual.task else ()
        return list(dict.fromkeys([*self.usual.main_metrics, *estimate, *papers]))

    def comparable(self, published: Collection[Entry] = ()) -> list[Entry]:
        """The entries that may be ranked together: runs like the usual run or, with `published`, like those rows."""
        return [each for each in self.rivals(published) if each.is_sound]

    def rivals(self, published: Collection[Entry] = ()) -> list[Entry]:
        """The entries that are comparable, or would be if all their samples were scored."""
        alike = (each for each in self.ours if not (each.unlike_published if published else each.caveats))
        return [*(each for each in alike if not (each.result and each.result.run.doubt)), *published]

    def ranking(self, published: Collection[Entry] = ()) -> list[tuple[Place, Entry]]:
        """The entries with their places, best first. Entries that are not comparable follow, and have no place."""
        merits = self._merits(self.rivals(published), self.metric)

        def place(entry: Entry) -> Place:
            worst, best = merits[entry]
            others = [ends for other, ends in merits.items() if other is not entry]
            first, last = 1 + sum(low > best for low, _ in others), 1 + sum(high > worst for _, high in others)
            return first if first == last else f"{first} to {last}"

        def loss(entry: Entry) -> float:
            value = entry.value(self.metric)
            return math.inf if math.isnan(value) else round(value if self.usual.lower_is_better else -value, 9)

        ranked = [each for each in merits if each.is_sound and loss(each) < math.inf]
        places = {each: place(each) for each in ranked if self.usual.has_headline}
        entries = [*self.ours, *published]
        names = in_order(sorted(each.model for each in entries))
        entries.sort(key=lambda each: (each not in places, loss(each), names.index(each.model)))
        return [(places.get(each), each) for each in entries]

    def unbeaten(self, entries: Sequence[Entry], metric: str) -> list[Entry]:
        """The entries that no other entry could beat, whatever the unscored samples would have got."""
        merits = self._merits(entries, metric)
        return [
            each
            for each, (worst, _) in merits.items()
            if all(worst >= best for other, (_, best) in merits.items() if other is not each)
        ]

    def _merits(self, entries: Sequence[Entry], metric: str) -> dict[Entry, Interval]:
        """The worst and the best that each entry's figure could be, rounded, and signed so that more is better."""
        sign, merits = -1 if self.usual.direction(metric) is False else 1, {}
        for entry in (each for each in entries if metric in each.figures):
            ends = [round(sign * end, 9) for end in (entry.value(metric), *entry.bounds(metric))]
            if known := [end for end in ends if not math.isnan(end)]:
                merits[entry] = min(known), max(known)
        return merits

    def notes(self, entry: Entry, *, beside_published: bool = False) -> list[str]:
        if entry.result is None:
            return []
        notes = [f"Against {self.usual.label}: {caveat.text}" for caveat in entry.caveats]
        notes += [*entry.result.notes, *entry.result.estimate_notes]
        if beside_published and entry.unlike_published:
            # The result's own note has given its departures.
            reason = f": {_ANOTHER_TASK}" if _ANOTHER_TASK in entry.unlike_published else ""
            notes.append(f"Not comparable with the published rows{reason}.")
        return notes

    def digits(self, metric: str) -> int:
        """The number of decimals with which all of a metric's figures are shown."""
        usual = self.usual
        values = [abs(value) for each in self.results if math.isfinite(value := each.figures.get(metric, math.nan))]
        own = Display.of(usual.task).decimals if usual.task else None
        if metric.startswith(usual.metric):
            return decimals_for(max([usual.scale, *values])) if own is None else own
        values += [abs(each.figures[metric]) for each in self.published if metric in each.figures]
        may_be_count = max(values, default=0) > 1 and usual.task and not metric.endswith(("rate", "reward", "turns"))
        if (may_be_count or metric.startswith("n_")) and all(value % 1 == 0 for value in values):
            return 0
        if own is not None and metric != "coverage":
            return own
        # Beside fractions, a larger figure is no percentage but a measure, such as a distance.
        least = 2 if usual.task and usual.scale == 1 else 0
        return max(decimals_for(max(values, default=0)), least)

    def _unlike_published(self, result: Result) -> list[str]:
        theirs, own = self.usual.published, result.published
        if not (theirs and own and theirs.source == own.source):
            return [_ANOTHER_TASK] if theirs else []
        return result.departures


def standings_of(results: Results, base: str | None = None) -> dict[str, Standing]:
    return {task: Standing(list(by_label.values()), base) for task, by_label in results.tables.items()}
