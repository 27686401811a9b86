"""Measuring and removing a scratch folder, however deep or unreadable a program has made it."""

import contextlib
import os
import time
import uuid
from pathlib import Path

from cad_sandbox.limits import MAX_SCRATCH_BYTES, MAX_SCRATCH_FILES

_REMOVAL_ATTEMPTS = 50


def is_overfull(scratch: Path) -> bool:
    """Whether the folder is past its limits, or cannot be measured."""
    folders, count, total = [str(scratch)], 0, 0
    try:
        while folders:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    count += 1
                    with contextlib.suppress(FileNotFoundError):
                        total += entry.stat(follow_symlinks=False).st_size
                    if count > MAX_SCRATCH_FILES or total > MAX_SCRATCH_BYTES:
                        return True
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
    except OSError:
        return True
    return False


def remove_folder(scratch: Path) -> None:
    """Delete the folder if at all possible. A dying program or another cleaner may still be at work in it."""
    for _ in range(_REMOVAL_ATTEMPTS):
        with contextlib.suppress(OSError):
            _remove_tree(scratch)
        if not os.path.lexists(scratch):
            return
        time.sleep(0.01)


def _remove_tree(root: Path) -> None:
    """Remove a tree, moving each subfolder to the top first, since `shutil.rmtree` fails on very deep trees."""
    folders = [root]
    for folder in folders:
        for path in list(folder.iterdir()):
            if path.is_symlink() or not path.is_dir():
                path.unlink()
            else:
                path.chmod(0o700)
                folders.append(path.rename(root / uuid.uuid4().hex))
    for folder in reversed(folders):
        folder.rmdir()
