"""The benchmark's files, from among the training data in the hub's TAR shards."""

import logging
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from judges import SetupError
from judges.client import fingerprint
from lmms_tasks.core import settings
from lmms_tasks.core.hub import download_dataset
from lmms_tasks.files.finding import files_at
from lmms_tasks.files.writing import write_bytes, write_json

REPOSITORY, REVISION = "KnowledgeXLab/IterCAD_Data", "3a6ad3763abfd8ef2db46e0e4acf29e3b38644fe"
FOLDERS = {"draw": "IterCAD-Draw_1k", "edit": "IterCAD-Edit_200"}

MAX_MEMBER_BYTES = 256 << 20
MAX_TOTAL_BYTES = 20 << 30
MAX_MEMBERS = 100_000
MAX_MEMBERS_SEEN = 2_000_000
"""The most members of one shard, the training data included."""

_SHARDS = ("data/train-00005.tar", "data/train-00004.tar")
"""The shards to look in. The benchmark follows the training data, and may begin in the shard before the last."""
_MARK = ".unpacked"

log = logging.getLogger(__name__)


def from_the_hub(kind: str, is_whole: Callable[[Path], bool]) -> Path:
    """Download and unpack the task's files, and return its JSONL. Shards are fetched only until it `is_whole`."""
    index = _index(REVISION[:7], kind)
    if not index.with_name(_MARK).exists():
        for shard in _SHARDS:
            _unpack([download_dataset(REPOSITORY, [shard], REVISION) / shard], index.parent)
            if index.exists() and is_whole(index):
                break
        if not index.exists():
            raise SetupError(
                f"{index.parent.name}/{index.name} is in neither {' nor '.join(_SHARDS)} of {REPOSITORY} on the hub. "
                "The other shards are known as training data, and were not downloaded."
            )
        _mark(index, REPOSITORY)
    return index


def shards_at(path: Path) -> list[Path]:
    """The TAR files that a path stands for, unless it holds unpacked data."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".tar" else []
    return [] if files_at(path, "*.jsonl") else files_at(path, "*.tar")


def from_shards(shards: Sequence[Path], kind: str) -> Path:
    index = _index(fingerprint([(str(s), s.stat().st_size, s.stat().st_mtime_ns) for s in shards])[:16], kind)
    if not index.with_name(_MARK).exists():
        _unpack(shards, index.parent)
        if not index.exists():
            raise SetupError(
                f"No shard in {shards[0].parent} holds {index.parent.name}/{index.name}. Give all shards, or that file."
            )
        _mark(index, str(shards[0].parent))
    return index


def _index(source: str, kind: str) -> Path:
    return settings.home() / "itercad" / source / FOLDERS[kind] / f"{FOLDERS[kind]}.jsonl"


def _mark(index: Path, source: str) -> None:
    write_json(index.with_name(_MARK), {"version": 1, "source": source})


def _unpack(shards: Sequence[Path], folder: Path) -> None:
    """Copy out the plain files below a folder of that name. An archive sets no link, mode or owner."""
    count = size = 0
    for shard in shards:
        log.info("Looking for %s in %s", folder.name, shard)
        try:
            with tarfile.open(shard, "r:") as archive:
                for seen, member in enumerate(archive, 1):
                    if seen > MAX_MEMBERS_SEEN:
                        raise ValueError(f"it has more than {MAX_MEMBERS_SEEN:,} members")
                    if (place := _place_of(member, folder)) is None:
                        continue
                    count, size = count + 1, size + member.size
                    if count > MAX_MEMBERS or size > MAX_TOTAL_BYTES:
                        raise ValueError(f"the task has more than {MAX_MEMBERS:,} files or {MAX_TOTAL_BYTES >> 30} GB")
                    content = archive.extractfile(member)
                    write_bytes(place, content.read() if content else b"")
        except (tarfile.TarError, OSError, ValueError) as error:
            raise SetupError(f"{shard} cannot be unpacked: {error}. Download it again.") from None


def _place_of(member: tarfile.TarInfo, folder: Path) -> Path | None:
    parts = PurePosixPath(member.name.replace("\\", "/")).parts
    if folder.name not in parts[:-1] or member.isdir() or parts[-1].startswith("."):
        return None
    if ".." in parts or not member.isfile():
        raise ValueError(f"{member.name[:200]!r} is no plain file within its folder")
    if member.size > MAX_MEMBER_BYTES:
        raise ValueError(f"{member.name[:200]!r} is larger than {MAX_MEMBER_BYTES >> 20} MB")
    return folder.joinpath(*parts[parts.index(folder.name) + 1 :])
