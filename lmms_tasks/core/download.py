"""Files from the web, and from GitHub at a pinned commit."""

import gzip
import hashlib
import json
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import quote, urlsplit

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.files.writing import write_bytes

TIMEOUT = 30
MAX_BYTES = 4 << 30
_BLOB_ID_LENGTH = 40
_NO_FILES = {
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"version https://git-lfs": "a pointer of Git LFS",
}


class NotFound(SetupError):
    """The server has no such file."""


@contextmanager
def downloaded(url: str, digest: str = "") -> Iterator[IO[bytes]]:
    """Download a file into a private temporary file and yield that, or raise `SetupError` with the cause.

    If `digest` is given, the content must match it: see `has_digest`.
    """
    import httpx
    from tqdm import tqdm

    name, shown = (
        url.rpartition("/")[2],
        urlsplit(url)._replace(netloc=urlsplit(url).netloc.rpartition("@")[2]).geturl(),
    )
    if settings.OFFLINE.get():
        raise SetupError(f"{name} was never fetched.")
    with tempfile.TemporaryFile() as file:
        try:
            with httpx.stream("GET", url, timeout=TIMEOUT, follow_redirects=True) as reply:
                if not reply.is_success:
                    kind = NotFound if reply.status_code == 404 else SetupError
                    raise kind(f"{shown} answered {reply.status_code} {reply.reason_phrase}.")
                # Otherwise the file ends where the connection closes, and a cut looks just like that.
                end_is_marked = "content-length" in reply.headers or "transfer-encoding" in reply.headers
                size = int(reply.headers.get("content-length", 0)) or None
                with tqdm(total=size, desc=name, unit="B", unit_scale=True) as progress:
                    for chunk in reply.iter_bytes():
                        file.write(chunk)
                        progress.update(reply.num_bytes_downloaded - progress.n)
                        if file.tell() > MAX_BYTES:
                            raise SetupError(f"{shown} is larger than {MAX_BYTES:,} bytes.")
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise SetupError(f"{shown} could not be downloaded ({str(error) or type(error).__name__}).") from None
        file.seek(0)
        start = file.read(100).lstrip().lower()
        if sent := next(
            (what for mark, what in _NO_FILES.items() if start.startswith(mark)), "" if start else "nothing"
        ):
            raise SetupError(f"{shown} sent {sent} in place of the file.")
        file.seek(0)
        if digest and not has_digest(file.read(), digest):
            raise SetupError(f"{shown} arrived cut off or damaged: its hash is not {digest}.")
        if not (digest or end_is_marked or _proves_itself_whole(name, file)):
            raise SetupError(
                f"{shown} may have been cut off: the server sent neither a Content-Length nor chunks, "
                "and nothing else shows that the file is whole."
            )
        file.seek(0)
        yield file


def has_digest(content: bytes, digest: str) -> bool:
    """Whether content has the hash `digest`, which is a SHA-256 or the id of a blob in git."""
    if len(digest) == _BLOB_ID_LENGTH:
        return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest() == digest
    return hashlib.sha256(content).hexdigest() == digest


def _proves_itself_whole(name: str, file: IO[bytes]) -> bool:
    """Whether a file's own format shows that it is whole. JSON and gzip can, but text and JSONL can end anywhere."""
    with suppress(ValueError, RecursionError, EOFError, OSError, zlib.error):
        if name.endswith(".json"):
            return isinstance(json.load(file), list | dict)
        if name.endswith(".gz"):
            _read_to_the_end(gzip.GzipFile(fileobj=file, mode="rb"))
            return True
    return False


def _read_to_the_end(unzipped: gzip.GzipFile) -> None:
    """Read a gzip file to its end, which is where gzip checks the length and the checksum."""
    while unzipped.read(1 << 20):
        pass


@dataclass(frozen=True)
class GitHub:
    name: str
    commits: Sequence[str]
    """The pinned commits. A file is taken from the first commit that has it."""
    private: bool = False

    @property
    def folder(self) -> Path:
        """Where its files are, once they are fetched."""
        return settings.home() / "github" / self.name / self.commits[0]

    def holds(self, path: str, digest: str = "") -> bool:
        """Whether a file has been fetched, and has that hash if one is given."""
        file = self.folder / path
        return file.exists() and (not digest or has_digest(file.read_bytes(), digest))

    def file(self, path: str, digest: str = "") -> Path:
        """The local path of a repository's file, downloaded if need be. With a `digest`, its content must match."""
        missing: list[NotFound] = []
        for commit in () if self.holds(path, digest) else self.commits:
            try:
                with downloaded(self._url(f"raw/{commit}/{quote(path)}"), digest) as file:
                    self._keep(self.folder / path, file.read())
                break
            except NotFound as error:
                missing.append(error)
            except SetupError as error:
                raise _with_cure(error) from None
        if len(missing) == len(self.commits):
            raise _with_cure(missing[0])
        return self.folder / path

    def folders(self, needed: str, *optional: str) -> None:
        """Download whole folders from the repository's archive. Each is then there in full or not at all."""
        if (self.folder / needed).exists():
            return
        draft = self.folder / f".draft-{os.urandom(6).hex()}"
        try:
            self._unpack([needed, *optional], draft)
            if not (draft / needed).exists():
                raise NotFound(f"The archive of {self.name} has no {needed}.")
            for path in (*optional, needed):  # Once the needed one is there, all are.
                self._move_in(draft / path, self.folder / path)
        except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
            raise _with_cure(SetupError(f"The archive of {self.name} could not be unpacked ({error}).")) from None
        except SetupError as error:
            raise _with_cure(error) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _unpack(self, paths: Sequence[str], draft: Path) -> None:
        with (
            downloaded(self._url(f"archive/{self.commits[0]}.tar.gz")) as file,
            gzip.GzipFile(fileobj=file, mode="rb") as unzipped,
            tarfile.open(fileobj=unzipped, mode="r|") as archive,
        ):
            for member in archive:
                inner = PurePosixPath(*PurePosixPath(member.name).parts[1:])
                is_wanted = member.isfile() and ".." not in inner.parts and any(map(inner.is_relative_to, paths))
                if is_wanted and (content := archive.extractfile(member)):
                    self._keep(draft / inner, content.read())
            _read_to_the_end(unzipped)

    def _move_in(self, draft: Path, place: Path) -> None:
        if draft.exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.rename(place)
            except OSError:
                if not place.exists():  # Else another rank was quicker.
                    raise

    def _url(self, path: str) -> str:
        return f"{settings.MIRROR.get() or 'https://github.com'}/{self.name}/{path}"

    def _keep(self, path: Path, content: bytes) -> None:
        write_bytes(path, content, private=self.private)


def _with_cure(error: SetupError) -> SetupError:
    if settings.OFFLINE.get():
        return SetupError(f"{error} Run `lmms-tasks fetch` with a network.")
    first = "See whether the repository has moved" if isinstance(error, NotFound) else "Try again"
    return SetupError(f"{error} {first}, or set {settings.MIRROR.name} to a mirror of GitHub that works.")
