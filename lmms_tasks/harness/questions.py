"""A task's requests as episodes to play, and each episode that has ended as an answer of the task."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from lmms_eval.api.instance import GenerationResult, TokenCounts

from judges import Reason, Unscored
from judges.messages import encodable
from lmms_tasks.core.options import EXTRA_BODY
from lmms_tasks.core.records import Record
from lmms_tasks.core.run_warnings import blank_replies
from lmms_tasks.episodes.dialogue import Dialogue, has_filled_its_context, interrupted, record_of
from lmms_tasks.episodes.environment import Conversation, Episodes, has_turns
from lmms_tasks.episodes.episode import Episode
from lmms_tasks.episodes.playing import Playing
from lmms_tasks.harness import internals, scoring
from lmms_tasks.harness.backends import takes_each_alone
from lmms_tasks.harness.conversations import Chat
from lmms_tasks.harness.identities import identity_of

if TYPE_CHECKING:
    from lmms_tasks.harness.task import BenchmarkTask

NEXT_TURNS_AT_ONCE = 16
"""How many calls of `next_turn` run at once, since each may wait for a tool."""

log = logging.getLogger(__name__)


class Questions(ABC):
    """This rank's share of a task. Every rank must make one, even if it has only padding."""

    episodes: Sequence[Episode]
    steps_at_once = 1

    def __init__(self, task: "BenchmarkTask", lm: Any, requests: Sequence[Any]) -> None:
        self.task, self.name, self._lm = task, task.definition.name, lm
        self.measurement = task.running
        self.extra_body: dict[str, Any] | None = task.definition.options[EXTRA_BODY]
        self.has_turns = has_turns(task.definition)
        self._requests = {request.doc_id: request for request in requests if not internals.is_padding(request)}
        self._tokens: dict[tuple[int, int], Any] = {}
        self._given: Counter[int] = Counter()
        self.is_flattened = self.has_turns and lm.is_simple
        """Whether each conversation goes as one text, since the back end takes no roles."""
        self.resumption = task.resumption or task.resume()

    @abstractmethod
    def keep(self, episode: Episode) -> None:
        """Take in an episode that has just ended."""

    @abstractmethod
    def finish(self) -> None:
        """Complete the task's answers, once all episodes have ended."""

    def discard(self, why: Unscored) -> None:
        """Leave every answer unscored. The log still holds them."""
        for draws in self.measurement.answers.values():
            draws.update({draw: replace(record, interruption=why) for draw, record in draws.items()})

    def next_output(self, position: int) -> Any:
        """For lmms-eval's own columns of the log, the next draw of a doc. Padding gets an empty one."""
        draw = self._given[position]
        self._given[position] += 1
        answer, tokens = self.measurement.answers.get(position, {}).get(draw), self._tokens.get((position, draw))
        return GenerationResult(answer.response if answer else "", TokenCounts(**tokens) if tokens else None)

    def _answered(self, record: Record) -> None:
        self.measurement.answers.setdefault(record.position, {})[record.draw] = record
        scoring.begin(self.task, record)


class Dialogues(Questions):
    """An episode for each draw of each doc. The hooks write its first message, and `next_turn` any others."""

    def __init__(self, task: "BenchmarkTask", lm: Any, requests: Sequence[Any]) -> None:
        super().__init__(task, lm, requests)
        self.steps_at_once = NEXT_TURNS_AT_ONCE if self.has_turns else 1
        self._positions: dict[Episode, int] = {}
        own = list(self._requests.values())
        # A batch takes as long as its longest prompt, so back ends in process sort them too.
        for request in own if takes_each_alone(lm) else sorted(own, key=lambda request: -len(request.args[0])):
            record = task.unanswered[request.doc_id]
            for draw in range(request.repeats):
                if fault := record.sample.fault:
                    self._answered(interrupted(replace(record, draw=draw), Unscored(Reason.BAD_DATA, fault)))
                else:
                    self._positions[self._episode(request, draw)] = request.doc_id
        self.episodes = list(self._positions)

    def keep(self, episode: Episode) -> None:
        position = self._positions[episode]
        if has_filled_its_context(episode):
            episode.failure, episode.conclusion = None, {"at_the_limit": True}
        tokens: Counter[str] = Counter()
        for reply in episode.replies:
            tokens.update(reply.tokens)
        self._tokens[position, episode.attempt] = tokens
        record = record_of(episode, self.task.unanswered[position])
        self._answered(replace(record, tokens=_tokens_written([episode])))

    def finish(self) -> None:
        if count := sum(bool(episode.conclusion.get("at_the_limit")) for episode in self.episodes):
            log.warning(
                "%s: next_turn had not ended %d of %d conversations after %d replies, or when the model had filled "
                "its context, so the last reply is graded. To allow more, raise max_turns or the context.",
                *(self.name, count, len(self.episodes), self.task.definition.benchmark.max_turns),
            )

    def _episode(self, request: Any, draw: int) -> Episode:
        task, journal = self.task, self.resumption.journal
        identity = partial(identity_of, task, request.doc_id, request.args[0], draw, self.resumption)
        dialogue = Dialogue(task.definition.benchmark, task.unanswered[request.doc_id].sample, identity)
        return Episode(dialogue, draw, journal, partial(self._prompt, request), stores_steps=False)

    def _prompt(self, request: Any, conversation: Conversation) -> Any:
        """What the model is sent for a conversation. With one turn, the very request that lmms-eval would have made."""
        task, position = self.task, request.doc_id
        load_image = partial(task.load_image, position)
        if not takes_each_alone(self._lm):  # With many requests under way, the model chooses the moment.
            load_image()
        if self.has_turns:
            return Chat(*conversation, lambda: task.doc_to_messages(task.eval_docs[position]), load_image=load_image)
        *_, stock_request = request.args
        stock = stock_request(self._lm)
        stock.load_image = load_image
        return stock


class Attempts(Questions):
    """The episodes of a benchmark that has environments of its own. A doc's answer is the transcript of them all."""

    def __init__(self, task: "BenchmarkTask", lm: Any, requests: Sequence[Any]) -> None:
        episodes = Episodes.of(task.definition)
        super().__init__(task, lm, requests)
        samples = [
            replace(task.unanswered[position].sample, prompt=task.doc_to_text(task.eval_docs[position]))
            for position in self._requests
        ]
        folder = self.measurement.evaluation.output_folder
        self._playing = Playing(episodes, samples, self.resumption.journal, folder, self._prompt)
        self.episodes, self.steps_at_once = self._playing.episodes, episodes.steps_at_once()

    def keep(self, episode: Episode) -> None:
        self._playing.keep(episode)

    def finish(self) -> None:
        played = zip(self._requests, self._playing.transcripts(), self._playing.by_sample, strict=True)
        for position, transcript, attempts in played:
            response = encodable(transcript.to_json())
            self._answered(replace(self.task.unanswered[position], response=response, tokens=_tokens_written(attempts)))
        replies = [(reply.text, reply.cut_off) for episode in self.episodes for reply in episode.replies]
        if note := blank_replies(self.name, replies):
            log.warning("%s", note)

    def _prompt(self, conversation: Conversation) -> Chat:
        return Chat(*conversation, instruction=self.task.system_instruction)


def _tokens_written(episodes: Sequence[Episode]) -> int | None:
    return sum(reply.tokens.get("output_tokens", 0) for episode in episodes for reply in episode.replies) or None
