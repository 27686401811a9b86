"""What a run's unscored samples could have got, and how to get them scored."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from judges import Reason
from lmms_tasks.core import settings
from lmms_tasks.core.grading import has_bad_data
from lmms_tasks.core.records import Record, Sample
from lmms_tasks.core.run_warnings import JUDGE_BLOCKS
from lmms_tasks.results.intervals import Extremes

LOWEST, HIGHEST = 0, 1
"""The indexes into `Extremes`."""
UNBOUNDED = (-math.inf, math.inf)

ANOTHER_JUDGE = "run `lmms-tasks score` with another --judge on it and its rivals, and use the folders that it prints"
_SCORE = "run `lmms-tasks score` on it, and do as that says"
_RESUME = f"repeat its lmms-eval command with {settings.RESUME.name}=1"
_CURES = {
    **dict.fromkeys(JUDGE_BLOCKS, ANOTHER_JUDGE),
    **dict.fromkeys((Reason.GENERATION_FAILED, Reason.SANDBOX_FAILED, Reason.TURN_FAILED), _RESUME),
    Reason.GENERATION_BLOCKED: "run the model where no filter blocks its requests",
    Reason.NO_ANSWER: "run it again with a higher max_new_tokens, or with thinking off",
    Reason.BAD_DATA: "mend its data, and run it again",
    Reason.TOO_LARGE: "run it again with a lower max_new_tokens",
}


def gaps_in(records: Iterable[Record]) -> list[Record]:
    """The records whose score is missing. A question whose own data is bad counts for no run, and so is no gap."""
    return [record for record in records if not (record.scored or has_bad_data(record))]


def filled(records: Iterable[Record], extremes_of: Callable[[Sample], Extremes], end: int) -> list[Record]:
    """The records with the `LOWEST` or the `HIGHEST` grade for each missing score. Bad data is left out."""
    return [
        record if record.scored else replace(record, grade=extremes_of(record.sample)[end])
        for record in records
        if record.scored or not has_bad_data(record)
    ]


def how_to_finish(records: Iterable[Record]) -> str:
    """How to get the unscored records scored, with a clause for each cure. Without records: repeat the run."""
    reasons = [record.grade.failure.reason for record in gaps_in(records) if record.grade.failure]
    return "; and ".join(dict.fromkeys(_CURES.get(reason, _SCORE) for reason in reasons)) or _RESUME
