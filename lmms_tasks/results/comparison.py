"""Comparing two results: by how much they differ, how surely, and what differs besides the model."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from lmms_tasks.core import settings
from lmms_tasks.core.grading import has_bad_data
from lmms_tasks.core.groups import breakdowns, by_question, grouped
from lmms_tasks.core.protocol import differences
from lmms_tasks.core.records import Record, Run
from lmms_tasks.core.run_warnings import SKEWED
from lmms_tasks.results.differences import NO_CHANGE, Difference, holm
from lmms_tasks.results.figures import Group, Result
from lmms_tasks.results.intervals import NO_INTERVAL
from lmms_tasks.results.reported import DATA_OPTIONS
from lmms_tasks.results.unscored import HIGHEST, LOWEST, filled, gaps_in

LEVEL = 0.05
BETTER, WORSE, UNCLEAR, UNTESTED = "better", "worse", "no clear difference", "not tested"

Pair = tuple[Record, Record]


class Caveat(NamedTuple):
    kind: str
    """One word, for a table's cell."""
    text: str


@dataclass
class Change:
    """The change of a figure from `a` to `b`. It has a verdict once it has been passed to `decide`."""

    a: float
    b: float
    lower_is_better: bool
    paired: Difference | None = None
    has_gaps: bool = False
    """Whether unscored samples have a part in it."""
    at_worst: Difference | None = None
    """The difference if every unscored sample goes against it. None if nothing of it is left then."""
    p_corrected: float = math.nan
    p_corrected_at_worst: float = math.nan

    @property
    def difference(self) -> float:
        return self.b - self.a

    @property
    def pairs(self) -> int:
        return len(self.paired.pairs) if self.paired else 0

    @property
    def p_value(self) -> float:
        return self.paired.p_value if self.paired else math.nan

    @property
    def p_at_worst(self) -> float:
        """The highest that the unscored samples could make the p-value."""
        if not self.has_gaps:
            return self.p_value
        return self.at_worst.p_value if self.at_worst else 1.0

    @property
    def ci_low(self) -> float:
        return (self.paired.interval if self.paired else NO_INTERVAL)[0]

    @property
    def ci_high(self) -> float:
        return (self.paired.interval if self.paired else NO_INTERVAL)[1]

    @property
    def verdict(self) -> str:
        if math.isnan(self.p_corrected):
            return UNTESTED
        if self.p_corrected > LEVEL or not self._excludes_zero or not self._holds_at_worst:
            return UNCLEAR
        return BETTER if (self.difference < 0) == self.lower_is_better else WORSE

    @property
    def is_clear(self) -> bool:
        return self.verdict in (BETTER, WORSE)

    @property
    def why(self) -> str:
        """Why there is no verdict, where the interval or the p-value alone would suggest one."""
        if self.verdict != UNCLEAR:
            return ""
        if not self._excludes_zero and self.p_corrected <= LEVEL:
            return "too few questions to rule out a rare, large change the other way"
        if not self._excludes_zero:
            return "the unscored samples could hide one" if self.has_gaps else ""
        if self.p_corrected <= LEVEL:
            return "the unscored samples could undo it"
        return "too few questions differ" if self.p_value > LEVEL else "chance could give it, among so many comparisons"

    def as_row(self) -> dict[str, Any]:
        names = "verdict", "pairs", "a", "b", "difference", "ci_low", "ci_high", "p_value", "p_corrected", "why"
        return {name: getattr(self, name) for name in names}

    @property
    def _excludes_zero(self) -> bool:
        return self.ci_low > 0 or self.ci_high < 0

    @property
    def _holds_at_worst(self) -> bool:
        low, high = self.at_worst.interval if self.at_worst else (self.ci_low, self.ci_high)
        return self.p_corrected_at_worst <= LEVEL and (low > 0 or high < 0)


def decide(changes: Iterable[Change]) -> None:
    """Set the corrected p-values of a family of changes, which gives them their verdicts.

    Chance then gives any of them a clear verdict at most one time in twenty.
    """
    family = list(changes)
    for change, corrected in zip(family, holm([change.p_value for change in family]), strict=True):
        change.p_corrected = corrected
    # One change's correction depends on the others' p-values, and so on their unscored samples too.
    for change, corrected in zip(family, holm([change.p_at_worst for change in family]), strict=True):
        change.p_corrected_at_worst = corrected


