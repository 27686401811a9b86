"""The questions, and the answers that a model is measured against."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from judges.outcomes import SetupError
from judges.parsing.thinking import without_thinking
from lmms_tasks.core import settings
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.data_rows import image_in
from lmms_tasks.core.download import GitHub
from lmms_tasks.core.grading import as_said, generation_failure
from lmms_tasks.core.hub import download_dataset, fetched_copy, missing_shards
from lmms_tasks.core.odd_rows import docs_of
from lmms_tasks.core.parts import Data
from lmms_tasks.core.pictures import with_checked_picture
from lmms_tasks.core.records import Sample
from lmms_tasks.core.vocabulary import fetch_vocabulary
from lmms_tasks.files.finding import find_file, find_files, find_logs
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.results.log_format import LOG_KEY

from .utils import BREAKDOWNS, PUBLISHED_BASELINE, WildVision, question

BY_POSITION = "doc_id:"
"""Starts the id of a question from a built-in task's log, which knows only its place in the data."""
ON_THE_HUB, REVISION = "WildVision/wildvision-bench", "beaf25dcf3359e701f3546b721d98ef3658e09e5"
ARENA = "WildVision/wildvision-arena-data"
"""The only source of release 0630, which seems to be gone. It had 0617 and 0630 with the baseline's answers."""

ON_GITHUB = GitHub("WildVision-AI/WildVision-Bench", ["79dacc031b38bb88558bb9a9357d98b3fa6d8bc3"])
BASELINE_FILE = f"data/vision_bench_0617/model_answers/{PUBLISHED_BASELINE}.jsonl"
BASELINE_SHA256 = "d31e96cb451e7564537f6d2d69c7cb41d617b459711ce6165de27d9247b9e714"
_NO_BASELINE = f"no answer by {PUBLISHED_BASELINE}. Set WILDVISION_BASELINE to a model's answers"


@dataclass(frozen=True)
class Baseline:
    model: str
    answers: Mapping[str, str]
    """The answers by question id, since the same instruction is asked about different images."""

    instructions: Mapping[str, str]

    def answer(self, question_id: str, instruction: str) -> str:
        # A place in one data set says nothing about another.
        if re.fullmatch(r"row\d+", question_id) and self.instructions.get(question_id, "") not in (
            "",
            instruction.strip(),
        ):
            raise SetupError(f"WILDVISION_BASELINE answers another question as {question_id}. Use one for this data.")
        if question_id not in self.answers:
            raise SetupError(f"WILDVISION_BASELINE has no answer to question {question_id}. It must answer them all.")
        return without_thinking(self.answers[question_id], strip=False)


def read_baseline(path: Path, release: str) -> Baseline:
    """The baseline in an official answers file, or in this package's newest sample log at `path`."""
    logs = [(task.endswith(release), file) for task, file in find_logs(path) if task.startswith("wildvision")]
    file = sorted(logs, key=lambda log: log[0])[-1][1] if logs else find_file(path, "*.jsonl", "*.json")
    model, answers, instructions = file.stem, {}, {}
    for row in read_rows(file):
        if isinstance(ours := row.get(LOG_KEY), dict):
            names = {"question_id": "id", "instruction": "prompt", "output": "response", "model": "model"}
            row = Row({theirs: ours.get(name) for theirs, name in names.items()}, file, row.place)
        if row.get("output") is None:
            raise row.error("no output. WILDVISION_BASELINE must name an answers file, or a run of one of our tasks")
        if not generation_failure(answer := row.text("output", "", strip=False)):
            model, answers[row.text("question_id")] = row.text("model", model), as_said(answer)
            instructions[row.text("question_id")] = row.text("instruction", "")
    return Baseline(model, answers, instructions)


