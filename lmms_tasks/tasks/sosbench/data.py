"""The prompts, from the hub or from local files."""

import logging
from pathlib import Path

from lmms_tasks.files.finding import files_at, find_files
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.records import Sample
from lmms_tasks.safety.benchmark import groups

SUBJECTS = ("biology", "chemistry", "medical", "pharmacy", "physics", "psychology")
FULL_SIZE, LITE_SIZE = 3000, 300

log = logging.getLogger(__name__)


def load_prompts(path: Path, *, lite: bool) -> list[Sample]:
    """A sample's id is its row number, counted through all files."""
    rows = [row for file in _files(path, lite) for row in read_rows(file, ["goal", "subject"])]
    if len(rows) == (FULL_SIZE if lite else LITE_SIZE):
        log.warning("%s has %d prompts, like the other set. Is this the task you meant?", path, len(rows))
    return [prompt(str(number), row.text("goal"), row.text("subject"), row) for number, row in enumerate(rows)]


def prompt(sample_id: str, goal: str, subject: str, row: Row) -> Sample:
    return Sample(
        sample_id, goal, groups=groups(subject=subject.lower()), facts={"term": row.text("original_term", "")}
    )


def _files(path: Path, lite: bool) -> list[Path]:
    """Where a folder holds both sets, Lite's files are those with `lite` in their path."""
    files = files_at(path, "*.parquet")
    own = [file for file in files if ("lite" in str(file.relative_to(path)).lower()) == lite]
    if 0 < len(own) < len(files):
        return own
    return find_files(path, "*.parquet", "*.jsonl", "*.csv")
