"""Which wording is in force."""

from collections.abc import Sequence

from judges.prompting import LIBRARY_PROMPTS, PLACEHOLDER
from lmms_tasks.core import catalog, layout
from lmms_tasks.core.task import Task


def prompt_list(tasks: Sequence[str] = ()) -> list[dict[str, str]]:
    """Each prompt's `placeholders`, `wording` and the `file` in force: those that some tasks use, or all.

    The wording is `ours`, `official`, `imported` but not known to be official, or `yours`.
    """
    rows: dict[str, dict[str, str]] = {}
    for task in map(catalog.task_named, catalog.expand(tasks) if tasks else layout.task_files()):
        prompts = task.prompts
        others = [] if tasks else [name for name in prompts.names if name not in rows or name in prompts.official]
        for name in (*task.prompt_names, *others):
            rows |= {part: _row(task, name, part) for part in prompts.with_parts(name)}
    return [rows[name] for name in sorted(rows)]


def _row(task: Task, name: str, part: str) -> dict[str, str]:
    prompts = task.prompts
    if name in prompts.overridden:
        wording = "official" if name in prompts.official else "imported" if name in prompts.verbatim else "yours"
        file = str(prompts.files[part])
    elif name in task.official_prompts:
        wording, file = "official", "(in lmms-eval)"
    else:
        own = layout.include_path() / str(task.kind.family) / "prompts" / f"{name}.txt"
        wording, file = "ours", str(own if own.exists() else LIBRARY_PROMPTS / own.name)
    placeholders = " ".join(dict.fromkeys(mark[0] for mark in PLACEHOLDER.finditer(prompts.render(part))))
    return {"prompt": part, "placeholders": placeholders, "wording": wording, "file": file}
