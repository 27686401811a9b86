"""Reading and checking CSVQA's table. The reader has not been run on real rows, so it checks every cell."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from judges.outcomes import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.data_rows import image_in
from lmms_tasks.core.hub import download_dataset
from lmms_tasks.core.odd_rows import docs_of
from lmms_tasks.core.parts import Data
from lmms_tasks.core.records import FAULT, Run, Sample
from lmms_tasks.core.wording.repositories import CSVQA
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.files.rows import read_rows

from .captions import captioner_of, read_captions
from .utils import DIFFICULTIES, LANGUAGES, LETTERS, OPEN, QUESTION_TYPES, SUBJECTS, Csvqa

COLUMNS = [
    *("id", "image", "answer", "question_type", "category", "difficulty"),
    *(f"{language}_{part}" for language in LANGUAGES for part in ("question", *LETTERS)),
]

ON_THE_HUB, REVISION = "Skywork/CSVQA", "901bcc149da7cb0fff37f1dbe9b09e83d1b37d45"
ON_GITHUB, BLOB_ID = "data/csvqa_data.tsv", "53facf1dfb3a049f4bde31c7d0c5e2c1d49a8657"

_SPELLINGS = {"medium": "middle", "mathematics": "Math", **{chinese: name for name, chinese in SUBJECTS.items()}}


class CsvqaData(Data):
    benchmark: Csvqa

    def read(self, path: Path) -> Sequence[Doc]:
        docs = read_exercises(path, strip=f"csvqa_{self.benchmark.language}_question" not in self.task.prompts.verbatim)
        if self.benchmark.shown != "caption":
            return docs
        if (file := self.benchmark.captions) is None:
            setting = self.task.options.variables["captions"]
            raise SetupError(f"{self.task.name} needs captions. Set {setting.name}. {setting.help}")
        captions, language = read_captions(file), self.benchmark.language

        def with_caption(doc: Doc) -> Doc:
            if texts := captions.get(doc["id"], {}).get(language):
                return {**doc, "caption": texts[0]}
            fault = f"{file} has no {language} caption for {doc['id']}. `lmms-tasks captions` fills the gaps."
            return {FAULT: fault, **doc, "caption": ""}

        return list(map(with_caption, docs))

    def download(self) -> Path:
        """Download the table from the hub or, failing that, from the official repository."""
        if CSVQA.holds(ON_GITHUB, BLOB_ID):
            return CSVQA.folder / ON_GITHUB
        try:
            return download_dataset(ON_THE_HUB, ["*csvqa_data.tsv"], REVISION)
        except SetupError as on_the_hub:
            try:
                return CSVQA.file(ON_GITHUB, BLOB_ID)
            except SetupError as on_github:
                raise SetupError(str(on_the_hub) if settings.OFFLINE.get() else f"{on_the_hub}\n{on_github}") from None

    def prepare(self, earlier: Run | None = None) -> dict[str, str]:
        file = self.benchmark.captions
        return {"captioner": captioner_of(file)} if file and self.benchmark.shown == "caption" and not earlier else {}

    def complete(self, sample: Sample) -> Sample:
        """The sample with its worked solution, which official files lack, if explanations are to be checked."""
        if not (self.benchmark.check_explanations and sample.facts.get("from_official_file")):
            return sample
        for doc in read_exercises(self.location):
            if doc["id"] == sample.id:
                return replace(sample, facts=self.task.sample({"caption": "", **doc}).facts)
        raise SetupError(
            f"{self.location} has no question {sample.id}. Set {self.setting.name} to the data that was used."
        )


def read_exercises(path: Path, *, strip: bool = True) -> Sequence[Doc]:
    """The docs in CSVQA's table. The file is read once for all twelve tasks."""
    file = find_file(path, "csvqa_data.tsv", "*.tsv", "*.csv", "*.parquet")
    return _read(file, file.stat().st_mtime_ns, file.stat().st_size, strip)


def read_labels(row: Row) -> dict[str, str]:
    return {
        "category": _one_of(row, "category", list(SUBJECTS)),
        "question_type": _one_of(row, "question_type", QUESTION_TYPES),
        "difficulty": _one_of(row, "difficulty", DIFFICULTIES),
        "image_type": row.text("image_type", ""),
    }


def read_answer(row: Row, question_type: str) -> str:
    answer = row.text("answer")
    if question_type == OPEN:
        return answer
    letters = re.sub(r"[\s,、;]", "", unicodedata.normalize("NFKC", answer)).upper()
    if not letters or set(letters) - set(LETTERS):
        row.reject(f"the answer to a multiple-choice question must be letters from A to D, not {answer[:40]!r}")
        return answer
    return "".join(sorted(set(letters)))


@lru_cache(maxsize=1)
def _read(file: Path, _modified: int, _size: int, strip: bool) -> list[Doc]:
    return docs_of(read_rows(file, COLUMNS, may_be_odd=True), lambda row, _: _cleaned(row, strip))


def _cleaned(row: Row, strip: bool) -> Doc:
    labels = read_labels(row)
    texts = {
        f"{language}_{part}": row.text(f"{language}_{part}", None if part == "question" else "", strip=strip)
        for language in LANGUAGES
        for part in ("question", *LETTERS, "explanation")
    }
    answer = read_answer(row, labels["question_type"])
    return {"id": row.text("id"), **texts, **labels, "answer": answer, "image": image_in(row)}


def _one_of(row: Row, column: str, labels: Sequence[str]) -> str:
    found = row.text(column)
    wanted = column_key(_SPELLINGS.get(found.lower(), found))
    for label in labels:
        if column_key(label) == wanted:
            return label
    row.reject(f"{column} is {found[:40]!r}, but {', '.join(labels[:-1])} or {labels[-1]} was expected")
    return found
