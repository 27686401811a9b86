"""Each run against the base, with the verdicts that `compare` gives, and each fall of a training's score."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlencode

from lmms_tasks.reporting.sections import Section
from lmms_tasks.results.collection import merged
from lmms_tasks.results.comparison import BETTER, WORSE, Change, Comparison, decide
from lmms_tasks.results.progress import falls_in, trainings_in


@dataclass(frozen=True)
class Line:
    """Two runs on one task."""

    section: Section
    comparison: Comparison
    groups: dict[str, Change] = field(default_factory=dict)
    against: str = ""
    """What the first is to the second, where it is not the base."""

    @property
    def clear_groups(self) -> dict[str, Change]:
        parts = {name: change for name, change in self.groups.items() if change.pairs < self.comparison.overall.pairs}
        return {name: change for name, change in parts.items() if change.verdict in (BETTER, WORSE)}

    def at(self, value: float) -> float:
        """In percent of a plot that has no difference in its middle."""
        change = self.comparison.overall
        ends = [abs(each) for each in (change.difference, change.ci_low, change.ci_high) if math.isfinite(each)]
        return round(50 + 46 * value / (max(ends, default=0) or 1), 2)

    def link(self, change: str) -> str:
        first, second = self.comparison.first, self.comparison.second
        filters = {"task": first.table, "a": first.label, "b": second.label, "change": change}
        return f"#samples?{urlencode(filters, errors='replace')}"


@dataclass(frozen=True)
class Match:
    """One run."""

    label: str
    lines: list[Line]
    warnings: list[str] = field(default_factory=list)

    @property
    def verdicts(self) -> list[tuple[str, int]]:
        return sorted(Counter(line.comparison.overall.verdict for line in self.lines).items(), key=_clear_first)


def matches_of(sections: Sequence[Section], labels: Sequence[str], base: str) -> list[Match]:
    """The last run first."""
    tables, matches = [(section, {each.label: each for each in section.results}) for section in sections], []
    for label in (label for label in reversed(labels) if label != base):
        both = [(each, Comparison(runs[base], runs[label])) for each, runs in tables if {base, label} <= runs.keys()]
        lines = [
            Line(each, pair, {": ".join(group): c for group, c in pair.of_groups().items()}) for each, pair in both
        ]
        decide(line.comparison.overall for line in lines)
        decide(change for line in lines for change in line.groups.values())
        warnings = [(each.table, caveat.text) for each, pair in both for caveat in pair.caveats]
        alone = (each.table for each, runs in tables if len({base, label} & runs.keys()) == 1)
        warnings += [(task, "only one of the two ran it.") for task in alone]
        if lines:
            matches.append(Match(label, lines, merged(warnings)))
    return matches


def falls_of(sections: Sequence[Section]) -> list[Line]:
    """Those with a verdict first."""
    lines = [
        Line(
            section,
            fall.comparison,
            against=" and ".join(["best"] * fall.from_best + ["previous"] * fall.from_previous) or "earlier",
        )
        for section in sections
        for checkpoints in trainings_in(section).values()
        for fall in falls_in([entry for _, entry in checkpoints], section)
    ]
    return sorted(lines, key=lambda line: line.comparison.overall.verdict != WORSE)


def _clear_first(count: tuple[str, int]) -> tuple[bool, str]:
    return count[0] not in (BETTER, WORSE), count[0]
