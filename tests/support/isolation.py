"""No test or benchmark sees the user's settings or caches, or can fall back to a provider's real address."""

import os
import re
import socket
from contextlib import contextmanager
from unittest import mock

_OURS = re.compile(
    r"(OPENAI|ANTHROPIC|GOOGLE|GEMINI|AZURE|API|JUDGE|SERPER|JINA|LMMS_TASKS|TIKTOKEN|CSVQA|WILDVISION|SCIHAZARD|SAFE_SCIENTIST|SOSBENCH"
    r"|DEHARM|ITERCAD)_"
)
_ADDRESSES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "OPENAI_API_URL", "SERPER_BASE_URL", "JINA_BASE_URL")
_ADDRESSES += ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "LMMS_TASKS_MIRROR")


@contextmanager
def refusing_url():
    """A loopback port of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def isolated_settings(folder, dead_url):
    """Changes to the environment are undone at the end."""
    environment = {name: value for name, value in os.environ.items() if not _OURS.match(name)}
    environment |= dict.fromkeys(_ADDRESSES, dead_url)
    environment |= {"LMMS_TASKS_HOME": str(folder / "home"), "LMMS_TASKS_OFFLINE": "1"}
    environment |= {"LMMS_TASKS_OFFICIAL": "0"}  # The official wording is a download, and is not ours to store.
    environment |= {"TIKTOKEN_CACHE_DIR": str(folder / "no-vocabulary"), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    with mock.patch.dict(os.environ, environment, clear=True):
        yield
