"""The `results_`, `failed_` and `metrics_` files of IterCAD's own evaluator."""

import logging
import math
import re
import statistics
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from judges.outcomes import Reason, Unscored
from lmms_tasks.core import catalog
from lmms_tasks.core.metrics import mean, mean_score, scored
from lmms_tasks.core.parts import OfficialFiles
from lmms_tasks.core.records import Record, Run, Sample
from lmms_tasks.episodes.environment import PICTURE
from lmms_tasks.episodes.transcript import Attempt, LoggedTurn, Transcript
from lmms_tasks.files.finding import files_at
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import first_row, read_rows
from lmms_tasks.files.writing import safe_name, write_json, write_jsonl

from .data import NAMES
from .utils import (
    BREAKDOWNS,
    DONE,
    EMPTY,
    ERROR,
    NO_CODE,
    NOT_DRAWN,
    RAN,
    WINNER_ONLY,
    IterCad,
    distances_of,
    grade_transcript,
    groups_of,
    has_run,
)

_KINDS = {"itercad-draw": "draw", "view2code": "draw", "itercad-edit": "edit", "edit": "edit"}
_FILE_NAME = re.compile(rf"results_(?P<model>.+)_(?P<task>{'|'.join(_KINDS)})_.*", re.IGNORECASE)
_API_ERROR = "api_error"
_STATUSES = (_API_ERROR, NO_CODE, DONE, ERROR, NOT_DRAWN, RAN)

log = logging.getLogger(__name__)


class IterCadFiles(OfficialFiles):
    @classmethod
    def read(cls, path: Path) -> list[Run]:
        files = files_at(path, "results_*.jsonl")
        return [_run(file, first) for file in files if (first := _first_result(file))]

    def write(self, runs: Sequence[Run], folder: Path) -> list[Path]:
        return [file for run in runs for file in _write(run, self.benchmark, folder)]


def _write(run: Run, benchmark: IterCad, folder: Path) -> list[Path]:
    """Write a run's official files, which hold only each sample's best attempt. Unscored samples go to `failed_`."""
    kind = benchmark.kind
    transcripts = [Transcript.from_json(record.response) for record in run.records]
    records = [
        record
        if record.scored
        else Record(record.sample, record.response, grade_transcript(transcript, benchmark.grid))
        for record, transcript in zip(run.records, transcripts, strict=True)
    ]
    ended = datetime.fromtimestamp(run.path.stat().st_mtime) if run.path else datetime.now()
    place = folder / f"results_{safe_name(run.model)}_unified"
    stem = f"{safe_name(run.model)}_{NAMES[kind]}_{ended:%Y%m%d_%H%M%S}"
    results, failed = [], []
    for record, transcript in zip(records, transcripts, strict=True):
        common = {"task_type": NAMES[kind], "uid": record.sample.id}
        if failure := record.grade.failure:
            failed.append({"status": "skip", **common, "reason": str(failure)})
        else:
            results.append(common | _result(record, transcript, kind, run.path) | {"timestamp": ended.isoformat()})
    written = [place / f"results_{stem}.jsonl", place / f"failed_{stem}.jsonl"]
    for file, rows in zip(written, (results, failed), strict=True):
        write_jsonl(file, rows)
    if results:
        written.append(place / f"metrics_{stem}.json")
        write_json(written[-1], metrics(records))
    return written


def metrics(records: Sequence[Record]) -> dict[str, Any]:
    graded, distances = scored(records), distances_of(records)
    total, failed = len(graded), len(graded) - len(distances)
    content = {
        "total_samples": total,
        "failed_samples": failed,
        "failed_rate": failed / total,
        "successful_samples": len(distances),
        "successful_rate": len(distances) / total,
        "auc_tr": mean_score(graded),
        **{f"auc_tr_{name}": value for name, value in graded[0].grade.details["grid"].items()},
        "avg_turns": mean(record.grade.details["turns"] for record in graded),
    }
    if distances:
        summaries = {"mean_cd": mean, "median_cd": statistics.median, "min_cd": min, "max_cd": max}
        content["successful_metrics"] = {name: summary(distances) for name, summary in summaries.items()}  # type: ignore[operator]
    return content


def _first_result(file: Path) -> Row | None:
    """A file's first row. None if the file is empty, or was not written by this evaluator."""
    if _FILE_NAME.fullmatch(file.name):
        return next(read_rows(file), None)  # A damaged file is reported, not passed over.
    return row if (row := first_row(file)) and "all_turns_data" in row else None


