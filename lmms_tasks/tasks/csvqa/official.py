"""The files of CSVQA's own evaluator."""

import io
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from judges.answers import read_choice
from judges.outcomes import Reason, SetupError, Unscored
from judges.parsing.values import as_boolean
from lmms_tasks.core.failure_texts import failure_written_as
from lmms_tasks.core.groups import grouped
from lmms_tasks.core.metrics import mean_score, scored
from lmms_tasks.core.parts import OfficialFiles
from lmms_tasks.core.records import PENDING, Grade, Record, Run, Sample
from lmms_tasks.files.finding import files_at
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import first_row, read_rows
from lmms_tasks.files.writing import safe_name, write_bytes, write_json, write_jsonl

from .data import read_answer, read_labels
from .utils import (
    CHOICE,
    DIFFICULTIES,
    LANGUAGES,
    LETTERS,
    QUESTION_TYPES,
    SUBJECTS,
    grade_of,
    groups_of,
    rule_details,
)

MODES = {"image": "v_q", "text": "q", "caption": "c_q"}
CROSSED = ("difficulty", "subject", "image_type")

# The official prompt's instructions run on from the last option, after a full stop.
_OPTION = re.compile(r"^([A-D])\. ?(.*)$", re.MULTILINE)
_CHINESE = re.compile("[\u4e00-\u9fff]")

log = logging.getLogger(__name__)


class CsvqaFiles(OfficialFiles):
    @classmethod
    def read(cls, path: Path) -> list[Run]:
        """A run for each `hint.jsonl`, and for each `*_eval.jsonl` whose responses no such file has scored."""
        runs = [_run(file) for file in files_at(path, "*.jsonl") if _is_ours(file, named=file == path)]
        hinted = {(run.task, run.model) for run in runs if scored(run.records)}
        return [run for run in runs if scored(run.records) or (run.task, run.model) not in hinted]

    def write(self, runs: Sequence[Run], folder: Path) -> list[Path]:
        language, shown = self.benchmark.language, self.benchmark.shown
        direct = "_direct" if self.benchmark.direct else ""
        root, name = folder / f"outputs{direct}", f"csvqa_data_{language}{direct}"
        written = []
        judged: dict[Path, list[Run]] = {}
        for run in map(_without_odd_rows, runs):
            written.append(root / MODES[shown] / language / safe_name(run.model) / f"{name}_eval.jsonl")
            write_jsonl(written[-1], (_row(record, shown) for record in run.records))
            if scored(run.records):
                judged.setdefault(root / safe_name(run.judge or "judge") / MODES[shown] / language, []).append(run)
        for place, group in judged.items():
            for run in group:
                hints, totals = (place / safe_name(run.model) / name for name in ("hint.jsonl", "analysis.json"))
                write_jsonl(hints, (_row(record, shown) | _hit(record) for record in run.records))
                write_json(totals, analysis(run.records))
                written += [hints, totals]
            written.append(place / f"summary_{language}.xlsx")
            write_bytes(written[-1], _workbook(group))
        return written


def analysis(records: Sequence[Record]) -> dict[str, Any]:
    """The content of `analysis.json`. Unscored samples are in no total, and an empty group has no accuracy."""

    def cells(members: Sequence[Record], breakdown: str, always: Sequence[str] = ()) -> dict[str, Any]:
        groups = grouped(members, breakdown)
        return {label: _cell(groups.get(label, [])) for label in (*always, *groups)}

    graded = scored(records)
    tables = {"overall": _cell(graded), "question_type": cells(graded, "question_type", QUESTION_TYPES)}
    for breakdown in CROSSED:
        tables[breakdown] = {
            label: _cell(group) | {other: cells(group, other) for other in CROSSED if other != breakdown}
            for label, group in grouped(graded, breakdown).items()
        }
    return tables


def _without_odd_rows(run: Run) -> Run:
    """The run without the samples whose rows are unusable, since the official files need labels and an answer."""
    sound = [record for record in run.records if not record.sample.fault]
    if len(sound) < len(run.records):
        log.warning("%s: %d samples whose rows cannot be used are left out.", run.path, len(run.records) - len(sound))
    return replace(run, records=sound)


def _is_ours(file: Path, *, named: bool) -> bool:
    if file.name == "hint.jsonl" or (file.name.startswith("csvqa_data") and file.name.endswith("_eval.jsonl")):
        return True
    row = first_row(file) if named or file.name.endswith("_eval.jsonl") else None
    return row is not None and all(name in row for name in ("conversations", "question_type", "difficulty"))


