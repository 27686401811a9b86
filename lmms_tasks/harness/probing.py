"""Trying a user's own hooks at load. lmms-eval would first call some of them after the GPU hours, or hide the error."""

from collections.abc import Callable, Sequence
from typing import Any

from judges import SetupError
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.harness.config import own_hooks
from lmms_tasks.harness.hooked_task import HookedTask

DOCS_TRIED = 16


class _GradingReached(BaseException):
    """A `process_results` has come as far as our grading, which would call the judge."""


class _NotGrading(HookedTask):
    def graded(self, *_: object) -> Any:
        raise _GradingReached


def try_own_hooks(stock: Any, hooked: HookedTask, sound_places: Sequence[int], *, chat: bool, scores: bool) -> None:
    """Raise `SetupError` for one that fails on each doc tried."""

    def process_results(doc: Doc) -> None:
        sample = hooked.sample(doc)
        with _NotGrading(hooked.task).telling_the_hooks():
            try:
                stock.config.process_results(doc, [hooked.task.benchmark.typical_response(sample)])
            except Exception:  # It may expect the form that its own prompt asks for.
                stock.config.process_results(doc, [sample.target])

    trials: dict[str, Callable[[Doc], object]] = {"doc_to_visual": stock.doc_to_visual}
    if chat and hasattr(stock, "doc_to_messages"):
        trials["doc_to_messages"] = lambda doc: [(each["role"], each["content"]) for each in stock.doc_to_messages(doc)]
    if scores:
        trials["process_results"] = process_results
    docs = stock.eval_docs
    places = sound_places[:: max(1, len(sound_places) // DOCS_TRIED)]
    for key in (key for key in own_hooks(vars(stock.config)) if key in trials):
        if places and all(error := _error_of(trials[key], docs[place]) for place in places):
            raise SetupError(f"{hooked.task.name}: {key} failed on each of {len(places)} docs ({error!r}). Mend it.")


def _error_of(hook: Callable[[Doc], object], doc: Doc) -> Exception | None:
    try:
        hook(doc)
    except _GradingReached:
        pass
    except Exception as error:
        return error
    return None
