"""A task's docs for lmms-eval: read as people save them, and cleaned, before `process_docs` sees them."""

import logging
import os
from pathlib import Path
from typing import Any

import datasets

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.data_rows import saved
from lmms_tasks.core.messages import show_messages
from lmms_tasks.core.parts import Data
from lmms_tasks.core.records import FAULT
from lmms_tasks.harness import internals
from lmms_tasks.harness.config import Config, own_hooks, refuse, task_in
from lmms_tasks.harness.hooked_task import TASK_COLUMN
from lmms_tasks.harness.stopping import stopping_the_run

SPLIT = "test"
FROM_DISK = {"load_from_disk": True}

log = logging.getLogger(__name__)


class CleanedDocs(os.PathLike[str]):
    """A `dataset_path` that is made when it is first used, so that a YAML which replaces it downloads nothing."""

    def __init__(self, own_data: Path | None = None) -> None:
        self.own_data = own_data
        self.source = self._folder = ""
        self.has_odd_rows = False

    def prepare(self, config: Config) -> "CleanedDocs":
        if not self._folder:
            data = Data.of(task_in(config, self.own_data))
            docs = [{**doc, TASK_COLUMN: config["task"]} for doc in data.docs]
            folder = saved(docs, config["test_split"], lazily=not own_hooks(config))  # A user's may open a file.
            self._folder, self.source = str(folder), str(data.location)
            self.has_odd_rows = any(FAULT in doc for doc in docs)
        return self

    def __fspath__(self) -> str:
        if not self._folder:
            show_messages()
            with stopping_the_run():
                config = vars(internals.calling_object("TaskConfig"))
                _check_ours(config)
                self.prepare(config)
        return self._folder

    def __str__(self) -> str:
        return self.source


def with_cleaned_docs(config: Config) -> dict[str, Any]:
    """`config`, with a user's own data set read and cleaned as ours is."""
    if isinstance(config.get("dataset_path"), CleanedDocs):
        _check_ours(config)
        return {**config, "dataset_path": config["dataset_path"].prepare(config)}
    if task_in(config).options.data_setting is None:
        return dict(config)
    own = dict(config)
    if own.get("dataset_kwargs") == FROM_DISK and not _was_saved_by_datasets(own["dataset_path"]):
        own["dataset_kwargs"] = None  # That came with our YAML.
    source = _local_file(own) or _as_parquet(own)
    try:
        docs = CleanedDocs(source).prepare(own)
    except SetupError as error:
        if not own.get("process_docs"):
            raise
        log.warning("%s So process_docs gets the data as lmms-eval loads it.", error)
        return own
    return {**own, "dataset_path": docs, "dataset_name": None, "dataset_kwargs": dict(FROM_DISK)}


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
    """Whatever `datasets` can load, as a file for our reader, and for later reports."""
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
