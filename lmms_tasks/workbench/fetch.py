"""Downloads for machines without a network."""

from collections.abc import Sequence
from pathlib import Path

from lmms_tasks.core import catalog
from lmms_tasks.core.parts import Data
from lmms_tasks.core.task import Task


def fetch(tasks: Sequence[str]) -> dict[str, list[Path]]:
    """Download what some tasks need on a machine without a network, and say where it is.

    That includes the official wording, unless `LMMS_TASKS_OFFICIAL=0`.
    """
    return {name: _fetch(catalog.task_named(name)) for name in catalog.expand(tasks)}


def _fetch(task: Task) -> list[Path]:
    return [*Data.of(task).fetch(), *{file.parent for file in task.official_files}]
