"""Folders of imported prompts, and whether each prompt is the official one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from judges import SetupError
from judges.client import fingerprint
from judges.overrides import ORIGINS, ORIGINS_VERSION, Origin, digest, read_origins
from lmms_tasks.core import settings
from lmms_tasks.core.wording.repositories import REPOSITORIES, Reader, Repository
from lmms_tasks.files.rows import read_json
from lmms_tasks.files.text import read_text
from lmms_tasks.files.writing import write_json, write_text

HASHES = Path(__file__).with_name("hashes.json")
_CURE = (
    f"Run `lmms-tasks fetch` for this task on a machine with a network and the same {settings.HOME.name}. "
    f"Or set {settings.OFFICIAL.name}=0 for our own wording, which is not the published measurement."
)


def unit_of(name: str) -> str:
    """The prompt that `name` is used with: a part goes with its prompt, and DeHarmScore's recheck with its matcher."""
    return name.partition(".")[0].replace("deharm_recheck", "deharm_match")


def wording_in(repository: Repository, reader: Reader) -> dict[str, str]:
    """By name, the prompts and parts of each unit that is there in full."""
    reader = cache(reader)
    texts = {name: place.read(reader) for name, place in repository.places.items()}
    broken = {unit_of(name) for name, text in texts.items() if not text}
    return {name: text for name, text in texts.items() if text and unit_of(name) not in broken}


def known_hashes(repository: Repository, pinned: Sequence[Reader]) -> dict[str, set[str]]:
    """The hashes that count as official for each prompt of a repository.

    They are the hashes in `hashes.json`. Failing that, a pinned commit vouches for a whole file or a named constant.

    It cannot vouch for a text that we had to pick from among others, since a wrong pick would agree with itself.
    """
    stored, places = read_json(HASHES), repository.places
    known = {name: {stored[name]} if name in stored and not place.after else set() for name, place in places.items()}
    for reader in () if all(known.values()) else pinned:
        for name, text in wording_in(repository, reader).items():
            own = replace(places[name], after=None).read(reader) or ""  # Of a text that follows another, we store this.
            if stored[name] == digest(own) if name in stored else not places[name].is_picked:
                known[name].add(digest(text))
    return known


def write_prompts(folder: Path, texts: Mapping[str, str], origins: Mapping[str, Origin]) -> None:
    earlier = read_origins(folder)
    for name, origin in origins.items():
        ours = origin.sha256, earlier.get(name, origin).sha256
        if (path := folder / f"{name}.txt").exists() and digest(read_text(path).removesuffix("\n")) not in ours:
            raise SetupError(f"{path} has your own wording, which would be lost. Move it away, or name another folder.")
    for name, text in texts.items():
        write_text(folder / f"{name}.txt", text + "\n")
    prompts = {name: asdict(origin) for name, origin in sorted({**earlier, **origins}.items())}
    write_json(folder / ORIGINS, {"version": ORIGINS_VERSION, "prompts": prompts})


def importable(names: Sequence[str]) -> list[str]:
    """The prompts among `names` that an official repository has."""
    return [name for name in names if any(name in repository.places for repository in REPOSITORIES)]


def official_folder(names: Sequence[str]) -> Path | None:
    """A folder with the official wording of some prompts, fetched at its first use. None if they have none."""
    if not (repositories := [each for each in REPOSITORIES if not each.places.keys().isdisjoint(names)]):
        return None
    version = fingerprint([(each.source.name, each.source.commits) for each in repositories], read_json(HASHES))
    folder = settings.home() / "official" / version[:16]
    if not (folder / ORIGINS).exists():
        texts, origins = dict[str, str](), dict[str, Origin]()
        for repository in repositories:
            texts |= (own := _fetched(repository))
            source = repository.source
            origins |= {name: Origin(source.name, source.commits[0], digest(own[name]), True) for name in own}
        write_prompts(folder, texts, origins)
    return folder


def _fetched(repository: Repository) -> dict[str, str]:
    source = repository.source
    try:
        files = {place.file: source.file(place.file) for place in repository.places.values()}
    except SetupError as error:
        raise SetupError(f"The official wording is in {source.name}, and could not be had. {error}\n{_CURE}") from None

    def reader(file: str) -> str:
        return read_text(files[file])

    texts, known = wording_in(repository, reader), known_hashes(repository, [reader])
    if wrong := [name for name in repository.places if name not in texts or digest(texts[name]) not in known[name]]:
        for file in files.values():
            file.unlink(missing_ok=True)
        raise SetupError(
            f"What was downloaded of {source.name} lacks the official wording of {', '.join(wrong)}. "
            f"Check {settings.MIRROR.name}, and try again.\n{_CURE}"
        )
    return texts
