"""The published leaderboard, from its label counts, and the conventions by which it was made."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from judges import Reason, Unscored
from lmms_tasks.metrics import Figures, scored
from lmms_tasks.records import Record, Run, Sample
from lmms_tasks.tasks.wildvision.data import PUBLISHED_BASELINE
from lmms_tasks.tasks.wildvision.games import grade_games, table_figures, ungraded
from lmms_tasks.views import Published

PUBLISHED_JUDGE = "gpt-4o"
QUESTIONS = 500


def as_published(figures: Figures, records: Sequence[Record]) -> Figures:
    """The official table drops a row without a verdict from the Score, but makes it a tie in the other columns."""
    invalid = sum(record.grade.failure.reason is Reason.UNREADABLE for record in records if record.grade.failure)
    valid = len(scored(records))
    share = valid / max(1, valid + invalid)
    return figures | {
        "win_rate": figures["win_rate"] * share,
        "reward": figures["reward"] * share,
        "tie": figures["tie"] + invalid,
    }


def table_row(figures: Figures, *, is_baseline: bool) -> Figures:
    """Rounded as published. The baseline scores 50 by definition, whatever it did against itself."""
    fixed = {name: 50.0 for name in figures if name.startswith("wv_score")} if is_baseline else {}
    return {name: round(value, 4 if name == "coverage" else 2) for name, value in (figures | fixed).items()}


def published_results(run: Run) -> Published:
    baseline = run.records[0].sample.facts["baseline"]
    caveats = [
        f"the {what} is {ours}, and theirs was {theirs}."
        for what, ours, theirs in (
            ("judge", run.judged_by or "not known", PUBLISHED_JUDGE),
            ("baseline", baseline, PUBLISHED_BASELINE),
            ("number of questions", len(run.records), QUESTIONS),
        )
        if ours != theirs
    ]
    return Published(_facts()["source"], _rows(), caveats)


@cache
def failed_baseline_questions() -> frozenset[str]:
    return frozenset(_facts()["failed_baseline_questions"])


@cache
def _facts() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("published.json").read_bytes()))


@cache
def _rows() -> list[dict[str, str | float]]:
    rows: list[dict[str, str | float]] = []
    for model, (*counts, tokens) in _facts()["models"].items():
        grades = [grade_games([margin], tokens) for margin in (2, 1, 0, -1, -2)]
        grades.append(ungraded(Unscored(Reason.UNREADABLE), tokens))
        kinds = [Record(Sample("", ""), "", grade) for grade in grades]
        records = [record for record, count in zip(kinds, counts, strict=True) for _ in range(count)]
        figures = as_published(table_figures(records), records)
        rows.append({"model": model, **table_row(figures, is_baseline=model == PUBLISHED_BASELINE)})
    return rows
