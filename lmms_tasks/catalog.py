"""From a task's name to its benchmark, without lmms-eval."""

import importlib
import inspect
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks import layout, settings
from lmms_tasks.benchmark import Benchmark
from lmms_tasks.settings import Setting


def benchmark_classes() -> dict[str, type[Benchmark]]:
    return {folder.name: _benchmark_class(folder.name) for folder in layout.benchmark_folders()}


def benchmark_for(task: str) -> Benchmark:
    """A fresh instance for a task."""
    path = _task_file(task)
    return _benchmark_class(path.parent.name)(task, **task_config(task).get("variant", {}))


def task_config(task: str) -> dict[str, Any]:
    """A task's YAML, with its template merged in. A `!function` stays a string."""
    return _read_yaml(_task_file(task))


def expand(names: Iterable[str]) -> list[str]:
    """The tasks that some names of tasks and groups stand for."""
    groups = layout.group_files()
    tasks = [task for name in names for task in (_read_yaml(groups[name])["task"] if name in groups else [name])]
    return [_task_file(task).stem for task in dict.fromkeys(tasks)]


def all_settings() -> list[Setting[Any]]:
    found = {setting.name: setting for setting in settings.SHARED}
    for benchmark in map(benchmark_for, layout.task_files()):
        judged = [benchmark.judge_setting()] if benchmark.published_judge else []
        declared: list[Setting[Any]] = [benchmark.data, *judged, *benchmark.own_settings]
        found |= {setting.name: setting for setting in declared}
    return list(found.values())


def _task_file(task: str) -> Path:
    files = layout.task_files()
    if task not in files:
        import difflib

        close = difflib.get_close_matches(task, files, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise SetupError(f"There is no task {task!r}. {hint}`lmms-tasks list` shows them all.")
    return files[task]


@cache
def _benchmark_class(name: str) -> type[Benchmark]:
    module = importlib.import_module(f"lmms_tasks.tasks.{name}.benchmark")
    classes = [
        found
        for _, found in inspect.getmembers(module, inspect.isclass)
        if issubclass(found, Benchmark) and found.__module__ == module.__name__
    ]
    if len(classes) != 1:
        raise SetupError(f"{module.__file__} must define exactly one subclass of Benchmark.")
    return classes[0]


@cache
def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    config: dict[str, Any] = yaml.safe_load(path.read_text(encoding="utf-8").replace("!function ", ""))
    included = _read_yaml(path.parent / config.pop("include")) if "include" in config else {}
    return included | config