class Comparison:
    """The comparison of two results of one task, on the questions that both have scored."""

    def __init__(self, first: Result, second: Result) -> None:
        self.first, self.second = first, second
        self.unlike = caveats_between(first, second)
        self.caveats = list(self.unlike)
        theirs = {record.sample.id: record for record in second.questions}
        self.pairs = [(mine, theirs[mine.sample.id]) for mine in first.questions if mine.sample.id in theirs]
        self.can_pair = all(each.questions or (each.withheld and each.run.records) for each in (first, second))
        self._common = (first.ids & second.ids) - _bad_ids(first.run) - _bad_ids(second.run)
        self.caveats += [Caveat("log", f"{each.label}: {text}") for each in (first, second) for text in each.remarks]
        if obstacle := _obstacle(first, second):
            self.can_pair, self.pairs = False, []
            self.caveats.append(obstacle)
        elif not self.can_pair:
            self.caveats.append(Caveat("unpaired", "No log has a number for each sample, so nothing is tested."))
        elif first.run.doubt or second.run.doubt:
            self.pairs = []
        elif not all(each.is_complete and not each.withheld for each in (first, second)):
            self._note_the_unscored()
        if any(math.isnan(record.grade.score or 0) for pair in self.pairs for record in pair):
            self.caveats.append(Caveat("headline", f"A run did not measure {first.metric}, so it is not tested."))
        self.caveats += [
            Caveat("cut off", f"{each.label}: {text}") for each in (first, second) for text in each.cut_off_notes
        ]
        before, after = (each.figures.get(each.audited, math.nan) for each in (first, second))
        if (after - before) * (second.value - first.value) < 0:
            self.caveats.append(Caveat("audit", "The audits point the other way. Verdicts rest on the judge's scores."))

    @cached_property
    def overall(self) -> Change:
        return self._paired(lambda _: True) if self.can_pair else self.unpaired(self.first.metric)

    @cached_property
    def gaps(self) -> int:
        """How many questions lack a score in either run."""
        unscored = (record for each in (self.first, self.second) for record in gaps_in(each.run.records))
        return len({record.sample.id for record in unscored} & self._common)

    def against_the_second(self) -> Change:
        """The overall change, had every unscored answer gone against the second run."""
        if not (self.gaps and self.pairs):
            return Change(self.overall.a, self.overall.b, self.first.lower_is_better, self.overall.paired)
        paired = self._filled(*self._sides(lambda _: True), rises=self.first.lower_is_better)
        return Change(*paired.means, self.first.lower_is_better, paired)

    def of_groups(self) -> dict[Group, Change]:
        """The change in each group. Groups without pairs are included, since they count in the correction."""
        records = self.first.run.records if self.can_pair else ()
        groups = [(name, label) for name in breakdowns(records) for label in grouped(records, name)]
        return {group: self._of_group(group) for group in groups}

    def flipped(self) -> list[dict[str, Any]]:
        """A row for each question whose score changed, with the largest changes first."""
        rows: list[dict[str, Any]] = [
            {"id": mine.sample.id, "a": self.first.verdict_on(mine), "b": self.second.verdict_on(theirs)}
            | {"score_a": mine.grade.score, "score_b": theirs.grade.score, "change": change}
            for mine, theirs in self.pairs
            if abs(change := self.second.merit(theirs) - self.first.merit(mine)) > NO_CHANGE
        ]
        return sorted(rows, key=lambda row: -abs(row["change"]))

    def flips(self) -> dict[str, int]:
        """How many questions got better, and how many worse."""
        gains = [(flip["change"] < 0) == self.first.lower_is_better for flip in self.flipped()]
        return {BETTER: sum(gains), WORSE: len(gains) - sum(gains)}

    def _of_group(self, group: Group) -> Change:
        breakdown, label = group
        if group in self.first.skewed_groups | self.second.skewed_groups:
            return Change(math.nan, math.nan, self.first.lower_is_better, has_gaps=True)
        return self._paired(lambda record: label in record.sample.groups.get(breakdown, ()))

    def _paired(self, counts: Callable[[Record], bool]) -> Change:
        first = self.first
        grades = [(mine.grade, theirs.grade) for mine, theirs in self.pairs if counts(mine)]
        paired = Difference(grades, first.scale, first.extremes)
        a, b = paired.means
        sides = self._sides(counts)
        has_gaps, at_worst = any(map(gaps_in, sides)), None
        if has_gaps and grades:
            opposed = self._filled(*sides, rises=not b > a)
            is_left = (opposed.means[1] - opposed.means[0]) * (1 if b > a else -1) > NO_CHANGE
            at_worst = opposed if is_left else None
        return Change(a, b, first.lower_is_better, paired, has_gaps, at_worst)

    def _sides(self, counts: Callable[[Record], bool]) -> list[list[Record]]:
        return [
            [record for record in each.run.records if record.sample.id in self._common and counts(record)]
            for each in (self.first, self.second)
        ]

    def _filled(self, firsts: Sequence[Record], seconds: Sequence[Record], *, rises: bool) -> Difference:
        """The difference if every unscored answer pushes it up (with `rises`), or else down."""
        mine = by_question(filled(firsts, self.first.extremes_of, LOWEST if rises else HIGHEST))
        others = by_question(filled(seconds, self.second.extremes_of, HIGHEST if rises else LOWEST))
        theirs = {record.sample.id: record.grade for record in others}
        grades = [(record.grade, theirs[record.sample.id]) for record in mine if record.sample.id in theirs]
        return Difference(grades, self.first.scale, self.first.extremes)

    def _note_the_unscored(self) -> None:
        """Add a caveat on the unscored samples and their cure. If too little is scored, drop all pairs."""
        both, common = (self.first, self.second), len(self.first.ids & self.second.ids)
        texts = []
        if lacking := common - len(self.pairs):
            texts.append(f"{lacking} of {common} samples are unscored in a run, and left out.")
        if skewed := [each for each in both if each.is_skewed]:
            texts += [f"The {each.metric} of {each.label} is {each.shown_bounds}: {SKEWED}." for each in skewed]
            self.pairs = []
        elif len(self.pairs) < settings.MIN_COVERAGE.get() * len(self._common) or any(each.withheld for each in both):
            texts.append(f"That leaves too few to compare ({settings.MIN_COVERAGE.name}).")
            self.pairs = []
        texts += [f"To finish {each.label}, {each.cure}." for each in both if not each.is_complete]
        self.caveats.append(Caveat("coverage", " ".join(dict.fromkeys(texts))))

    def unpaired(self, metric: str) -> Change:
        a, b = (each.figures.get(metric, math.nan) for each in (self.first, self.second))
        return Change(a, b, self.first.direction(metric) is False, has_gaps=self.can_pair and self.first.withheld)


