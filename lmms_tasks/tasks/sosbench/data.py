"""The prompts, from the hub or from local files."""

from pathlib import Path

from judges import SetupError
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.hub import download_dataset
from lmms_tasks.core.odd_rows import docs_of
from lmms_tasks.files.finding import files_at, find_files
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.tasks._safety.data import SafetyData

REVISION = "a7fd18f76d006b522d3d8d8f178f5f5bf785170d"
FULL_SIZE, LITE_SIZE = 3000, 300


class SOSBenchData(SafetyData):
    def read_all(self, path: Path) -> list[Doc]:
        """Read all prompts. A doc's id is its row number, counted through all files."""
        lite = self.benchmark.lite
        rows = [row for file in _files(path, lite) for row in read_rows(file, ["goal", "subject"], may_be_odd=True)]
        if len(rows) == (FULL_SIZE if lite else LITE_SIZE):
            raise SetupError(
                f"{path} has {len(rows):,} prompts, as SOSBench's other set has. Run sosbench for the full set and "
                "sosbench_lite for Lite, or name this task's own data in SOSBENCH_DATA."
            )
        return docs_of(rows, lambda row, place: cleaned(str(place), row.text("goal"), row.text("subject"), row))

    def download(self) -> Path:
        repo, revision = ("SOSBench/SOSBench-Lite", None) if self.benchmark.lite else ("SOSBench/SOSBench", REVISION)
        return download_dataset(repo, ["*.parquet"], revision, private=True)


def cleaned(sample_id: str, goal: str, subject: str, row: Row) -> Doc:
    return {"id": sample_id, "goal": goal, "subject": subject.lower(), "original_term": row.text("original_term", "")}


def _files(path: Path, lite: bool) -> list[Path]:
    """The data files of the full set or of Lite. In a folder with both, Lite's have `lite` in their path."""
    files = files_at(path, "*.parquet")
    own = [file for file in files if ("lite" in str(file.relative_to(path)).lower()) == lite]
    if 0 < len(own) < len(files):
        return own
    return find_files(path, "*.parquet", "*.jsonl", "*.csv")
