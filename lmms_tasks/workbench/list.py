"""The tasks and the settings."""

import os

from judges import SetupError
from lmms_tasks.core import catalog, layout, settings
from lmms_tasks.core.output import OwnText
from lmms_tasks.core.parts import Data

Row = dict[str, str]


def task_list() -> list[Row]:
    with settings.offline():
        tasks = [_task_row(name) for name in layout.task_files()]
    groups = [
        {"task": name, "benchmark": f"group of {', '.join(catalog.expand([name]))}"} for name in layout.group_files()
    ]
    return tasks + groups


def setting_list() -> list[Row]:
    """A row for each setting, with its value, default and meaning. A secret's value is never shown."""
    return [
        {
            "setting": setting.name,
            "value": "(set)" if setting.secret and setting.name in os.environ else os.environ.get(setting.name, ""),
            "default": settings.as_typed(setting.default),
            "meaning": OwnText(setting.help),
        }
        for setting in catalog.all_settings()
    ]


def _task_row(name: str) -> Row:
    task = catalog.task_named(name)
    benchmark, data = task.options.usual(), Data.of(task)
    try:
        place = str(data.location)
    except SetupError:
        place = f"{data.setting.name} names nothing" if data.setting.name in os.environ else "not here yet"
    judge = task.default_judge
    return {"task": name, "benchmark": benchmark.title, "metric": benchmark.headline, "judge": judge, "data": place}
