"""Whether a run was the published measurement. Every place that says so asks `departures`."""

from collections.abc import Iterator, Mapping
from typing import Any

from judges.client import is_another_model, is_same_model
from lmms_tasks.core import catalog, layout, settings
from lmms_tasks.core.options import EXTRA_BODY
from lmms_tasks.core.parts import Display
from lmms_tasks.core.protocol import as_json, has_official_wording, shown
from lmms_tasks.core.records import Run
from lmms_tasks.core.task import Task
from lmms_tasks.core.wording.folders import importable


def departures(run: Run, task: Task) -> list[str]:
    """Each way in which a run differs from the published measurement, as a clause. Empty if it was that."""
    if not run.records and "departures" in run.protocol.get("summary", {}):
        return list(run.protocol["summary"]["departures"])  # This function gave them while the samples were at hand.
    if (origin := catalog.origin_of(task)) is None:
        return [*_of_the_sample(run), "it is a task of your own"]
    return [
        *_of_the_sample(run),
        *([] if run.task in layout.task_files() else [f"it is derived from {origin}"]),
        *(["it has its own code"] if run.protocol.get("own_code") else []),
        *(f"it has its own {key}" for key in run.protocol.get("changes", ())),
        *_of_the_wording(run, task),
        *_of_the_judge(run, task),
        *_of_the_size(run, task),
        *changed_options(run, task),
        *_of_the_requests(run, task, origin),
        *Display.of(task).departures(run),
    ]


def unlike(what: str, ours: object, theirs: object) -> str:
    return f"{what} is {ours}, and theirs was {theirs}"


def changed_options(run: Run, task: Task) -> list[str]:
    """A clause for each option that differs from its published value.

    An option that names a file is left to the benchmark, since the path says nothing of what the file holds.
    """
    options, used = task.options, run.protocol.get("options", {})
    # Our own wording comes with our own defaults, and is a departure already.
    usual = as_json(options.defaults | (options.official if has_official_wording(run) else {}))
    names = [name for name, each in options.variables.items() if each.parse is not settings.existing_path]
    return [
        unlike(name, shown(used[name]), shown(usual[name]))
        for name in names
        if name != EXTRA_BODY and used.get(name, usual[name]) != usual[name]
    ]


def _of_the_wording(run: Run, task: Task) -> Iterator[str]:
    """A clause if the prompts' wording is not the official one.

    A log of version 1 records no wording. It had the official wording where that needs no download.
    """
    if not has_official_wording(run) and (run.protocol or importable(task.prompt_names)):
        yield "the wording of the prompts is not the official one"


def _of_the_judge(run: Run, task: Task) -> Iterator[str]:
    if (published := task.benchmark.published_judge) is None:
        return
    served_as = [name for name in run.judge_versions if not is_same_model(name, published)]
    if run.restrictions or not is_same_model(run.judge, published):
        yield unlike("the judge", run.judged_by or "not known", published)
    elif others := [name for name in served_as if is_another_model(name, published) or name == run.model]:
        yield unlike("the judge", f"served as {', '.join(others)}", published)
    for name, value in run.protocol.get("judge_settings", {}).items():
        yield f"the judge's {name} is {shown(value)}"


def _of_the_sample(run: Run) -> Iterator[str]:
    if "sample" in run.protocol:
        yield f"it is a random sample of {run.protocol['sample']:,} of the {run.protocol['data_size']:,} questions"


def _of_the_size(run: Run, task: Task) -> Iterator[str]:
    """A clause if the number of questions is not the published one.

    A random sample is a departure of its own, so for it the data that it was drawn from is counted.
    """
    ours = run.protocol["data_size"] if "sample" in run.protocol else run.size
    theirs = Display.of(task).published_size or run.protocol.get("data_size", run.size)
    if ours != theirs:
        yield unlike("the number of questions", f"{ours:,}", f"{theirs:,}")


def _of_the_requests(run: Run, task: Task, origin: str) -> Iterator[str]:
    """A clause for each departure in what the tested model was sent besides the prompts."""
    protocol = run.protocol
    if "answers" in protocol:
        yield "the answers are from a table (prompt and generation not known)"
    if protocol.get("system_instruction"):
        yield "it has a system instruction"
    if "roles" in protocol.get("sent_instead", ()):
        yield "its back end took each conversation as one text"
    if "generation" not in protocol:
        return
    theirs = _arguments(catalog.task_config(origin)["generation_kwargs"], task.benchmark.official_extra_body)
    ours = _arguments(protocol["generation"], protocol["options"].get(EXTRA_BODY))
    # A model that refuses an argument, as reasoning models refuse `temperature`, was published without it too.
    instead = protocol.get("sent_instead", {})
    ours |= {name: value for name, value in instead.items() if name in theirs and value is not None}
    for name in {**theirs, **ours}:
        if ours.get(name) != theirs.get(name):
            yield unlike(name, shown(ours.get(name)), shown(theirs.get(name)))


def _arguments(generation: Mapping[str, Any], extra_body: Mapping[str, Any] | None) -> dict[str, Any]:
    """All arguments of a request in one flat mapping, since the same argument can be given in several places."""
    arguments = {**generation, **(generation.get(EXTRA_BODY) or {}), **(extra_body or {})}
    arguments.pop(EXTRA_BODY, None)
    if isinstance(arguments.get("chat_template_kwargs"), Mapping):
        arguments |= arguments.pop("chat_template_kwargs")
    return arguments