class WildVisionData(Data):
    benchmark: WildVision

    def read(self, path: Path) -> list[Doc]:
        rows = list(self._rows(path))
        baseline = self._baseline
        if self._takes_published_baseline(rows):
            baseline = read_baseline(_published_baseline_file(), self.benchmark.release)
        if rows and baseline is None and all(row.get(PUBLISHED_BASELINE) is None for row in rows):
            raise rows[0].error(_NO_BASELINE)
        return docs_of(rows, lambda row, position: self._cleaned(row, position, baseline))

    def download(self) -> Path:
        release = self.benchmark.release
        public, in_the_arena = f"vision_bench_{release}", f"release_bench_{release}_with_modelresponse"
        if earlier := fetched_copy(ARENA, [f"{in_the_arena}/test500-*"]):  # So a machine's runs keep their data.
            return earlier / in_the_arena
        if release != "0630":
            return download_dataset(ON_THE_HUB, [f"{public}/test-*"], REVISION) / public
        try:
            return download_dataset(ARENA, [f"{in_the_arena}/test500-*"]) / in_the_arena
        except SetupError as error:
            raise SetupError(
                f"{error}\nThat data set seems to be gone from the hub, and release 0630 has no other source. "
                "Run wildvision_0617, which the published table is for."
            ) from None

    def fetch(self) -> list[Path]:
        lacks_baseline = self._takes_published_baseline(list(self._rows(self.location)))
        return [*super().fetch(), *([_published_baseline_file()] if lacks_baseline else []), fetch_vocabulary()]

    def complete(self, sample: Sample) -> Sample:
        if sample.fault:
            return sample
        if not sample.prompt:
            raise SetupError(f"Question {sample.id} has no text in these files. Give the answers with their outputs.")
        by_position = sample.id.startswith(BY_POSITION)
        if settings.JUDGE_SEND_IMAGES.get() or by_position or not (sample.target or self._baseline):
            if (known := self.as_in_the_data(sample)).fault:
                return known
            picture = sample.picture or with_checked_picture(known).picture  # Other tools' files have none.
            sample = replace(sample if sample.target else known, id=known.id, picture=picture, groups=known.groups)
        if self._baseline is None:
            return sample
        against = self._baseline.model, self._baseline.answer(sample.id, sample.prompt)
        rebased = question(sample.id, sample.prompt, *against, sample.facts["language"])
        return replace(sample, target=rebased.target, facts=rebased.facts)

    def as_in_the_data(self, sample: Sample) -> Sample:
        position = sample.id.removeprefix(BY_POSITION)
        by_position = position != sample.id and int(position) < len(self.samples)
        known = self.samples[int(position)] if by_position else self.samples_by_id.get(sample.id)
        if known is None or not (known.fault or known.prompt.strip() == sample.prompt.strip()):
            raise SetupError(f"{self.location} lacks question {sample.id} as it was asked. Set {self.setting.name}.")
        return known

    def _rows(self, path: Path) -> Iterator[Row]:
        for file in _files_of(path, self.benchmark.release):
            yield from read_rows(file, ["instruction", "image"], may_be_odd=True)

    def _takes_published_baseline(self, rows: Sequence[Row]) -> bool:
        """Whether the published baseline's answers must be fetched. They exist only for 0617, and by question id."""
        has_its_own = self.benchmark.baseline or any(PUBLISHED_BASELINE in row for row in rows)
        return self.benchmark.release == "0617" and any("question_id" in row for row in rows) and not has_its_own

    @cached_property
    def _baseline(self) -> Baseline | None:
        path = self.benchmark.baseline
        return read_baseline(path, self.benchmark.release) if path else None

    def _baseline_answer(self, row: Row, question_id: str, baseline: Baseline | None) -> str:
        instruction = row.text("instruction")
        if baseline is None and row.get(PUBLISHED_BASELINE) is not None:
            return row.text(PUBLISHED_BASELINE, "", strip=False)
        if baseline and question_id in baseline.answers and not row.fault:
            return baseline.answer(question_id, instruction)
        lacking = f"WILDVISION_BASELINE has no answer to question {question_id}. Add it"
        row.reject(lacking if self._baseline else _NO_BASELINE)
        return ""

    def _cleaned(self, row: Row, position: int, baseline: Baseline | None) -> Doc:
        # Not every release is known to have ids.
        question_id = row.text("question_id") if "question_id" in row else f"row{position}"
        return {
            **dict.fromkeys(("id", "question_id"), question_id),
            "instruction": row.text("instruction", strip=False),
            "image": image_in(row),
            **{column: row.text(column, "") for column in ("language", *BREAKDOWNS.values())},
            "baseline_model": self._baseline.model if self._baseline else PUBLISHED_BASELINE,
            "baseline_answer": self._baseline_answer(row, question_id, baseline),
        }


def _published_baseline_file() -> Path:
    try:
        return ON_GITHUB.file(BASELINE_FILE, BASELINE_SHA256)
    except SetupError as error:
        raise SetupError(
            f"The baseline's answers could not be had. {error}\n"
            f"With a clone of {ON_GITHUB.name}, set WILDVISION_BASELINE to its {BASELINE_FILE}."
        ) from None


def _files_of(path: Path, release: str) -> list[Path]:
    """The files of a release's questions at `path`. A copy of the hub's data set has a folder for each release."""
    files = find_files(path, "test*.parquet", "*.parquet", "*.jsonl", "*.json")
    if any(re.search("0617|0630|0701", str(file.relative_to(path))) for file in files):
        files = [file for file in files if release in str(file.relative_to(path))]
    if len({file.parent for file in files}) != 1:
        raise SetupError(f"{path} does not hold exactly one set of questions for {release}. Name its file or folder.")
    if path.is_dir() and (lacking := missing_shards([file.name for file in files])):
        raise SetupError(
            f"{files[0].parent} lacks {', '.join(lacking)}, and so a part of the questions. Copy it again."
        )
    return files
