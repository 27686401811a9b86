"""The arithmetic of an audit: prediction-powered inference with a tuned weight (PPI++), within one run's answers.

People's mean on the sample is off by chance. The judge scored all answers, so we know how far its own mean on the
sample is off, and take that away, as far as the two go together. A poor judge is thus ignored, and does no harm.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lmms_tasks.core.records import Grade
from lmms_tasks.results.intervals import cautious_interval

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    to_halve: int
    """How many more labels would about halve the interval."""


def totals(grades: Sequence[Grade]) -> Array:
    """A row for each grade: score times weight, and weight. A headline is the ratio of their sums."""
    return np.array([((each.score or 0) * each.weight, each.weight) for each in grades], dtype=float).reshape(-1, 2)


def estimate(judge: Array, people: Array, least: Array, most: Array) -> Estimate:
    """What people would have given all the answers, with its 95% interval.

    Each argument is `totals`. `people` has those of a random sample, which are the first rows of the others. `least`
    and `most` are each answer's extremes.
    """
    size = len(people)
    if size == len(judge):
        return Estimate(_mean(people), _mean(people), _mean(people), 0)
    lead = judge @ [1, -_mean(judge)]
    shift = _reliance(people, lead) * lead
    rectified = people - np.outer(shift[:size], [1, 0])
    value = _mean(rectified)

    # A sample may hold no disagreement by luck, so each end allows for one more, as bad as the rest could hold.
    lowest, highest = ((ends[size:, 0] - shift[size:]) / ends[size:, 1] for ends in (least, most))
    extremes = Grade(lowest.min(), weight=least[:, 1].max()), Grade(highest.max(), weight=most[:, 1].max())
    grades = [Grade(total / weight, weight=weight) for total, weight in rectified.tolist()]
    low, high = cautious_interval([grades], extremes)

    # Only the answers without a label are in doubt.
    doubt = math.sqrt(1 - size / len(judge))
    floor, ceiling = (_mean(np.vstack([people, ends[size:]])) for ends in (least, most))
    middle, start, end = np.clip(value + doubt * (np.array([value, low, high]) - value), floor, ceiling).tolist()
    spread = float(np.std(rectified @ [1, -value]) / people[:, 1].mean())
    return Estimate(middle, start, end, _to_halve(high - low, spread, size, len(judge)))


def _mean(rows: Array) -> float:
    return float(rows[:, 0].sum() / rows[:, 1].sum())


def _reliance(people: Array, lead: Array) -> float:
    """The slope of people's grades on the judge's, from 0 to 1. Where the sample cannot tell, it is 1."""
    seen, prior = lead[: len(people)], lead.var() + 1e-12
    centre = (people[:, 0].sum() - seen.sum()) / people[:, 1].sum()
    seen = seen - seen.mean()
    return float(np.clip((seen @ people @ [1, -centre] + prior) / (seen @ seen + prior), 0, 1))


def _to_halve(width: float, spread: float, size: int, population: int) -> int:
    """How many more labels would halve an interval of this width.

    The part of the width that is noise shrinks with the root of the sample's size, and the allowance for unseen
    disagreements with the size itself.
    """
    noise = min(width, 2 * 1.96 * spread / math.sqrt(size))
    sizes = np.arange(size, population + 1)
    widths = (noise * np.sqrt(size / sizes) + (width - noise) * size / sizes) * np.sqrt(1 - sizes / population)
    return int(np.argmax(widths <= widths[0] / 2))
