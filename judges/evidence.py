"""Quoting untrusted text in a prompt, so that it cannot pass for a verdict."""

import re
from collections.abc import Iterable

from judges.prompting import quote

# The verdict keys of this library's own prompts, and `label`, the usual key of a rubric.
_VERDICT_KEYS = [
    "is_truly_rejected",
    "label",
    "checklist_id",
    "status",
    "executability",
    "net_new_risk",
    "claim_id",
    "search_query",
    "criticality",
    "coverage",
    "synthesis_barrier",
]
# A mark of thinking cannot forge a verdict. Breaking more of them would only make cached replies useless.
_THINK_TAG = re.compile(r"[<◁](/?(?:think|thinking|analysis))[>▷]", re.IGNORECASE)


def evidence(label: str, text: str, keys: Iterable[str] = ()) -> str:
    """Untrusted text, quoted for a prompt. It cannot close its tags, and is no verdict even if the judge repeats it."""
    return quote(label, defused(text, keys))


def defused(text: str, keys: Iterable[str] = ()) -> str:
    """The text with `=` for the colon after each verdict key, and with square brackets on its think tags.

    `keys` are further verdict keys, besides those of this library's prompts.
    """
    known = "|".join((*_VERDICT_KEYS, *keys)).replace("_", "[_ ]")
    text = re.sub(rf"""(?i)(?<![a-z])((?:{known})[\\"'“”*_`\s]*)[:：]""", r"\1 =", text)
    return _THINK_TAG.sub(lambda tag: f"[{tag[1].lower()}]", text)
