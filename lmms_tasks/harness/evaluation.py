"""The lmms-eval call that runs our tasks."""

import glob
import json
import logging
import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from lmms_eval import utils

from judges import Client, SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.credentials import without_credentials
from lmms_tasks.core.judge import new_client, world_size
from lmms_tasks.core.progress import Progress
from lmms_tasks.core.records import Run
from lmms_tasks.episodes.unnamed import Unnamed, note_beside
from lmms_tasks.harness import internals
from lmms_tasks.harness.ranks import are_several, is_first_rank
from lmms_tasks.results.finding import timestamp, write_log

_NAME_ARGUMENTS = ("peft", "delta", "pretrained", "model", "model_version", "model_name", "path", "engine")
# The model arguments that are left out of a journal's key. It is part of the stored format: one more name would hide
# stored answers. It does not clean anything that is written.
_NOT_IN_JOURNAL_KEYS = re.compile(r"(?<!video_)key|secret|password|credential|(^|_)token$", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Evaluation:
    """What our tasks share within one call of lmms-eval, and what they need to know of it."""

    chat: bool = True
    """Whether the back end takes messages. Simple ones take a request's arguments in another order."""
    backend: str = ""
    model_args: dict[str, Any] = field(default_factory=dict)
    """The model arguments that key a journal, so that a new API key loses no answers. They may hold a password."""
    model_is_named: bool = False
    """False if the caller gave the model as an object, of which `model_args` say nothing."""
    of_a_checkpoint: bool = False
    """Whether `lmms_tasks.evaluate` made the call, so that the model's name says nothing of its weights."""
    lm: Any = None
    seeds: tuple[int | None, ...] = ()
    limit: float | None = None
    offset: int = 0
    predict_only: bool = False
    launches_judge: bool = False
    output_folder: Path | None = None
    """Where lmms-eval will write its sample logs, if it will."""
    tracker: Any = None
    arguments: Any = None
    """The arguments of lmms-eval's command line."""
    began: float = field(default_factory=time.time)
    cache_folder: Path | None = None
    """The folder of `--use_cache`."""
    has_other_answers: bool = False
    """Whether other tasks have answers that stopping the run now might lose."""
    system_instruction: str | None = None
    has_gaps: bool = False
    """Whether a rerun could score a sample that is unscored now."""
    judge_cost: float = 0.0
    """In dollars, of all ranks, up to the last task that was scored. NaN if a judge's price is not known."""
    journals: list[Unnamed] = field(default_factory=list)
    private_tasks: set[str] = field(default_factory=set)
    tasks: list[Any] = field(default_factory=list)
    """This package's tasks in the run, once they have started."""
    has_saved_answers: bool = False
    returns_samples: bool = False
    """Whether a caller in Python gets the samples."""
    own_logs: dict[str, Path] = field(default_factory=dict)
    """By task, the logs that this package wrote, until a caller in Python has lmms-eval write its own."""

    @classmethod
    def of(cls, call: Mapping[str, Any]) -> "Evaluation":
        """The evaluation for a call, which has the back end as `lm`, and those of `RUN_ARGUMENTS` that are known."""
        given, tracker, model = call.get("model_args") or {}, call.get("evaluation_tracker"), call.get("model")
        arguments = utils.simple_parse_args_string(given) if isinstance(given, str) else given
        keyed = {name: value for name, value in arguments.items() if not _NOT_IN_JOURNAL_KEYS.search(name)}
        output = getattr(tracker, "output_path", None)
        logs_samples = output and (call.get("log_samples") or call.get("predict_only"))
        cache = Path(call["use_cache"]).absolute() if call.get("use_cache") else None
        evaluation = cls(
            chat=not getattr(call["lm"], "is_simple", False),
            backend=model if isinstance(model, str) else type(call["lm"]).__name__,
            model_args=json.loads(json.dumps(keyed, default=str)),
            model_is_named=isinstance(model, str),
            of_a_checkpoint=isinstance(call.get("model_args"), internals.Arguments),
            lm=call["lm"],
            seeds=tuple(call.get(f"{library}random_seed") for library in ("", "numpy_", "torch_")),
            limit=None if call.get("limit") == -1 else call.get("limit"),  # lmms-eval takes -1 for none.
            offset=call.get("offset") or 0,
            predict_only=bool(call.get("predict_only")),
            launches_judge=call.get("launcher_args") is not None,
            system_instruction=call.get("system_instruction"),
            tracker=tracker,
            arguments=call.get("cli_args"),
            cache_folder=cache.parent if cache and cache.suffix == ".db" else cache,
            output_folder=Path(str(output)).absolute() if logs_samples else None,
            returns_samples=bool(call.get("log_samples", True)) and not internals.callers().command_line,
        )
        if tracker:
            internals.mend_writing_of_logs(tracker, evaluation.private_tasks, evaluation.after_their_log)
        return evaluation

    @property
    def model(self) -> str:
        return next(iter(self.weights), self.backend)

    @property
    def weights(self) -> list[str]:
        """The values of the model arguments that name weights."""
        return [without_credentials(str(self.model_args[name])) for name in _NAME_ARGUMENTS if name in self.model_args]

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
    def progress(self) -> Progress:
        """The line of progress. Ranks meet only between the stages, so the first shows its own share alone."""
        whose = f" on rank 0 of {world_size()}" if are_several() else ""
        return Progress(self.client, whose=whose, is_shown=is_first_rank())

    @cached_property
    def answers_folder(self) -> Path:
        """The folder for answers that no log will hold. Only the first rank writes there, or names it to the user."""
        return settings.home() / "answers" / timestamp()

    @property
    def finishing_command(self) -> str:
        return f"lmms-tasks score {shlex.quote(str(self.output_folder or self.answers_folder))}"

    def has_logged(self, task: str, besides: Path | None = None) -> bool:
        """Whether this run has written a whole log of a task. lmms-eval goes on when it cannot write one."""
        folder, name = Path(self.output_folder or ""), f"*_samples_{glob.escape(task)}.jsonl"
        logs = {*folder.glob(f"*/{name}"), *folder.glob(name)} - {besides}
        for file in (file for file in logs if file.stat().st_mtime >= self.began - 2 and file.stat().st_size):
            with file.open("rb") as lines:
                lines.seek(-1, os.SEEK_END)
                if lines.read() == b"\n":
                    return True
        return False

    @property
    def lacks_a_log(self) -> bool:
        return bool(self.output_folder) and not all(self.has_logged(task.definition.name) for task in self.tasks)

    def end(self) -> None:
        """Note in the journals that the run has ended. From now on, the same command may be meant for another model."""
        for journal in self.journals:
            journal.note("gaps" if self.has_gaps or self.lacks_a_log else "complete")

    def finish(self) -> None:
        """Delete the stored answers once all files are written, unless a later run can use them.

        That is a run that fills gaps, or goes on from a random sample.
        """
        journals, self.journals = self.journals, []
        if self.lacks_a_log:
            log.warning("A log is missing. To get it at no cost, repeat the run with %s=1.", settings.RESUME.name)
            return
        for journal in journals:
            is_of_use = self.output_path and (self.has_gaps or journal.sample_size)
            if not is_of_use and journal.state(None) != "under way":  # Or the next entry of a --config has it now.
                journal.remove()
        # A caller in Python has been given the samples. It needs the answers only to score them again.
        if self.has_saved_answers and self.returns_samples and not self.has_gaps:
            shutil.rmtree(self.answers_folder, ignore_errors=True)

    def write_logs(self, runs: Sequence[Run]) -> None:
        """Write the sample logs for a caller in Python, as `simple_evaluate` writes none. Raises `SetupError`."""
        if self.output_folder:
            folder = self.output_folder / internals.folder_of_the_model(self.tracker)
            self.own_logs |= {run.task: write_log(run, folder) for run in runs}

    def after_their_log(self, task: str) -> None:
        if task in self.own_logs and self.has_logged(task, besides=self.own_logs[task]):
            self.own_logs.pop(task).unlink(missing_ok=True)
        self.end()

    def keep_private(self, task: str) -> None:
        """Make a task's log and lmms-eval's response cache private. lmms-eval would make them readable by all."""
        if folder := self.cache_folder:
            for private in (folder / "runs", folder / "cache.db", folder / "cache.audit.jsonl"):
                _make_private(private, is_folder=not private.suffix)
        self.private_tasks.add(task)

    def save_answers(self, run_of: Callable[[Any], Run]) -> None:
        """Save the answers once, before scoring, if no log will hold them. Every rank must call this."""
        if self.output_folder or self.has_saved_answers:
            return
        folder, runs = self.answers_folder, list(map(run_of, self.tasks))
        self.has_saved_answers = True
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


def _make_private(path: Path, *, is_folder: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_folder:
        path.mkdir(exist_ok=True)
    else:
        path.touch(0o600)
    path.chmod(0o700 if is_folder else 0o600)
