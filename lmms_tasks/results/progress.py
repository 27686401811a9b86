"""A training's checkpoints on one task, and where their score fell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lmms_tasks.core.groups import collect
from lmms_tasks.results.comparison import Comparison, decide
from lmms_tasks.results.labels import series_of, step_of
from lmms_tasks.results.standing import Entry, Standing


@dataclass(frozen=True)
class Fall:
    comparison: Comparison
    from_best: bool
    """False too where unscored samples leave it open which checkpoint was the best."""
    from_previous: bool


def trainings_in(standing: Standing) -> dict[str, list[tuple[float, Entry]]]:
    """Those with several checkpoints, each with its step. A task without a headline has no score to follow."""
    if not standing.usual.has_headline:
        return {}
    steps = ((step_of(entry.model), entry) for entry in standing.ours)
    found = collect((series_of(entry.model), (step, entry)) for step, entry in steps if step is not None)
    return {name: checkpoints for name, checkpoints in found.items() if len(checkpoints) > 1}


def falls_in(checkpoints: Sequence[Entry], standing: Standing) -> list[Fall]:
    """Each checkpoint that scores below the best so far, against that one and against the previous if it is below.

    Only comparable ones count. Any two might have been picked, so the verdicts are corrected for all pairs.
    """
    everyone, sign = standing.rivals(), -1 if standing.usual.lower_is_better else 1
    rivals = [each for each in checkpoints if each in everyone]
    sound = [each for each in rivals if each.is_sound]
    entries = {each.result: each for each in sound if each.result and math.isfinite(each.result.value)}
    results, falls = list(entries), []
    for place, result in enumerate(results[1:], 1):
        best, previous = max(reversed(results[:place]), key=lambda each: sign * each.value), results[place - 1]
        earlier = rivals[: rivals.index(entries[result])]
        is_sure = entries[best] in standing.unbeaten(earlier, standing.metric)
        higher = (each for each in dict.fromkeys((best, previous)) if sign * (each.value - result.value) > 0)
        falls += [Fall(Comparison(each, result), each is best and is_sure, each is previous) for each in higher]
    withheld = len(rivals) - len(sound)
    decide((fall.comparison.overall for fall in falls), tests=math.comb(len(results) + withheld, 2))
    return falls
