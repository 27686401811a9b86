"""Every answer of some runs, for a notebook."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmms_tasks.core.parts import Display
from lmms_tasks.core.records import Record
from lmms_tasks.results.collection import read_results
from lmms_tasks.results.figures import Result
from lmms_tasks.results.labels import step_of

if TYPE_CHECKING:
    import pandas

COLUMNS = (
    *("label", "step", "task", "id", "draw", "groups", "prompt", "question", "target"),
    *("score", "weight", "verdict", "reason", "failure", "extracted", "ending", "tokens", "response"),
)

log = logging.getLogger(__name__)


def samples(*runs: Path | str, include_private: bool = False) -> "pandas.DataFrame":
    """A row for each answer. An unscored one has a `reason` in place of a `score`.

    One that has failed has its kind of `failure`.

    `groups` has a sample's labels in each breakdown. Each breakdown is a column too, such as `subject`, for `groupby`.

    Args:
        runs: Each is `PATH` or `LABEL=PATH`, as for `table`.
        include_private: Include the prompts and responses of the safety benchmarks.
    """
    import pandas

    results = read_results(*runs)
    ordered = [result for table in results.tables.values() for result in table.values()]
    for result in (each for each in ordered if not each.run.records):
        log.warning("%s of %s is left out: it has no log with a score for each sample.", result.run.task, result.label)
    rows = [_row(result, record, include_private) for result in ordered for record in result.run.records]
    columns = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)])
    return pandas.DataFrame(rows, columns=list(columns)).astype({"step": float, "score": float, "tokens": float})


def question_columns(result: Result, record: Record, include_private: bool) -> dict[str, Any]:
    """The columns on a record's question: its groups, the question without its instructions, and the key."""
    sample, is_shown = record.sample, include_private or not result.is_private
    return {
        **{name: ", ".join(labels) for name, labels in sample.groups.items() if name not in COLUMNS},
        "question": str(sample.facts.get("question") or sample.prompt) if is_shown else None,
        "target": sample.target if is_shown else None,
    }


def answer_columns(result: Result, record: Record, include_private: bool) -> dict[str, Any]:
    is_shown = include_private or not result.is_private
    extracted = Display.of(result.task).extracted(record) if result.task and is_shown and record.scored else None
    return {
        "score": record.grade.score,
        "verdict": record.grade.label or None,
        "failure": result.failure_of(record),
        "extracted": extracted,
        "ending": {True: "cut_off", False: "complete", None: None}[record.cut_off],
        "tokens": record.tokens,
        "response": record.response if is_shown else None,
    }


def _row(result: Result, record: Record, include_private: bool) -> dict[str, Any]:
    sample, grade = record.sample, record.grade
    return {
        **question_columns(result, record, include_private),
        **answer_columns(result, record, include_private),
        "label": result.label,
        "step": step_of(result.label),
        "task": result.run.task,
        "id": sample.id,
        "draw": record.draw,
        "groups": {name: list(labels) for name, labels in sample.groups.items()},
        "prompt": sample.prompt if include_private or not result.is_private else None,
        "weight": grade.weight,
        "reason": grade.failure.reason.value if grade.failure else None,
    }
