"""tiktoken's `cl100k_base`, without tiktoken's own download, which has no time limit and no offline switch."""

import hashlib
import logging
import os
import threading
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from judges import SetupError
from lmms_tasks import settings
from lmms_tasks.files.writing import write_bytes

if TYPE_CHECKING:
    from tiktoken import Encoding

URL = "https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken"
SHA256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"
FILE_NAME = hashlib.sha1(URL.encode()).hexdigest()  # As tiktoken names it in its cache.
# tiktoken takes quadratic time over an unbroken run of letters. No answer of 4,096 tokens is this long.
CHUNK = 50_000

log = logging.getLogger(__name__)
_loading = threading.Lock()


def count_tokens(text: str) -> int | None:
    """None if the vocabulary cannot be had. Special tokens count as plain text."""
    with _loading:
        encoding = _encoding(settings.home(), os.environ.get("TIKTOKEN_CACHE_DIR"))
    if encoding is None:
        return None
    return sum(len(encoding.encode_ordinary(text[start : start + CHUNK])) for start in range(0, len(text), CHUNK))


def fetch_vocabulary() -> Path:
    import tempfile

    ours = settings.home() / "vocabulary" / FILE_NAME
    tiktokens = os.environ.get("TIKTOKEN_CACHE_DIR") or Path(tempfile.gettempdir(), "data-gym-cache")
    for path in (Path(tiktokens, FILE_NAME), ours):
        if os.access(path, os.R_OK) and _is_whole(path.read_bytes()):
            return path
    write_bytes(ours, _download())
    return ours


def _download() -> bytes:
    import http.client
    import urllib.request

    if settings.OFFLINE.get():
        raise SetupError("tiktoken's vocabulary was never fetched.")
    try:
        with urllib.request.urlopen(URL, timeout=10) as reply:
            content: bytes = reply.read()
    except (OSError, http.client.HTTPException) as error:
        raise SetupError(f"tiktoken's vocabulary could not be downloaded ({error}).") from None
    if not _is_whole(content):
        raise SetupError("tiktoken's vocabulary arrived damaged.")
    return content


def _is_whole(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256


@cache
def _encoding(_home: Path, tiktoken_cache: str | None) -> "Encoding | None":
    import tiktoken

    try:
        os.environ["TIKTOKEN_CACHE_DIR"] = str(fetch_vocabulary().parent)
        return tiktoken.get_encoding("cl100k_base")
    except SetupError as error:
        log.warning("%s Token counts will be NaN; `lmms-tasks fetch`, with a network, gets it.", error)
        return None
    finally:
        os.environ.pop("TIKTOKEN_CACHE_DIR", None)
        os.environ.update({"TIKTOKEN_CACHE_DIR": tiktoken_cache} if tiktoken_cache is not None else {})
