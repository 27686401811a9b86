"""Getting the answers of our tasks, of one turn or many: stored as they arrive, and asked for only once.

lmms-eval answers a request by calling the model's method that is named like the request's type. So we add a type and a
method, `answers`, and stock tasks' requests go their usual way.
"""

import json
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lmms_eval.api.instance import Instance

from judges import Reason, Unscored
from lmms_tasks.core.groups import collect
from lmms_tasks.core.progress import ANSWERING
from lmms_tasks.episodes.episode import Episode
from lmms_tasks.episodes.outage import Watched
from lmms_tasks.episodes.scheduling import play
from lmms_tasks.harness import internals, preflight
from lmms_tasks.harness.backends import model_of
from lmms_tasks.harness.conversations import PROBE
from lmms_tasks.harness.evaluation import Evaluation
from lmms_tasks.harness.questions import Attempts, Dialogues, Questions
from lmms_tasks.harness.ranks import gathered, is_first_rank, together
from lmms_tasks.harness.stopping import stop

if TYPE_CHECKING:
    from lmms_tasks.harness.task import BenchmarkTask

log = logging.getLogger(__name__)


def request_for(task: "BenchmarkTask", ctx: str, stock_request: Callable[[Any], Any], **options: Any) -> Any:
    kind = internals.request_type_for(answers)
    # Marked as sampled, it stays out of lmms-eval's cache, which keeps failures, and forgets how a reply ended.
    return Instance(kind, (ctx, {"do_sample": True}, task, stock_request), idx=0, **options)


@together()
def answers(lm: Any, requests: Sequence[Any]) -> list[Any]:
    """Fill each task's `measurement.answers`. `requests` has each as often as it is repeated."""
    by_task = collect((_task_of(request), request) for request in requests)
    _start_any_that_have_not(list(by_task), lm)
    asked = {task: (Attempts if task.episodes else Dialogues)(task, lm, own) for task, own in by_task.items()}
    for each in asked.values():
        each.measurement.evaluation.progress.answers_wanted += len(each.episodes)
    # Tasks of one turn share the model's calls, so that none waits for another's last answer.
    kinds = ((each if each.has_turns else json.dumps(each.extra_body), each) for each in asked.values())
    for sharing in collect(kinds).values():
        _play(lm, sharing)
    return [asked[_task_of(request)].next_output(request.doc_id) for request in requests]


def _task_of(request: Any) -> "BenchmarkTask":
    task: BenchmarkTask = request.args[2]
    return task


def _start_any_that_have_not(tasks: Sequence["BenchmarkTask"], lm: Any) -> None:
    """Run the preflight of each task that has had none for this run.

    A program that has imported lmms-eval's `evaluate` by name holds the stock function, which starts no task.
    """
    evaluation = Evaluation.of({"lm": lm, "system_instruction": tasks[0].system_instruction})
    for task in tasks:
        if task.measurement is None or task.measurement.answers:
            preflight.start(task, evaluation)


def _play(lm: Any, tasks: Sequence[Questions]) -> None:
    """Play all episodes of some tasks against the model, and keep their answers. Every rank must call this."""
    first, owners = tasks[0], {episode: task for task in tasks for episode in task.episodes}
    evaluation = first.measurement.evaluation

    def ended(episode: Episode) -> None:
        owners[episode].keep(episode)
        evaluation.progress.count_answer()
        step()

    with (
        evaluation.progress.stage(ANSWERING, len(owners)) as step,
        model_of(lm, first.name, dict(first.task.config.generation_kwargs), first.extra_body) as model,
    ):
        play(list(owners), watched := Watched(model, PROBE), first.steps_at_once, ended)
    for task in tasks:
        task.finish()
        _account(task)
    outages, answered = zip(*gathered([(watched.outage, any(each.replies for each in owners))]), strict=True)
    if outage := next(filter(None, outages), None):
        problem = f"The model fails every request, so no more are sent. {outage.detail}"
        if not (any(answered) or evaluation.has_other_answers):
            stop(problem)
        log.warning("%s", problem)
    evaluation.has_other_answers = True


def _account(task: Questions) -> None:
    """Note for all ranks what was reused, what was really sent, and what a rerun could still get."""
    measurement, replies = task.measurement, [reply for each in task.episodes for reply in each.replies]
    share = (
        sum(each.replies_reused for each in task.episodes),
        len(replies),
        {name: value for reply in replies for name, value in reply.sent_instead.items()},
        [each.failure for each in task.episodes if each.failure],
        task.resumption.has_taken_over,
        {reply.model for reply in replies},
    )
    reused, total, changes, failures, taken_over, names = zip(*gathered([share]), strict=True)
    measurement.sent_instead = {name: value for each in changes for name, value in each.items()}
    measurement.sent_instead |= {"roles": None} if task.is_flattened else {}
    measurement.replies_reused = sum(reused)
    models = gathered(task.resumption.models_behind(set().union(*names)) if is_first_rank() else ())
    measurement.weights = " and ".join(models)
    if len(models) > 1:
        task.discard(Unscored(Reason.GENERATION_FAILED, f"the model changed during the run: {measurement.weights}"))
    measurement.note_gaps(failure for some in failures for failure in some)
    if sum(reused) and is_first_rank():
        source = task.resumption.source(any(taken_over))
        log.info("%s: %d of %d replies came from %s.", task.name, sum(reused), sum(total), source)
    if measurement.sent_instead and is_first_rank():
        said = (f"no {key}" if value is None else f"{key}={value}" for key, value in measurement.sent_instead.items())
        log.info(
            "%s: the back end or its server changed the requests, which had %s. The protocol records it.",
            task.name,
            ", ".join(said),
        )
