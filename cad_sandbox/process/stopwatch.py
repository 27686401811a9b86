"""A program's own time: what it computes and what it sleeps, but not how long it waits for a core."""

import os
import sys
import time

_STATE, _USER_TICKS, _SYSTEM_TICKS = 0, 11, 12  # In /proc/PID/stat, after the name. See proc_pid_stat(5).


def open_own_status() -> list[int]:
    """Open this process's status file, for a child to hand to its worker, which cannot open it under `hidepid`."""
    return [os.open("/proc/self/stat", os.O_RDONLY)] if sys.platform == "linux" else []


class Stopwatch:
    """Follows a child through the file from `open_own_status`. Without one, it shows wall-clock time."""

    def __init__(self, status: list[int], interval: float) -> None:
        """`interval` is the time between two calls of `read`."""
        self._status, self._interval = status, interval
        self._last_read = time.monotonic()
        self._asleep = 0.0

    def read(self) -> float:
        now = time.monotonic()
        if not self._status:
            return now - self._last_read
        fields = os.pread(self._status[0], 4096, 0).rpartition(b")")[2].split()
        if fields[_STATE] != b"R":
            # A longer gap means that this process was held up too, as when a scheduler suspends the job.
            self._asleep += min(now - self._last_read, 2 * self._interval)
        self._last_read = now
        return self._asleep + (int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS])) / os.sysconf("SC_CLK_TCK")
