"""Choosing how to get replies from one of lmms-eval's back ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lmms_tasks.core.judge import world_size
from lmms_tasks.episodes.scheduling import Model
from lmms_tasks.harness import internals
from lmms_tasks.harness.batched import Batched, InStep
from lmms_tasks.harness.fed import Fed, can_be_fed
from lmms_tasks.harness.served import WITHOUT_THREADS, Served, is_served


@contextmanager
def model_of(lm: Any, task: str, generation: dict[str, Any], extra_body: dict[str, Any] | None) -> Iterator[Model]:
    """Yield the `Model` that suits a back end.

    `task` and `generation` are for conversations. A request of lmms-eval's brings its own.
    """
    with internals.quietly(lm, WITHOUT_THREADS if takes_each_alone(lm) else ()):
        if is_served(lm):
            yield Served(lm, task, generation, extra_body)
        elif takes_each_alone(lm):
            yield Fed(lm, task, generation)
        else:
            yield (InStep if _ranks_generate_together(lm) else Batched)(lm, task, generation)


def takes_each_alone(lm: Any) -> bool:
    """Whether each request is a call of its own, which waits for no other."""
    return is_served(lm) or (can_be_fed(lm) and not _ranks_generate_together(lm))


def _ranks_generate_together(lm: Any) -> bool:
    kind = getattr(getattr(lm, "accelerator", None), "distributed_type", None)
    return world_size() > 1 and (internals.ranks_in_one_model(lm) > 1 or kind in ("FSDP", "DEEPSPEED"))
