"""lmms-eval's own back ends, with all but the weights."""

from pathlib import Path
from unittest.mock import Mock

import lmms_eval.models
import pytest
from lmms_eval.models.chat._chat_base import ChatMixin
from lmms_eval.models.chat.openai import OpenAICompatible

from judges import Reason
from lmms_tasks.episodes.environment import Message
from lmms_tasks.harness.batched import Batched
from lmms_tasks.harness.conversations import Chat
from lmms_tasks.harness.internals import _ADD_A_SYSTEM_MESSAGE
from lmms_tasks.harness.served import Served

OPENING = [Message("system", "The rules."), Message("user", "A cube.")]


def test_an_error_that_a_back_end_swallows_is_no_empty_reply():
    class Local(ChatMixin):
        batch_size, rank, task_dict, cache_hook = 1, 1, {}, Mock()
        _infer_one = Mock(side_effect=[RuntimeError("out of memory"), ""])

    model = Batched(Local(), "task", {})
    (failure,) = model.reply([Chat(0, OPENING)])
    assert (failure.reason, "out of memory" in failure.detail) == (Reason.GENERATION_FAILED, True)
    assert model.reply([Chat(0, OPENING)])[0].text == ""


def test_every_back_end_with_a_system_prompt_of_its_own_is_known():
    files = Path(lmms_eval.models.__file__).parent.glob("chat/*.py")
    found = {file.stem for file in files if "self.system_prompt" in file.read_text()}
    harmless_by_default = {"async_openai", "huggingface", "nanovlm", "neo_ov"}
    assert found == {*_ADD_A_SYSTEM_MESSAGE, *harmless_by_default}


@pytest.mark.parametrize(("given", "seconds"), [({}, 600), ({"timeout": 3600}, 3600)])
def test_a_request_can_be_given_more_time(given, seconds, serve):
    server = serve(lambda call: "Hello.")
    lm = OpenAICompatible(model="m", api_key="key", base_url=server.url, **given)
    assert Served(lm, "task", {}, None).reply([Chat(0, OPENING)])[0].text == "Hello."
    assert float(server.calls[0].headers["x-stainless-read-timeout"]) == seconds
