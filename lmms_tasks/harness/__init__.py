"""The only code that knows lmms-eval's internals.

A task's YAML names its class here, as in `class: !function lmms_tasks.harness.BenchmarkTask`. It is imported only
once that task is chosen.
"""

import importlib

_TASK_CLASSES = {"BenchmarkTask": "task", "EpisodeTask": "episodes"}


def __getattr__(name: str) -> object:
    if name not in _TASK_CLASSES:
        raise AttributeError(name)
    from lmms_tasks.installation import exit_if_judges_clash

    exit_if_judges_clash()
    return getattr(importlib.import_module(f"{__name__}.{_TASK_CLASSES[name]}"), name)
