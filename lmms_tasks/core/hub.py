"""Data sets on the Hugging Face hub."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from judges import SetupError
from judges.client import Store, fingerprint
from lmms_tasks.core import older_formats, settings
from lmms_tasks.core.groups import some_of

_SHARD = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<count>\d{5})(?P<ending>\.\w+)")


def download_dataset(repo: str, patterns: Sequence[str], revision: str | None = None, *, private: bool = False) -> Path:
    """The folder with a data set's files that match the first pattern to match any. Downloaded if need be."""
    folder = _stored_or_downloaded(repo, patterns, revision, private)
    if private:
        _close_shared_files(repo)
    return folder


def _close_shared_files(repo: str) -> None:
    """Make a data set's files private where the hub's client has moved them into the shared `blobs/`."""
    for link in _cache_of(repo).glob("blobs/*"):
        if link.is_symlink() and link.exists() and link.stat().st_mode & 0o077:
            link.chmod(0o600)


def _stored_or_downloaded(repo: str, patterns: Sequence[str], revision: str | None, private: bool) -> Path:
    for asked_for in (revision, None):  # A download that named no revision may have got this very one.
        folder, _ = _noted(repo, fingerprint(patterns, asked_for))
        if folder and revision in (None, folder.name):
            return folder
    try:
        return _download(repo, patterns, revision, private)
    except SetupError:
        if (earlier := fetched_copy(repo, patterns, revision)) is None:
            raise
        return earlier


def fetched_copy(repo: str, patterns: Sequence[str], revision: str | None = None) -> Path | None:
    """A folder in which such files were fetched whole, of that revision if one is named. It asks no server."""
    copies = [
        folder
        for folder, files in _copies(repo)
        if folder and (chosen := _matching(files, patterns)) and not missing_shards(chosen)
    ]
    return next((folder for folder in copies if revision in (None, folder.name)), None)


def missing_shards(names: Sequence[str]) -> list[str]:
    """The shards that are missing from a series of names such as `test-00001-of-00003.parquet`."""
    expected = {
        f"{shard['stem']}-{number:05}-of-{shard['count']}{shard['ending']}"
        for shard in filter(None, map(_SHARD.fullmatch, names))
        for number in range(int(shard["count"]))
    }
    # Some data sets count their shards from 1.
    return sorted(expected.difference(names)) if len(expected) > len([*filter(_SHARD.fullmatch, names)]) else []


def _download(repo: str, patterns: Sequence[str], revision: str | None, private: bool) -> Path:
    if settings.OFFLINE.get():
        raise SetupError(f"{repo} was never fetched from the hub. Run `lmms-tasks fetch` with a network.")
    sizes, key = _chosen(repo, patterns, revision), fingerprint(patterns, revision)
    _finished(repo).put(key, None)
    if private and _cache_of(repo).exists():
        _cache_of(repo).chmod(0o700)
    try:
        with _without_shared_blobs() if private else nullcontext():
            folder = _snapshot(repo, revision, allow_patterns=list(map(glob.escape, sizes)))
    finally:
        _remove_cut_files(repo, revision, sizes)
    if lacking := [name for name in sizes if not (folder / name).exists()]:  # The client falls back on what it has.
        raise SetupError(f"The download of {repo} broke off in {lacking[0]}. Try again.")
    _finished(repo).put(key, {"folder": f"snapshots/{folder.name}", "files": list(sizes)})
    return folder


def _without_shared_blobs() -> AbstractContextManager[object]:
    """A context in which the hub's client keeps files in the repository's own folder.

    The constant is patched, since the client reads the environment variable only as it is imported.
    """
    from unittest import mock

    return mock.patch("huggingface_hub.constants.HF_HUB_DISABLE_SHARED_BLOBS", True, create=True)


