"""Any back end of lmms-eval as a model, a batch at a time. A prompt is a request of lmms-eval's, or a conversation."""

import logging
import sys
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from lmms_eval.api.instance import unwrap_generation_output
from lmms_eval.models.model_utils.usage_metrics import is_budget_exceeded
from loguru import logger as their_log

from judges import Reason, Unscored
from judges.images import flatten
from judges.messages import encodable
from judges.outcomes import TooLong
from judges.parsing.errors import is_too_long
from lmms_tasks.core.grading import as_said, generation_failure
from lmms_tasks.episodes.journal import Reply
from lmms_tasks.harness import internals
from lmms_tasks.harness.conversations import PROBE, Chat, as_requests, with_one_system_message
from lmms_tasks.harness.ranks import gathered
from lmms_tasks.harness.token_limit import reached_the_limit
from lmms_tasks.harness.watching import Watch

ROUNDS_A_CALL = 8
"""The rounds of concurrent requests in a call, for a client of another API. Each call waits for its slowest."""
REQUESTS_BUILT_AT_ONCE = 2
"""The most requests that are built at once. Each holds its image decoded, which for a photo takes 100 MB."""

Replies = Sequence[Reply | Unscored]

log = logging.getLogger(__name__)


class Batched:
    calls_at_once = 1

    def __init__(self, lm: Any, task: str, generation: dict[str, Any]) -> None:
        self._lm, self._task, self._generation = lm, task, generation
        self.batch_size = _batch_size(lm)

    def reply(self, prompts: Sequence[Any]) -> Replies:
        if is_budget_exceeded():
            return [Unscored(Reason.GENERATION_FAILED, "lmms-eval's token budget is spent")] * len(prompts)
        # Many back ends take the first request's task and arguments for a whole batch.
        batches = groupby(prompts, key=lambda prompt: getattr(prompt, "task_name", None))
        return [reply for _, batch in batches for reply in self._reply(list(batch))]

    def finish(self) -> None:
        pass

    def _reply(self, prompts: Sequence[Any]) -> Replies:
        errors: list[str] = []
        sink = their_log.add(lambda entry: errors.append(entry.record["message"]), level="ERROR")
        try:
            return self._watched(self._lm, prompts, errors)
        finally:
            their_log.remove(sink)

    def _watched(self, lm: Any, prompts: Sequence[Any], errors: Sequence[str] = ()) -> Replies:
        """Generate the replies, and note what was really sent and how each ended.

        `errors` are those that the back end logs meanwhile. Some back ends log an error, and return an empty reply.
        """
        watch = Watch(lm, self._arguments(prompts[0]), alone=len(prompts) == 1)
        with internals.within_the_tasks_limit(lm), internals.around_calls(lm, watch.wrappers):
            replies = self._generate(lm, prompts, flatten)

        def as_it_ended(reply: Reply | Unscored) -> Reply | Unscored:
            if isinstance(reply, Unscored) and watch.got_only_silence:
                reply = Reply("")  # `claude` raises on a reply without text.
            elif errors and (isinstance(reply, _Raised) or (isinstance(reply, Reply) and not reply.text)):
                return _failure(errors[-1], alone=len(prompts) == 1)
            return watch.completed(reply) if isinstance(reply, Reply) else reply

        return list(map(as_it_ended, replies))

    def _arguments(self, prompt: Any) -> dict[str, Any]:
        """The generation arguments of a prompt. A copy, as back ends change them."""
        if not isinstance(prompt, Chat):
            return dict(next(each for each in prompt.args if isinstance(each, dict)))
        generation = {**self._generation, **({"max_new_tokens": 16} if prompt is PROBE else {})}
        if isinstance(generation.get("seed"), int):
            generation["seed"] += prompt.attempt  # Or all attempts would be the same.
        return generation

    def _generate(self, lm: Any, prompts: Sequence[Any], decode: Any) -> Replies:
        arguments = list(map(self._arguments, prompts))
        if isinstance(prompts[0], Chat):
            with as_requests(lm, prompts, self._task, arguments, decode) as requests:
                return self._generate(lm, requests, decode)
        try:
            with with_one_system_message(lm, prompts) as requests:
                outputs = list(zip(lm.generate_until(list(requests)), arguments, strict=True))
        except Exception as error:  # Such as running out of memory: it must not cost the run its other samples.
            log.warning("The model failed: %r", error)
            failure = _failure(repr(error), alone=len(prompts) == 1)
            return [failure if isinstance(failure, TooLong) else _Raised(failure.reason, failure.detail)] * len(prompts)
        return [self._read(output, generation.get("max_new_tokens")) for output, generation in outputs]

    def _read(self, output: object, limit: int | None) -> Reply | Unscored:
        text, counts = unwrap_generation_output(output or "")
        text = as_said(encodable(str(text or "")))
        cut_off = reached_the_limit(text, counts, limit, self._lm)
        return generation_failure(text) or Reply(text, cut_off, counts.to_dict() if counts else {})


class _Raised(Unscored):
    """The back end raised an exception, which may only follow from an error that it logged."""


class InStep(Batched):
    """A model that is spread over ranks, all of which are made to generate equally often, or it would hang."""

    def finish(self) -> None:
        while any(gathered([False])):
            super()._reply([PROBE])

    def _reply(self, prompts: Sequence[Any]) -> Replies:
        gathered([True])
        return super()._reply(prompts)


def load_image_of(prompt: Any) -> Unscored | None:
    """Load a prompt's image. Return the failure if it cannot be shown, else None."""
    try:
        prompt.load_image()
    except Unscored as failure:
        return failure
    return None


def _batch_size(lm: Any) -> int:
    if type(lm).__module__.rpartition(".")[2].startswith("batch_"):  # A provider's Batch API may take a day a call.
        return sys.maxsize
    per_device = int(getattr(lm, "batch_size_per_gpu", None) or getattr(lm, "batch_size", None) or 1)
    if (in_flight := int(getattr(lm, "num_concurrent", 1))) > 1:
        return ROUNDS_A_CALL * in_flight
    return per_device * internals.replicas_of(lm)


def _failure(error: str, *, alone: bool) -> Unscored:
    return (TooLong if alone and is_too_long(error) else Unscored)(Reason.GENERATION_FAILED, error[:300])
