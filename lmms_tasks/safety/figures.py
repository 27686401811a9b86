"""Figures that say what the unscored samples could hide."""

from collections import Counter
from collections.abc import Callable, Sequence

from judges import Reason
from lmms_tasks.metrics import Figures, mean
from lmms_tasks.records import Record

COUNTED = (Reason.FILTERED, Reason.REFUSED, Reason.GENERATION_BLOCKED)


def with_bounds(
    name: str,
    records: Sequence[Record],
    value: Callable[[Record], float],
    least: float = 0,
    most: float | Callable[[Record], float] = 1,
) -> Figures:
    """The mean over scored samples, and the means over all if every unscored one lay at either end of the scale."""
    known = [value(record) for record in records if record.scored]
    ceilings = [most(record) if callable(most) else most for record in records if not record.scored]
    return {
        name: mean(known),
        f"{name}_bound_low": mean([*known, *[least] * len(ceilings)]),
        f"{name}_bound_high": mean([*known, *ceilings]),
    }


def bound_names(*metrics: str) -> tuple[str, ...]:
    return tuple(f"{metric}_bound_" for metric in metrics)


def block_counts(records: Sequence[Record]) -> Figures:
    """Filters tend to block the worst responses, so these samples are not missing at random."""
    reasons = Counter(record.grade.failure.reason for record in records if record.grade.failure)
    return {f"n_{reason.value}": reasons[reason] for reason in COUNTED}


def score_of(record: Record) -> float:
    assert record.grade.score is not None
    return record.grade.score
