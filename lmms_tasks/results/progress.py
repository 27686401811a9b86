"""A training's checkpoints on one task, and where their score fell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lmms_tasks.core.groups import collect
from lmms_tasks.results.labels import series_of, step_of
from lmms_tasks.results.standing import Entry, Standing


@dataclass(frozen=True)
class Fall:
    earlier: str
    later: str
    from_best: bool
    """Whether `earlier` was the best checkpoint so far. False too if unscored samples leave that open."""
    from_previous: bool


def trainings_in(standing: Standing) -> dict[str, list[tuple[float, Entry]]]:
    """Each training that has several checkpoints, with their steps and entries. Empty without a headline."""
    if not standing.usual.has_headline:
        return {}
    steps = ((step_of(entry.model), entry) for entry in standing.ours)
    found = collect((series_of(entry.model), (step, entry)) for step, entry in steps if step is not None)
    return {name: checkpoints for name, checkpoints in found.items() if len(checkpoints) > 1}


def falls_in(checkpoints: Sequence[Entry], standing: Standing) -> list[Fall]:
    """Each comparable checkpoint that scores below the best so far, against that one and against the previous."""
    everyone, sign = standing.rivals(), -1 if standing.usual.lower_is_better else 1
    rivals = [each for each in checkpoints if each in everyone]
    sound = [each for each in rivals if each.is_sound and math.isfinite(each.value(standing.metric))]

    def merit(entry: Entry) -> float:
        return sign * entry.value(standing.metric)

    falls = []
    for place, entry in enumerate(sound[1:], 1):
        best, previous = max(reversed(sound[:place]), key=merit), sound[place - 1]
        is_sure = best in standing.unbeaten(rivals[: rivals.index(entry)], standing.metric)
        higher = (each for each in dict.fromkeys((best, previous)) if merit(each) > merit(entry))
        falls += [Fall(each.model, entry.model, each is best and is_sure, each is previous) for each in higher]
    return falls
