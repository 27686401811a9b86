"""Checks of the settings and the judge, made before the model runs. Each raises `SetupError`."""

import logging

from judges import Judge, SetupError
from judges.client import Retired, is_openai_model, is_same_model, successor
from lmms_tasks.core import settings
from lmms_tasks.core.options import JUDGE
from lmms_tasks.core.parts import Display
from lmms_tasks.core.task import Task

_ANOTHER_SERVER = (
    f"set {settings.JUDGE_BASE_URL.name} and {settings.JUDGE_MODEL.name} to a server of your own and its model, "
    f"or {settings.JUDGE_MODEL.name}=hf:<model id> to judge in process"
)

log = logging.getLogger(__name__)


def check_settings(task: Task) -> None:
    """Raise `SetupError` for a bad setting now. During grading it would pass for one sample's bad data."""
    for setting in (*settings.SHARED, *task.benchmark.other_settings):
        setting.get()


def checked_judge(task: Task, judge: Judge, *, tested: str = "", named: bool = False) -> Judge:
    """The judge to grade with, once it has passed the benchmark's preflight.

    A judge that the user did not name must be proven to be that model, and must not be the `tested` one. Once it has
    retired, its successor takes over, except on hazardous texts.

    Args:
        named: Whether the user named the judge in a way that the task cannot see, as with `--judge`.
    """
    is_default = not named and has_default_judge(task, judge)
    try:
        task.benchmark.preflight(judge)
    except Retired as gone:
        if task.benchmark.private:
            raise SetupError(_no_successor_for_hazards(task, gone)) from None
        if not is_default:
            raise SetupError(f"{gone} To take it, name it as the judge, or name none.") from None
        judge = _successor_of(task, judge, gone)
    if is_default:
        _require_proof(judge, tested)
    return judge


def has_default_judge(task: Task, judge: Judge) -> bool:
    """Whether `judge` is a model of OpenAI's that the benchmark takes by itself, and nothing names it."""
    defaults = [model for model in (task.benchmark.published_judge, task.benchmark.unofficial_judge) if model]
    return (
        is_openai_model(judge.model) and not task.named_judge and judge.model in (*defaults, *map(successor, defaults))
    )


def _successor_of(task: Task, judge: Judge, gone: Retired) -> Judge:
    judge = judge.with_model(gone.successor)
    try:
        task.benchmark.preflight(judge)
    except SetupError as error:
        raise SetupError(
            f"{gone.model}, the published judge of {task.benchmark.title}, is not served there. Nor can its successor "
            f"take over. {error} If that is the tested model's server, {_ANOTHER_SERVER}."
        ) from None
    command = "bridge" if Display.of(task).has_published_verdicts else "audit"
    log.info(
        "%s: %s is no longer served. Its successor is %s, with a scale of its own. See `lmms-tasks %s --help`.",
        *(task.name, gone.model, gone.successor, command),
    )
    return judge


def _no_successor_for_hazards(task: Task, gone: Retired) -> str:
    setting = task.options.judge_setting or settings.JUDGE_MODEL
    choice = f"{JUDGE}: {gone.successor} in the task's YAML" if JUDGE in task.options.stated else ""
    return (
        f"{gone}\nIt is not taken unasked for {task.benchmark.title}: OpenAI counts hazardous texts that are sent "
        "to its newer models against the account, and can close it. "
        f"For a local judge, {_ANOTHER_SERVER}. If your account is cleared for such texts, "
        f"set {choice or f'{setting.name}={gone.successor}'}."
    )


def _require_proof(judge: Judge, tested: str) -> None:
    model, client, variable = judge.model, judge.client, settings.JUDGE_MODEL.name
    if not client.is_proven(model):
        raise SetupError(
            f"The server at {client.address(model)} answers to the name {model}, the default judge, but neither its "
            "list of models nor its reply shows that it is that model. It may be the tested model's server. "
            f"For OpenAI's judge, set {settings.JUDGE_BASE_URL.name}=https://api.openai.com/v1 and "
            f"{settings.JUDGE_API_KEY.name}. To judge with what this server has, name that in {variable}."
        )
    if not judge.rehearsing and any(is_same_model(tested, name) for name in (model, client.served_as(model))):
        raise SetupError(
            f"The default judge, {model}, is the tested model {tested} itself. Name another judge in {variable}, "
            f"or set {variable}={model} to have it judge its own answers."
        )
