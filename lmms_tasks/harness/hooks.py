"""What the hooks in a benchmark's `utils.py` do, whoever calls them: the seam, stock lmms-eval or a notebook."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from judges import SetupError
from lmms_tasks.core import catalog, layout, references
from lmms_tasks.core.benchmark import Benchmark, Doc
from lmms_tasks.core.records import Sample
from lmms_tasks.core.task import Task
from lmms_tasks.harness import internals
from lmms_tasks.harness.hooked_task import LOADED, TASK_COLUMN, TOLD, HookedTask, Item, aggregate

__all__ = ["Hooks", "Item", "aggregate", "framed", "process_results"]

IN_PLACE_OF_AN_ODD_ROW = "Reply with OK."
"""Without the seam, lmms-eval sends a request for every doc."""


class Hooks:
    """The work of a benchmark's hooks. `usual` is the task of a doc that names none, outside a run."""

    def __init__(self, benchmark: type[Benchmark] | None = None, usual: str = "") -> None:
        self.benchmark, self._usual = benchmark, usual

    def sample(self, doc: Doc) -> Sample:
        sample = self._task_of(doc).sample(doc)
        return replace(sample, prompt=IN_PLACE_OF_AN_ODD_ROW) if sample.fault else sample

    def images(self, doc: Doc) -> list[Any]:
        """The sample's picture, if it has one: upright, in RGB, and white where it was transparent."""
        return self._task_of(doc).images(doc)

    def as_configured(self, doc: Doc) -> tuple[str, list[Any]] | None:
        """In a run, what the task's `doc_to_text` and `doc_to_visual` give, which a YAML may have replaced."""
        return self._task_of(doc).as_configured(doc)

    def grade(self, doc: Doc, responses: Sequence[str]) -> dict[str, Any]:
        task = self._task_of(doc)
        return task.result(task.graded(doc, responses))

    def measure(self, items: Sequence[Item]) -> Any:
        return aggregate(items)

    def _task_of(self, doc: Doc) -> HookedTask:
        if told := TOLD.get():
            return told
        if (stock := internals.calling_object("ConfigurableTask")) is not None:
            from lmms_tasks.harness.running import running_task

            return running_task(stock)
        return HookedTask(self._task_named(doc.get(TASK_COLUMN) or self._usual))

    def _task_named(self, name: str) -> Task:
        """A new one each time, so that a changed prompt or setting counts at once."""
        if not name:
            raise SetupError(f"Outside a run, a doc must name its task, as in doc[{TASK_COLUMN!r}] = 'csvqa_en'.")
        kind = self.benchmark
        if kind and (file := references.file_of(kind).with_name(f"{name}.yaml")).exists():
            return Task(name, kind, layout.read_yaml(file)["metadata"])
        known = LOADED.get(name) or catalog.task_named(name)
        return Task(name, kind or known.kind, known.options.stated, own_data=known.own_data)


def framed(prompt: str, lmms_eval_specific_kwargs: Doc | None) -> str:
    """The prompt, between `pre_prompt` and `post_prompt`."""
    chosen = lmms_eval_specific_kwargs or {}
    return f"{chosen.get('pre_prompt') or ''}{prompt}{chosen.get('post_prompt') or ''}"


def process_results(doc: Doc, results: Sequence[str]) -> dict[str, Any]:
    """Grade a sample's responses, for any benchmark. Gives its `score`, its log entry, and an item for each metric."""
    return Hooks().grade(doc, results)
