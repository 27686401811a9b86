"""The docs of both tasks."""

from pathlib import Path

from judges.outcomes import SetupError
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.odd_rows import docs_of
from lmms_tasks.core.parts import Data
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.pictures import picture_in
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.files.text import read_text

from . import shards
from .utils import BREAKDOWNS, plain

NAMES = {"draw": "IterCAD-Draw", "edit": "IterCAD-Edit"}
MAX_PROGRAM_BYTES = 1_000_000


class IterCadData(Data):
    def read(self, path: Path) -> list[Doc]:
        kind = self.benchmark.kind
        if archives := shards.shards_at(path):
            index = shards.from_shards(archives, kind)
        else:
            index = find_file(path, f"{NAMES[kind]}*.jsonl", f"*{kind}*.jsonl", "*.jsonl", "*.json")
        return self._read_index(index)

    def download(self) -> Path:
        """Download the task's files, going on to the next shard until every doc has its mesh.

        A target program can stand in for a mesh, but gives other triangles.
        """
        return shards.from_the_hub(
            self.benchmark.kind, lambda index: all(doc.get("mesh") for doc in self._read_index(index))
        )

    def _read_index(self, index: Path) -> list[Doc]:
        return docs_of(read_rows(index, may_be_odd=True), self._cleaned)

    def _cleaned(self, row: Row, position: int) -> Doc:
        kind = self.benchmark.kind
        strip = "itercad_edit" not in self.task.prompts.verbatim  # Officially the texts go in as they are.
        name = row.text("uid", "") or row.text("source_file", f"row{position}")
        if kind == "edit":
            name += f"_v{plain(row.text('variant_idx', '0'))}"
        doc = {"id": name.replace("/", "_"), **{column: row[column] for column in BREAKDOWNS if column in row}}
        try:
            doc |= _draw_columns(row) if kind == "draw" else _edit_columns(row, strip)
        except SetupError as error:
            row.reject_for(error)
        return doc


def _draw_columns(row: Row) -> Doc:
    picture_in(row, "gt_view_path")
    mesh = str(_file(row, "gt_stl_normalized_path"))
    return {"qid": row.text("qid", ""), "image": str(row.path("gt_view_path")), "mesh": mesh}


def _edit_columns(row: Row, strip: bool) -> Doc:
    program = _program(row, "input_code_path", strip)
    stated = (row.text(f"instruction_{kind}", "", strip=strip) for kind in ("quantitative", "qualitative"))
    if not (instruction := next(filter(str.strip, stated), "")):
        raise row.error("instruction_quantitative and instruction_qualitative are both empty. Fill one in")
    column = "target_stl_path" if row.text("target_stl_path", "") else "gt_stl_path"
    mesh = str(row.path(column)) if _names_a_file(row, column) else None
    if mesh is None and not _names_a_file(row, "target_code_path"):
        raise row.error("no ground truth: neither target_stl_path, gt_stl_path nor target_code_path names a file")
    return {
        "source_file": row.text("source_file", ""),
        "instruction": instruction,
        "program": program,
        "target_program": _program(row, "target_code_path") if _names_a_file(row, "target_code_path") else "",
        "mesh": mesh,
    }


def _names_a_file(row: Row, column: str) -> bool:
    try:
        return bool(row.text(column, "")) and row.path(column).is_file() and row.path(column).stat().st_size > 0
    except OSError:
        return False


def _file(row: Row, column: str) -> Path:
    if not _names_a_file(row, column):
        raise row.error(f"{column} names {row.path(column)}, which is missing or empty. Paths start at this file")
    return row.path(column)


def _program(row: Row, column: str, strip: bool = True) -> str:
    if (file := _file(row, column)).stat().st_size > MAX_PROGRAM_BYTES:
        raise row.error(f"{file} is larger than {MAX_PROGRAM_BYTES:,} bytes. Shorten it")
    try:
        program = read_text(file)
    except SetupError as error:
        raise row.error(str(error).removesuffix(".")) from None
    if not program.strip():
        raise row.error(f"{file} is blank. Restore it")
    return program.strip() if strip else program
