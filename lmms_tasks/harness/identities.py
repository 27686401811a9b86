"""What a stored answer is found by."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from judges.client import fingerprint
from lmms_tasks.core.data_rows import image_state
from lmms_tasks.core.records import FAULT
from lmms_tasks.harness.hooked_task import TASK_COLUMN
from lmms_tasks.harness.running import RunningTask


def identities_of(running: RunningTask, position: int, text: str) -> Iterator[object]:
    """All that the model is sent. Then, unless a user's hook shapes that, what the second release knew it by."""
    stock, name, sample = running.stock, running.task.name, running.unanswered[position].sample
    if "doc_to_messages" in running.changes:
        yield [name, sample.id, _content_of(stock.doc_to_messages(stock.eval_docs[position]))]
    elif "doc_to_visual" in running.changes:
        yield [name, sample.id, text, _content_of(stock.doc_to_visual(stock.eval_docs[position]))]
    else:
        picture = None
        with suppress(OSError, ValueError):  # The request will say that its picture cannot be shown.
            picture = sample.picture and stock.config.doc_to_visual and _content_of(sample.picture())
        yield [name, sample.id, text, picture, bool(stock.config.doc_to_messages)]
        yield [_in_the_second_release(running, position), text]


def _in_the_second_release(running: RunningTask, position: int) -> list[object]:
    columns = running.docs_without_images[position].items()
    doc = {name: value for name, value in columns if name not in (TASK_COLUMN, FAULT)}
    state = fingerprint(repr(doc), image_state(doc.get("image")))
    docs = running.stock.eval_docs
    embeds_images = any(hasattr(feature, "decode") for feature in docs.features.values())
    shaping = {key: how for key, how in running.changes.items() if key.startswith(("doc_to", "dataset_path"))}
    return [running.task.name, state, docs._fingerprint if embeds_images else "", shaping]


def _content_of(sent: Any) -> object:
    """What a hook gave, as plain JSON, with a hash for each picture or file."""
    if isinstance(sent, Mapping):
        return {str(key): _content_of(value) for key, value in sent.items()}
    if isinstance(sent, list | tuple):
        return list(map(_content_of, sent))
    if isinstance(sent, str | Path) and os.path.isfile(sent):  # noqa: PTH113  Unlike Path's, it takes any text.
        return _content_of(Path(sent).read_bytes())
    if hasattr(sent, "tobytes"):
        return [str(getattr(sent, "mode", "")), str(sent.size), _content_of(sent.tobytes())]
    return hashlib.sha256(sent).hexdigest() if isinstance(sent, bytes) else str(sent)
