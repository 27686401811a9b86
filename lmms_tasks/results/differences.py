"""How sure a difference between two runs' scores on the same questions is."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lmms_tasks.core.records import Grade
from lmms_tasks.results.intervals import NO_INTERVAL, ZERO_TO_ONE, Extremes, Interval, cautious_interval

NO_CHANGE = 1e-9
SIZES = 100
"""The number of steps to which the changes are rounded, so that all their sums can be counted."""


@dataclass(frozen=True)
class Difference:
    """The second run's weighted mean score less the first's, on paired grades."""

    pairs: Sequence[tuple[Grade, Grade]]
    scale: float = 1
    extremes: Extremes = ZERO_TO_ONE

    @cached_property
    def means(self) -> tuple[float, float]:
        first, second = (self.scale * _mean([pair[side] for pair in self.pairs]) for side in (0, 1))
        return first, second

    @cached_property
    def interval(self) -> Interval:
        if math.isnan(sum(self.means)):
            return NO_INTERVAL
        firsts, seconds = zip(*self.pairs, strict=True)
        # Always from the lower run to the higher, so that the random draws do not depend on which was named first.
        if self.means[1] < self.means[0]:
            low, high = cautious_interval([seconds, firsts], self.extremes)
            return -self.scale * high, -self.scale * low
        low, high = cautious_interval([firsts, seconds], self.extremes)
        return self.scale * low, self.scale * high

    @cached_property
    def p_value(self) -> float:
        """The p-value of the exact test that swaps each question's two grades at random. For a rate, McNemar's."""
        if math.isnan(centre := _mean([grade for pair in self.pairs for grade in pair])):
            return math.nan
        return sign_flip_test([lead(second, centre) - lead(first, centre) for first, second in self.pairs])


def lead(grade: Grade, centre: float) -> float:
    """A grade's weight times its score's distance above `centre`."""
    return grade.weight * ((grade.score or 0) - centre)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values with Holm's correction for their number."""
    corrected = [math.nan] * len(p_values)
    known = sorted((p, place) for place, p in enumerate(p_values) if not math.isnan(p))
    highest = 0.0
    for rank, (p, place) in enumerate(known):
        corrected[place] = highest = max(highest, min(1.0, p * (len(known) - rank)))
    return corrected


def _mean(grades: Sequence[Grade]) -> float:
    total = math.fsum(grade.weight for grade in grades)
    return math.fsum(lead(grade, 0) for grade in grades) / total if grades else math.nan


def sign_flip_test(changes: Sequence[float]) -> float:
    """The two-sided p-value of the changes' sum: how often random signs would give so large a sum."""
    import numpy as np

    if not (changes := [change for change in changes if abs(change) > NO_CHANGE]):
        return 1.0
    largest = max(map(abs, changes))
    sizes = np.maximum(1, np.rint(SIZES * np.abs(changes) / largest)).astype(int)
    sizes //= np.gcd.reduce(sizes)
    total, gained = int(sizes.sum()), int(sizes[np.array(changes) > 0].sum())
    # The chance of each sum of gains, by way of its Fourier transform.
    length = 1 << total.bit_length()
    angles = np.pi * np.arange(length // 2 + 1) / length
    transform = np.exp(-1j * total * angles)
    for size, count in Counter(sizes.tolist()).items():
        transform *= np.cos(size * angles) ** count
    chances = np.fft.irfft(transform, length)
    return min(1.0, max(0.0, round(2 * float(chances[: min(gained, total - gained) + 1].sum()), 12)))
