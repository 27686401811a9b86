"""A worker: forks a fresh, confined child for each job and holds it to its limits."""

import contextlib
import os
import select
import shutil
import signal
import socket
import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn

from cad_sandbox import _jobs
from cad_sandbox._isolation import Confinement
from cad_sandbox._protocol import (
    MAX_PRINTED_BYTES,
    MAX_SCRATCH_BYTES,
    MAX_SCRATCH_FILES,
    Files,
    file_size,
    receive,
    send,
)

_CHECK_SECONDS = 0.05
_CONFINED = b"confined"


class Worker:
    def __init__(self, channel: socket.socket, lifeline: int, scratch_root: Path, confinement: Confinement) -> None:
        self._channel = channel
        self._lifeline = lifeline
        self._scratch_root = scratch_root
        self._confinement = confinement
        # A portable way to select on a child's end.
        self._child_ended, self._signals = os.pipe()
        os.set_blocking(self._signals, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._signals)

    def serve(self) -> None:
        """Answer each job with its `exit_code` and any `breach` of a limit, or with a `fault` of the machinery."""
        while self._lifeline not in select.select([self._channel.fileno(), self._lifeline], [], [])[0]:
            job, descriptors = receive(self._channel)
            try:
                ending = self._run(job, Files(*descriptors))
            except ConnectionError:
                raise
            except OSError as error:
                ending = {"fault": str(error)}
            for descriptor in descriptors:
                os.close(descriptor)
            send(self._channel, ending)

    def _run(self, job: dict[str, Any], files: Files) -> dict[str, Any]:
        with contextlib.ExitStack() as cleanup:
            scratch = Path(tempfile.mkdtemp(dir=self._scratch_root))
            cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
            setup_reader, setup_writer = os.pipe()
            cleanup.callback(os.close, setup_reader)
            try:
                child = os.fork()
                if child == 0:
                    self._become_child(job, files, scratch, setup_writer)
            finally:
                os.close(setup_writer)
            exit_code, breach = self._supervise(child, files, scratch)
            setup = os.read(setup_reader, 4096)
        if setup != _CONFINED:
            return {"fault": f"a child could not be confined: {setup.decode() or 'it ended first'}"}
        return {"exit_code": exit_code, "breach": breach}

    def _become_child(self, job: dict[str, Any], files: Files, scratch: Path, setup_writer: int) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.setpgid(0, 0)
            os.dup2(files.printed, 1)
            os.dup2(files.printed, 2)
            self._channel.detach()
            _close_all_but({0, 1, 2, setup_writer, *files})
            self._confinement.apply(scratch)
            # Closed before any program runs, so none can pass its failure off as the machinery's.
            os.write(setup_writer, _CONFINED)
            os.close(setup_writer)
            setup_writer = -1
            _jobs.perform(job, files)
            os._exit(0)
        except Exception as error:
            os.write(setup_writer, ascii(error).encode())
        finally:
            os._exit(1)

    def _supervise(self, child: int, files: Files, scratch: Path) -> tuple[int, str | None]:
        deadline = time.monotonic() + self._confinement.limits.timeout
        watched = [self._child_ended, self._channel.fileno(), self._lifeline]
        ended = status = 0
        try:
            while True:
                ready = select.select(watched, [], [], _CHECK_SECONDS)[0]
                if self._child_ended in ready:
                    os.read(self._child_ended, 4096)
                elif ready:
                    raise ConnectionResetError("the caller or the server is gone")
                ended, status = os.waitpid(child, os.WNOHANG)
                breach = _excess(files, scratch)
                if not ended and time.monotonic() > deadline:
                    breach = "time"
                if ended or breach:
                    return os.waitstatus_to_exitcode(status), breach
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child, signal.SIGKILL)  # Without seccomp it may have children of its own.
            if not ended:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _excess(files: Files, scratch: Path) -> str | None:
    if file_size(files.printed) > MAX_PRINTED_BYTES:
        return "printed"
    total = 0
    with contextlib.suppress(FileNotFoundError), os.scandir(scratch) as entries:
        for count, entry in enumerate(entries, 1):
            with contextlib.suppress(FileNotFoundError):
                total += entry.stat(follow_symlinks=False).st_size
            if count > MAX_SCRATCH_FILES or total > MAX_SCRATCH_BYTES:
                return "scratch"
    return None


def _close_all_but(kept: set[int]) -> None:
    for entry in Path("/dev/fd").iterdir():
        if int(entry.name) not in kept:
            with contextlib.suppress(OSError):  # The listing includes its own descriptor.
                os.close(int(entry.name))