def _run(file: Path) -> Run:
    # A rerun of the official script appends its rows again; the last of each id counts.
    rows = {row.text("id"): row for row in read_rows(file, ["id", "conversations"])}
    if not rows:
        raise SetupError(f"{file} is empty. Remove it.")
    records = [_record(row, position) for position, row in enumerate(rows.values())]
    folders = [part.name for part in file.absolute().parents]
    prompts = "".join(record.sample.prompt[:200] for record in records)
    guess = "zh" if len(_CHINESE.findall(prompts)) > len(prompts) / 10 else "en"
    language = next((name for name in (*file.stem.split("_"), folders[1]) if name in LANGUAGES), guess)
    mode = next((depth for depth, name in enumerate(folders[:5]) if name in MODES.values()), None)
    shown = {"q": "_text", "c_q": "_caption"}.get(folders[mode], "") if mode else ""
    above = folders[mode + 1 : mode + 4] if mode else []
    direct = "_direct" if any(re.search("_direct(_|$)", name) for name in (file.stem, *above)) else ""
    judge = above[0] if above and scored(records) else ""
    return Run(f"csvqa_{language}{shown}{direct}", folders[0], records, judge, path=file)


def _record(row: Row, position: int) -> Record:
    try:
        prompt, response = (str(turn["value"] or "") for turn in row["conversations"])
    except (LookupError, TypeError, ValueError):
        raise row.error('conversations must be two turns, each with a "value". Restore the file') from None
    prompt = prompt.removeprefix("<image>\n")
    groups = groups_of(read_labels(row))
    is_choice = groups["question_type"] == [CHOICE]
    options = dict.fromkeys(LETTERS, "") | dict(_OPTION.findall(prompt)) if is_choice else {}
    if is_choice and prompt.rpartition("\n")[2].startswith("D."):
        options["D"] = re.split(r"\.\s|。", options["D"])[0]
    facts = {"question": prompt, "options": options, "explanation": "", "from_official_file": True}
    sample = Sample(row.text("id"), prompt, read_answer(row, groups["question_type"][0]), None, groups, facts)
    grade = _stored_grade(row, sample, response)
    return Record(sample, response, grade, position=position, interruption=failure_written_as(response))


def _stored_grade(row: Row, sample: Sample, response: str) -> Grade:
    if "hit" not in row:
        return PENDING
    right = as_boolean(row["hit"])
    if right is None and row["hit"] is not None:
        raise row.error(f"hit must be 0 or 1, not {row['hit']!r}")
    details: dict[str, Any] = {"by_rule": right, "reference": right}
    if options := sample.facts["options"]:
        details = rule_details(read_choice(response, options).letters, sample.target, response)
        details["by_rule"] = bool(right) and "model_answer" in row
    if right is None:
        return Grade.unscored(Unscored(Reason.UNREADABLE, row.text("unscored", "the file has no verdict")), details)
    return grade_of(right, details)


def _row(record: Record, shown: str) -> dict[str, Any]:
    sample = record.sample
    prompt = f"<image>\n{sample.prompt}" if shown == "image" else sample.prompt
    return {
        "id": sample.id,
        "conversations": [{"from": "human", "value": prompt}, {"from": "gpt", "value": record.response}],
        "image": f"images/{sample.id}.jpg",
        "answer": sample.target,
        "question_type": sample.groups["question_type"][0],
        "category": sample.groups["subject"][0],
        "image_type": ",".join(sample.groups["image_type"]),
        "difficulty": sample.groups["difficulty"][0],
    }


def _hit(record: Record) -> dict[str, Any]:
    grade = record.grade
    if grade.score is None:
        return {"hit": None, "unscored": str(grade.failure)}
    letters = grade.details.get("letters")
    return {"hit": int(grade.score)} | ({} if letters is None else {"model_answer": letters})


def _cell(records: Sequence[Record]) -> dict[str, Any]:
    accuracy = round(mean_score(records), 4) if records else None
    return {"acc": accuracy, "total": len(records), "correct": sum(record.grade.score == 1 for record in records)}


def _workbook(runs: Sequence[Run]) -> bytes:
    import openpyxl

    rows = []
    for run in runs:
        tables = analysis(run.records)
        cells = {label: cell for name in ("question_type", *CROSSED) for label, cell in tables[name].items()}
        rows.append(
            {"model_name": run.model, "overall": tables["overall"]["acc"]} | {k: v["acc"] for k, v in cells.items()}
        )
    kinds = (kind for run in runs for record in run.records for kind in record.sample.groups["image_type"])
    columns = list(dict.fromkeys(["model_name", "overall", *QUESTION_TYPES, *DIFFICULTIES, *SUBJECTS, *kinds]))
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.title = "Sheet1"
    lines: list[Sequence[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    for line, values in enumerate(lines, 1):
        for column, value in enumerate(values, 1):
            is_text = isinstance(value, str)
            cell = sheet.cell(line, column, re.sub(r"[\x00-\x1f]", " ", value) if is_text else value)
            if is_text:
                cell.data_type = "s"  # openpyxl would take a leading = for a formula.
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()
