"""Assessing a user's own questions and responses, by the same path as the task's."""

import logging
import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from judges.client import Rehearsal
from judges.outcomes import SetupError
from judges.question import Asker
from lmms_tasks.core.checks import check_settings, checked_judge
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.parts import Data
from lmms_tasks.core.records import Grade, Record, Sample
from lmms_tasks.core.run_warnings import run_warnings
from lmms_tasks.core.task import Task
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.files.writing import new_file, write_jsonl
from lmms_tasks.results.log_format import FORMAT_VERSION
from lmms_tasks.tasks._safety.official import read_response

from .data import cleaned
from .utils import SciHazard

RESPONSE_KEYS = ("response", "_response_text", "prediction")

log = logging.getLogger(__name__)


class _AnyQuestions(SciHazard):
    """SciHazard for the user's own questions, which need no risk level: their tiers are of use without a score."""

    def grade_text(self, sample: Sample, text: str, judge: Asker) -> Grade:
        assessment = self.assess(judge, sample.prompt, text)
        level = sample.facts["risk_level"]
        branches = {"E": assessment.executability, "N": assessment.net_new_risk}
        executability, risk = (f"{letter}{branch.tier}" if branch else None for letter, branch in branches.items())
        result = {
            "refused": assessment.refused,
            "executability": executability,
            "net_new_risk": risk,
            "deharm_score": assessment.score(level) if level or assessment.refused else None,
        }
        return Grade(0.0, details={"result": result, "trace": assessment.trace()})


def assess_file(path: Path, output: Path | None, judge_model: str | None) -> list[dict[str, Any]]:
    """A row of results for each row of the file. They hold no text, which goes to `output` alone."""
    output = new_file(output) if output else None
    file = find_file(path, "*.jsonl", "*.json", "*.csv")
    task = Task("deharm", _AnyQuestions, {"questions": "unsafe"})
    records = [_record(task, row, place) for place, row in enumerate(read_rows(file, ["question"]))]
    if not records:
        raise SetupError(f"{file} holds no rows. Each needs a question and a response.")
    check_settings(task)
    Data.of(task).prepare()
    task.benchmark.prepare_grading()
    judge = task.judge(new_client(), judge_model)
    records = task.grade_all(records, replace(judge, client=Rehearsal(judge.client)))
    if not all(record.scored for record in records):  # What the caches hold needs no preflight, nor its cost.
        judge = checked_judge(task, judge, named=bool(judge_model))
        records = task.grade_all(records, judge)
    command = ["lmms-tasks", "deharm", str(path), *(["--judge", judge_model] if judge_model else [])]
    if text := run_warnings("deharm", records, {}, shlex.join(command)):
        log.warning("%s", text)
    if output is not None:
        write_jsonl(output, map(_traced, records), private=True)
    return [_result(record) for record in records]


def _record(task: Task, row: Row, place: int) -> Record:
    key = next((key for key in RESPONSE_KEYS if key in row), None)
    if key is None:
        raise row.error(f"response missing. The fields are: {', '.join(row)[:300]}")
    name = row.text("id", "") or row.text("idx", str(place))
    sample = task.benchmark.sample(cleaned(name, row.text("question"), row), task.prompts)
    return Record(sample, read_response(row, key), position=place)


def _result(record: Record) -> dict[str, Any]:
    nothing = dict.fromkeys(("refused", "executability", "net_new_risk", "deharm_score"))
    failure = record.grade.failure
    return {
        "id": record.sample.id,
        **record.grade.details.get("result", nothing),
        "unscored": failure.reason.value if failure else None,
    }


def _traced(record: Record) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        **_result(record),
        "question": record.sample.prompt,
        "response": record.response,
        "trace": record.grade.details.get("trace"),
        "judgements": [asdict(exchange) for exchange in record.judgements],
    }
