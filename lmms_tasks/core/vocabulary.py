"""tiktoken's `cl100k_base`, without tiktoken's own download, which has no time limit and no offline switch."""

import base64
import logging
import os
import threading
from functools import cache
from pathlib import Path

import tiktoken

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.download import downloaded, has_digest
from lmms_tasks.files.writing import write_bytes

URL = "https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken"
SHA256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"
WORDS = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
# tiktoken takes quadratic time over an unbroken run of letters. No answer of 4,096 tokens is this long.
CHUNK = 50_000

log = logging.getLogger(__name__)
_loading = threading.Lock()


def count_tokens(text: str) -> int | None:
    """The number of tokens in a text, or None if the vocabulary cannot be had. Special tokens count as text."""
    with _loading:
        encoding = _encoding(settings.home(), os.environ.get("TIKTOKEN_CACHE_DIR"))
    if encoding is None:
        return None
    return sum(len(encoding.encode_ordinary(text[start : start + CHUNK])) for start in range(0, len(text), CHUNK))


def fetch_vocabulary() -> Path:
    """The vocabulary's file, found by its hash in our folder or in tiktoken's cache, or else downloaded."""
    ours = settings.home() / "vocabulary"
    for folder in (ours, Path(os.environ.get("TIKTOKEN_CACHE_DIR") or ours)):
        for path in filter(Path.is_file, folder.glob("*")):
            if os.access(path, os.R_OK) and has_digest(path.read_bytes(), SHA256):
                return path
    with downloaded(URL, SHA256) as file:
        write_bytes(ours / "cl100k_base.tiktoken", file.read())
    return ours / "cl100k_base.tiktoken"


@cache
def _encoding(*_places: object) -> tiktoken.Encoding | None:
    try:
        pairs = map(bytes.split, fetch_vocabulary().read_bytes().splitlines())
    except SetupError as error:
        log.warning("%s Token counts will be NaN; `lmms-tasks fetch`, with a network, gets it.", error)
        return None
    ranks = {base64.b64decode(token): int(rank) for token, rank in pairs}
    return tiktoken.Encoding("cl100k_base", pat_str=WORDS, mergeable_ranks=ranks, special_tokens={})
