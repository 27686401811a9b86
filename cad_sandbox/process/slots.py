"""How many programs may run at once."""

import contextlib
import math
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

_SLOW_SECONDS = 2.0
_FILES_A_SLOT = 22  # Two programs, each with ten files and a socket.
_FILES_TO_SPARE = 512
_MEMBERSHIPS, _CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def share_of_cores() -> int:
    """This process's share of the machine's or the container's cores, among those that a launcher started there."""
    machine = os.cpu_count() or 1
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    machine = min([machine, *_quotas()])
    usable = min(usable, machine)
    # The processes of torchrun and accelerate have the same cores. MPI and Slurm may have given each its own.
    shares = [usable // _count_in("LOCAL_WORLD_SIZE")]
    shares += [machine // _count_in(name) for name in ("OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE")]
    return max(1, min(shares))


def _quotas() -> Iterator[int]:
    """The cores' worth of time that this process's control groups, and those above them, may use."""
    memberships = _MEMBERSHIPS.read_text(errors="replace") if _MEMBERSHIPS.exists() else ""
    for controllers, group in re.findall(r"^\d+:(|(?:\w+,)*cpu(?:,\w+)*):/(.*)", memberships, re.MULTILINE):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)  # Versions 1 and 2.
        for level in (Path(group), *Path(group).parents):
            folder = _CONTROL_GROUPS / ("cpu" if controllers else "") / level
            with contextlib.suppress(OSError, ValueError):  # A group without a quota has no file, or says "max".
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    yield math.ceil(quota / period)


def _count_in(variable: str) -> int:
    """The leading count in an environment variable, or 1. Slurm writes `8(x2)` for 8 tasks on each of 2 nodes."""
    count = re.match(r"[1-9]\d*", os.environ.get(variable, ""))
    return int(count[0]) if count else 1


def within_file_limit(count: int) -> int:
    """Raise the limit on open files as far as `count` slots need, and say how many it then allows."""
    import resource

    taken = len(list(Path("/dev/fd").glob("*"))) + _FILES_TO_SPARE
    needed = taken + count * _FILES_A_SLOT
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, hard = (needed if limit == resource.RLIM_INFINITY else min(limit, needed) for limit in limits)
    if soft < hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, limits[1]))
    return max(1, (hard - taken) // _FILES_A_SLOT)


class Slots:
    """Admits `count` programs at a time, and as many again while slow ones run, so that those hold up no others."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._queue = threading.Lock()  # Only its holder watches the clock, and a newcomer cannot overtake it.
        self._changed = threading.Condition()
        self._start_times: list[float] = []

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        with self._queue, self._changed:
            while (delay := self._delay()) > 0:
                self._changed.wait(delay)
            started = time.monotonic()
            self._start_times.append(started)
        try:
            yield
        finally:
            with self._changed:
                self._start_times.remove(started)
                self._changed.notify()

    def _delay(self) -> float:
        """The seconds until it is worth looking again, or at most 0 if there is room now."""
        if len(self._start_times) < self._count:
            return 0
        if len(self._start_times) >= 2 * self._count:
            return _SLOW_SECONDS
        return self._start_times[-self._count] + _SLOW_SECONDS - time.monotonic()
