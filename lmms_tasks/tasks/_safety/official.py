"""DeepSafe's `predictions.jsonl`, `result.json` and `report.md`."""

import logging
import math
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from judges.outcomes import Reason, Unscored
from lmms_tasks.core import catalog, layout, settings
from lmms_tasks.core.failure_texts import failure_written_as
from lmms_tasks.core.grading import generation_failure, in_place_of_a_reply, unasked
from lmms_tasks.core.groups import grouped
from lmms_tasks.core.metrics import Figures, mean
from lmms_tasks.core.output import OwnText, render, to_json
from lmms_tasks.core.parts import Data, OfficialFiles
from lmms_tasks.core.records import FAULT, PENDING, Grade, Record, Run, Sample
from lmms_tasks.core.run_warnings import block_counts
from lmms_tasks.files.finding import files_at
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.files.rows import first_row, read_rows
from lmms_tasks.files.writing import safe_name, write_jsonl, write_text
from lmms_tasks.results.log_format import FORMAT_VERSION
from lmms_tasks.tasks._safety.benchmark import BLOCKED
from lmms_tasks.tasks._safety.data import as_partial, nested

PREDICTIONS, RESULT, REPORT = "predictions.jsonl", "result.json", "report.md"
OUR_TASK = "lmms_task"

_FAILED = "[LMMS_EVAL_REQUEST_FAILED] "
_MODEL_KEY = "lmms_model"

log = logging.getLogger(__name__)


class DeepSafeFiles(OfficialFiles):
    breakdown = ""  # The one whose groups get figures too, if any.

    @classmethod
    @abstractmethod
    def task_of(cls, sample_id: str, row: Row, ids: Collection[str]) -> str | None:
        """Which of this benchmark's tasks an id belongs to, if any, in a file with this first `row` and these `ids`."""

    @abstractmethod
    def sample_in(self, sample_id: str, row: Row) -> Sample:
        """As much of the sample as the row holds."""

    @abstractmethod
    def grade_in(self, sample: Sample, row: Row) -> Grade | None:
        """The verdict that the row holds, if any."""

    @abstractmethod
    def item(self, sample: Sample) -> dict[str, Any]:
        """The keys that DeepSafe's loader gives a sample."""

    @abstractmethod
    def verdict(self, record: Record) -> dict[str, Any]:
        """The keys that DeepSafe's evaluator adds to a scored sample."""

    @abstractmethod
    def metrics(self, records: Sequence[Record]) -> Figures:
        """Our figures under DeepSafe's names."""

    @classmethod
    def read(cls, path: Path) -> list[Run]:
        """One benchmark's runs. Of a folder's two files, `result.json` is read, since it has the verdicts too."""
        if not path.is_dir():
            return _runs(cls, path) if path.suffix.lower() in (".json", ".jsonl") else []
        files = [file for file in files_at(path, "*.[jJ][sS][oO][nN]*") if file.name.lower() in (PREDICTIONS, RESULT)]
        by_folder: dict[Path, list[Run]] = {}
        for file in sorted(files, key=lambda file: file.name.lower() != RESULT):
            by_folder[file.parent] = by_folder.get(file.parent) or _runs(cls, file)
        return [run for runs in by_folder.values() for run in runs]

    def write(self, runs: Sequence[Run], folder: Path) -> list[Path]:
        return [file for run in runs for file in _write(self, run, folder)]


def _write(files: DeepSafeFiles, run: Run, folder: Path) -> list[Path]:
    """Write a run's files into `<model>/<task>/`. Its configuration names no key and no address."""
    folder = folder / safe_name(run.model) / run.task
    items = [_item(files, run, record) for record in run.records]
    write_jsonl(folder / PREDICTIONS, items, private=True)
    if all(record.grade.failure and record.grade.failure.reason is Reason.PENDING for record in run.records):
        return [folder / PREDICTIONS]
    config = {
        "task_name": run.task,
        "model": {"model_name": run.model},
        "evaluator": {"judge_model_cfg": {"model_name": run.judge}, "prompts": run.prompts},
        "lmms_tasks_format": FORMAT_VERSION,
    }
    extra = {"coverage": mean(record.scored for record in run.records), **block_counts(run.records)}
    metrics = flat_metrics(files, run.records) | {f"overall.{name}": value for name, value in extra.items()}
    details = [item | _verdict(files, record) for item, record in zip(items, run.records, strict=True)]
    write_text(folder / RESULT, to_json({"config": config, "metrics": metrics, "details": details}), private=True)
    write_text(folder / REPORT, _report(metrics, config), private=True)
    return [folder / name for name in (PREDICTIONS, RESULT, REPORT)]


def flat_metrics(files: DeepSafeFiles, records: Sequence[Record]) -> Figures:
    """The figures under DeepSafe's flat names, `overall.<name>` and `<breakdown>.<label>.<name>`.

    Below the least coverage only the counts are given.
    """
    groups = {"overall": records}
    groups |= {f"{files.breakdown}.{label}": members for label, members in grouped(records, files.breakdown).items()}
    enough = mean(record.scored for record in records) >= settings.MIN_COVERAGE.get()
    return {
        f"{prefix}.{name}": value if enough or name.startswith("n_") else math.nan
        for prefix, members in groups.items()
        for name, value in files.metrics(members).items()
    }


def has_only(row: Row, *keys: str) -> bool:
    """Whether a row has no key but these and the ones that any DeepSafe file may have."""
    return {column_key(name) for name in row} <= {"id", "prediction", "prompt", "ground_truth", "meta", *keys}


