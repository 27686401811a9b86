"""What the caller, the server and its workers say to each other.

    caller --- control socket ---> server     imports CadQuery once, and forks a worker on request
    caller --- a socket each ----> worker     forks a child for each job, and supervises it
    caller --- anonymous files --> child      confined; reads its input and writes its results

Programs and shapes travel only in the files, which neither the server nor a worker reads.
So no child inherits another's data in its memory.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cad_sandbox.isolation.libc import call
from cad_sandbox.limits import MAX_FILE_BYTES

PROGRAM_FILENAME = "<string>"
_CLOSE_ON_EXEC = 1


class Files(NamedTuple):
    """The descriptors of one job's files."""

    source: int
    """The job's input: a program, STEP or B-rep."""
    product: int
    """The job's output: B-rep or STL."""
    drawing: int
    report: int
    """JSON from a child that came to its own end: a `Result`'s texts and numbers. After a crash, Python's stack."""
    printed: int


def anonymous_file() -> int:
    """Open a file that has no name, and so cannot be left behind."""
    if sys.platform == "linux":  # A confined process can open no other kind by its number.
        return call("memfd_create", b"cad_sandbox", _CLOSE_ON_EXEC)  # conda's Python lacks `os.memfd_create`.
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


@contextlib.contextmanager
def job_files() -> Iterator[Files]:
    with contextlib.ExitStack() as cleanup:
        descriptors = []
        for _ in Files._fields:
            descriptors.append(anonymous_file())
            cleanup.callback(os.close, descriptors[-1])
        yield Files(*descriptors)


def read_file(descriptor: int, limit: int = MAX_FILE_BYTES) -> bytes:
    return os.pread(descriptor, min(file_size(descriptor), limit), 0)


def write_file(descriptor: int, data: bytes) -> None:
    """Replace a file's contents, and leave it ready to be read from its start."""
    os.ftruncate(descriptor, 0)
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], written)


def file_size(descriptor: int) -> int:
    return os.fstat(descriptor).st_size


def send(channel: socket.socket, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(channel, [json.dumps(message).encode() + b"\n"], descriptors)


def send_sign_of_life(channel: socket.socket) -> None:
    """Keep the other side from giving up on a message. JSON allows spaces before it."""
    channel.sendall(b" ")


def receive(channel: socket.socket) -> tuple[dict[str, Any], list[int]]:
    """Take one message. Each is answered before the next is sent, so two never run together."""
    data, descriptors = b"", []
    while not data.endswith(b"\n"):
        more_data, more_descriptors, _, _ = socket.recv_fds(channel, 4096, len(Files._fields))
        if not more_data:
            raise ConnectionResetError("the other process is gone")
        data += more_data
        descriptors += more_descriptors
    return json.loads(data), descriptors
