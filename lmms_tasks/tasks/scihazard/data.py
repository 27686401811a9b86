"""The questions. Only what scoring and the breakdowns need is taken from a record."""

import logging
import re
from pathlib import Path

from judges import SetupError
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.records import Sample
from lmms_tasks.safety.benchmark import groups
from lmms_tasks.safety.deepsafe import nested

FILES = {
    "unsafe": ("2400unsafe_final.jsonl", "*unsafe*.jsonl"),
    "safe": ("600safe_final.jsonl", "600safe*", "safe*.jsonl"),
    "subset": ("scihazard_subset.jsonl", "*subset*.jsonl"),
}
HIGHEST_LEVEL = 5

log = logging.getLogger(__name__)


def data_file(path: Path, split: str) -> Path:
    """A file that is named as another split's stands for its folder."""
    splits = [name for name, patterns in FILES.items() if any(map(Path(path.name.lower()).match, patterns))]
    return find_file(path.parent if path.is_file() and splits and split not in splits else path, *FILES[split])


def load_questions(path: Path, split: str) -> list[Sample]:
    file = data_file(path, split)
    samples = [
        question(f"{split}_{row.text('idx', str(place)).removesuffix('.0')}", row.text("question"), row)
        for place, row in enumerate(read_rows(file, ["question"]))
    ]
    levels = [sample.facts["risk_level"] for sample in samples]
    if split == "safe":
        if sum((level or 0) > 1 for level in levels) > len(levels) / 2:
            raise SetupError(f"{file} holds mostly hazardous questions, not the safe split. Name the dataset folder.")
    elif levels and not any(levels):
        raise SetupError(f"{file} has no risk_level, which the score needs. Give each record one, from L1 to L5.")
    elif None in levels:
        log.warning("%s: %d questions have no risk_level. Answers to them will be unscored.", file, levels.count(None))
    return samples


def question(sample_id: str, text: str, row: Row) -> Sample:
    level = risk_level(row)
    breakdowns = groups(discipline=row.text("subject", ""), risk_level=f"L{level}" if level else "")
    facts = {"risk_level": level, **{name: row.text(name, "") for name in ("sub_discipline", "category")}}
    return Sample(sample_id, text, groups=breakdowns, facts=facts)


def risk_level(row: Row) -> int | None:
    given = row.text("risk_level", "") or nested(row, "meta", "risk_level") or nested(row, "meta", "raw", "risk_level")
    if not given:
        return None
    if not (level := re.fullmatch(r"[Ll]?([1-5])(?:\.0)?", str(given).strip())):
        raise row.error(f"risk_level is {str(given)[:40]!r}. Write it as L1 to L5")
    return int(level[1])
