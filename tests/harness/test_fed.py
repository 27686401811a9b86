"""lmms-eval's `vllm` back end on a stand-in engine, for faults that `scripts/check-vllm` cannot cause in a real one."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from lmms_eval.models.chat import vllm as chat
from lmms_eval.models.simple import vllm as simple

from judges import Reason
from judges.outcomes import TooLong
from lmms_tasks.episodes.environment import Message
from lmms_tasks.harness import internals
from lmms_tasks.harness.conversations import Chat
from lmms_tasks.harness.fed import Fed, can_be_fed


class Engine:
    """Echoes each prompt. `slow` ends only after `go_on`, and `lost` ends without an answer."""

    vllm_config = SimpleNamespace(scheduler_config=SimpleNamespace(max_num_seqs=2))

    def __init__(self, **_):
        self.llm_engine, self.go_on, self.has_slow = self, threading.Event(), threading.Event()
        self._numbers, self._running = itertools.count(), {}

    def enqueue_chat(self, messages, **_):
        prompt = messages[0][-1]["content"][0]["text"]
        if prompt == "long":
            raise ValueError("The decoder prompt (length 9000) is longer than the maximum model length of 4096.")
        self._running[name := str(next(self._numbers))] = prompt
        if prompt == "slow":
            self.has_slow.set()
        return [f"{name}-suffix"]

    enqueue = enqueue_chat

    def step(self):
        ended = [name for name, prompt in self._running.items() if prompt != "slow" or self.go_on.is_set()]
        for name in ended:
            if (prompt := self._running.pop(name)) == "crash":
                raise RuntimeError("out of memory")
            if prompt != "lost":
                output = SimpleNamespace(text=prompt, finish_reason="stop", token_ids=[1])
                yield SimpleNamespace(request_id=name, finished=True, outputs=[output], prompt_token_ids=[1])

    def has_unfinished_requests(self):
        return bool(self._running)


@pytest.fixture
def lm(monkeypatch):
    monkeypatch.setattr(simple, "LLM", Engine)
    monkeypatch.setattr(simple, "Accelerator", lambda: SimpleNamespace(num_processes=1, process_index=0, device="cpu"))
    monkeypatch.setattr(chat, "SamplingParams", SimpleNamespace)
    return chat.VLLM("model")


@pytest.fixture
def ask(lm):
    assert can_be_fed(lm)
    model = Fed(lm, "task", {"max_new_tokens": 8})
    yield lambda prompt: model.reply([Chat(0, [Message("user", prompt)])])[0]
    lm.client.go_on.set()
    model.finish()


def test_no_request_waits_for_a_longer_answer(lm, ask):
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(ask, "slow")
        assert lm.client.has_slow.wait(60)
        quick, was_done = [ask(prompt).text for prompt in "abc"], slow.done()
        lm.client.go_on.set()
        assert (quick, was_done, slow.result().text) == (["a", "b", "c"], False, "slow")


@pytest.mark.parametrize(("prompt", "cause"), [("lost", "no answer"), ("crash", "out of memory"), ("long", "9000")])
def test_a_fault_fails_its_request_and_the_next_is_answered(ask, prompt, cause):
    failure = ask(prompt)
    assert (failure.reason, cause in failure.detail) == (Reason.GENERATION_FAILED, True)
    assert (isinstance(failure, TooLong), ask("next").text) == (prompt == "long", "next")


@pytest.mark.parametrize("name", ["client", "data_parallel_size", "_tp_world_size"])
def test_a_name_that_a_fork_lacks_is_found_at_load(lm, name):
    assert internals.missing([], lm) == []
    delattr(lm, name)
    assert set(internals.missing([], lm)) == {f"VLLM.{name}"}
