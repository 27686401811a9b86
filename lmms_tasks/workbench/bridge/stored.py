"""A bridge, and its file. That holds names and numbers, but no question, answer or reply."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from judges import SetupError
from lmms_tasks.core import older_formats
from lmms_tasks.core.catalog import task_of
from lmms_tasks.core.protocol import has_official_wording
from lmms_tasks.core.records import Run
from lmms_tasks.files.rows import read_json
from lmms_tasks.files.writing import write_text
from lmms_tasks.workbench.bridge.answers import Answers
from lmms_tasks.workbench.bridge.fit import Fit, Inputs

VERSION = 2
WORTH_IT = 0.9
"""A bridge helps if it leaves at most this share of the raw score's error."""

_PLACES = ("baseline", "caches")


@dataclass(frozen=True)
class Judging:
    """How a run was judged. A bridge holds only for runs that were judged in the same way."""

    judge: str
    prompts: str
    baseline: str
    options: Mapping[str, Any]

    @classmethod
    def of(cls, run: Run) -> "Judging":
        fields = [name for name in task_of(run).options.grading if name not in _PLACES]
        options = {name: value for name, value in run.protocol.get("options", {}).items() if name in fields}
        if run.protocol:
            options["judge_settings"] = run.protocol.get("judge_settings", {})
        baselines = sorted({record.sample.facts.get("baseline", "") for record in run.records})
        prompts = "official" if has_official_wording(run) else run.prompts
        return cls(run.judged_by, prompts, ", ".join(baselines), options)

    def differences(self, other: "Judging") -> Iterator[str]:
        mine, theirs = ({**vars(each), "options": None, **each.options} for each in (self, other))
        shared = (name for name in mine if name in theirs and mine[name] != theirs[name])
        return (f"{name} {theirs[name]!r} in place of {mine[name]!r}" for name in shared)


@dataclass(frozen=True)
class Bridge:
    task: str
    old: Judging
    new: Judging
    models: int
    pairs: int
    raw_error: float
    error: float
    """The mean distance from the old judge's score, of models that the fit left out."""
    scores: Sequence[float]
    """The lowest and the highest score among the models, under the new judge."""
    lengths: Sequence[float]
    """The lowest and the highest mean of `Answers.lengths` among the models."""
    fit: Fit

    @property
    def helps(self) -> bool:
        return self.error < WORTH_IT * self.raw_error


def write_bridges(path: Path, bridges: Sequence[Bridge]) -> None:
    def rounded(array: Any) -> Any:
        return np.round(array, 6).tolist()

    write_text(path, json.dumps({"version": VERSION, "bridges": list(map(asdict, bridges))}, default=rounded) + "\n")


def read_bridges(path: Path) -> list[Bridge]:
    stored: Any = read_json(path)
    try:
        if stored["version"] > VERSION:
            raise SetupError(f"A later release wrote {path}. Upgrade lmms-tasks.")
        return [_bridge(**each) for each in older_formats.upgraded_bridges(stored)]
    except (LookupError, TypeError, ValueError, ArithmeticError):
        raise SetupError(
            f"{path} is not a bridge, or is damaged. Give a file that `lmms-tasks bridge` wrote."
        ) from None


def _bridge(old: Any, new: Any, fit: Any, **rest: Any) -> Bridge:
    arrays = {name: np.array(fit[name], dtype=float) for name in ("coefficients", "folds", "answer_variance")}
    found = Fit(**{**fit, **arrays, "inputs": Inputs(**fit["inputs"])})
    trial = Answers(np.array([""]), np.array(found.inputs.kinds[:1]), np.ones((1, 2)), np.zeros(1))
    bridge = Bridge(old=Judging(**old), new=Judging(**new), fit=found, **rest)
    figures = [*found.estimate(trial), bridge.error, bridge.raw_error, *bridge.scores, *bridge.lengths]
    if len(figures) != 9 or not np.isfinite(figures).all():
        raise ValueError("its numbers give no estimate")
    return bridge
