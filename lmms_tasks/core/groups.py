"""Records by question, and by the labels of a breakdown."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from lmms_tasks.core.metrics import mean_score, scored
from lmms_tasks.core.records import Record

K = TypeVar("K")
V = TypeVar("V")


def collect(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Each key with all its values, in the order in which they come."""
    values: dict[K, list[V]] = {}
    for key, value in pairs:
        values.setdefault(key, []).append(value)
    return values


def by_question(records: Iterable[Record]) -> list[Record]:
    """One record for each sample that has a score. Its grade stands for all of the sample's scored draws."""
    draws = collect((record.sample.id or number, record) for number, record in enumerate(scored(records)))
    return [
        replace(own[0], grade=replace(own[0].grade, score=mean_score(own), weight=sum(r.grade.weight for r in own)))
        if len(own) > 1
        else own[0]
        for own in draws.values()
    ]


def breakdowns(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record.sample.groups))


def grouped(records: Iterable[Record], breakdown: str) -> dict[str, list[Record]]:
    groups = collect((label, record) for record in records for label in record.sample.groups.get(breakdown, ()))
    return dict(sorted(groups.items()))


def spread_between_draws(records: Sequence[Record]) -> float:
    """The standard deviation of the mean score, had each draw been a run of its own."""
    draws = {record.draw for record in records}
    means = [mean_score(record for record in records if record.draw == draw) for draw in draws]
    return math.nan if len(means) < 2 or math.isnan(sum(means)) else statistics.stdev(means)


def some_of(names: Sequence[str], most: int = 10) -> str:
    """The first `most` names joined by commas, followed by how many more there are."""
    shown = ", ".join(name[:80] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
