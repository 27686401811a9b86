"""Whether this machine is ready."""

import importlib.metadata
import os
from collections.abc import Callable, Sequence
from functools import partial

from judges import Client, Judge, SetupError
from judges.client import Store
from lmms_tasks.core import catalog, layout, settings
from lmms_tasks.core.checks import checked_judge
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.odd_rows import odd_rows_notice
from lmms_tasks.core.parts import Data
from lmms_tasks.core.task import Task
from lmms_tasks.episodes.environment import Episodes
from lmms_tasks.workbench.self_test import run_self_test

Row = dict[str, str]

OK, FAILED, ABSENT = "ok", "failed", "absent"


def doctor(tasks: Sequence[str] = (), *, self_test: bool = True) -> list[Row]:
    """One row a check: `check`, `status`, and in `detail` what was found or the cure.

    Without `tasks`, every benchmark is checked, and the problems of one whose data is `absent` are no failure.
    `self_test` runs the installed lmms-eval on a scripted model, in a process of its own.
    """
    rows = [_check("install", _installation), _check("settings", _settings), _check("home", _home)]
    if rows[1]["status"] == FAILED:
        return rows
    client = new_client()
    data: dict[str, Row] = {}
    with settings.offline():
        for task in map(catalog.task_named, catalog.expand(tasks or list(layout.task_files()))):
            title, setting = task.kind.title, Data.of(task).setting
            name = task.name if tasks else setting.name
            if name not in data:
                data[name] = _check(f"{task.name if tasks else title} data", partial(_data, task))
                if data[name]["status"] == FAILED and not tasks and setting.get() is None:
                    data[name]["status"] = ABSENT
                rows.append(data[name])
            status = ABSENT if data[name]["status"] == ABSENT else FAILED
            rows.append(_check(f"{title} tools", partial(_tools, task), status))
            rows.append(_check(f"{title} scoring", partial(_scoring, task, client), status))
    rows += [_check("self-test", run_self_test)] if self_test else []
    return list({tuple(row.values()): row for row in rows if row["detail"]}.values())


def _check(name: str, work: Callable[[], str | None], otherwise: str = FAILED) -> Row:
    try:
        return {"check": name, "status": OK, "detail": work() or ""}
    except SetupError as error:
        return {"check": name, "status": otherwise, "detail": str(error)}


def _installation() -> str:
    from packaging.requirements import Requirement

    try:
        wanted = [Requirement(line) for line in importlib.metadata.requires("lmms-tasks") or []]
        for requirement in (each for each in wanted if each.marker is None):
            found = importlib.metadata.version(requirement.name)
            if not requirement.specifier.contains(found, prereleases=True):
                raise SetupError(f"{requirement.name} is {found}. Run `pip install '{requirement}'`.")
    except importlib.metadata.PackageNotFoundError as missing:
        raise SetupError(f"{missing.name} is not installed. Run `pip install .` in the checkout.") from None
    if settings.DISABLE.get():
        raise SetupError(f"lmms-eval will not see our tasks. Unset {settings.DISABLE.name}.")
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("lmms-tasks", "lmms-eval"))


def _settings() -> str:
    every = catalog.all_settings()
    for setting in every:
        setting.get()
    new_client()
    return f"{sum(setting.name in os.environ for setting in every)} set, all valid"


def _home() -> str:
    if error := Store(settings.home() / "judgements").check_writable():
        raise SetupError(f"{settings.home()} is not writable ({error.strerror}). Set {settings.HOME.name}.")
    return str(settings.home())


def _tools(task: Task) -> str:
    return episodes.check_tools() if (episodes := Episodes.if_any(task)) else ""


def _data(task: Task) -> str:
    data = Data.of(task)
    data.prepare()
    found = f"{len(data.samples):,} samples of {task.name} in {data.location}"
    return "\n".join(filter(None, [found, odd_rows_notice(task.name, data.samples)]))


def _scoring(task: Task, client: Client) -> str | None:
    if not task.default_judge:
        return None
    # Without the task's prompts: the row on its data says so if they have not been fetched.
    judge = checked_judge(task, Judge(task.named_judge or task.default_judge, client))
    return f"{judge.model} at {client.address(judge.model)}"
