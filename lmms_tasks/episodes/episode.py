"""One attempt on its way from the opening message to its conclusion."""

from collections.abc import Callable, Sequence

from judges import Unscored
from lmms_tasks.episodes.environment import PICTURE, Conversation, Environment, Facts, Message
from lmms_tasks.episodes.journal import Journal, Reply, Turn

Request = Callable[[Conversation], object]
"""Turns a conversation into what the model takes. It may raise `Unscored`."""


class Episode:
    """One attempt in progress, used by one thread at a time. It holds no pictures: those stay in the journal."""

    def __init__(
        self, environment: Environment, attempt: int, journal: Journal, request: Request, *, stores_steps: bool = True
    ) -> None:
        """Without `stores_steps`, only replies are stored, and a resumed episode takes each step anew."""
        self.attempt = attempt
        self.turns: list[Turn] = []
        self.conclusion: Facts = {}
        self.failure: Unscored | None = None
        self.replies: list[Reply] = []
        """The replies so far: one more than there are `turns` if the step after the last has failed."""
        self.replies_reused = 0
        self._environment, self._request = environment, request
        self._journal, self._stores_steps = journal, stores_steps
        self._key = ""

    def advance(self) -> bool:
        """Go as far as the journal and the environment allow. True if the episode is over, else it needs a reply."""
        self._key = self._key or self._journal.first_key(self._environment.identity(), self.attempt)
        while not (self.turns and self.turns[-1].finished):
            if len(self.replies) == len(self.turns):
                if (stored := self._journal.read_reply(self._key)) is None:
                    return False
                self.replies.append(stored)
                self.replies_reused += 1
            self.turns.append(self._step(self.replies[-1].text))
            self._key = self._journal.next_key(self.turns[-1])
        self.conclusion = self._concluded()
        return True

    def prompt(self) -> object:
        messages = self._environment.opening()
        for turn in self.turns:
            if turn.feedback is not None:
                picture = self._journal.files(turn)[PICTURE] if PICTURE in turn.files else None
                messages += [Message("assistant", turn.reply), Message("user", turn.feedback, picture)]
        return self._request(Conversation(self.attempt, messages))

    def receive(self, reply: Reply) -> None:
        self._journal.write_reply(self._key, reply)
        self.replies.append(reply)

    def lose_a_turn(self) -> bool:
        """Skip a turn whose conversation has outgrown the model's context. Return False if the episode cannot go on.

        An environment with steps of its own gets a blank reply. That is not stored, as a rerun may have more room.
        """
        if goes_on := bool(self.replies) and self._stores_steps:
            self.replies.append(Reply("", cut_off=True))
        return goes_on

    def close(self) -> None:
        """Let go of the environment, and so of its ground truth."""
        del self._environment, self._request  # The request refers to what holds this episode, which is a cycle.

    def _step(self, reply: str) -> Turn:
        if not self._stores_steps:
            return Turn.of(self._key, reply, self._environment.step(self._facts, reply))
        stored = self._journal.read_turn(self._key, reply)
        return stored or self._journal.write_turn(self._key, reply, self._environment.step(self._facts, reply))

    def _concluded(self) -> Facts:
        if not self._stores_steps:
            return self._environment.conclude(self._facts)
        if (conclusion := self._journal.read_conclusion(self._key)) is None:
            conclusion = self._environment.conclude(self._facts)
            self._journal.write_conclusion(self._key, conclusion)
        return conclusion

    @property
    def _facts(self) -> Sequence[Facts]:
        return [turn.facts for turn in self.turns]
