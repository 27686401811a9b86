"""The durable store behind every cache and journal."""

import contextlib
import hashlib
import json
import logging
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
LONGEST_CLAIM = 600.0  # Its holder may be a suspended process.

log = logging.getLogger(__name__)


def fingerprint(*parts: object) -> str:
    """A stable SHA-256 of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Write a file so that a reader, or a crash, sees all of it or none."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.part")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if private else 0o666)) as file:
            file.write(content)
        draft.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


class Store:
    """JSON values by fingerprint, readable by their owner alone.

    One file a value, renamed into place, needs no lock: it is safe across threads, processes and `kill -9`, on NFS
    too. A damaged file is a miss. What cannot be written, or has no folder, is kept for the life of this object.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._unwritten: dict[str, Any] = {}
        self._claims: int | None = None
        self._opening = threading.Lock()

    def get(self, key: str) -> Any | None:
        if key in self._unwritten or self.folder is None:
            return self._unwritten.get(key)
        try:
            entry = json.loads(_path(self.folder, key).read_bytes())
            intact = entry["version"] == FORMAT_VERSION and entry["check"] == _checksum(key, entry["value"])
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return None
        return entry["value"] if intact else None

    def put(self, key: str, value: Any) -> None:
        if self.folder is not None:
            entry = {"version": FORMAT_VERSION, "check": _checksum(key, value), "value": value}
            try:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(_path(self.folder, key), json.dumps(entry).encode(), private=True)
                return
            except OSError as error:
                if not self._unwritten:
                    log.warning("Cannot write to %s (%s). The run goes on, but a rerun pays again.", self.folder, error)
        self._unwritten[key] = value

    @contextlib.contextmanager
    def claim(self, key: str) -> Iterator[None]:
        """Wait while another process works on `key`, so that two runs at once do not both pay for it.

        A claim is a lock on one byte of a file, and dies with its process. Where locks fail, the work just goes ahead.
        """
        byte, deadline = int(key[:7], 16), time.monotonic() + LONGEST_CLAIM
        # Polled, as the kernel would mistake the threads of two waiting processes for a deadlock.
        while not self._lock(byte, release=False) and time.monotonic() < deadline:
            time.sleep(0.05)
        try:
            yield
        finally:
            self._lock(byte, release=True)

    def _lock(self, byte: int, *, release: bool) -> bool:
        """Take or release the lock on a byte of the claims file. Return False only if another process holds it."""
        try:
            import fcntl

            with self._opening:
                if self._claims is None and self.folder is not None:
                    self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._claims = os.open(self.folder / "claims", os.O_RDWR | os.O_CREAT, 0o600)
                    weakref.finalize(self, os.close, self._claims)
            if self._claims is not None:
                fcntl.lockf(self._claims, fcntl.LOCK_UN if release else fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except (OSError, ImportError) as error:
            return not isinstance(error, BlockingIOError)
        return True

    def check_writable(self) -> OSError | None:
        """The error that writing would meet now, if any."""
        if self.folder is None:
            return None
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.folder, buffering=0) as file:
                file.write(b"?")
        except OSError as error:
            return error
        return None


def _path(folder: Path, key: str) -> Path:
    return folder / key[:2] / f"{key}.json"


def _checksum(key: str, value: object) -> str:
    return fingerprint(key, value)[:16]
