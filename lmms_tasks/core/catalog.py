"""From a task's name or a run to its task, without lmms-eval."""

import difflib
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core import layout, references, settings
from lmms_tasks.core.options import TaskOptions
from lmms_tasks.core.records import Run
from lmms_tasks.core.settings import Setting
from lmms_tasks.core.task import Task


def task_named(name: str, **more: Any) -> Task:
    """The task of this package with that name. `more` are further arguments of `Task`."""
    return Task(name, references.load(_task_file(name).parent.name), task_config(name)["metadata"], **more)


def task_of(run: Run, *, as_recorded: bool = True) -> Task:
    """The task of a run, rebuilt from its protocol and without its YAML.

    `as_recorded`, it is for reading the run, and needs no download. Otherwise it is for grading: it has the run's
    wording, and a variable that is set changes its option of grading.
    """
    data, protocol = Path(run.data) if run.data else None, run.protocol
    kind = references.load(protocol["benchmark"] if protocol else _task_file(run.task).parent.name)
    wording: dict[str, Any] = {"official": False} if as_recorded or kind.published_judge is None else _wording_of(run)
    if not protocol:
        return task_named(run.task, earlier_data=data, **wording)
    options, prompts = TaskOptions(run.task, kind, {}), protocol.get("prompt_folder")
    variables = {name: each.name for name, each in options.variables.items() if name in options.grading}
    anew = () if as_recorded else [name for name in variables if os.environ.get(variables[name])]
    return Task(
        run.task,
        kind,
        protocol["stated"],
        recorded={name: value for name, value in protocol["options"].items() if name not in anew},
        own_data=data if data and data.exists() and "dataset_path" in protocol.get("changes", ()) else None,
        earlier_data=data,
        earlier_prompts=Path(prompts) if prompts and not as_recorded else None,
        **wording,
    )


def _wording_of(run: Run) -> dict[str, Any]:
    """The arguments of `Task` that give the run's wording.

    Empty if `LMMS_TASKS_OFFICIAL` is set, or the run is not from a sample log.
    """
    if settings.OFFICIAL.is_set or run.official or run.path is None:
        return {}
    prompts = run.protocol.get("official_prompts", ())
    return {"official": run.protocol.get("official", bool(prompts)), "official_prompts": prompts}


@cache
def task_config(name: str) -> dict[str, Any]:
    return layout.read_yaml(_task_file(name))


def origin_of(task: Task) -> str | None:
    """The first of our tasks that `task` is or derives from."""
    ours = (name for name, file in layout.task_files().items() if file.parent.name == task.kind.family)
    defining = task.options.defining.items()
    return next((name for name in ours if task_named(name).options.defining.items() <= defining), None)


@cache
def table_of(name: str) -> str:
    """The name under which a task's results are shown. Two names for the same task give the same."""
    return (origin_of(task_named(name)) if name in layout.task_files() else None) or name


def expand(names: Iterable[str]) -> list[str]:
    """The tasks that some names of tasks and groups stand for."""
    groups = layout.group_files()
    tasks = [task for name in names for task in (layout.read_yaml(groups[name])["task"] if name in groups else [name])]
    return [_task_file(task).stem for task in dict.fromkeys(tasks)]


def all_settings() -> list[Setting[Any]]:
    found = {setting.name: setting for setting in settings.SHARED}
    for task in map(task_named, layout.task_files()):
        options = task.options
        declared = [options.data_setting, options.judge_setting, *options.variables.values(), *task.kind.other_settings]
        found |= {setting.name: setting for setting in declared if setting}
    return list(found.values())


def _task_file(name: str) -> Path:
    files = layout.task_files()
    if name not in files:
        close = difflib.get_close_matches(name, files, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise SetupError(f"There is no task {name!r}. {hint}`lmms-tasks list` shows them all.")
    return files[name]
