"""Confidence intervals by resampling samples, seeded, and the same in whatever order the samples come."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from lmms_tasks.records import Record

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import NDArray

SEED = 0
MOST_ROUNDS = 20_000
LEAST_ROUNDS = 2_000
MOST_DRAWS = 4_000_000


def score_interval(records: Iterable[Record]) -> tuple[float, float]:
    """The 95% interval of the weighted mean score."""
    terms = [term for record in records if (term := points_and_weight(record))]
    if not terms:
        return math.nan, math.nan
    sums = resampled_sums(terms)
    return middle_95(sums[:, 0] / sums[:, 1])


def points_and_weight(record: Record) -> tuple[float, float] | None:
    grade = record.grade
    return None if grade.score is None else (grade.score * grade.weight, grade.weight)


def resampled_sums(rows: Sequence[tuple[float, ...]]) -> "NDArray[float64]":
    """For each round, the column sums of as many rows, drawn with replacement.

    Drawing how often each distinct row comes up is the same, and far quicker where scores take few values.
    """
    import numpy as np

    distinct, counts = zip(*sorted(Counter(rows).items()), strict=True)
    rounds = max(LEAST_ROUNDS, min(MOST_ROUNDS, MOST_DRAWS // len(distinct)))
    draws = np.random.default_rng(SEED).multinomial(len(rows), np.array(counts) / len(rows), size=rounds)
    return np.einsum("rd,dc->rc", draws, np.array(distinct, dtype=float))  # type: ignore[no-any-return]


def middle_95(values: "NDArray[float64]") -> tuple[float, float]:
    import numpy as np

    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)
