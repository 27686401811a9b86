"""A task's docs for lmms-eval: read as people save them, and cleaned, before `process_docs` sees them."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import datasets

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.data_rows import saved
from lmms_tasks.core.parts import Data, require_unique
from lmms_tasks.core.records import FAULT, Record, Sample
from lmms_tasks.harness import BENCHMARKS_OWN_DATA
from lmms_tasks.harness.config import Config, own_hooks, refuse, task_in
from lmms_tasks.harness.handover import TASK_COLUMN

if TYPE_CHECKING:
    from lmms_tasks.harness.task import BenchmarkTask

SPLIT = "test"
FROM_DISK = {"load_from_disk": True}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Docs:
    """Where lmms-eval is to load a task's docs from, and where they came from."""

    keys: Config = field(default_factory=dict)
    """What takes the place of the YAML's `dataset_` keys."""
    source: str = ""
    """The path that the benchmark's reader read. Empty where lmms-eval loads the data as it is."""
    own_data: Path | None = None
    """The same path if the YAML named it, else None."""
    has_odd_rows: bool = False

    @property
    def are_the_benchmarks(self) -> bool:
        return bool(self.source) and self.own_data is None


def docs_for(config: Config) -> Docs:
    """Where a task's docs are. A user's own data set is cleaned like the benchmark's, if that has a reader."""
    if config.get("dataset_path") == BENCHMARKS_OWN_DATA:
        _check_ours(config)
        return _cleaned(config, None)
    if task_in(config).options.data_setting is None:
        return Docs()
    keys: dict[str, Any] = {}
    if config.get("dataset_kwargs") == FROM_DISK and not _was_saved_by_datasets(config["dataset_path"]):
        keys["dataset_kwargs"] = None  # That came with our YAML.
    source = _local_file({**config, **keys}) or _as_parquet({**config, **keys})
    try:
        return _cleaned(config, source)
    except SetupError as error:
        if not config.get("process_docs"):
            raise
        log.info("%s So process_docs gets the data as lmms-eval loads it.", error)
        return Docs(keys)


def without_images(docs: Any) -> Any:
    has_images = "image" in docs.column_names and hasattr(docs.features["image"], "decode")
    return docs.remove_columns("image") if has_images else docs


def records_of(task: "BenchmarkTask") -> list[Record]:
    """A record for each doc that `process_docs` has left, with no response yet."""
    definition, docs, records = task.definition, task.docs_without_images, []
    if not len(docs):
        raise refuse(vars(task.config), "process_docs", "it leaves no doc")
    if task.docs.has_odd_rows and FAULT not in docs.column_names:
        raise SetupError(
            f"{definition.name}: process_docs removed {FAULT}, which marks the rows that cannot be used. "
            "Keep that column."
        )
    has_own_target = "doc_to_target" in own_hooks(vars(task.config))
    for position, doc in enumerate(docs.to_list()):
        try:
            sample = definition.sample(doc)
            target = str(task.doc_to_target(doc)) if has_own_target and not sample.fault else sample.target
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise SetupError(
                f"{definition.name}: doc {position} does not suit {definition.benchmark.title} ({error!r}). "
                f"It has the columns {', '.join(doc)[:300]}. Add or mend that one, as in process_docs."
            ) from None
        records.append(_unanswered(task, replace(sample, id=str(sample.id or position), target=target), position))
    require_unique([record.sample.id for record in records], definition.name)
    return records


def keep_only(task: "BenchmarkTask", records: Sequence[Record]) -> list[Record]:
    """Take all other docs out of the task. The records get their docs' new positions, and keep their ids."""
    split, places = task.config.test_split or task.config.validation_split, [record.position for record in records]
    task.dataset, task.dataset_no_image = (
        datasets.DatasetDict({**splits, split: splits[split].select(places)})
        for splits in (task.dataset, task.dataset_no_image)
    )
    task.docs_without_images = without_images(task.eval_docs_no_media)
    return [_unanswered(task, record.sample, position) for position, record in enumerate(records)]


def _unanswered(task: "BenchmarkTask", sample: Sample, position: int) -> Record:
    picture = partial(_read_picture, task, position) if sample.picture else None
    return Record(replace(sample, picture=picture), "", position=position)


def _read_picture(task: "BenchmarkTask", position: int) -> bytes:
    """The picture of the doc at a position. It is read on demand, so that no doc is held for it."""
    picture = task.definition.sample(task.eval_docs[position]).picture
    return picture() if picture else b""


def _cleaned(config: Config, own_data: Path | None) -> Docs:
    data = Data.of(task_in(config, own_data))
    docs = [{**doc, TASK_COLUMN: config["task"]} for doc in data.docs]
    folder = saved(docs, config["test_split"], lazily=not own_hooks(config))  # A user's hook may open a file.
    keys = {"dataset_path": str(folder), "dataset_name": None, "dataset_kwargs": dict(FROM_DISK)}
    return Docs(keys, str(data.location), own_data, any(FAULT in doc for doc in docs))


def _check_ours(config: Config) -> None:
    for key, usual in {"dataset_name": None, "dataset_kwargs": FROM_DISK, "test_split": SPLIT}.items():
        if config.get(key) != usual:
            raise refuse(config, key, "it needs a dataset_path of your own")


def _was_saved_by_datasets(path: str) -> bool:
    return Path(path, datasets.config.DATASETDICT_JSON_FILENAME).exists()


def _local_file(config: Config) -> Path | None:
    arguments = config.get("dataset_kwargs") or {}
    name = None if arguments or config.get("dataset_name") or config["test_split"] != SPLIT else config["dataset_path"]
    if config["dataset_path"] in ("json", "csv", "parquet") and arguments.keys() == {"data_files"}:
        name = arguments["data_files"]
        name = name.get(config["test_split"]) if isinstance(name, dict) else name
    return settings.any_path(name) if isinstance(name, str) and settings.any_path(name).exists() else None


def _as_parquet(config: Config) -> Path:
    """Save whatever `datasets` can load as a Parquet file, for the benchmark's reader and for later reports."""
    path, arguments = config["dataset_path"], dict(config.get("dataset_kwargs") or {})
    try:
        if arguments.pop("load_from_disk", False):
            splits = datasets.load_from_disk(path)
        else:
            splits = datasets.load_dataset(path, config.get("dataset_name"), **arguments)
    except Exception as error:  # It raises many kinds.
        raise refuse(config, "dataset_path", f"{path} could not be loaded ({error})") from None
    if (docs := splits.get(config["test_split"])) is None:
        raise refuse(config, "test_split", f"{path} has only {', '.join(splits)}")
    file = settings.home() / "docs" / f"copy-{docs._fingerprint}" / "docs.parquet"
    if not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        docs.to_parquet(draft := file.with_suffix(f".{os.getpid()}"))
        draft.replace(file)
    return file
