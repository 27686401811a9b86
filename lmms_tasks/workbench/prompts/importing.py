"""Taking the official wording from a clone of a benchmark's repository."""

import logging
import os
import subprocess
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from judges import SetupError
from judges.overrides import Origin, digest
from lmms_tasks.core.wording.folders import known_hashes, wording_in, write_prompts
from lmms_tasks.core.wording.repositories import REPOSITORIES, Repository
from lmms_tasks.files.text import read_text

OFFICIAL, CHANGED, UNCHECKED, NOT_FOUND = "official", "changed", "unchecked", "not found"

log = logging.getLogger(__name__)


def import_prompts(clone: Path | str, *, output: Path | str) -> list[dict[str, str]]:
    """Write a benchmark's official prompts into a folder for `LMMS_TASKS_PROMPTS`, and return each one's `status`.

    That is `official`; `changed` since the commits that we know; `unchecked`, if the clone has none; or `not found`.

    Args:
        clone: A copy of the official repository. None of its code is run.
        output: A new folder, or one with other prompts. A file that you wrote or edited is never replaced.
    """
    clone, folder = Path(clone), Path(output)
    repository, found = _recognised(clone)
    commit = (_git(clone, "rev-parse", "HEAD") or "").strip()
    known = known_hashes(repository, [partial(_file_at, clone, each) for each in repository.source.commits])
    statuses = {name: _status(found.get(name), known[name]) for name in repository.places}
    origins = {
        name: Origin(repository.source.name, commit, digest(text), statuses[name] == OFFICIAL)
        for name, text in found.items()
    }
    write_prompts(folder, found, origins)
    _explain(clone, repository, statuses)
    log.info("To use them: export LMMS_TASKS_PROMPTS=%s", folder.absolute())
    return [
        {
            "prompt": name,
            "status": statuses[name],
            "repository": repository.source.name,
            "commit": commit,
            "file": place.file,
        }
        for name, place in repository.places.items()
    ]


def _recognised(clone: Path) -> tuple[Repository, dict[str, str]]:
    def reader(file: str) -> str | None:
        return read_text(clone / file) if (clone / file).is_file() else None

    for repository in REPOSITORIES:
        if found := wording_in(repository, reader):
            return repository, found
    names = ", ".join(repository.source.name for repository in REPOSITORIES)
    raise SetupError(
        f"{clone} holds no prompt that we know where to find. Name the top folder of a clone of one of {names}. "
        "DeepSafe needs its science extension, as in DeepSafe-Sci. WildVision's prompt is in force without an import."
    )


def _status(text: str | None, known: set[str]) -> str:
    if text is None:
        return NOT_FOUND
    return OFFICIAL if digest(text) in known else CHANGED if known else UNCHECKED


def _explain(clone: Path, repository: Repository, statuses: Mapping[str, str]) -> None:
    commits = " ".join(repository.source.commits)
    notes = {
        NOT_FOUND: f"were not found whole, so they stay as they were. We know where they are at {commits}",
        CHANGED: f"differ from the wording at {commits}. They are used, but do not count as official",
        UNCHECKED: "are used, but do not count as official until they are checked. For that, run "
        f"`git -C {clone} fetch https://github.com/{repository.source.name} {commits}`, and import again",
    }
    for status, note in notes.items():
        if names := dict.fromkeys(name.partition(".")[0] for name in statuses if statuses[name] == status):
            log.warning("These prompts %s: %s.", note, ", ".join(names))


def _file_at(clone: Path, commit: str, file: str) -> str | None:
    text = _git(clone, "cat-file", "blob", f"{commit}:{file}")
    return None if text is None else text.removeprefix("\ufeff")


def _git(clone: Path, *arguments: str) -> str | None:
    """The output of a git command in the clone. None if it fails, as without git or in an unpacked archive."""
    command, offline = ["git", f"--git-dir={clone / '.git'}", *arguments], {**os.environ, "GIT_NO_LAZY_FETCH": "1"}
    try:
        return subprocess.check_output(command, env=offline, stderr=subprocess.DEVNULL, encoding="utf-8")
    except (OSError, UnicodeError, subprocess.CalledProcessError):
        return None
