"""Prompts are files that users can replace; the text that goes into them stays text."""

import codecs
import hashlib
import logging
import re
from pathlib import Path

from judges.outcomes import SetupError
from judges.store import fingerprint

LIBRARY_PROMPTS = Path(__file__).with_name("prompts")

_PLACEHOLDER = re.compile(r"\{(\w+)\}")

log = logging.getLogger(__name__)


class Prompts:
    """The `<name>.txt` files of this library and of `folders`, and `templates` by name.

    A file in `overrides` replaces the prompt of its name.
    """

    def __init__(self, *folders: Path, overrides: Path | None = None, **templates: str) -> None:
        self._templates = {
            path.stem: _read(path) for folder in (LIBRARY_PROMPTS, *folders) for path in sorted(folder.glob("*.txt"))
        } | templates
        for path in sorted(overrides.glob("*.txt")) if overrides else ():
            if path.stem in self._templates:
                self._templates[path.stem] = _replacement(path, self._templates[path.stem])

    def render(self, name: str, /, **fields: object) -> str:
        return fill(self._templates[name], **fields)

    def fingerprint(self) -> str:
        return fingerprint(self._templates)[:16]


def fill(template: str, /, **fields: object) -> str:
    """Replace each `{field}` in one pass. Other braces stay, and a value's own braces are never expanded."""
    return _PLACEHOLDER.sub(lambda mark: str(fields.get(mark[1], mark[0])), template)


def quote(label: str, text: str) -> str:
    """Enclose untrusted text in tags that it cannot close, since they carry its own hash."""
    tag = f"{label}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"
    return f"<{tag}>\n{text}\n</{tag}>"


def _replacement(path: Path, ours: str) -> str:
    theirs = _read(path)
    offered = set(_PLACEHOLDER.findall(ours))
    unused = offered - set(_PLACEHOLDER.findall(theirs))
    names = ", ".join(f"{{{name}}}" for name in sorted(unused))
    if offered and unused == offered:
        raise SetupError(f"{path} has none of its placeholders. Put these where the texts belong: {names}.")
    if unused:
        log.warning("%s leaves out %s.", path, names)
    return theirs


def _read(path: Path) -> str:
    utf16 = path.read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return path.read_text(encoding="utf-16" if utf16 else "utf-8-sig").rstrip("\n")
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
