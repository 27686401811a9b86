"""Each run against the base, with the verdicts that `compare` gives, and each fall of a training's score."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlencode

from lmms_tasks.reporting.sections import Section
from lmms_tasks.results.causes import Cause
from lmms_tasks.results.collection import Results, merged
from lmms_tasks.results.comparison import BETTER, WORSE, Change, Comparison
from lmms_tasks.results.pairs import RunPair
from lmms_tasks.results.progress import Fall, falls_in, trainings_in


@dataclass(frozen=True)
class Line:
    """The comparison of two runs on one task."""

    section: Section
    pair: RunPair
    against: str = ""
    """What the first is to the second, where it is not the base."""

    @property
    def comparison(self) -> Comparison:
        return self.pair.comparisons[self.section.table]

    @property
    def clear_groups(self) -> dict[str, Change]:
        groups, whole = self.pair.groups[self.section.table], self.comparison.overall.pairs
        return {": ".join(group): each for group, each in groups.items() if each.pairs < whole and each.is_clear}

    @property
    def opening(self) -> str:
        return self.pair.splits[self.section.table].opening(self.section.digits(self.section.metric))

    @property
    def causes(self) -> list[tuple[Cause, str]]:
        """The named causes of the difference, each with its size as text."""
        return self.pair.splits[self.section.table].sizes(self.section.digits(self.section.metric))

    @property
    def places(self) -> str:
        return self.pair.where(self.section.table, self.section.digits(self.section.metric))

    def at(self, value: float) -> float:
        """The position of a value, in percent of the width of a plot that has zero in its middle."""
        change = self.comparison.overall
        ends = [abs(each) for each in (change.difference, change.ci_low, change.ci_high) if math.isfinite(each)]
        return round(50 + 46 * value / (max(ends, default=0) or 1), 2)

    def link(self, **filters: str) -> str:
        first, second = self.comparison.first, self.comparison.second
        filters = {"task": first.table, "a": first.label, "b": second.label, **filters}
        return f"#samples?{urlencode(filters, errors='replace')}"


@dataclass(frozen=True)
class Match:
    """One run's comparisons with the base, a line for each task."""

    label: str
    lines: list[Line]
    warnings: list[str] = field(default_factory=list)

    @property
    def verdicts(self) -> list[tuple[str, int]]:
        return sorted(Counter(line.comparison.overall.verdict for line in self.lines).items(), key=_clear_first)


def matches_of(results: Results, sections: Sequence[Section], base: str) -> list[Match]:
    """Each run's comparisons with the base, the last run first."""
    matches = []
    for label in (label for label in reversed(results.labels) if label != base):
        pair = results.pair(base, label)
        warnings = [(task, caveat.text) for task, each in pair.comparisons.items() for caveat in each.caveats]
        alone = (task for task, runs in results.tables.items() if len({base, label} & runs.keys()) == 1)
        warnings += [(task, "only one of the two ran it.") for task in alone]
        if lines := [Line(section, pair) for section in sections if section.table in pair.comparisons]:
            matches.append(Match(label, lines, merged(warnings)))
    return matches


def falls_of(results: Results, sections: Sequence[Section]) -> list[Line]:
    """A comparison for each fall of a training's score. The falls with the verdict "worse" come first."""
    lines = [
        Line(section, results.pair(fall.earlier, fall.later), _what_it_fell_from(fall))
        for section in sections
        for checkpoints in trainings_in(section).values()
        for fall in falls_in([entry for _, entry in checkpoints], section)
    ]
    return sorted(lines, key=lambda line: line.comparison.overall.verdict != WORSE)


def _what_it_fell_from(fall: Fall) -> str:
    if fall.from_best:
        return "best and previous" if fall.from_previous else "best"
    return "previous" if fall.from_previous else "earlier"


def _clear_first(count: tuple[str, int]) -> tuple[bool, str]:
    return count[0] not in (BETTER, WORSE), count[0]
