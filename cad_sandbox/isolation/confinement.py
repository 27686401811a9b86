"""Confining a freshly forked process with all that this system offers."""

import math
import os
import resource
import signal
import site
import sys
import sysconfig
from pathlib import Path

from cad_sandbox.isolation import landlock, namespaces, seccomp
from cad_sandbox.isolation.libc import prctl
from cad_sandbox.isolation.support import FileGuard
from cad_sandbox.limits import MAX_FILE_BYTES, Limits

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 1, 4, 38
_MAX_OPEN_FILES = 32
_SYSTEM_PATHS = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/etc/alternatives", "/dev/urandom"),
    *("/etc/fonts", "/usr/share/fonts", "/usr/share/fontconfig", "/usr/local/share/fonts", "/var/cache/fontconfig"),
)


class Confinement:
    """Everything that this system can do to restrain a program. Create it once, after the libraries are imported."""

    def __init__(self, limits: Limits, file_guard: FileGuard | None) -> None:
        self.limits = limits
        self.readable = namespaces.outermost(_library_paths())
        self.file_guard = file_guard
        self.seccomp = seccomp.available()

    def apply(self, scratch: Path) -> None:
        """Confine this process for good."""
        os.chdir(scratch)
        os.environ.update(HOME=str(scratch), TMPDIR=str(scratch))
        _limit(resource.RLIMIT_CORE, 0)
        _limit(resource.RLIMIT_FSIZE, MAX_FILE_BYTES)
        _limit(resource.RLIMIT_CPU, math.ceil(self.limits.timeout) + 5)  # In case its supervisor is gone.
        _limit(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES)
        if sys.platform == "linux":
            in_use = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
            _limit(resource.RLIMIT_AS, in_use + (self.limits.memory_mb << 20))
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            prctl(_PR_SET_DUMPABLE, 0)  # A piped core handler ignores RLIMIT_CORE.
            prctl(_PR_SET_NO_NEW_PRIVS, 1)
        if self.file_guard == "landlock":
            landlock.restrict(self.readable, scratch)
        elif self.file_guard == "namespaces":
            namespaces.restrict(self.readable, scratch)
        if self.seccomp:
            seccomp.restrict()
        else:
            _limit(resource.RLIMIT_NPROC, 0)


def _limit(kind: int, value: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def _library_paths() -> set[Path]:
    """The folders of Python and its libraries. Not all of `sys.path`, which holds projects with their data and keys."""
    roots = {Path(path) for path in (*_SYSTEM_PATHS, *site.getsitepackages())}
    roots |= {Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib")}
    roots |= {Path(path) for path in sys.path if Path(path).name in ("site-packages", "dist-packages", "lib-dynload")}
    packages = {
        Path(folder)
        for name, module in list(sys.modules.items())
        if "." not in name
        for folder in getattr(module, "__dict__", {}).get("__path__", ())
    }
    return roots | packages
