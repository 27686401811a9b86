"""What passes between a task and its hooks: the task's name in a doc, and the items of a result."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from judges import Reason
from judges.images import BadImage, flatten
from judges.outcomes import Hopeless
from lmms_tasks.core import catalog
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.records import Picture, Sample
from lmms_tasks.core.task import Task
from lmms_tasks.results.log_format import LOG_KEY, read_heading, read_log_entry

TASK_COLUMN = "lmms_task"
"""The column in which a doc names its task."""
LOADED: dict[str, Task] = {}
"""The tasks that lmms-eval has loaded, so that a user's is known by its name too."""

Item = dict[str, Any]
"""What `process_results` gives a metric: that `metric`'s name, and the sample's log entry."""
Grader = Callable[[Sample, Sequence[str]], dict[str, Any]]


@dataclass(frozen=True)
class Loaded:
    """What a task that lmms-eval has loaded can do for its hooks."""

    task: Task
    images: Callable[[Sample], list[Any]]
    as_configured: Callable[[Doc], tuple[str, list[Any]]]
    grade: Grader | None
    """Grades as the run does. None outside a run."""


class TaskName(str):
    """A task's name in a doc, which also carries the loaded task, and so tells two tasks of one name apart."""

    loaded: Loaded

    def __deepcopy__(self, _: object) -> "TaskName":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self.loaded.task.name,)


def naming(loaded: Loaded, doc: Doc) -> Doc:
    name = TaskName(loaded.task.name)
    name.loaded = loaded
    return {**doc, TASK_COLUMN: name}


def loaded_in(doc: Doc) -> Loaded | None:
    return name.loaded if isinstance(name := doc.get(TASK_COLUMN), TaskName) else None


def aggregate(results: Sequence[Item]) -> Any:
    """The aggregation of every metric: a figure of all samples together."""
    if not results:
        return math.nan
    task = catalog.task_of(read_heading(results[0][LOG_KEY], None))
    lines = ({"doc_id": position, **item} for position, item in enumerate(results))
    records = [record for line in lines for record in read_log_entry(line, bytes)]
    return task.figures(records).get(results[0]["metric"], math.nan)


def with_items(entry: Mapping[str, Any], metrics: Iterable[str]) -> dict[str, Any]:
    """What `process_results` gives for a sample with this log entry."""
    return {**entry, **{name: {"metric": name, LOG_KEY: entry[LOG_KEY]} for name in metrics}}


def is_item(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"metric", LOG_KEY}


def decoded(picture: Picture, sample_id: str) -> Any:
    try:
        return flatten(picture())
    except (BadImage, OSError, ValueError) as error:  # Only its header was checked at the start.
        raise Hopeless(Reason.BAD_DATA, f"the image of {sample_id} could not be shown: {error}") from None
