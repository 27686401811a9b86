"""The lmms-eval call that is loading our tasks."""

import inspect
import json
import logging
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch.distributed

from judges import Client, SetupError
from lmms_tasks import settings
from lmms_tasks.judging import new_client
from lmms_tasks.records import Run
from lmms_tasks.runs import timestamp, write_log

T = TypeVar("T")

_NAME_ARGUMENTS = ("peft", "delta", "pretrained", "model", "model_version", "model_name", "path", "engine")
_SECRET = re.compile(r"key|secret|password|credential|(^|_)token$", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass
class Evaluation:
    """What our tasks share within one call of lmms-eval, and what they need to know of it."""

    chat: bool
    """Whether the back end takes messages. Simple ones take a request's arguments in another order."""
    backend: str = ""
    model_args: dict[str, Any] = field(default_factory=dict)
    """Less any secret."""
    model_is_named: bool = False
    """False if the caller gave the model as an object, of which `model_args` say nothing."""
    lm: Any = None
    seeds: tuple[int | None, ...] = ()
    predict_only: bool = False
    launches_judge: bool = False
    output_folder: Path | None = None
    """Where lmms-eval will write its sample logs, if it will."""
    unsaved_answers: list[Callable[[], Run]] = field(default_factory=list)

    @property
    def model(self) -> str:
        return next((str(self.model_args[name]) for name in _NAME_ARGUMENTS if name in self.model_args), self.backend)

    @cached_property
    def client(self) -> Client:
        return new_client()

    @cached_property
    def answers_folder(self) -> Path:
        return settings.home() / "answers" / str(gathered([timestamp()])[0])

    @property
    def finishing_command(self) -> str:
        return f"lmms-tasks score {shlex.quote(str(self.output_folder or self.answers_folder))}"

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
        except SetupError as error:
            log.warning("The answers could not be saved ahead of scoring: %s", error)
        else:
            log.info("Answers are saved. Should scoring be cut off, run: lmms-tasks score %s", shlex.quote(str(folder)))


def gathered(items: Any) -> list[Any]:
    """The items of all ranks. Every rank must call this."""
    if not torch.distributed.is_initialized():
        return list(items)
    shares: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(shares, list(items))
    return [item for share in shares for item in share]


def is_first_rank() -> bool:
    return not torch.distributed.is_initialized() or bool(torch.distributed.get_rank() == 0)


def current_evaluation() -> Evaluation:
    """lmms-eval tells a task class nothing about the run, so we read it from the callers' variables."""
    call = _caller_variables("simple_evaluate", "lmms_eval.evaluator")
    if call is None:  # The tasks are being loaded by hand, for `evaluate`.
        loader = _caller_variables("_load_individual_task_or_group", "lmms_eval.tasks") or {}
        return Evaluation(chat=loader.get("task_type") == "chat")
    # Kept among the call's own variables, it lasts exactly as long as the call.
    if __name__ not in call:
        call[__name__] = _describe(call)
    evaluation: Evaluation = call[__name__]
    return evaluation


def _describe(call: dict[str, Any]) -> Evaluation:
    from lmms_eval.utils import simple_parse_args_string

    arguments = call["model_args"]
    arguments = simple_parse_args_string(arguments) if isinstance(arguments, str) else arguments
    public = {name: value for name, value in arguments.items() if not _SECRET.search(name)}
    output = getattr(call["evaluation_tracker"], "output_path", None)
    logs_samples = output and (call["log_samples"] or call["predict_only"])
    return Evaluation(
        chat=call["task_type"] == "chat",
        backend=call["model"] if isinstance(call["model"], str) else type(call["model"]).__name__,
        model_args=json.loads(json.dumps(public, default=str)),
        model_is_named=isinstance(call["model"], str),
        lm=call["lm"],
        seeds=(call["random_seed"], call["numpy_random_seed"], call["torch_random_seed"]),
        predict_only=call["predict_only"],
        launches_judge=call["eval_launcher"] is not None,
        output_folder=Path(str(output)).absolute() if logs_samples else None,
    )


def _caller_variables(function: str, module: str) -> dict[str, Any] | None:
    frame = inspect.currentframe()
    while frame and (frame.f_code.co_name, frame.f_globals.get("__name__")) != (function, module):
        frame = frame.f_back
    return frame.f_locals if frame else None
