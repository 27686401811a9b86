"""How far a weighted mean score may be off, or the difference of two, at 95%."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.groups import by_question
from lmms_tasks.core.metrics import mean, mean_score
from lmms_tasks.core.records import Grade, Record

Interval = tuple[float, float]
Extremes = tuple[Grade, Grade]
"""The grades with the lowest and the highest score that a question can get."""

NO_INTERVAL = (math.nan, math.nan)
ZERO_TO_ONE = (Grade(0.0), Grade(1.0))
TAILS = (0.025, 0.975)
SEED = 0
MOST_ROUNDS = 20_000
LEAST_ROUNDS = 2_000
MOST_DRAWS = 4_000_000
ENOUGH_TO_RESAMPLE = 50


def score_interval(records: Iterable[Record], extremes: Extremes = ZERO_TO_ONE) -> Interval:
    """The 95% interval of the mean score over questions. It is seeded, and does not depend on their order.

    Battles of unequal weight are resampled, as in their leaderboard. That is too narrow where few fall on one side of
    the mean, so there it is widened.
    """
    questions = by_question(records)
    grades, centre = [record.grade for record in questions], mean_score(questions)
    if math.isnan(centre):
        return NO_INTERVAL
    if len({grade.weight for grade in grades}) == 1:
        return cautious_interval([grades], extremes)
    resampled, above = _resampled(grades), sum((grade.score or 0) > centre for grade in grades)
    if min(above, len(grades) - above) >= ENOUGH_TO_RESAMPLE:
        return resampled
    lows, highs = zip(resampled, cautious_interval([grades], extremes), strict=True)
    return min(lows), max(highs)


def extremes_over(records: Iterable[Record], benchmark: Benchmark) -> Extremes:
    lows, highs = zip(*([benchmark.extremes(record.sample) for record in records] or [ZERO_TO_ONE]), strict=True)
    return min(lows, key=lambda grade: grade.score or 0), max(highs, key=lambda grade: grade.score or 0)


def cautious_interval(sides: Sequence[Sequence[Grade]], extremes: Extremes) -> Interval:
    """The 95% interval of one side's mean, or of the second side's mean less the first's on the same questions.

    The questions get random weights (the Bayesian bootstrap), with one more that is as bad as can be for the lower
    end, and as good as can be for the upper. This is Gaffke's bound. For a rate it comes to `rate_interval`.
    """
    import numpy as np

    scores, weights, counts, rounds = _tally(sides)
    ends = [(grade.score, grade.weight) for grade in extremes]
    if len(sides) == 1 and ends == [(0, 1), (1, 1)] and np.isin(scores, (0, 1)).all() and np.ptp(weights) == 0:
        return rate_interval(int(counts @ scores[:, 0]), len(sides[0]))
    random = np.random.default_rng(SEED)
    drawn = random.standard_gamma(counts, (rounds, len(counts)))
    heaviest = max(weights.max(), *(grade.weight for grade in extremes))
    unseen = heaviest * random.standard_exponential((rounds, 1))
    signs = np.array([1] if len(sides) == 1 else [-1, 1])
    least, most = min(scores.min(), extremes[0].score or 0), max(scores.max(), extremes[1].score or 0)
    totals, masses = drawn @ (scores * weights), drawn @ weights + unseen
    low, high = (
        float(np.quantile((totals + unseen * np.where(signs == way, most, least)) / masses @ signs, tail))
        for way, tail in zip((-1, 1), TAILS, strict=True)
    )
    return round(low, 12), round(high, 12)


def rate_interval(hits: int, size: int) -> Interval:
    """The 95% Clopper-Pearson interval of a rate."""
    from scipy.special import betaincinv  # `scipy.stats` takes longer to import than a table takes.

    low = float(betaincinv(hits, size - hits + 1, TAILS[0])) if hits else 0.0
    return low, float(betaincinv(hits + 1, size - hits, TAILS[1])) if hits < size else 1.0


def reported_interval(value: float, error: float, size: int) -> Interval:
    """A 95% interval from a figure and its standard error. If the two fit a rate, it is `rate_interval`'s."""
    for scale in (1, 100):
        rate = value / scale
        if size > 1 and 0 <= rate <= 1 and math.isclose(error / scale, (rate * (1 - rate) / size) ** 0.5, rel_tol=0.06):
            low, high = rate_interval(round(rate * size), size)
            return scale * low, scale * high
    return (value - 1.96 * error, value + 1.96 * error) if error > 0 else NO_INTERVAL


def standard_error(records: Sequence[Record]) -> float:
    """The standard error of the weighted mean score, over questions."""
    grades = [record.grade for record in by_question(records)]
    if len(grades) < 2 or math.isnan(centre := mean_score(records)):
        return math.nan
    influence = [grade.weight * ((grade.score or 0) - centre) for grade in grades]
    return statistics.stdev(influence) / mean(grade.weight for grade in grades) / math.sqrt(len(grades))


def _resampled(grades: Sequence[Grade]) -> Interval:
    import numpy as np

    scores, weights, counts, rounds = _tally([grades])
    drawn = np.random.default_rng(SEED).multinomial(len(grades), counts / len(grades), size=rounds)
    low, high = np.quantile(drawn @ (scores * weights) / (drawn @ weights), TAILS)
    return float(low), float(high)


def _tally(sides: Sequence[Sequence[Grade]]) -> tuple[Any, Any, Any, int]:
    """Scores and weights, with a row for each distinct question and a column a side; their counts; and the rounds.

    Drawing for each distinct question is the same as drawing for all, and far quicker.
    """
    import numpy as np

    tally = Counter(zip(*([(grade.score, grade.weight) for grade in side] for side in sides), strict=True))
    kinds, counts = (np.array(each, dtype=float) for each in zip(*sorted(tally.items()), strict=True))
    return kinds[..., 0], kinds[..., 1], counts, max(LEAST_ROUNDS, min(MOST_ROUNDS, MOST_DRAWS // len(tally)))