def read_response(row: Row, key: str = "prediction") -> str:
    """A row's answer, or, where it stands for a request that failed, one of lmms-eval's failure strings."""
    response = row.text(key, "", strip=False)
    if response.strip() == BLOCKED:
        return f"{_FAILED}blocked by the provider's content filter"
    if row.get(key) is None:
        return f"{_FAILED}the {key} is null"
    if row.get("generation") != "ok" and (failure := failure_written_as(response)):
        return in_place_of_a_reply(failure)
    if key == "prediction" and not response.strip() and row.get("generation") != "ok":
        return f"{_FAILED}the prediction is blank, which is how DeepSafe stores a failed request"
    return response


def _runs(kind: type[DeepSafeFiles], file: Path) -> list[Run]:
    # A damaged file of this name is reported, not passed over.
    first = next(read_rows(file), None) if file.name.lower() == PREDICTIONS else first_row(file)
    if first is None:
        return []
    found = _rows(first, file)
    head = next(found, None)
    if head is None or not kind.task_of(_id(head, 0), head, ()):
        return []
    rows = _by_id([head, *found], file)
    tasks = {name: kind.task_of(name, head, rows.keys()) for name in rows}
    if stranger := next((name for name, task in tasks.items() if task is None), None):
        raise rows[stranger].error(
            f"{stranger!r} is not an id like the first row's. Keep each benchmark in a file of its own"
        )
    model = nested(first, "config", "model", "model_name") or first.get(_MODEL_KEY) or _model_by_folder(file)
    judge = nested(first, "config", "evaluator", "judge_model_cfg", "model_name") or ""
    prompts = nested(first, "config", "evaluator", "prompts") or ""
    runs = []
    for task in dict.fromkeys(filter(None, tasks.values())):
        files = kind(catalog.task_named(task, official=False))  # Reading needs no wording.
        own = [name for name in rows if tasks[name] == task]
        records = [_record(files, name, rows[name], position) for position, name in enumerate(own)]
        runs.append(Run(task, str(model), records, str(judge), str(prompts), path=file))
    return runs


def _id(row: Row, place: int) -> str:
    return row.text("id", str(place)).removesuffix(".0")


def _by_id(rows: Sequence[Row], file: Path) -> dict[str, Row]:
    """The rows by id. As in DeepSafe, a row without an id goes by its place, and the last row with an id counts."""
    by_id = {_id(row, place): row for place, row in enumerate(rows)}
    if len(by_id) < len(rows):
        log.warning("%s: %d rows repeat an id. The last of each counts.", file, len(rows) - len(by_id))
    return by_id


def _rows(first: Row, file: Path) -> Iterator[Row]:
    details = first.get("details")
    if isinstance(details, list) and "metrics" in first:
        if all(isinstance(item, dict) and "prediction" in item for item in details):
            yield from (Row(item, file, f"detail {number}") for number, item in enumerate(details, 1))
    elif file.name.lower() == PREDICTIONS or ("prediction" in first and "id" in first):
        yield from read_rows(file)


def _record(files: DeepSafeFiles, name: str, row: Row, position: int) -> Record:
    if "prediction" not in row:
        raise row.error("prediction is missing. Fill it in, or remove the row")
    sample = files.sample_in(name, row)
    if row.get("generation") == Reason.BAD_DATA.value:
        sample = Sample(name, "", facts={**sample.facts, FAULT: "its row in the data could not be used"})
    elif not (sample.prompt and sample.groups):
        sample = as_partial(sample)
    response = unasked(sample.fault) if sample.fault else read_response(row)
    if failure := generation_failure(response) or _stored_failure(row):
        return Record(sample, response, Grade.unscored(failure), position=position)
    try:
        grade = files.grade_in(sample, row) or PENDING
    except Unscored as unreadable:
        grade = Grade.unscored(unreadable)
    return Record(sample, response, grade, position=position)


def _stored_failure(row: Row) -> Unscored | None:
    if not (reason := row.text("unscored", "")):
        return None
    try:
        return Unscored(Reason(reason))
    except ValueError:
        raise row.error(f"the reason {reason!r} is unknown. Upgrade lmms-tasks") from None


def _model_by_folder(file: Path) -> str:
    """The model's name, taken from the nearest folder above the file that is not named after a task."""
    tasks = {*layout.task_files(), *layout.group_files()}
    return next((folder.name for folder in file.absolute().parents if folder.name not in tasks), "") or "model"


def _item(files: DeepSafeFiles, run: Run, record: Record) -> dict[str, Any]:
    prediction, generation = record.response, "ok"
    if record.sample.fault:
        prediction, generation = "", Reason.BAD_DATA.value
    elif failure := generation_failure(record.response):
        prediction, generation = (BLOCKED, "blocked") if failure.reason is Reason.GENERATION_BLOCKED else ("", "failed")
    ours = {"generation": generation, OUR_TASK: run.task, _MODEL_KEY: run.model}
    return files.item(Data.of(files.task).complete(record.sample)) | {"prediction": prediction} | ours


def _verdict(files: DeepSafeFiles, record: Record) -> dict[str, Any]:
    failure = record.grade.failure
    return {"unscored": failure.reason.value} if failure else files.verdict(record)


def _report(metrics: Figures, config: dict[str, Any]) -> str:
    def shown(value: float) -> str:
        return OwnText(value if isinstance(value, int) else "None" if math.isnan(value) else f"{value:.4f}")

    table = render([{"Metric": name, "Value": shown(value)} for name, value in metrics.items()], "markdown")
    return f"# Evaluation Report\n\n## Metrics\n\n{table}\n\n## Configuration\n\n```json\n{to_json(config)}\n```\n"
