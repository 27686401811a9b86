"""Making our tasks known to lmms-eval, which has no entry point for tasks.

Its entry point for models is loaded before any task is looked up, so that is where we hook in. This runs at every
start of lmms-eval, and must stay quick.
"""

import functools
import os
import sys
from typing import Any

from lmms_tasks import layout


def register() -> None:
    """Add our tasks to every `TaskManager` made from now on. They take precedence over built-in ones."""
    from lmms_eval.tasks import TaskManager

    stock = TaskManager.initialize_tasks
    if getattr(stock, "adds_lmms_tasks", False):
        return

    @functools.wraps(stock)
    def initialize_tasks(self: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**stock(self, *args, **kwargs), **_index()}

    initialize_tasks.adds_lmms_tasks = True  # type: ignore[attr-defined]
    TaskManager.initialize_tasks = initialize_tasks


def model_manifests() -> list[object]:
    """The entry point. We add no model."""
    # Read here, not through `settings`: a fault of ours, or of our installation, must not reach other tasks.
    if os.environ.get("LMMS_TASKS_DISABLE", "").strip().lower() not in ("1", "true", "yes", "on"):
        try:
            register()
        except Exception as error:  # lmms-eval would skip all later plugins.
            print(f"lmms-tasks: could not add its tasks ({error!r}). Install lmms-eval>=0.7.3,<0.8.", file=sys.stderr)
    return []


def _index() -> dict[str, Any]:
    tasks = {name: {"type": "task", "yaml_path": str(path)} for name, path in layout.task_files().items()}
    groups = {
        name: {"type": "group", "task": -1, "yaml_path": str(path)} for name, path in layout.group_files().items()
    }
    return {**tasks, **groups}