def _run(file: Path, first: Row) -> Run:
    named = _FILE_NAME.fullmatch(file.name)
    kind = _KINDS.get(first.text("task_type", named["task"] if named else "").lower())
    if kind is None:
        raise first.error(f"task_type must be {' or '.join(NAMES.values())}. Mend it")
    skipped = file.with_name(file.name.replace("results_", "failed_", 1))
    rows = [*read_rows(file, ["uid", "all_turns_data"]), *(read_rows(skipped) if named and skipped.exists() else ())]
    grid = cast(IterCad, catalog.task_named(f"itercad_{kind}").benchmark).grid
    records: dict[str, Record] = {}
    for row in rows:
        if (uid := row.text("uid")) in records:
            log.warning(
                "%s, %s: %s comes twice. As in the official evaluator, the first counts.", row.file, row.place, uid
            )
            continue
        transcript = _transcript(row)
        grade = grade_transcript(transcript, grid)
        records[uid] = Record(_sample(row), transcript.to_json(), grade, position=len(records))
    return Run(f"itercad_{kind}", named["model"] if named else file.stem, list(records.values()), path=file)


def _sample(row: Row) -> Sample:
    facts = {name: row.text(name, "") for name in ("qid", "source_file", "instruction")}
    facts["drawing"] = row.text("gt_view_path", "")
    drawing = row.path("gt_view_path") if facts["drawing"] else None
    picture = drawing.read_bytes if drawing and drawing.is_file() else None
    return Sample(row.text("uid"), facts["instruction"], picture=picture, groups=groups_of(row), facts=facts)


def _transcript(row: Row) -> Transcript:
    if row.text("status", "") == "skip":
        name, _, detail = row.text("reason", "").partition(": ")
        reason = next((each for each in Reason if each.value == name), None)
        return Transcript(failure=Unscored(reason, detail) if reason else Unscored(Reason.BAD_DATA, name))
    stored = row.get("all_turns_data")
    if not isinstance(stored, list) or not all(isinstance(turn, dict) for turn in stored):
        raise row.error("all_turns_data must be a list of turns. Restore the file")
    played = [_read_turn(Row(turn, row.file, f"{row.place}, turn {number}")) for number, turn in enumerate(stored)]
    return Transcript([Attempt(played, {WINNER_ONLY: True})])


def _read_turn(turn: Row) -> LoggedTurn:
    if (status := turn.text("status").lower()) not in _STATUSES:
        raise turn.error(f"status is {status[:40]!r}, but must be one of {', '.join(_STATUSES)}")
    facts: dict[str, Any] = {"status": EMPTY if status == _API_ERROR else status}
    if code := turn.text("code", ""):
        facts |= {"code": code, "message": "" if status == RAN else turn.text("exec_message", "")}
    if text := turn.text("chamfer_distance", ""):
        try:
            distance = float(text)
        except ValueError:
            raise turn.error(f"chamfer_distance is {text[:40]!r}, but must be a number") from None
        if 0 <= distance < math.inf:
            facts["chamfer"] = distance
    drawing = turn.text("generated_view_path", "")
    return LoggedTurn(turn.text("response", "", strip=False), facts, files={PICTURE: drawing} if drawing else {})


def _result(record: Record, transcript: Transcript, kind: str, log_file: Path | None) -> dict[str, Any]:
    sample, played = record.sample, transcript.attempts[record.grade.details["best_attempt"]].turns
    rows = [_turn_row(number, turn, transcript.find(turn, PICTURE, log_file)) for number, turn in enumerate(played)]
    result: dict[str, Any] = {
        "status": "success" if has_run([turn.facts for turn in played]) else "fail",
        "final_cd": next((row["chamfer_distance"] for row in reversed(rows) if "chamfer_distance" in row), -1.0),
        "turns": len(rows),
        "all_turns_data": rows,
    }
    if kind == "draw":
        drawings = [row["generated_view_path"] for row in rows if "generated_view_path" in row]
        own = {"qid": sample.facts["qid"], "gt_view_path": sample.facts["drawing"], "generated_view_paths": drawings}
        return result | own
    return result | {
        **{name: sample.facts[name] for name in ("source_file", "instruction")},
        **{name: _label(sample.groups.get(name, [])) for name in BREAKDOWNS},
        "last_valid_code": next((row["code"] for row in reversed(rows) if row.get("exec_success")), None),
    }


def _label(labels: Sequence[str]) -> str | Sequence[str]:
    return labels if len(labels) > 1 else "".join(labels)


def _turn_row(number: int, turn: LoggedTurn, drawing: Path | None) -> dict[str, Any]:
    facts = turn.facts
    if facts["status"] == EMPTY:
        return {"turn": number, "status": _API_ERROR, "error": "The reply was empty."}
    row = {"turn": number, "status": facts["status"], "response": turn.reply, "code": facts.get("code")}
    if "code" in facts:
        ran = has_run([facts])
        row |= {"exec_success": ran, "exec_message": "Success" if ran else facts["message"]}
    if drawing:
        row["generated_view_path"] = str(drawing)
    if "chamfer" in facts:  # Even if it could not be drawn, so that the official script scores it as we did.
        row |= {"status": RAN, "chamfer_distance": facts["chamfer"]}
    return row
