"""How sure a weighted mean score is, and a difference between two."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lmms_tasks.records import Grade, Record

SEED = 0
MOST_ROUNDS = 20_000
LEAST_ROUNDS = 2_000
MOST_DRAWS = 4_000_000


def score_interval(records: Iterable[Record]) -> tuple[float, float]:
    """The 95% interval from resampling samples: seeded, and the same in whatever order they come.

    Drawing how often each distinct grade comes up is the same as drawing samples, and far quicker.
    """
    import numpy as np

    grades = Counter((record.grade.score, record.grade.weight) for record in records if record.scored)
    if not grades:
        return math.nan, math.nan
    scores, weights, counts = np.array([(*grade, count) for grade, count in sorted(grades.items())], dtype=float).T
    rounds = max(LEAST_ROUNDS, min(MOST_ROUNDS, MOST_DRAWS // len(grades)))
    drawn = np.random.default_rng(SEED).multinomial(grades.total(), counts / grades.total(), size=rounds)
    # einsum, since waking BLAS's threads for so little takes longer than the sum.
    means = np.einsum("rg,g->r", drawn, scores * weights) / np.einsum("rg,g->r", drawn, weights)
    low, high = np.interp([0.025, 0.975], np.linspace(0, 1, rounds), np.sort(means))
    return float(low), float(high)


@dataclass(frozen=True)
class Difference:
    first: float
    second: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan


def paired_difference(pairs: Sequence[tuple[Grade, Grade]]) -> Difference:
    """The second mean less the first, with its 95% interval.

    With equal weights this is the paired t-test. With others, each weighted mean is first linearised.
    """
    import numpy as np
    from scipy import stats

    if not pairs:
        return Difference(math.nan, math.nan)
    scores = np.array([[grade.score for grade in pair] for pair in pairs], dtype=float)
    weights = np.array([[grade.weight for grade in pair] for pair in pairs], dtype=float)
    means = np.average(scores, weights=weights, axis=0)
    first, second = map(float, means)
    if len(pairs) < 2:
        return Difference(first, second)
    influence = weights * (scores - means) / weights.mean(axis=0)
    error = float(stats.sem(influence[:, 1] - influence[:, 0]))
    if error < 1e-12:  # No spread to judge by: the runs are alike, or there are too few samples.
        return Difference(first, second, 0.0, 0.0, 1.0) if math.isclose(first, second) else Difference(first, second)
    spread = stats.t(len(pairs) - 1, loc=second - first, scale=error)
    low, high = spread.interval(0.95)
    return Difference(first, second, float(low), float(high), float(2 * min(spread.cdf(0), spread.sf(0))))
