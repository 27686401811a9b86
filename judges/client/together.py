"""Asking a judge several independent questions concurrently."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from judges.client.judge import Judge
from judges.client.threads import map_concurrently
from judges.outcomes import Reason, Unscored
from judges.trace import Exchange

T = TypeVar("T")


def side_by_side(judge: Judge, branches: Sequence[Callable[[Judge], T]]) -> list[T]:
    """Call each branch with the judge, concurrently, and return their results.

    Every branch runs to its end, even if another fails, so that a rerun or a batch has the least left to do.

    The trace keeps the branches' order. Of several failures, one that only waits for a reply is raised first.
    """
    traces: list[list[Exchange]] = [[] for _ in branches]

    def run(index: int) -> T | Unscored:
        try:
            return branches[index](replace(judge, trace=traces[index]))
        except Unscored as failure:
            return failure

    outcomes = map_concurrently(run, range(len(branches)), workers=1 if judge.rehearsing else len(branches))
    if judge.trace is not None:
        judge.trace.extend(exchange for trace in traces for exchange in trace)
    if failures := [outcome for outcome in outcomes if isinstance(outcome, Unscored)]:
        raise min(failures, key=lambda failure: failure.reason is not Reason.PENDING)
    return [outcome for outcome in outcomes if not isinstance(outcome, Unscored)]
