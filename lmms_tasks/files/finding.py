"""Finding data files and logs in the folder that a user names."""

import fnmatch
import os
import re
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

from judges import SetupError

SCORINGS = "scorings"
"""The folder beside a log in which `score` keeps what it makes of it."""
RESULTS_ENDING = "_results.json"

_LOG_NAME = re.compile(r".*_samples_(?P<task>.+)\.jsonl")
_LITTER_FILES = (".*", "~$*", "*~", "#*#", "*.bak", "*.orig", "*.swp", "*:Zone.Identifier", "Thumbs.db", "desktop.ini")
_LITTER_FOLDERS = (".ipynb_checkpoints", "__MACOSX", ".AppleDouble", ".Trash*", "$RECYCLE.BIN", "@eaDir", ".history")


def is_litter(path: Path) -> bool:
    """Whether a system or an editor left this file or folder behind."""
    return any(fnmatch.fnmatchcase(path.name, each) for each in (_LITTER_FOLDERS if path.is_dir() else _LITTER_FILES))


def find_files(path: Path, *patterns: str) -> list[Path]:
    """`path` if it is a file. In a folder, the nearest files that match the first pattern to match any, in any case."""
    if not path.is_dir():
        return [path]
    files = sorted(_files_below(path, "*"))
    for pattern in patterns:
        if found := [file for file in files if Path(file.name.lower()).match(pattern.lower()) and file.is_file()]:
            depth = min(len(file.parts) for file in found)
            return [file for file in found if len(file.parts) == depth]
    raise SetupError(f"{path} holds no {' or '.join(patterns)}. Name the file itself.")


def find_file(path: Path, *patterns: str) -> Path:
    first, *others = find_files(path, *patterns)
    if others:
        raise SetupError(f"{path} holds both {first.name} and {others[0].name}. Name the one you mean.")
    return first


def files_at(path: Path, pattern: str) -> list[Path]:
    """`path` if it is a file, else the files below it that match `pattern`. Links to one file count once."""
    if not path.is_dir():
        return [path]
    found: dict[tuple[str, str], Path] = {}
    for file in sorted(_files_below(path, pattern), key=Path.is_symlink):
        found.setdefault((os.path.realpath(file), file.name), file)
    return sorted(found.values())


def _files_below(root: Path, pattern: str) -> Iterator[Path]:
    """The files below `root` that match `pattern`, less litter.

    Linked folders come last, so that a folder is found by its own name if it can be. No link is followed upwards.
    """
    tops, seen = [root], set[Path]()
    for top in tops:
        for folder, subfolders, names in os.walk(top):
            if (real := Path(folder).resolve()) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            subfolders[:] = [name for name in subfolders if not is_litter(Path(folder, name))]
            above = {*real.parents, *root.resolve().parents}
            inside = (Path(folder, name) for name in sorted(subfolders))
            tops += [each for each in inside if each.is_symlink() and each.resolve() not in above]
            yield from filterfalse(is_litter, (Path(folder, name) for name in fnmatch.filter(names, pattern)))


def find_logs(path: Path) -> list[tuple[str, Path]]:
    """lmms-eval's sample logs at or below `path`, each with its task, oldest first. A results file gives its own."""
    if path.is_file() and path.name.endswith(RESULTS_ENDING):
        start = f"{path.name.removesuffix(RESULTS_ENDING)}_samples_"
        return [
            each for file in sorted(path.parent.iterdir()) if file.name.startswith(start) for each in find_logs(file)
        ]
    files = [file for file in files_at(path, "*_samples_*.jsonl") if SCORINGS not in file.relative_to(path).parts]
    named = [(_LOG_NAME.fullmatch(file.name), file) for file in sorted(files, key=lambda file: (file.name, file))]
    return [(name["task"], file) for name, file in named if name]


def home_of(log: Path) -> Path:
    """The folder of a log, or of the original if it is a scoring."""
    return log.parents[2] if log.parent.parent.name == SCORINGS else log.parent
