"""Which run leads a column of figures, and whether it does so beyond noise."""

import math
from collections.abc import Collection

from lmms_tasks.results.collection import Results
from lmms_tasks.results.comparison import BETTER, UNTESTED
from lmms_tasks.results.standing import Entry, Standing

CLEAR, TIE, NOT_TESTED = "clear", "tie", "not tested"


def leads_in(results: Results, standing: Standing, metric: str, published: Collection[Entry] = ()) -> dict[Entry, str]:
    """The entries that lead in a metric, each with the kind of its lead.

    The best entry is `CLEAR` if it beats every other. Otherwise it and all that it does not beat are a `TIE`.

    Where no test can be made, the best figure is `NOT_TESTED`. An estimate, or a mere length, has no lead.
    """
    usual = standing.usual
    if usual.direction(metric) is None or metric in (usual.estimated, usual.audited) or not usual.has_headline:
        return {}
    rivals = [each for each in standing.rivals([e for e in published if metric in e.figures]) if metric in each.figures]
    shown = [each for each in rivals if each.is_sound and math.isfinite(each.value(metric))]
    if len(shown) < 2:
        return {}
    sign = 1 if usual.direction(metric) else -1
    top = max(shown, key=lambda each: sign * each.value(metric))
    beats = {other: _beats(results, standing, metric, top, other) for other in shown if other is not top}
    if not any(each.result for each in shown):  # Published rows alone are context, and marks would only clutter it.
        return {top: CLEAR} if all(beats.values()) else {}
    level = [other for other in beats if round(other.value(metric) - top.value(metric), 9) == 0]
    if tied := [other for other, is_beaten in beats.items() if is_beaten is False or other in level]:
        withheld = [each for each in rivals if each not in shown]
        return dict.fromkeys([top, *tied], TIE) if top in standing.unbeaten([top, *withheld], metric) else {}
    if top not in standing.unbeaten(rivals, metric):  # The unscored samples could put another ahead.
        return {}
    has_met_all = all(beats.values()) and not any(each.result and each.result.withheld for each in rivals)
    return {top: CLEAR if has_met_all else NOT_TESTED}


def _beats(results: Results, standing: Standing, metric: str, top: Entry, other: Entry) -> bool | None:
    """Whether `top` beats `other`, or None if that cannot be told.

    A run beats a run only by their paired verdict. Without one, they are level if their intervals overlap. Against a
    published row, the intervals decide.
    """
    if top.result and other.result:
        verdict = results.pair(other.model, top.model).change(standing.table, metric).verdict
        if verdict != UNTESTED:
            return verdict == BETTER
    (low, high), (other_low, other_high) = (_reach(each, standing, metric) for each in (top, other))
    if math.isnan(low + other_low):
        return None
    are_apart = low > other_high or high < other_low
    return None if are_apart and top.result and other.result else are_apart


def _reach(entry: Entry, standing: Standing, metric: str) -> tuple[float, float]:
    """An entry's interval, widened by what its unscored samples could do.

    A published figure without an interval gets one as wide as that of the usual run.
    """
    value, (low, high) = entry.value(metric), entry.interval(metric)
    if math.isnan(low) and not entry.result:
        least, most = standing.usual.interval(metric)
        low, high = value - (most - least) / 2, value + (most - least) / 2
    least, most = entry.bounds(metric)
    return low + least - value, high + most - value