def _obstacle(first: Result, second: Result) -> Caveat | None:
    """Why two runs of one of lmms-eval's own tasks get no verdict, whatever their logs hold."""
    if first.task or second.task:
        return None
    mine, theirs = (each.run.protocol.get("options", {}) for each in (first, second))
    if any(mine.get(name) != theirs.get(name) for name in DATA_OPTIONS):
        return Caveat("data", "The runs are on different data, so nothing is tested.")
    if not (first.has_headline and second.has_headline and first.metric == second.metric):
        return Caveat("headline", "No metric is known to be the headline of both, so nothing is tested. See `table`.")
    return None


def caveats_between(first: Result, second: Result) -> list[Caveat]:
    """The ways in which two results differ besides the model: judge, protocol, baseline, data and samples."""
    if first is second:
        return []
    a, b = first.run, second.run
    found = [Caveat("judge" if "judges differ" in text else "protocol", text) for text in differences(a, b)]
    versions = first.judge_versions, second.judge_versions
    if a.judged_by == b.judged_by and all(versions) and versions[0] != versions[1]:
        listed = " and ".join(", ".join(each) for each in versions)
        found.append(Caveat("judge", f"The judge's versions differ: {listed}."))
    baselines = [run.records[0].sample.facts.get("baseline") for run in (a, b) if run.records]
    theirs = {record.sample.id: record.sample for record in b.records}
    shared = [(each.sample, theirs[each.sample.id]) for each in a.records if not each.draw and each.sample.id in theirs]
    if all(baselines) and len(set(baselines)) > 1:
        found.append(Caveat("baseline", f"The baselines differ: {baselines[0]} and {baselines[1]}."))
    # Official files may lack the texts.
    elif changed := sum(_differ(x.prompt, y.prompt) or _differ(x.target, y.target) for x, y in shared):
        found.append(Caveat("data", f"The data differ: {changed} samples have another question or reference."))
    elif uneven := len((_bad_ids(a) ^ _bad_ids(b)) & {x.id for x, _ in shared}):
        found.append(Caveat("data", f"The data differ: {uneven} samples could be used in one run alone."))
    elif not (first.task and a.records and b.records) and _differ(*(run.protocol.get("samples", "") for run in (a, b))):
        found.append(Caveat("data", "The data differ."))
    if a.records and b.records and not a.size == b.size == len(shared):
        found.append(Caveat("samples", f"The data differ: of {a.size} and {b.size} samples, {len(shared)} are shared."))
    elif a.size != b.size:
        sizes = " and ".join(str(run.size or "not recorded") for run in (a, b))
        found.append(Caveat("samples", f"The numbers of samples differ: {sizes}."))
    return found


def _bad_ids(run: Run) -> set[str]:
    return {record.sample.id for record in run.records if not record.scored and has_bad_data(record)}


def most_usual(results: Sequence[Result]) -> Result:
    """The result that most others are comparable with. Ties go to the larger run, and then to the first."""

    def merits(result: Result) -> tuple[bool, int, int]:
        alike = (each.run.size == result.run.size and not differences(each.run, result.run) for each in results)
        return not result.withheld, sum(alike), result.run.size

    return max(results, key=merits)


def _differ(mine: str, theirs: str) -> bool:
    return bool(mine and theirs) and mine != theirs
