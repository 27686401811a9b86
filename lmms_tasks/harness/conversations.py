"""A conversation, and a system message, as a request to one of lmms-eval's back ends."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from lmms_eval.api.instance import Instance

from lmms_tasks.episodes.environment import Message
from lmms_tasks.harness import internals

_SPLIT = "conversations"

Doc = dict[str, Any]


@dataclass(frozen=True)
class Chat:
    """A conversation that awaits the model's next reply."""

    attempt: int
    messages: Sequence[Message]
    opening: Callable[[], list[Doc]] = list
    """Gives the messages that go before `messages`, in lmms-eval's form."""
    instruction: str | None = None
    """What is yet to be added to the system message."""
    load_image: Callable[[], None] = lambda: None

    def as_lmms_evals(self, decode: Callable[[bytes], Any]) -> list[Doc]:
        """The conversation in lmms-eval's form. `decode` makes an image of a PNG.

        It is a new list each time, since some back ends change it.
        """

        def content(message: Message) -> list[Doc]:
            pictures = [{"type": "image", "url": decode(message.picture)}] if message.picture else []
            return [{"type": "text", "text": message.text}, *pictures]

        later = [{"role": message.role, "content": content(message)} for message in self.messages]
        return with_system_instruction([*self.opening(), *later], self.instruction)


PROBE = Chat(0, [Message("user", "Reply with OK.")])


@contextmanager
def as_requests(
    lm: Any, chats: Sequence[Chat], task: str, arguments: Sequence[Doc], decode: Any
) -> Iterator[list[Any]]:
    """Yield lmms-eval's requests for conversations, which the back end meanwhile finds among its docs."""
    docs = [
        {"messages": partial(chat.as_lmms_evals, decode), "text": chat.messages[-1].text if chat.messages else ""}
        for chat in chats
    ]
    with internals.replaced(lm, task_dict={**lm.task_dict, task: {_SPLIT: docs}}):
        yield [_request(lm, n, doc, task, copy.deepcopy(arguments[n])) for n, doc in enumerate(docs)]


def with_system_instruction(messages: list[Doc], instruction: str | None) -> list[Doc]:
    """The messages with the instruction in their system message. lmms-eval sends it to no chat back end."""
    if not instruction:
        return messages
    own = [part["text"] for part in messages[0]["content"]] if messages[0]["role"] == "system" else []
    system = {"role": "system", "content": [{"type": "text", "text": "\n\n".join([instruction, *own])}]}
    return [system, *(messages[1:] if own else messages)]


@contextmanager
def with_one_system_message(lm: Any, requests: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Where the back end adds a system message in any case, let it add the task's."""
    if not internals.adds_a_system_message(lm):
        yield requests
        return

    def without_it(messages_of: Callable[[Doc], list[Doc]], doc: Doc) -> list[Doc]:
        first, *others = messages = messages_of(doc)
        is_system = first["role"] == "system"
        lm.system_prompt = "".join(part["text"] for part in first["content"]) if is_system else usual
        return others if is_system else messages

    usual, own = lm.system_prompt, list(map(copy.copy, requests))
    for request in own:
        request.arguments = (request.args[0], partial(without_it, request.args[1]), *request.args[2:])
    with internals.replaced(lm, system_prompt=usual):
        yield own


def _request(lm: Any, index: int, doc: Doc, task: str, generation: Doc) -> Any:
    """lmms-eval's request for a conversation's doc.

    All requests share one accessor, since several back ends use the first request's for a whole batch.
    """
    if lm.is_simple:
        messages = _messages(doc)
        doc["media"] = [part["url"] for each in messages for part in each["content"] if part["type"] != "text"]
        text = "\n\n".join(f"{each['role'].title()}:\n{_text_of(each)}" for each in messages)
        first: tuple[Any, ...] = (text, generation, itemgetter("media"))
    else:
        first = (doc["text"], _messages, generation)
    metadata = {"task": task, "doc_id": index, "repeats": 1}
    return Instance("generate_until", (*first, index, task, _SPLIT), idx=0, metadata=metadata)


def _messages(doc: Doc) -> list[Doc]:
    messages: list[Doc] = doc["messages"]()
    return messages


def _text_of(message: Doc) -> str:
    return "\n".join(part["text"] for part in message["content"] if part["type"] == "text")
