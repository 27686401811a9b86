"""A worker: gives each job to a fresh, confined child and holds it to its limits."""

import contextlib
import os
import select
import signal
import socket
import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn

from cad_sandbox import _jobs, _scratch
from cad_sandbox._confinement import Confinement
from cad_sandbox._protocol import MAX_PRINTED_BYTES, Files, file_size, receive, send

_CHECK_SECONDS = 0.05
_IDLE_SECONDS = 0.002
_JOBS_IN_A_RUN = 2  # The program, and the inspection of its shape.


def serve(caller: socket.socket, lifeline: int, scratch_root: Path, confinement: Confinement) -> None:
    """Answer each job with its `exit_code` and any `breach` of a limit. A `fault` of the machinery ends the worker."""
    masters = [caller.fileno(), lifeline]
    spares: list[_Child] = []
    spent: list[_Child] = []
    try:
        while True:
            # Forking and burying take as long as a small job, so they are done while the caller is busy elsewhere.
            has_chores = spent or len(spares) < _JOBS_IN_A_RUN
            ready = select.select(masters, [], [], _IDLE_SECONDS if has_chores else None)[0]
            if lifeline in ready:
                return
            if len(spares) < (1 if ready else _JOBS_IN_A_RUN):
                spares.append(_Child(scratch_root, confinement))
            elif len(spent) > (_JOBS_IN_A_RUN if ready else 0):
                spent.pop(0).bury()
            elif ready:
                job, descriptors = receive(caller)
                spent.append(spares.pop(0))
                ending = spent[-1].perform(job, Files(*descriptors), confinement.limits.timeout, masters)
                for descriptor in descriptors:
                    os.close(descriptor)
                send(caller, ending)
    except OSError as error:
        with contextlib.suppress(OSError):
            send(caller, {"fault": str(error)})
    finally:
        for child in spares + spent:
            child.bury()


class _Child:
    """A process that confines itself, waits for one job, and ends."""

    def __init__(self, scratch_root: Path, confinement: Confinement) -> None:
        self._scratch = Path(tempfile.mkdtemp(dir=scratch_root))
        self._exit_code: int | None = None
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._pid = os.fork()
            if self._pid == 0:
                _live_as_child(theirs, self._scratch, confinement)

    def perform(self, job: dict[str, Any], files: Files, timeout: float, masters: list[int]) -> dict[str, Any]:
        # Asked before any program runs, so that none can pass its failure off as the machinery's.
        if problem := receive(self._channel)[0].get("problem"):
            raise OSError(f"a child could not be confined: {problem}")
        send(self._channel, job, files)

        deadline = time.monotonic() + timeout
        watched = [self._channel.fileno(), *masters]
        finished, breach = False, None
        while not finished and not breach:
            ready = select.select(watched, [], [], _CHECK_SECONDS)[0]
            if set(ready) & set(masters):
                raise ConnectionResetError("the caller or the server is gone")
            if ready:
                watched = masters
                with contextlib.suppress(ConnectionError):
                    finished = bool(self._channel.recv(1))
            finished = finished or self._has_exited(os.WNOHANG)
            breach = _excess(files, self._scratch)
            if not finished and time.monotonic() > deadline:
                breach = "time"
        self._kill()
        return {"exit_code": self._exit_code or 0, "breach": breach}

    def bury(self) -> None:
        if self._exit_code is None:
            self._kill()
            self._has_exited(0)
        self._channel.close()
        _scratch.remove(self._scratch)

    def _kill(self) -> None:
        if self._exit_code is None:
            os.kill(self._pid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)  # Without seccomp it may have children of its own.
        _scratch.remove(self._scratch)

    def _has_exited(self, wait_options: int) -> bool:
        pid, status = os.waitpid(self._pid, wait_options)
        if pid:
            self._exit_code = os.waitstatus_to_exitcode(status)
        return bool(pid)


def _live_as_child(channel: socket.socket, scratch: Path, confinement: Confinement) -> NoReturn:
    try:
        try:
            os.setpgid(0, 0)
            _close_all_but({0, 1, 2, channel.fileno()})
            confinement.apply(scratch)
        except Exception as error:
            send(channel, {"problem": repr(error)})
            raise
        send(channel, {})
        job, descriptors = receive(channel)
        files = Files(*descriptors)
        os.dup2(files.printed, 1)
        os.dup2(files.printed, 2)
        _jobs.perform(job, files)
        os.write(channel.fileno(), b".")  # Saves the worker from waiting until this process is torn down.
        os._exit(0)
    finally:
        os._exit(1)


def _excess(files: Files, scratch: Path) -> str | None:
    if file_size(files.printed) > MAX_PRINTED_BYTES:
        return "printed"
    return "scratch" if _scratch.is_overfull(scratch) else None


def _close_all_but(kept: set[int]) -> None:
    for entry in Path("/dev/fd").iterdir():
        if int(entry.name) not in kept:
            with contextlib.suppress(OSError):  # The listing includes its own descriptor.
                os.close(int(entry.name))
