"""Getting the replies of our tasks, of one turn or many: stored as they arrive, and asked for only once.

lmms-eval answers a request by calling the model's method that is named like the request's type. So we add a type and a
method, and stock tasks' requests go their usual way.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lmms_eval.api.instance import Instance
from tqdm import tqdm

from judges import SetupError
from lmms_tasks.episodes.outage import Watched
from lmms_tasks.episodes.scheduling import P, Playable, play
from lmms_tasks.harness import internals
from lmms_tasks.harness.backends import model_of
from lmms_tasks.harness.ranks import gathered, is_first_rank
from lmms_tasks.harness.stopping import stopping_the_run

log = logging.getLogger(__name__)


def request_for(method: Callable[[Any, Sequence[Any]], Any], ctx: str, *arguments: object, **options: Any) -> Any:
    """A request that `method(lm, requests)` is to answer. `arguments` are found from `args[2]` on."""
    kind = internals.request_type_for(method)
    # Marked as sampled, it stays out of lmms-eval's cache, which keeps failures, and forgets how a reply ended.
    return Instance(kind, (ctx, {"do_sample": True}, *arguments), idx=0, **options)


def by_task(requests: Sequence[Any]) -> dict[Any, list[Any]]:
    """Without padding. A rank with nothing else still has the task, as all ranks must take part."""
    tasks: dict[Any, list[Any]] = {request.args[2]: [] for request in requests}
    for request in requests:
        if not internals.is_padding(request):
            tasks[request.args[2]].append(request)
    return tasks


def generate(
    lm: Any,
    work: Mapping[Any, Sequence[P]],
    on_end: Callable[[P], object],
    *,
    steps_at_once: int = 1,
) -> None:
    """Play what each task has to play. Every rank must call this."""
    first, everything = next(iter(work)), [each for own in work.values() for each in own]

    def ended(each: P) -> None:
        on_end(each)
        progress.update()

    with (
        tqdm(total=len(everything), desc="Model Responding", disable=not is_first_rank()) as progress,
        model_of(lm, first.task_name, dict(first.config.generation_kwargs), first.extra_body) as model,
    ):
        play(everything, watched := Watched(model), steps_at_once, ended)
    for task, own in work.items():
        _account(task, own)
    outages, answered = zip(*gathered([(watched.outage, any(each.replies for each in everything))]), strict=True)
    if outage := next(filter(None, outages), None):
        problem = f"The model fails every request, so no more are sent. {outage.detail}"
        if not (any(answered) or first.running.evaluation.has_other_answers):
            with stopping_the_run():
                raise SetupError(problem)
        log.warning("%s", problem)
    first.running.evaluation.has_other_answers = True


def _account(task: Any, own: Sequence[Playable]) -> None:
    replies = [reply for each in own for reply in each.replies]
    changes = {name: value for reply in replies for name, value in reply.sent_instead.items()}
    failures = [each.failure for each in own if each.failure]
    share = (
        sum(each.replies_reused for each in own),
        len(replies),
        changes,
        failures,
        task.resumption.journal.taken_over,
    )
    reused, total, all_changes, all_failures, taken_over = zip(*gathered([share]), strict=True)
    running = task.running
    running.sent_instead = {name: value for each in all_changes for name, value in each.items()}
    running.replies_reused = sum(reused)
    running.note_gaps(failure for some in all_failures for failure in some)
    if sum(reused) and is_first_rank():
        source = task.resumption.source(any(taken_over))
        log.warning("%s: %d of %d replies came from %s.", task.task_name, sum(reused), sum(total), source)
    if running.sent_instead and is_first_rank():
        said = (f"no {name}" if value is None else f"{name}={value}" for name, value in running.sent_instead.items())
        log.warning(
            "%s: the back end or its server changed the requests, which had %s. The protocol records it.",
            task.task_name,
            ", ".join(said),
        )
