"""What a bridge knows of each answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from judges.parsing.thinking import without_thinking
from lmms_tasks.core.records import Record, Run

Array = NDArray[np.float64]

BY_RULE = " by rule"


@dataclass(frozen=True)
class Answers:
    """One model's scored answers, a row each."""

    questions: NDArray[np.str_]
    kinds: NDArray[np.str_]
    """The verdict's label, and whether rules gave it with no judge."""
    totals: Array
    """Score times weight, and weight. The headline is the ratio of their sums."""
    lengths: Array
    """The logarithm of each answer's length, less that of the baseline's answer if there is one."""

    @classmethod
    def of(cls, run: Run, records: Sequence[Record]) -> "Answers":
        """The answers in `records`, which are scored records of `run`."""
        all_judged = run.official and not run.protocol  # Official files may hold labels alone.
        grades = [record.grade for record in records]
        return cls(
            np.array([record.sample.id for record in records]),
            np.array([each.grade.label + ("" if all_judged or each.judgements else BY_RULE) for each in records]),
            np.array([((grade.score or 0) * grade.weight, grade.weight) for grade in grades], dtype=float),
            np.log1p(np.array([_lengths(record) for record in records], dtype=float)) @ [1, -1],
        )

    @property
    def judged(self) -> NDArray[np.bool_]:
        return ~np.char.endswith(self.kinds, BY_RULE)

    @property
    def score(self) -> float:
        return ratio(self.totals.sum(axis=0))


def ratio(totals: Array) -> float:
    return float(totals[0] / max(totals[1], 1e-9))


def _lengths(record: Record) -> tuple[int, int]:
    sample = record.sample
    if "baseline" not in sample.facts:
        return len(record.response), 0
    if sample.target:
        return len(without_thinking(record.response)), len(sample.target)
    mine, theirs = record.grade.details.get("tokens"), sample.facts.get("baseline_tokens")
    return (0, 0) if mine is None or theirs is None else (mine, theirs)
