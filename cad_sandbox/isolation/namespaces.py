"""Namespaces: where Landlock is missing, a program gets a file system that holds only what it may use.

The server enters a user namespace once, which gives it the right to mount. Each child then builds a root of its own,
moves into it, and gives that right up. See user_namespaces(7) and mount_namespaces(7).
"""

import contextlib
import ctypes
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from cad_sandbox.interpreter import ONE_THREAD, command
from cad_sandbox.isolation.libc import call

_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 1 << 12, 1 << 14, 1 << 18
_LOCKED_FLAGS = 2 | 4 | 8  # nosuid, nodev and noexec, which a remount must repeat.
_CAPABILITY_VERSION = 0x20080522
_UNLISTABLE = 0o111


@cache
def obstacle() -> str | None:
    """Why namespaces cannot be used here, or None if they can. Systems refuse at different steps, so all are tried."""
    if sys.platform != "linux":
        return "this is not Linux"
    with tempfile.TemporaryDirectory(prefix="cad_sandbox-") as scratch:
        arguments = command("isolation.namespaces", "_try_out", scratch=scratch)
        trial = subprocess.run(arguments, env=os.environ | ONE_THREAD, capture_output=True, text=True, errors="replace")
    if trial.returncode == 0:
        return None
    return trial.stderr.strip().rpartition("\n")[2] or f"the trial ended with status {trial.returncode}"


def enter() -> None:
    """Move this process into new user and network namespaces. It keeps its user and group."""
    user, group = os.geteuid(), os.getegid()
    call("unshare", _NEW_USER)
    for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
        with contextlib.suppress(FileNotFoundError):  # gVisor has no `setgroups`.
            Path("/proc/self", name).write_text(text)
    with contextlib.suppress(OSError):  # Many clusters forbid only this kind, and seccomp refuses sockets anyway.
        call("unshare", _NEW_NETWORK)


def restrict(readable: Iterable[Path], scratch: Path) -> None:
    """Leave this process only reading under `readable`, and the use of `scratch`. `enter` must have come first."""
    call("unshare", _NEW_MOUNTS)
    _mount(None, Path("/"), _RECURSIVE | _PRIVATE)
    real_scratch = os.open(scratch, os.O_PATH)
    root = scratch.resolve()  # The new root covers the folder, in this process's view alone.
    call("mount", b"tmpfs", bytes(root), b"tmpfs", 0, f"mode={_UNLISTABLE:o}".encode())

    for path in (*readable, Path(os.devnull)):
        _show(path, root, path, _RECURSIVE)
    _show(Path("/proc/self/fd"), root, Path("/dev/fd"))
    inner_scratch = _show(Path(f"/proc/self/fd/{real_scratch}"), root, scratch)
    os.close(real_scratch)
    # Before Linux 5.12 no call does this for a whole tree, and containers mount drivers inside /usr/lib.
    for mount_point in _mount_points_from(root):
        if mount_point != inner_scratch:
            with contextlib.suppress(FileNotFoundError):  # Another mount hides it.
                locked = os.statvfs(mount_point).f_flag & _LOCKED_FLAGS
                _mount(None, mount_point, _REMOUNT | _BIND | _READ_ONLY | locked)

    os.chroot(root)
    os.chdir(scratch)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
    call("capset", header, bytes(24))  # With no capabilities, it can neither mount nor leave this root.


def outermost(paths: Iterable[Path]) -> frozenset[Path]:
    """The fewest paths to mount so that all of `paths` that exist can be opened, also through links."""
    found = {each for path in paths if os.access(path, os.R_OK) for each in (path, path.resolve())}
    return frozenset(path for path in found if found.isdisjoint(path.parents))


def _show(source: Path, root: Path, place: Path, flags: int = 0) -> Path:
    """Make `source` appear at `place` below `root`."""
    target = root / place.relative_to("/")
    for folder in reversed(place.relative_to("/").parents):
        (root / folder).mkdir(_UNLISTABLE, exist_ok=True)
    if source.is_dir():
        target.mkdir(exist_ok=True)
    else:
        target.touch()
    _mount(source, target, _BIND | flags)
    return target


def _mount(source: Path | None, target: Path, flags: int) -> None:
    call("mount", bytes(source) if source else None, bytes(target), None, flags, None)


def _mount_points_from(root: Path) -> list[Path]:
    escaped = (line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n") if line)
    names = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), name) for name in escaped)
    return [Path(os.fsdecode(name)) for name in names if (name + b"/").startswith(bytes(root) + b"/")]


def _try_out(scratch: str) -> None:
    enter()
    restrict(outermost([Path(os.__file__).parent]), Path(scratch))
