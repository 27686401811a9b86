"""The answers of single-turn tasks. Each goes to the judge as it arrives."""

import copy
import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from lmms_eval.api.instance import GenerationResult, TokenCounts

from judges import Reason
from lmms_tasks.core import settings
from lmms_tasks.core.grading import unasked
from lmms_tasks.core.groups import collect
from lmms_tasks.episodes.answer import Answer
from lmms_tasks.harness.backends import takes_each_alone
from lmms_tasks.harness.generation import by_task, generate
from lmms_tasks.harness.identities import identities_of
from lmms_tasks.harness.ranks import together


@together()
def answers(lm: Any, requests: Sequence[Any]) -> list[Any]:
    """`requests` has each as often as it is repeated."""
    places: dict[Answer, tuple[Any, int, int]] = {}
    work: dict[Any, list[Answer]] = {}
    for task, own in by_task(requests).items():
        journal = task.resume(lm, {request.doc_id for request in own}, settings.RUN.get()).journal
        draws: Counter[int] = Counter()
        work[task] = []
        # A batch takes as long as its longest prompt, so back ends in process sort them too.
        for request in own if takes_each_alone(lm) else sorted(own, key=lambda request: -len(request.args[0])):
            if draws[place := request.doc_id] == request.repeats or _fault_of(request):  # The first is padding.
                continue
            identities = identities_of(task.running, place, request.args[0])
            work[task].append(answer := Answer(identities, draws[place], journal, partial(_stock_request, request, lm)))
            places[answer] = task, place, draws[place]
            draws[place] += 1

    def arrived(answer: Answer) -> None:
        task, place, draw = places[answer]
        if answer.replies:
            task.answered(place, draw, answer.replies[0])

    # Tasks share the model's calls, so that none waits for another's last answer, unless their extra bodies differ.
    for tasks in collect((json.dumps(task.extra_body), task) for task in work).values():
        generate(lm, {task: work[task] for task in tasks}, arrived)
    results = collect(((task, place), _result(answer)) for answer, (task, place, _) in places.items())
    waiting = {key: iter(own) for key, own in results.items()}
    return [
        unasked(fault)
        if (fault := _fault_of(request))
        else next(waiting.get((request.args[2], request.doc_id), iter(())), "")
        for request in requests
    ]


def _fault_of(request: Any) -> str:
    return str(request.args[2].running.unanswered[request.doc_id].sample.fault)


def _stock_request(request: Any, lm: Any) -> Any:
    """A copy, as back ends change its arguments."""
    task, stock = request.args[2], copy.copy(request.args[3])
    stock.load_image = partial(task.running.load_image, request.doc_id)
    if not takes_each_alone(lm):  # With many requests under way, the model chooses the moment.
        stock.load_image()
    stock.arguments = tuple(copy.deepcopy(each) if isinstance(each, dict) else each for each in stock.args)
    return stock


def _result(answer: Answer) -> Any:
    if failure := answer.failure:
        if failure.reason is Reason.BAD_DATA:
            return unasked(failure.detail)
        cause = "content filter: " * (failure.reason is Reason.GENERATION_BLOCKED)
        return f"[LMMS_EVAL_REQUEST_FAILED] {cause}{failure.detail}"
    (reply,) = answer.replies
    return GenerationResult(reply.text, TokenCounts(**reply.tokens) if reply.tokens else None)
