"""Why one run differs from another: the difference split by kind of failure, and the groups in which it lies."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from lmms_tasks.core.groups import collect
from lmms_tasks.core.metrics import mean_score
from lmms_tasks.core.output import fixed
from lmms_tasks.results.comparison import BETTER, LEVEL, Change, Comparison
from lmms_tasks.results.differences import NO_CHANGE, holm, lead, sign_flip_test
from lmms_tasks.results.figures import Group, Result

OTHER = "other"


@dataclass(frozen=True)
class Cause:
    """The part of a difference between two runs that is due to one kind of failure."""

    kind: str
    shares: Mapping[str, float]
    """What each question adds to the difference, in the headline's units."""

    @property
    def difference(self) -> float:
        return math.fsum(self.shares.values())

    @property
    def name(self) -> str:
        return self.kind.replace("_", " ")


class Split:
    """The difference between two runs, split by kind of failure.

    Each question that changed goes to the kind of failure of its worse answer, so the parts add up to the whole.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._comparison, self._sign = comparison, -1 if comparison.first.lower_is_better else 1

    @cached_property
    def kinds(self) -> list[Cause]:
        """A cause for each kind of failure, whether or not chance would explain it. The largest come first."""
        comparison, shares = self._comparison, []
        for name, change in self._changes.items():
            if abs(change) > NO_CHANGE:
                before, after = _losses(comparison.first, name), _losses(comparison.second, name)
                worse, better = (after, before) if self._sign * change < 0 else (before, after)
                # Under `--repeats`, the change is shared among the kinds that the worse side has more of.
                excess = {kind: more for kind in worse if (more := worse[kind] - better.get(kind, 0)) > NO_CHANGE}
                excess = excess or {OTHER: 1.0}
                shares += [(kind, (name, change * more / sum(excess.values()))) for kind, more in excess.items()]
        causes = [Cause(kind, dict(own)) for kind, own in collect(shares).items()]
        return sorted(causes, key=lambda cause: (cause.kind == OTHER, -abs(cause.difference)))

    @cached_property
    def named(self) -> list[Cause]:
        """The causes that chance would not explain, then all the rest as one. Empty without a clear verdict."""
        if not self._comparison.overall.is_clear:
            return []
        tested = [cause for cause in self.kinds if cause.kind != OTHER]
        corrected = holm(list(map(self._p_value, tested)))
        clear = [cause for cause, p in zip(tested, corrected, strict=True) if p <= LEVEL]
        rest = collect(share for cause in self.kinds if cause not in clear for share in cause.shares.items())
        other = Cause(OTHER, {name: math.fsum(own) for name, own in rest.items()})
        return [*clear, other] if clear and rest else clear

    def opening(self, digits: int) -> str:
        """The start of the explanation: the overall difference, and the words that lead to the named causes."""
        overall = self._comparison.overall
        difference = fixed(overall.difference, digits, signed=True)
        return f"{difference}, from fewer failures:" if self.named and overall.verdict == BETTER else f"{difference}:"

    def sizes(self, digits: int) -> list[tuple[Cause, str]]:
        """Each named cause's size, as it is printed. They add up to the printed difference."""
        whole = self._comparison.overall.difference
        sizes = [round(math.copysign(1, whole) * cause.difference, digits) for cause in self.named]
        if sizes:
            sizes[-1] = round(abs(whole), digits) - sum(sizes[:-1])
        texts = [f"less {fixed(-size, digits)}" if round(size, digits) < 0 else fixed(size, digits) for size in sizes]
        return list(zip(self.named, texts, strict=True))

    def counts(self, cause: Cause) -> tuple[int, int]:
        """How many of its questions got worse, and how many better."""
        worse = sum(self._sign * share < 0 for share in cause.shares.values())
        return worse, len(cause.shares) - worse

    def places(self, groups: Mapping[Group, Change]) -> list[Group]:
        """The groups that share the overall verdict, and have moved further than the others beyond noise."""
        overall = self._comparison.overall
        if not overall.is_clear:
            return []
        corrected = holm(list(map(self._p_value_of_standing_out, groups)))
        standing_out = (group for group, p in zip(groups, corrected, strict=True) if p <= LEVEL)
        return [group for group in standing_out if groups[group].verdict == overall.verdict]

    @cached_property
    def _changes(self) -> dict[str, float]:
        """What each question adds to the difference.

        Measured from the first run's mean, they add up exactly even where the two runs' weights differ.
        """
        comparison = self._comparison
        if not (comparison.pairs and comparison.first.task and comparison.second.task):
            return {}
        centre = mean_score(mine for mine, _ in comparison.pairs)
        unit = comparison.first.scale / math.fsum(theirs.grade.weight for _, theirs in comparison.pairs)
        return {
            mine.sample.id: unit * (lead(theirs.grade, centre) - lead(mine.grade, centre))
            for mine, theirs in comparison.pairs
        }

    def _p_value(self, cause: Cause) -> float:
        """The p-value of a cause's difference. Each unscored answer counts as the largest change against it."""
        against = -math.copysign(max(map(abs, cause.shares.values())), cause.difference)
        changes = [*cause.shares.values(), *[against] * self._comparison.gaps]
        return sign_flip_test(changes) if math.fsum(changes) * cause.difference > 0 else 1.0

    def _p_value_of_standing_out(self, group: Group) -> float:
        """The chance that as many questions, drawn at random, would move as far. It is one-sided and approximate."""
        everyone, (breakdown, label) = list(self._changes.values()), group
        samples = (mine.sample for mine, _ in self._comparison.pairs if self._changes)
        own = [self._changes[sample.id] for sample in samples if label in sample.groups.get(breakdown, ())]
        if not 0 < len(own) < len(everyone) or not (spread := statistics.pstdev(everyone)):
            return math.nan
        error = spread * math.sqrt((len(everyone) - len(own)) / (len(own) * (len(everyone) - 1)))
        excess = math.copysign(1, math.fsum(everyone)) * (statistics.fmean(own) - statistics.fmean(everyone))
        return statistics.NormalDist().cdf(-excess / error)


def _losses(result: Result, question: str) -> dict[str, float]:
    """By kind of failure, how far a question's draws fall short of the best grade."""
    draws = result.draws[question]
    best = result.extremes_of(draws[0].sample)[0 if result.lower_is_better else 1].score or 0
    losses = collect((result.failure_of(record) or OTHER, abs(lead(record.grade, best))) for record in draws)
    return {kind: math.fsum(own) / len(draws) for kind, own in losses.items()}
