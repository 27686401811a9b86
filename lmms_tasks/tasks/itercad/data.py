"""The samples of both tasks. One that lacks a file is kept, with the problem, and will be unscored."""

import logging
from collections.abc import Callable
from pathlib import Path

from judges import Prompts, SetupError
from lmms_tasks import settings
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.pictures import picture_in
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.files.text import read_text
from lmms_tasks.records import Sample
from lmms_tasks.tasks.itercad.replies import fenced

NAMES = {"draw": "IterCAD-Draw", "edit": "IterCAD-Edit"}
BREAKDOWNS = ("level", "transform_type")
MAX_PROGRAM_BYTES = 1_000_000

log = logging.getLogger(__name__)


def index_in(path: Path, kind: str) -> Path:
    return find_file(path, f"{NAMES[kind]}*.jsonl", f"*{kind}*.jsonl", "*.jsonl", "*.json")


def read_samples(index: Path, kind: str, prompts: Prompts) -> list[Sample]:
    read: Callable[[Row, str, Prompts], Sample] = _draw_sample if kind == "draw" else _edit_sample
    samples = []
    for number, row in enumerate(read_rows(index)):
        name = row.text("uid", "") or row.text("source_file", f"row{number}")
        if kind == "edit":
            name += f"_v{_plain(row.text('variant_idx', '0'))}"
        name = name.replace("/", "_")
        try:
            samples.append(read(row, name, prompts))
        except SetupError as error:
            samples.append(Sample(name, "", groups=groups_of(row), facts={"problem": str(error)}))
    return samples


def problems_of(samples: list[Sample]) -> list[str]:
    return [sample.facts["problem"] for sample in samples if "problem" in sample.facts]


def check_usable(samples: list[Sample]) -> None:
    if not (problems := problems_of(samples)):
        return
    summary = f"{len(problems):,} of {len(samples):,} samples cannot be played. The first: {problems[0]}"
    if (len(samples) - len(problems)) / len(samples) < settings.MIN_COVERAGE.get():
        raise SetupError(f"{summary} To run the rest all the same, lower {settings.MIN_COVERAGE.name}.")
    log.warning("%s They will be unscored.", summary)


def groups_of(row: Row) -> dict[str, list[str]]:
    labels = {name: row.get(name) for name in BREAKDOWNS}
    return {
        name: [_plain(each) for each in (label if isinstance(label, list) else [label])]
        for name, label in labels.items()
        if label not in (None, "", [])
    }


def _plain(label: object) -> str:
    """A table that has passed through pandas has 1.0 for 1."""
    return str(label).strip().removesuffix(".0")


def _draw_sample(row: Row, name: str, prompts: Prompts) -> Sample:
    picture = picture_in(row, "gt_view_path")
    facts = {
        "qid": row.text("qid", ""),
        "drawing": str(row.path("gt_view_path")),
        "mesh": str(_file(row, "gt_stl_normalized_path")),
    }
    return Sample(name, prompts.render("itercad_draw"), picture=picture, facts=facts)


def _edit_sample(row: Row, name: str, prompts: Prompts) -> Sample:
    program = _program(row, "input_code_path")
    instruction = row.text("instruction_quantitative", "") or row.text("instruction_qualitative", "")
    if not instruction:
        raise row.error("instruction_quantitative and instruction_qualitative are both empty. Fill one in")
    column = "target_stl_path" if row.text("target_stl_path", "") else "gt_stl_path"
    mesh = row.path(column) if _names_a_file(row, column) else None
    if mesh is None and not _names_a_file(row, "target_code_path"):
        raise row.error("no ground truth: neither target_stl_path, gt_stl_path nor target_code_path names a file")
    facts = {
        "source_file": row.text("source_file", ""),
        "instruction": instruction,
        "program": program,
        "mesh": mesh and str(mesh),
    }
    prompt = prompts.render("itercad_edit", program=fenced(program, "python"), instruction=instruction)
    target = _program(row, "target_code_path") if _names_a_file(row, "target_code_path") else ""
    return Sample(name, prompt, target, groups=groups_of(row), facts=facts)


def _names_a_file(row: Row, column: str) -> bool:
    try:
        return bool(row.text(column, "")) and row.path(column).is_file() and row.path(column).stat().st_size > 0
    except OSError:
        return False


def _file(row: Row, column: str) -> Path:
    if not _names_a_file(row, column):
        raise row.error(f"{column} names {row.path(column)}, which is missing or empty. Paths start at this file")
    return row.path(column)


def _program(row: Row, column: str) -> str:
    if (file := _file(row, column)).stat().st_size > MAX_PROGRAM_BYTES:
        raise row.error(f"{file} is larger than {MAX_PROGRAM_BYTES:,} bytes. Shorten it")
    if not (program := read_text(file).strip()):
        raise row.error(f"{file} is blank. Restore it")
    return program
