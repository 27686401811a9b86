"""Trying a user's own hooks. lmms-eval would first call some of them after the GPU hours, or hide the error."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from judges import SetupError
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.harness.config import own_hooks, refuse

if TYPE_CHECKING:
    from lmms_tasks.harness.task import BenchmarkTask

DOCS_TRIED = 16


class _GradingReached(BaseException):
    """A `process_results` has come as far as our grading, which would call the judge."""


def try_own_hooks(task: "BenchmarkTask", *, chat: bool, scores: bool) -> None:
    """Try the user's own hooks on a few docs, and raise `SetupError` for a hook that fails on all of them."""

    def process_results(doc: Doc) -> None:
        sample, named = task.definition.sample(doc), task.named_in(doc, _not_grading)
        try:
            task.config.process_results(named, [task.definition.benchmark.typical_response(sample)])
        except Exception:  # It may expect the form that its own prompt asks for.
            task.config.process_results(named, [sample.target])

    trials: dict[str, Callable[[Doc], object]] = {"doc_to_visual": task.doc_to_visual}
    if chat:
        trials["doc_to_messages"] = lambda doc: [(each["role"], each["content"]) for each in task.doc_to_messages(doc)]
    if scores:
        trials["process_results"] = process_results
        _try_aggregations(task)
    places = task.sound_places[:: max(1, len(task.sound_places) // DOCS_TRIED)]
    for key in (key for key in own_hooks(vars(task.config)) if key in trials):
        if places and all(error := _error_of(trials[key], task.eval_docs[place]) for place in places):
            raise SetupError(f"{task.config.task}: {key} failed on each of {len(places)} docs ({error!r}). Mend it.")


def _try_aggregations(task: "BenchmarkTask") -> None:
    """Try the user's own aggregations of the benchmark's metrics on numbers, and raise `SetupError` if one fails."""
    for name in task.metric_list.theirs if "process_results" not in task.changes else ():
        aggregation = task.aggregation()[name]
        try:
            aggregation([0.0, 1.0], **({"args": None} if "args" in inspect.signature(aggregation).parameters else {}))
        except (TypeError, LookupError, AttributeError) as error:
            reason = f"it gets a number for each sample, and failed on that ({error!r}). Mend it, or edit `metrics`"
            raise refuse(vars(task.config), f"the aggregation of {name}", reason) from None


def _not_grading(*_: object) -> NoReturn:
    raise _GradingReached


def _error_of(hook: Callable[[Doc], object], doc: Doc) -> Exception | None:
    try:
        hook(doc)
    except _GradingReached:
        pass
    except Exception as error:
        return error
    return None
