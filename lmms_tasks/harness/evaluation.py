"""The lmms-eval call that is loading our tasks."""

import glob
import json
import logging
import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

from lmms_eval.utils import simple_parse_args_string

from judges import Client, SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.records import Run
from lmms_tasks.episodes.unnamed import Unnamed, note_beside
from lmms_tasks.harness import internals
from lmms_tasks.harness.ranks import gathered, is_first_rank
from lmms_tasks.results.finding import timestamp, write_log

_NAME_ARGUMENTS = ("peft", "delta", "pretrained", "model", "model_version", "model_name", "path", "engine")
_SECRET = re.compile(r"key|secret|password|credential|(^|_)token$", re.IGNORECASE)
_KNOWN: ContextVar[dict[str, Any]] = ContextVar("known")

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Evaluation:
    """What our tasks share within one call of lmms-eval, and what they need to know of it."""

    chat: bool
    """Whether the back end takes messages. Simple ones take a request's arguments in another order."""
    backend: str = ""
    model_args: dict[str, Any] = field(default_factory=dict)
    """Less any secret."""
    model_is_named: bool = False
    """False if the caller gave the model as an object, of which `model_args` say nothing."""
    of_a_checkpoint: bool = False
    """Whether `lmms_tasks.evaluate` made the call, so that the model's name says nothing of its weights."""
    lm: Any = None
    seeds: tuple[int | None, ...] = ()
    predict_only: bool = False
    launches_judge: bool = False
    output_folder: Path | None = None
    """Where lmms-eval will write its sample logs, if it will."""
    tracker: Any = None
    arguments: Any = None
    """Those of the command line."""
    began: float = field(default_factory=time.time)
    cache_folder: Path | None = None
    """That of `--use_cache`."""
    has_other_answers: bool = False
    """Whether stopping the run now might lose some."""
    system_instruction: str | None = None
    has_gaps: bool = False
    """Whether a rerun could score a sample that is unscored now."""
    journals: list[Unnamed] = field(default_factory=list)
    private_tasks: set[str] = field(default_factory=set)
    call: FrameType | None = None
    unsaved_answers: list[Callable[[], Run]] = field(default_factory=list)
    own_logs: dict[str, Path] = field(default_factory=dict)
    """By task, those that stand in until a caller in Python has lmms-eval write its own."""

    @property
    def model(self) -> str:
        return next(iter(self.weights), self.backend)

    @property
    def weights(self) -> list[str]:
        """The model arguments that name some."""
        return [str(self.model_args[name]) for name in _NAME_ARGUMENTS if name in self.model_args]

    @property
    def output_path(self) -> Path | None:
        path = getattr(self.tracker, "output_path", None)
        return Path(path).resolve() if path else None

    @property
    def judges_later(self) -> bool:
        return self.predict_only or self.launches_judge

    @cached_property
    def client(self) -> Client:
        return new_client()

    @cached_property
    def answers_folder(self) -> Path:
        """Only the first rank writes there, and only it tells of the folder."""
        return settings.home() / "answers" / timestamp()

    @property
    def finishing_command(self) -> str:
        return f"lmms-tasks score {shlex.quote(str(self.output_folder or self.answers_folder))}"

    def close(self) -> None:
        self.call = None
        self.unsaved_answers.clear()

    def has_logged(self, task: str) -> bool:
        """lmms-eval goes on when it cannot write a log."""
        folder, name = Path(self.output_folder or ""), f"*_samples_{glob.escape(task)}.jsonl"
        logs = {*folder.glob(f"*/{name}"), *folder.glob(name)} - set(self.own_logs.values())
        for file in (file for file in logs if file.stat().st_mtime >= self.began - 2 and file.stat().st_size):
            with file.open("rb") as lines:
                lines.seek(-1, os.SEEK_END)
                if lines.read() == b"\n":
                    return True
        return False

    def end(self) -> None:
        """The figures are out. From now on, the same command may be meant for another model."""
        for journal in self.journals:
            journal.note("gaps" if self.has_gaps else "complete")

    def finish(self) -> None:
        """Once all files are written, stored answers are of use only to a rerun that fills gaps."""
        for journal in self.journals if not (self.has_gaps and self.output_path) else ():
            if journal.state(None) != "under way":  # Or the next entry of a --config has it now.
                journal.remove()
        # A caller in Python has been given the samples. It needs the answers only to score them again.
        is_spare = self.output_folder or not (internals.command_line() or self.has_gaps)
        if is_spare and "answers_folder" in vars(self):
            shutil.rmtree(self.answers_folder, ignore_errors=True)

    def write_logs(self, runs: Sequence[Run]) -> None:
        """`simple_evaluate` writes nothing, even with a tracker. Raises `SetupError`."""
        if self.output_folder:
            folder = self.output_folder / internals.folder_of_the_model(self.tracker)
            self.own_logs |= {run.task: write_log(run, folder) for run in runs}

    def drop_own_log(self, task: str) -> None:
        if task in self.own_logs and self.has_logged(task):
            self.own_logs.pop(task).unlink(missing_ok=True)

    def keep_private(self, task: str) -> None:
        """lmms-eval makes the task's log and its response cache itself, readable by all."""
        if folder := self.cache_folder:
            for private in (folder / "runs", folder / "cache.db", folder / "cache.audit.jsonl"):
                _make_private(private, is_folder=not private.suffix)
        self.private_tasks.add(task)
        if internals.command_line() and not hasattr(self.tracker, "save_results_samples"):
            log.warning("On this lmms-eval, the log of %s is readable by all. To prevent that, set `umask 077`.", task)

    def save_answers(self) -> None:
        """lmms-eval writes nothing until all is scored, so a crash in scoring would lose every answer."""
        if not self.unsaved_answers:
            return
        folder = self.answers_folder
        runs = [replace(run, records=gathered(run.records)) for run in (get() for get in self.unsaved_answers)]
        self.unsaved_answers.clear()
        if not is_first_rank():
            return
        try:
            for run in runs:
                write_log(run, folder)
            note_beside(folder, self.journals)
        except SetupError as error:
            log.warning("The answers could not be saved ahead of scoring: %s", error)
        else:
            log.info("Answers are saved. Should scoring be cut off, run: lmms-tasks score %s", shlex.quote(str(folder)))


