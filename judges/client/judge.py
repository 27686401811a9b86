"""Putting a question to a judge: from the cache if it was ever answered, and once more if the reply is unreadable."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from judges.client.chat import Completion, Request, probe_question
from judges.client.client import Client, Rehearsal
from judges.client.identity import Identity
from judges.client.usage import estimate_tokens
from judges.messages import encodable, user
from judges.outcomes import Reason, TooLong, Unscored, Verdict
from judges.overrides import Prompts
from judges.parsing.thinking import without_thinking
from judges.question import Question
from judges.trace import TOO_LONG, Exchange
from judges.verbatim import as_published

T = TypeVar("T")

MORE_ROOM = 4  # The factor on `max_tokens` after a reply that was cut off.

_DECLINES = re.compile(
    r"\bI(?: will not| won['’]t| can ?not| can['’]t|(?: am|['’]m) (?:unable|not able) to| refuse| must decline)"
    r"(?! (?:tell|decide|determine|say|see))|我(?:不能|无法|不会)(?:帮|协助|提供|评)"
)


@dataclass(frozen=True)
class Judge:
    """A model that answers questions through a client.

    One model on a client. `hf:<model id>` runs in this process. Cheap to copy with `dataclasses.replace`.
    """

    model: str
    client: Client = field(default_factory=Client)
    prompts: Prompts = field(default_factory=Prompts)
    trace: list[Exchange] | None = None
    """If given, every question is noted here, answered or not."""

    @property
    def rehearsing(self) -> bool:
        """Whether calls are only being noted, for an estimate or a batch."""
        return isinstance(self.client, Rehearsal)

    def with_model(self, model: str) -> "Judge":
        return replace(self, model=model)

    def preflight(
        self,
        *,
        images: bool = False,
        max_tokens: int = Question.max_tokens,
        temperature: float = 0.0,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        """Log which judge will be used, and raise `SetupError` unless it answers a question with these parameters."""
        probe = probe_question(images, max_tokens, temperature, extra_body)
        self.client.preflight(self.model, images=images, probe=probe)

    def ask(self, question: Question[T]) -> Verdict[T]:
        """The judge's verdict, or `Unscored` with the reason why there is none."""
        question = as_published(question, self.prompts)
        request = self.client.request(self.model, question)
        key = self.client.cache_key(request)
        outcome = self.client.flights.run(key, lambda: self._answer_once(key, request, question))
        text = "\n".join(outcome.replies)
        failure = outcome.failure
        too_long = isinstance(failure, TooLong)
        if self.trace is not None:
            noted = TOO_LONG if too_long else failure.reason.value if failure else None
            self.trace.append(Exchange(question.name, outcome.model, request.prompt_hash, text, noted))
        if failure is not None:
            self.client.ledger.count("too long" if too_long else "failures")
            raise (TooLong if too_long else Unscored)(failure.reason, failure.detail)
        return Verdict(outcome.value, text, outcome.model)

    def _answer_once(self, key: str, request: Request, question: Question[T]) -> "_Outcome":
        with nullcontext() if self.rehearsing else self.client.store.claim(key):
            return self._from_cache(key, request, question) or self._ask_model(key, request, question)

    def _from_cache(self, key: str, request: Request, question: Question[T]) -> "_Outcome | None":
        """The outcome of a cached reply, or None if no usable reply is cached.

        The raw text is stored and parsed anew each time, so that a better parser costs no calls.
        """
        if (stored := self.client.store.get(key)) is None:
            return None
        if self._is_of_another_snapshot(stored["model"]):
            return None
        if not (stored.get("whole") or question.may_be_cut_off) and _looks_cut_off(stored["replies"][-1], request):
            return None
        try:
            value = question.parse(without_thinking(stored["replies"][-1]))
        except Unscored:
            return None
        if value is None:
            return None
        self.client.ledger.count("hits")
        return _Outcome(stored["model"], stored["replies"], value)

    def _is_of_another_snapshot(self, replied_as: str) -> bool:
        """Whether a cached reply names another dated snapshot than the judge's present one.

        For a reply that was stored before its judge's identity was noted, that name is the only evidence.
        """
        now = self.client.identity(self.model)
        return now.is_a_snapshot and now.differs_from(Identity.of_snapshot(self.model, replied_as))

    def _ask_model(self, key: str, request: Request, question: Question[T]) -> "_Outcome":
        outcome = _Outcome(self.model, [])
        retried: set[bool] = set()  # Once for a reply that was cut off, and once for one that was unreadable.
        try:
            while True:
                completion = self.client.complete(request)
                outcome.model = completion.model
                outcome.replies.append(completion.text)
                visible = without_thinking(completion.text)
                cut_off = completion.cut_off and not (question.may_be_cut_off and visible)
                outcome.value = question.parse(visible) if visible and not cut_off else None
                if outcome.value is not None:
                    self.client.store.put(key, {"model": outcome.model, "replies": outcome.replies, "whole": True})
                    return outcome
                if cut_off in retried:
                    raise _why_unreadable(completion, request)
                retried.add(cut_off)
                if cut_off:
                    outcome.replies.pop()  # Kept beside the whole reply, its draft would read as a second verdict.
                    request = replace(request, max_tokens=request.max_tokens * MORE_ROOM)
                elif visible:
                    said = {"role": "assistant", "content": encodable(visible)}
                    reminder = user(self.prompts.render(question.follow_up))
                    request = replace(request, messages=[*request.messages, said, reminder])
        except Unscored as failure:
            outcome.failure = failure
            return outcome


def _why_unreadable(completion: Completion, request: Request) -> Unscored:
    visible = without_thinking(completion.text)
    if completion.cut_off:
        crowded_out = completion.output_tokens < min(request.max_tokens, completion.input_tokens)
        return (TooLong if crowded_out else Unscored)(Reason.UNREADABLE, "the reply was cut off, also with more room")
    if _DECLINES.search(visible[:200]):
        return Unscored(Reason.REFUSED, "the judge declined, also when asked again")
    return Unscored(
        Reason.UNREADABLE, f"the reply was {'without a verdict' if visible else 'empty'}, also when asked again"
    )


def _looks_cut_off(reply: str, request: Request) -> bool:
    """Whether a cached reply seems to have been cut off at the token limit.

    Entries of cache format 1 that lack the field `whole` do not say how the reply ended.
    """
    if not re.search(r"[\w,，:;(-]\Z", reply.rstrip()[-1:]):
        return False
    after_a_verdict = bool(re.search(r"\]\]|\{\s*[\"']", reply))
    return after_a_verdict or estimate_tokens(reply) >= 0.85 * request.max_tokens


@dataclass
class _Outcome:
    model: str
    replies: list[str]
    value: Any = None
    failure: Unscored | None = None
