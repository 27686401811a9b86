"""The identities under which answers are stored in a journal."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmms_tasks.core.older_formats import earlier_identity
from lmms_tasks.harness.resuming import Resumption

if TYPE_CHECKING:
    from lmms_tasks.harness.task import BenchmarkTask


def identity_of(task: "BenchmarkTask", position: int, text: str, draw: int, resumption: Resumption) -> object:
    """The identity of a question: all that the model is sent in the first turn. `text` is the request's text."""
    name, sample = task.definition.name, task.unanswered[position].sample
    if "doc_to_messages" in task.changes:
        return [name, sample.id, _content_of(task.doc_to_messages(task.eval_docs[position]))]
    if "doc_to_visual" in task.changes:
        return [name, sample.id, text, _content_of(task.doc_to_visual(task.eval_docs[position]))]
    picture = None
    with suppress(OSError, ValueError):  # The request will say that its picture cannot be shown.
        if sample.picture:
            hook = task.config.doc_to_visual
            picture = _content_of(sample.picture()) if hook else hook  # Stored keys hold the empty hook itself.
    identity = [name, sample.id, text, picture, bool(task.config.doc_to_messages)]
    journal = resumption.journal
    if not resumption.is_new and not journal.read_reply(key := journal.first_key(identity, draw)):
        earlier = earlier_identity(name, task.docs_without_images[position], task.eval_docs, task.changes, text)
        if reply := journal.read_reply(journal.first_key(earlier, draw)):
            journal.write_reply(key, reply)
    return identity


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