_UNDER_WAY: "WeakValueDictionary[int, Evaluation]" = WeakValueDictionary()


@contextmanager
def evaluating(**known: Any) -> Iterator[None]:
    """For our own calls of lmms-eval: fields of the `Evaluation` that its arguments do not tell."""
    token = _KNOWN.set(known)
    try:
        yield
    finally:
        _KNOWN.reset(token)


def current_evaluation() -> Evaluation:
    """The same for all tasks of one call."""
    if (call := internals.call_of_the_run()) is None:  # The tasks were loaded by hand, for `evaluate`.
        return Evaluation(chat=internals.loading_for()[0], **_KNOWN.get({}))
    if (evaluation := _UNDER_WAY.get(id(call))) is None or evaluation.call is not call:
        evaluation = _UNDER_WAY[id(call)] = replace(
            _describe(internals.arguments_of(call)), call=call, **_KNOWN.get({})
        )
        if hasattr(evaluation.tracker, "save_results_samples"):
            internals.mend_writing_of_logs(evaluation.tracker, evaluation.private_tasks, evaluation.drop_own_log)
    return evaluation


def _describe(call: dict[str, Any]) -> Evaluation:
    arguments = call["model_args"] or {}
    arguments = simple_parse_args_string(arguments) if isinstance(arguments, str) else arguments
    public = {name: value for name, value in arguments.items() if not _SECRET.search(name)}
    output = getattr(call["evaluation_tracker"], "output_path", None)
    logs_samples = output and (call["log_samples"] or call["predict_only"])
    cache = Path(call["use_cache"]).absolute() if call["use_cache"] else None
    return Evaluation(
        chat=not getattr(call["lm"], "is_simple", False),
        backend=call["model"] if isinstance(call["model"], str) else type(call["lm"]).__name__,
        model_args=json.loads(json.dumps(public, default=str)),
        model_is_named=isinstance(call["model"], str),
        lm=call["lm"],
        seeds=(call["random_seed"], call["numpy_random_seed"], call["torch_random_seed"]),
        predict_only=bool(call["predict_only"]),
        launches_judge=call["launcher_args"] is not None,
        system_instruction=call["system_instruction"],
        tracker=call["evaluation_tracker"],
        arguments=call["cli_args"],
        cache_folder=cache and (cache.parent if cache.suffix == ".db" else cache),
        output_folder=Path(str(output)).absolute() if logs_samples else None,
    )


def _make_private(path: Path, *, is_folder: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_folder:
        path.mkdir(exist_ok=True)
    else:
        path.touch(0o600)
    path.chmod(0o700 if is_folder else 0o600)
