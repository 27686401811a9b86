"""What a run is called: the user's label, or its model's name, with its folder where names repeat."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from judges import SetupError
from lmms_tasks.core.catalog import table_of
from lmms_tasks.core.groups import collect
from lmms_tasks.core.records import Run
from lmms_tasks.files.finding import SCORINGS, home_of

_STEP = re.compile(
    r"(?:(?<![a-z])(?:checkpoint|ckpt|steps?|iter|iteration|epoch)[-_= ]?|^(?=[\d.]+k?$)|[(/](?=[\d.]+k?\)?$))"
    r"(?P<step>(?P<number>\d+(?:\.\d+)?)(?P<thousands>k\b)?)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Source:
    """A run as the user names it: `PATH` or `LABEL=PATH`."""

    path: Path
    label: str = ""

    @classmethod
    def parse(cls, argument: Path | str) -> "Source":
        """Split `PATH` or `LABEL=PATH`. Both parts may hold a `=`, as in `runs/lr=0.1`."""
        text = str(argument)
        for start in [0, *(sign.end() for sign in re.finditer("=(?=.)", text))]:
            with suppress(OSError, RuntimeError):  # Too long for a path, or a `~` that is nobody's home.
                if (path := Path(text[start:]).expanduser()).exists():
                    return cls(path, text[: max(0, start - 1)])
        raise SetupError(f"{text} does not exist.")


def labels_of(found: Sequence[tuple[Source, Run]]) -> list[str]:
    """A label for each run. No two runs of a task get the same."""
    models = Counter(source for source, _ in {(source, run.model) for source, run in found})
    labels = [
        f"{source.label}/{run.model}" if source.label and models[source] > 1 else source.label or run.model
        for source, run in found
    ]
    for name, places in collect((label, place) for place, label in enumerate(labels)).items():
        namesakes = [found[place] for place in places]
        folders = _where_they_differ([_folder(*each) for each in namesakes])
        # One checkpoint may have had a folder for each benchmark.
        repeats_a_task = len({table_of(run.task) for _, run in namesakes}) < len(namesakes)
        if repeats_a_task or (not namesakes[0][0].label and len(set(map(step_of, folders))) > 1):
            for place, folder in zip(places, folders, strict=True):
                labels[place] = f"{name} ({folder})" if folder else name
    cells = collect(((table_of(run.task), labels[place]), place) for place, (_, run) in enumerate(found))
    for places in cells.values():
        for number, place in enumerate(places if len(places) > 1 else (), 1):
            labels[place] += f" (run {number})"
    return labels


def step_of(label: str) -> float | None:
    """The training step in a label: 1000 for `checkpoint-1000`, `global_step_1000`, `step1k` or a bare `1000`."""
    if not (found := _last_step(label)):
        return None
    step = float(found["number"]) * (1000 if found["thousands"] else 1)
    return int(step) if step.is_integer() else step


def series_of(label: str) -> str:
    """The label without its step, which the checkpoints of one training have in common."""
    found = _last_step(label)
    return f"{label[: found.start('step')]}…{label[found.end() :]}" if found else label


def in_order(labels: Iterable[str]) -> list[str]:
    """The distinct labels in their given order, but with each training's checkpoints together and sorted by step."""
    distinct = list(dict.fromkeys(labels))
    series = list(dict.fromkeys(map(series_of, distinct)))
    return sorted(distinct, key=lambda label: (series.index(series_of(label)), step_of(label) or 0))


def _last_step(label: str) -> re.Match[str] | None:
    return next(reversed(list(_STEP.finditer(label))), None)


def _folder(source: Source, run: Run) -> list[str]:
    """The parts of the path of a run's folder, less those that only name the task.

    For official files, whose paths have many such parts, it is the folder that the user gave.
    """
    file = run.path or source.path
    folder = file.parent if SCORINGS in source.path.parts else home_of(file)
    folder = source.path if run.official and source.path.is_dir() else folder
    return [part for part in folder.resolve().parts if part.lower() not in (run.task, run.task.partition("_")[0])]


def _where_they_differ(folders: Sequence[list[str]]) -> list[str]:
    start = _shared_start(folders)
    rests = [folder[start:] for folder in folders]
    end = _shared_start([rest[::-1] for rest in rests])
    return ["/".join(rest[: len(rest) - end]) for rest in rests]


def _shared_start(folders: Sequence[list[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))))
