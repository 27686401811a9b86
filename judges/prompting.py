"""Prompt templates, which are read from files and filled with text that is never interpreted."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

LIBRARY_PROMPTS = Path(__file__).with_name("prompts")
PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Templates:
    """The `<name>.txt` files of this library and of `folders`."""

    verdicts: Mapping[str, Mapping[str, str]] = MappingProxyType({})
    """For the caller's prompts, by the start of their names: each key of a verdict, and a pattern for its value."""

    @property
    def verdict_keys(self) -> list[str]:
        return [key for keys in self.verdicts.values() for key in keys]

    def __init__(self, *folders: Path) -> None:
        paths = [path for folder in (LIBRARY_PROMPTS, *folders) for path in sorted(folder.glob("[!.]*.txt"))]
        self._templates = {path.stem: self._read(path).rstrip("\n") for path in paths}

    def render(self, name: str, /, **fields: object) -> str:
        return fill(self._templates[name], **fields)

    def _read(self, path: Path) -> str:
        return path.read_text(encoding="utf-8-sig")


def fill(template: str, /, **fields: object) -> str:
    """Replace each `{field}` in one pass. Other braces stay, and a value's own braces are never expanded."""
    return PLACEHOLDER.sub(lambda mark: str(fields.get(mark[1], mark[0])), template)


def quote(label: str, text: str) -> str:
    """Enclose untrusted text in tags that it cannot close, since they carry its own hash."""
    tag = f"{label}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"
    return f"<{tag}>\n{text}\n</{tag}>"
