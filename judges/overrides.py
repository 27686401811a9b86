"""Prompts that users can replace."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from judges.outcomes import SetupError
from judges.prompting import PLACEHOLDER, Templates

ORIGINS = "imported.json"
ORIGINS_VERSION = 1

_JUDGED_TEXTS = {"response", "answer_1", "answer_2", "answer", "explanation", "claims", "items", "results"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """Where an imported prompt is from."""

    repository: str
    commit: str
    sha256: str
    known: bool
    """Whether its wording is that of a commit which this library knows."""


class Prompts(Templates):
    """The `<name>.txt` files of this library and of `folders`, and `templates` by name.

    Each of `overrides` is a folder or a single file. A file replaces the prompt of its name, and a later one wins.
    `names` lists all prompts, `overridden` those replaced, and `files` has the file of each of those and of its parts.

    Those that were imported from a benchmark's own code are `verbatim`: texts go into them bare, as that code puts
    them in. Such a prompt may have parts, named like `refusal.system`. It is `official` while all are unchanged.
    """

    def __init__(self, *folders: Path, overrides: Path | Sequence[Path] | None = None, **templates: str) -> None:
        super().__init__(*folders)
        self._templates |= templates
        self.names = sorted(self._templates)
        places = [overrides] if isinstance(overrides, Path) else overrides or []
        paths = [path for place in places for path in ([place] if place.is_file() else place.glob("*.txt"))]
        self.files = {path.stem: path for path in paths if path.stem in self.names}
        self.overridden = sorted(self.files)
        self.origins: dict[str, Origin] = {}
        for folder in {path.parent for path in self.files.values()}:
            own = [name for name in self.overridden if self.files[name].parent == folder]
            origins = {name: each for name, each in read_origins(folder).items() if name.partition(".")[0] in own}
            self.origins |= origins
            self.files |= {part: folder / f"{part}.txt" for part in origins if "." in part}
        self.verbatim = [name for name in self.overridden if name in self.origins]
        self._templates |= {name: self._replacement(path) for name, path in self.files.items()}
        self.official = [name for name in self.verbatim if all(map(self._is_official, self.with_parts(name)))]

    def with_parts(self, name: str) -> list[str]:
        return [name, *sorted(part for part in self.origins if part.startswith(f"{name}."))]

    def fingerprint(self, *names: str) -> str:
        """A short hash of the named prompts, or of all."""
        chosen = {part: self._templates[part] for name in names or self.names for part in self.with_parts(name)}
        bare = [name for name in self.verbatim if name in chosen]
        return hashlib.sha256(json.dumps([chosen, *bare], sort_keys=True).encode()).hexdigest()[:16]

    def _is_official(self, name: str) -> bool:
        return self.origins[name].known and self.origins[name].sha256 == digest(self._templates[name])

    def _read(self, path: Path) -> str:
        try:
            return path.read_text(encoding=json.detect_encoding(path.read_bytes()))
        except UnicodeError:
            raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except OSError as error:
            raise SetupError(f"{path} cannot be read: {error.strerror}. Restore it.") from None

    def _replacement(self, path: Path) -> str:
        if path.stem in self.origins:  # Its own last line break is part of the wording.
            return self._read(path).removesuffix("\n")
        theirs = self._read(path).rstrip("\n")
        offered = set(PLACEHOLDER.findall(self._templates[path.stem]))
        unused = offered - set(PLACEHOLDER.findall(theirs))
        names = ", ".join(f"{{{name}}}" for name in sorted(unused))
        if offered and unused == offered:
            raise SetupError(f"{path} has none of its placeholders. Put these where the texts belong: {names}.")
        if unused & _JUDGED_TEXTS:
            raise SetupError(f"{path} leaves out {names}, so the judge would not see what it grades. Put that in.")
        if unused:
            log.warning("%s leaves out %s.", path, names)
        return theirs


def digest(template: str) -> str:
    return hashlib.sha256(template.encode(errors="replace")).hexdigest()


def read_origins(folder: Path) -> Mapping[str, Origin]:
    """The origins of the imported prompts in a folder, by name."""
    if not (path := folder / ORIGINS).exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > ORIGINS_VERSION:
            raise SetupError(f"A later release wrote {path}. Upgrade lmms-tasks.")
        return {name: Origin(**origin) for name, origin in stored["prompts"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise SetupError(f"{path} is damaged. Import the prompts again, into a new folder.") from None