def _chosen(repo: str, patterns: Sequence[str], revision: str | None) -> dict[str, int]:
    """The files to download, each with its size."""
    from huggingface_hub import HfApi
    from huggingface_hub.hf_api import RepoFile

    try:
        tree = HfApi(endpoint=_endpoint()).list_repo_tree(repo, recursive=True, repo_type="dataset", revision=revision)
        held = {entry.path: entry.size for entry in tree if isinstance(entry, RepoFile)}
    except Exception as error:  # The hub's client raises many kinds, and those of its HTTP library too.
        raise _explained(repo, error) from None
    files = _matching(held, patterns)
    if lacking := " or ".join(missing_shards(files) if files else patterns):
        raise SetupError(f"{repo} on the hub has no {lacking}. It has: {some_of(list(held), 30) or 'nothing'}.")
    return {name: held[name] for name in files}


def _remove_cut_files(repo: str, revision: str | None, sizes: Mapping[str, int]) -> None:
    """Delete the downloaded files whose size is wrong.

    Where a mirror's replies state no length, the client keeps whatever came, and never asks for it again.
    """
    from huggingface_hub import try_to_load_from_cache

    for name, size in sizes.items():
        found = try_to_load_from_cache(repo, name, _cache_of(repo).parent, revision=revision, repo_type="dataset")
        with suppress(FileNotFoundError):  # Another rank may be removing it too.
            if isinstance(found, str) and (link := Path(found)).stat().st_size != size:
                link.resolve().unlink()
                link.unlink()


def _cache_of(repo: str) -> Path:
    return settings.home() / "hub" / f"datasets--{repo.replace('/', '--')}"


def _finished(repo: str) -> Store:
    """The store of notes on finished downloads, which the hub's cache does not tell from those that were cut off."""
    return Store(_cache_of(repo) / "finished")


def _noted(repo: str, key: str) -> tuple[Path | None, list[str]]:
    """The folder and the files of a finished download, if they are all still there."""
    note = _finished(repo).get(key)
    if note and all((_cache_of(repo) / note["folder"] / name).exists() for name in note["files"]):
        return _cache_of(repo) / note["folder"], note["files"]
    return None, []


def _copies(repo: str) -> Iterator[tuple[Path | None, list[str]]]:
    """Each download's folder and files."""
    cache = _cache_of(repo)
    if (cache / "finished").exists():
        yield from (_noted(repo, note.stem) for note in sorted((cache / "finished").rglob("*.json")))
    else:
        yield from older_formats.unnoted_downloads(cache)


def _matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    names = sorted(names)
    return next(filter(None, ([name for name in names if fnmatchcase(name, each)] for each in patterns)), [])


def _snapshot(repo: str, revision: str | None, **options: Any) -> Path:
    from huggingface_hub import snapshot_download

    options |= {"repo_type": "dataset", "revision": revision, "endpoint": _endpoint()}
    try:
        return Path(str(snapshot_download(repo, cache_dir=settings.home() / "hub", **options)))
    except Exception as error:
        raise _explained(repo, error) from None


def _endpoint() -> str | None:
    """The present value of `HF_ENDPOINT`. The hub's client reads it only as it is imported."""
    return os.environ.get("HF_ENDPOINT", "").rstrip("/") or None


def _explained(repo: str, error: BaseException) -> SetupError:
    while getattr(error, "response", None) is None and error.__cause__:
        error = error.__cause__
    reply = getattr(error, "response", None)
    status, page = getattr(reply, "status_code", None), f"https://huggingface.co/datasets/{repo}"
    said = " ".join(str(getattr(error, "server_message", None) or error).split())[:600] or type(error).__name__
    if status == 403 or (reply is not None and reply.headers.get("X-Error-Code") == "GatedRepo"):
        return SetupError(
            f"{repo} on the hub is gated ({said}). Ask for access at {page}. Once it is granted, run `hf auth login` "
            "with a token that may read gated repositories."
        )
    if status in (401, 404):
        return SetupError(
            f"{repo} was not found on the hub ({status}: {said}). See whether {page} has moved. "
            "If it is private, run `hf auth login`."
        )
    return SetupError(
        f"{repo} could not be downloaded from the hub ({said}). Try again, or set HF_ENDPOINT to a mirror."
    )
