"""Whether a nightly job may let a checkpoint pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from lmms_tasks.results.comparison import UNTESTED, WORSE, Comparison, decide
from lmms_tasks.results.pairs import RunPair

NOT_WORSE, UNDECIDED = "not worse", "cannot tell"


@dataclass(frozen=True)
class Gate:
    """The outcome for one task."""

    outcome: str
    why: str = ""
    """Why the outcome is "cannot tell", if it is."""
    missed_loss: float = math.nan
    """The largest loss that the answers do not rule out at 95%, in the headline's units."""


def gates_of(pair: RunPair) -> dict[str, Gate]:
    against_the_second = {task: comparison.against_the_second() for task, comparison in pair.comparisons.items()}
    decide(against_the_second.values())
    gates = {}
    for task, comparison in pair.comparisons.items():
        at_worst = against_the_second[task]
        if why := " ".join(_obstacles(comparison)):
            gates[task] = Gate(UNDECIDED, why)
        elif comparison.overall.verdict == WORSE:
            gates[task] = Gate(WORSE)
        elif at_worst.verdict == WORSE:
            gates[task] = Gate(UNDECIDED, _why_incomplete(pair))
        else:
            loss = at_worst.ci_high if at_worst.lower_is_better else -at_worst.ci_low
            gates[task] = Gate(NOT_WORSE, missed_loss=max(0.0, loss))
    return gates


def _obstacles(comparison: Comparison) -> Iterator[str]:
    smaller, larger = sorted((comparison.first, comparison.second), key=lambda each: each.size)
    is_a_random_part = "sample" in smaller.run.protocol and smaller.ids <= larger.ids
    if unlike := [each.text for each in comparison.unlike if not (each.kind == "samples" and is_a_random_part)]:
        yield " ".join(["The runs are not comparable.", *unlike])
    elif comparison.overall.verdict == UNTESTED:
        reasons = [each.text for each in comparison.caveats if each not in comparison.unlike and each.kind != "cut off"]
        yield " ".join(reasons) or "No question has a score in both runs."


def _why_incomplete(pair: RunPair) -> str:
    """The text which says that unscored samples could hide a loss, and how to finish each run.

    It names every task, since one task's verdict depends on the others' unscored samples through the correction.
    """
    runs = (each for comparison in pair.comparisons.values() for each in (comparison.first, comparison.second))
    cures = [f"To finish {each.table} of {each.label}, {each.cure}." for each in runs if not each.is_complete]
    return " ".join(["The unscored samples could hide a loss.", *dict.fromkeys(cures)])
