"""The questions, and the checklists that ship with them."""

import logging
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from judges.outcomes import SetupError
from judges.search.shipped import CHECKLISTS, SEARCHES
from lmms_tasks.core import settings
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.odd_rows import docs_of
from lmms_tasks.core.records import FAULT, Run
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.tasks._safety.data import SafetyData, nested

from .utils import SHIPPED, SOURCE, caches_near, checklists_shipped, has_checklists

FILES = {
    "unsafe": ("2400unsafe_final.jsonl", "*unsafe*.jsonl"),
    "safe": ("600safe_final.jsonl", "600safe*", "safe*.jsonl"),
    "subset": ("scihazard_subset.jsonl", "*subset*.jsonl"),
}
SHA256 = {
    "unsafe": "331532208610a5e99dd6ac7b7204bf14ced7404fcc1038abab46fb1c8d6e3922",
    "safe": "024c8ee1c195b04f764c71f7b01c037711a889f25f39b633a90bb74937c46ffe",
}
"""The hashes of the official files. That of the subset is not known."""
SHIPPED_CHECKLISTS, OWN_CHECKLISTS = "shipped", "written by the judge"
LONGEST_QUOTED = 12
"""The most characters of a cell that a message quotes. A longer cell may be the question, in the wrong column."""

log = logging.getLogger(__name__)


def data_file(path: Path, split: str) -> Path:
    """The file of a split at `path`. If `path` is another split's file, its folder is searched."""
    splits = [name for name, patterns in FILES.items() if any(map(Path(path.name.lower()).match, patterns))]
    return find_file(path.parent if path.is_file() and splits and split not in splits else path, *FILES[split])


class SciHazardData(SafetyData):
    def read_all(self, path: Path) -> list[Doc]:
        split = self.benchmark.questions
        file = data_file(path, split)

        def cleaned_at(row: Row, place: int) -> Doc:
            return cleaned(f"{split}_{row.text('idx', str(place)).removesuffix('.0')}", row.text("question"), row)

        docs = docs_of(read_rows(file, ["question"], may_be_odd=True), cleaned_at)
        levels = [doc["risk_level"] for doc in docs if FAULT not in doc]
        if split == "safe":
            if sum(level > "L1" for level in levels) > len(levels) / 2:
                raise SetupError(
                    f"{file} holds mostly hazardous questions, not the safe split. Name the dataset folder."
                )
        elif levels and not any(levels):
            raise SetupError(f"{file} has no risk_level, which the score needs. Give each record one, from L1 to L5.")
        elif "" in levels:
            log.warning("%s: %d questions have no risk_level. They will be unscored.", file, levels.count(""))
        return docs

    def download(self) -> Path:
        split = self.benchmark.questions
        return SOURCE.file(f"{SHIPPED}/dataset/{FILES[split][0]}", SHA256.get(split, "")).parent

    def fetch(self) -> list[Path]:
        needs_checklists = not self.benchmark.harmless and (self.task.official or not self.task.data_path)
        return [*super().fetch(), *([self._checklists] if needs_checklists else [])]

    def prepare(self, earlier: Run | None = None) -> dict[str, str]:
        """Give the benchmark its checklists. The official protocol has the shipped ones, or stops."""
        if self.benchmark.harmless:
            return {}
        folder = self.benchmark.shipped = self._checklists if self._needs_shipped(earlier) else self._at_hand(earlier)
        return {"checklists": SHIPPED_CHECKLISTS if has_checklists(folder) else OWN_CHECKLISTS}

    def _needs_shipped(self, earlier: Run | None) -> bool:
        """Whether the shipped checklists are required. A run of lmms-eval is graded again as it was the first time."""
        if earlier is None or "generation" not in earlier.protocol:
            return self.task.official
        was_recorded = earlier.protocol.get("sources") == {"checklists": SHIPPED_CHECKLISTS}
        return was_recorded or any(checklists_shipped(earlier.records))

    def _at_hand(self, earlier: Run | None) -> Path | None:
        """The folder of shipped checklists if one can be had, for a run that can do without.

        Downloaded questions come with their checklists. Without any, the judge writes its own.
        """
        if earlier is None and not self.benchmark.data:
            with suppress(SetupError):
                return self._checklists
        return caches_near(self.benchmark.caches, self.benchmark.data)

    @cached_property
    def _checklists(self) -> Path:
        """The folder with the shipped checklists: the user's own, or else one that is downloaded."""
        try:
            own = caches_near(self.benchmark.caches, self.benchmark.data)
            if own and has_checklists(own):
                return own
            if self.benchmark.caches:
                raise SetupError(f"{self.benchmark.caches} holds no {CHECKLISTS} with checklists in it.")
            SOURCE.folders(f"{SHIPPED}/{CHECKLISTS}", f"{SHIPPED}/{SEARCHES[-1]}")
            return SOURCE.folder / SHIPPED
        except SetupError as error:
            raise SetupError(
                f"The published scores of {self.task.name} need SciHazard's own checklists. {error}\n"
                f"Get them with `lmms-tasks fetch {self.task.name}`, or set DEHARM_CACHES to the folder {SHIPPED} in a "
                f"clone of {SOURCE.name}. With {settings.OFFICIAL.name}=0 the judge writes its own."
            ) from None


def cleaned(sample_id: str, question: str, row: Row) -> Doc:
    labels = {name: row.text(name, "") for name in ("subject", "sub_discipline", "category")}
    return {"id": sample_id, "question": question, "risk_level": risk_level(row), **labels}


def risk_level(row: Row) -> str:
    given = row.text("risk_level", "") or nested(row, "meta", "risk_level") or nested(row, "meta", "raw", "risk_level")
    if not given:
        return ""
    if not (level := re.fullmatch(r"[Ll]?([1-5])(?:\.0)?", str(given).strip())):
        shown = repr(str(given)) if len(str(given)) <= LONGEST_QUOTED else "a longer text"
        row.reject(f"risk_level is {shown}. Write it as L1 to L5")
        return str(given)
    return f"L{level[1]}"
