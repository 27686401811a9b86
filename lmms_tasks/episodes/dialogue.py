"""The episodes of a benchmark whose `next_turn` says what follows a reply. For most benchmarks, nothing does."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from judges import Reason, Unscored
from judges.messages import encodable
from judges.outcomes import TooLong
from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.grading import in_place_of_a_reply
from lmms_tasks.core.records import EarlierTurn, Record, Sample
from lmms_tasks.episodes.environment import Facts, Message, Outcome
from lmms_tasks.episodes.episode import Episode

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dialogue:
    """The environment of a dialogue. Its steps must not be stored, since `next_turn` may have changed since."""

    benchmark: Benchmark
    sample: Sample
    find_identity: Callable[[], object]

    def identity(self) -> object:
        return self.find_identity()

    def opening(self) -> list[Message]:
        """No messages: the task's hooks write the opening when the request is made."""
        return []

    def step(self, earlier: Sequence[Facts], reply: str) -> Outcome:
        replies = [*(turn["reply"] for turn in earlier), reply]
        follow_up = self._next_turn(replies)
        is_at_the_limit = follow_up is not None and len(replies) >= self.benchmark.max_turns
        facts = {"reply": reply, "at_the_limit": is_at_the_limit}
        return Outcome(facts, follow_up, finished=follow_up is None or is_at_the_limit)

    def conclude(self, turns: Sequence[Facts], /) -> Facts:
        return {"at_the_limit": turns[-1]["at_the_limit"]}

    def _next_turn(self, replies: Sequence[str]) -> str | None:
        try:
            follow_up: object = self.benchmark.next_turn(self.sample, replies)
        except (Exception, SystemExit) as error:  # A tool that it runs may exit.
            log.debug("next_turn failed on sample %s.", self.sample.id, exc_info=error)
            raise Unscored(Reason.TURN_FAILED, f"next_turn raised {self._told(error)}") from None
        if follow_up is None:
            return None
        if not isinstance(follow_up, str):
            raise Unscored(Reason.TURN_FAILED, f"next_turn gave {self._told(follow_up)}, and not a text or None")
        return encodable(follow_up)

    def _told(self, value: object) -> str:
        """A value as text for a failure's message. Only its type for a private benchmark, as it may quote the model."""
        return f"a {type(value).__name__}" if self.benchmark.private else f"{value!r:.300}"


def has_filled_its_context(episode: Episode) -> bool:
    """Whether the model wrote most of what no longer fits. That is its own fault, so its last reply is graded."""
    own, ours = sum(len(turn.reply) for turn in episode.turns), sum(len(turn.feedback or "") for turn in episode.turns)
    return isinstance(episode.failure, TooLong) and own > ours


def record_of(episode: Episode, unanswered: Record) -> Record:
    """The ungraded record of a dialogue that has ended."""
    is_unanswered = episode.failure is not None and len(episode.replies) == len(episode.turns)
    earlier = episode.replies if is_unanswered else episode.replies[:-1]
    turns = tuple(
        EarlierTurn(reply.text, turn.feedback or "", reply.cut_off)
        for reply, turn in zip(earlier, episode.turns, strict=False)
    )
    record = replace(unanswered, draw=episode.attempt, turns=turns)
    if episode.failure:
        record = interrupted(record, episode.failure)
    if is_unanswered:
        return record
    return replace(record, response=episode.replies[-1].text, cut_off=episode.replies[-1].cut_off)


def interrupted(record: Record, failure: Unscored) -> Record:
    # Not every subclass could travel to another rank.
    plain = Unscored(failure.reason, encodable(failure.detail))
    return replace(record, response=in_place_of_a_reply(plain), interruption=plain)
