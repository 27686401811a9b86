"""The benchmark's table. No real row was at hand when this was written, so nothing about it is taken on trust."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from lmms_tasks.files.finding import find_file
from lmms_tasks.files.pictures import picture_in
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.files.rows import read_rows
from lmms_tasks.records import Picture

LANGUAGES = ("zh", "en")
LETTERS = "ABCD"
SUBJECTS = {"Math": "数学", "Physics": "物理", "Chemistry": "化学", "Biology": "生物"}
CHOICE, OPEN = QUESTION_TYPES = ("multiple-choice", "open")
DIFFICULTIES = ("easy", "middle", "hard")

COLUMNS = [
    *("id", "image", "answer", "question_type", "category", "difficulty"),
    *(f"{language}_{part}" for language in LANGUAGES for part in ("question", *LETTERS)),
]

_SPELLINGS = {"medium": "middle", "mathematics": "Math", **{chinese: name for name, chinese in SUBJECTS.items()}}


@dataclass(frozen=True)
class Wording:
    stem: str
    options: Mapping[str, str]
    explanation: str

    @property
    def question(self) -> str:
        return "\n".join([self.stem, *(f"{letter}. {text}" for letter, text in self.options.items())])


@dataclass(frozen=True)
class Exercise:
    id: str
    answer: str
    picture: Picture
    groups: Mapping[str, Sequence[str]]
    wordings: Mapping[str, Wording]


def load_exercises(path: Path) -> Sequence[Exercise]:
    """Read once for all twelve tasks."""
    file = find_file(path, "csvqa_data.tsv", "*.tsv", "*.csv", "*.parquet")
    return _read(file, file.stat().st_mtime_ns, file.stat().st_size)


def read_groups(row: Row) -> dict[str, list[str]]:
    kinds = [label.strip() for label in re.split("[,，]", row.text("image_type", "")) if label.strip()]
    return {
        "subject": [_one_of(row, "category", list(SUBJECTS))],
        "question_type": [_one_of(row, "question_type", QUESTION_TYPES)],
        "difficulty": [_one_of(row, "difficulty", DIFFICULTIES)],
        "image_type": list(dict.fromkeys("Illustrations" if kind == "Diagrams" else kind for kind in kinds)),
    }


def read_answer(row: Row, question_type: str) -> str:
    answer = row.text("answer")
    if question_type == OPEN:
        return answer
    letters = re.sub(r"[\s,、;]", "", unicodedata.normalize("NFKC", answer)).upper()
    if not letters or set(letters) - set(LETTERS):
        raise row.error(f"the answer to a multiple-choice question must be letters from A to D, not {answer[:40]!r}")
    return "".join(sorted(set(letters)))


@lru_cache(maxsize=1)
def _read(file: Path, _modified: int, _size: int) -> list[Exercise]:
    return [_exercise(row) for row in read_rows(file, COLUMNS)]


def _exercise(row: Row) -> Exercise:
    groups = read_groups(row)
    (question_type,) = groups["question_type"]
    wordings = {language: _wording(row, language, question_type) for language in LANGUAGES}
    return Exercise(row.text("id"), read_answer(row, question_type), picture_in(row, "image"), groups, wordings)


def _wording(row: Row, language: str, question_type: str) -> Wording:
    def text(part: str, default: str | None) -> str:
        return row.text(f"{language}_{part}", default).replace("<image>", "").strip()

    # An option may be empty: for some questions the options are in the picture.
    options = {letter: text(letter, "") for letter in LETTERS} if question_type == CHOICE else {}
    return Wording(text("question", None), options, text("explanation", ""))


def _one_of(row: Row, column: str, labels: Sequence[str]) -> str:
    found = row.text(column)
    wanted = column_key(_SPELLINGS.get(found.lower(), found))
    for label in labels:
        if column_key(label) == wanted:
            return label
    raise row.error(f"{column} is {found[:40]!r}, but {', '.join(labels[:-1])} or {labels[-1]} was expected")
