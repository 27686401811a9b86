"""A question to a judge, and what it takes to ask one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from judges.outcomes import Verdict
from judges.prompting import Templates

T = TypeVar("T")
Message = dict[str, Any]  # A message in the form of OpenAI's chat API.


@dataclass(frozen=True)
class Question(Generic[T]):
    name: str  # What the trace calls it.
    messages: Sequence[Message]
    parse: Callable[[str], T | None]  # Reads the visible reply. None asks again; raising `Unscored` gives up.
    max_tokens: int = 4096
    temperature: float = 0.0
    follow_up: str = "follow_up"  # The name of the prompt that is sent, once, after an unreadable reply.
    choices: Sequence[str] = ()  # The shortest valid replies, if few, for a judge that can be held to them.
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    expected_tokens: int = 100  # The usual length of a reply, for estimates and the budget.
    may_be_cut_off: bool = False  # Whether a cut-off reply is of use, as a description is and a verdict is not.
    texts: Mapping[str, str] = field(default_factory=dict)  # What fills the prompt, as it came.


class Asker(Protocol):
    """The part of a `Judge` that a judgement needs: its prompts, and `ask`."""

    @property
    def prompts(self) -> Templates: ...

    def ask(self, question: Question[T]) -> Verdict[T]: ...
