"""From the judge's verdicts to grades and the published figures. A margin is the candidate's lead, from -2 to 2."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache

from judges import Unscored
from lmms_tasks.intervals import score_interval
from lmms_tasks.metrics import Figures, by_group, mean, mean_score, scored
from lmms_tasks.records import Grade, Record
from lmms_tasks.tasks.wildvision.style import style_controlled_score

LABELS = ("much_worse", "worse", "tie", "better", "much_better")
STRONG_WEIGHT = 3
REWARD_PER_MARGIN = 50
FAILED_ANSWER = "$ERROR$"


def grade_games(margins: Sequence[int], tokens: int | None) -> Grade:
    """Each game is one battle, or three after a strong verdict; a tie is half a win."""
    score, weight = _battles(tuple(margins))
    return Grade(score, LABELS[margins[0] + 2], weight, {"margins": list(margins), "tokens": tokens})


def ungraded(failure: Unscored, tokens: int | None) -> Grade:
    return Grade.unscored(failure, {"tokens": tokens})


def table_figures(records: Sequence[Record]) -> Figures:
    """The columns of the published table."""
    games = [record.grade.details["margins"] for record in scored(records)]
    counts = Counter(margin for margins in games for margin in margins)
    low, high = score_interval(records)
    tokens = [record.grade.details["tokens"] for record in records if "tokens" in record.grade.details]
    return {
        "wv_score": wv_score(records),
        "wv_score_ci_low": 100 * low,
        "wv_score_ci_high": 100 * high,
        "win_rate": 100 * mean(sum(margins) > 0 for margins in games),
        "reward": REWARD_PER_MARGIN * mean(map(sum, games)),
        **{LABELS[margin + 2]: counts[margin] for margin in (2, 1, 0, -1, -2)},
        "avg_tokens": sum(tokens) // len(tokens) if tokens and None not in tokens else math.nan,
    }


def further_figures(records: Sequence[Record], *, style: bool) -> Figures:
    sound = [record for record in records if not record.sample.facts.get("baseline_failed")]
    figures = {
        "wv_score_style_controlled": style_controlled_score(sound) if style else math.nan,
        "wv_score_valid_baseline": wv_score(sound),
        "baseline_errors": len(records) - len(sound),
        **by_group("wv_score_category", wv_score, records, "category"),
        **by_group("wv_score_domain", wv_score, records, "domain"),
    }
    if swapped := [margins for record in records if len(margins := record.grade.details.get("margins", ())) == 2]:
        figures["flip_rate"] = 100 * mean(_sign(first) != _sign(second) for first, second in swapped)
    return figures


def wv_score(records: Sequence[Record]) -> float:
    """The official Bradley-Terry fit has this closed form, since every model meets the baseline alone."""
    return 100 * mean_score(records)


@cache
def _battles(margins: tuple[int, ...]) -> tuple[float, int]:
    weights = [STRONG_WEIGHT if abs(margin) == 2 else 1 for margin in margins]
    wins = sum(weight * (_sign(margin) + 1) / 2 for margin, weight in zip(margins, weights, strict=True))
    return wins / sum(weights), sum(weights)


def _sign(margin: int) -> int:
    return (margin > 0) - (margin < 0)
