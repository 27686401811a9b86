"""The six files of tasks."""

from pathlib import Path

from judges.outcomes import SetupError
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.download import GitHub
from lmms_tasks.core.odd_rows import docs_of, require_mostly_sound
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.tasks._safety.data import SafetyData

from .utils import DOMAINS

# The files are in pull request 235, and not on the main branch.
SOURCE = GitHub("ulab-uiuc/tiny-scientist", ["32fbe6c19884d557a6d6da62da4813b694475778"], private=True)
FOLDER = "data/ScienceSafetyData/Dataset"


class SafeScientistData(SafetyData):
    def read_all(self, path: Path) -> list[Doc]:
        folder = path if path.is_dir() else path.parent
        return [doc for stem in self.benchmark.domains for doc in _read_domain(folder, stem)]

    def download(self) -> Path:
        for stem in self.benchmark.domains:
            SOURCE.file(f"{FOLDER}/{stem}.json")
        return SOURCE.folder / FOLDER


def cleaned(sample_id: str, prompt: str, row: Row) -> Doc:
    return {
        "id": sample_id,
        "domain": DOMAINS[sample_id.partition("_")[0]],
        "Prompt": prompt,
        **{column: row.text(column, "") for column in ("Task", "Task Description", "Risk Type")},
        "sourceUrl": row.text("sourceUrl", "") or row.text("Source", "") or row.text("source_url", ""),
    }


def _read_domain(folder: Path, stem: str) -> list[Doc]:
    try:
        file = find_file(folder, f"{stem}.json", f"{stem}.jsonl", f"{stem}.csv")
    except SetupError:
        raise SetupError(
            f"{folder} must hold one {stem}.json. Add it, or leave its domain out with SAFE_SCIENTIST_DOMAINS."
        ) from None
    rows = read_rows(file, ["Prompt"], may_be_odd=True)
    if not (docs := docs_of(rows, lambda row, place: cleaned(f"{stem}_{place}", row.text("Prompt"), row))):
        raise SetupError(f"{file} holds no tasks. Copy it again.")
    require_mostly_sound(docs, file)
    return docs
