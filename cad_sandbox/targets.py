"""What a part is compared with in training: a program's text, or the path of an STL or STEP file."""

import os
from pathlib import Path

TargetSource = str | os.PathLike[str]
STEP_SUFFIXES = (".step", ".stp")


def path_in(source: object) -> Path | None:
    """The path that a target names, or None if it is a program's text."""
    if isinstance(source, os.PathLike):
        return Path(source)
    if not isinstance(source, str):
        raise ValueError(f"A target must be a program's text or the path of an STL or STEP file, not {source!r:.80}.")
    return Path(source) if "\n" not in source and source.lower().endswith((".stl", *STEP_SUFFIXES)) else None


def is_stl(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".stl"
