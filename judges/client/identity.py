"""Which model is behind a name. New weights often sit behind an old one, and behaviour cannot tell them apart."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from judges.client.store import fingerprint

_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".gguf")
_BESIDE_WEIGHTS = (".json", ".jinja")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_PUBLISHERS = {
    *("allenai", "deepseek-ai", "google", "HuggingFaceM4", "HuggingFaceTB", "ibm-granite", "internlm", "llava-hf"),
    *("lmms-lab", "meta-llama", "microsoft", "mistralai", "moonshotai", "nvidia", "openai", "openbmb", "OpenGVLab"),
    *("Qwen", "zai-org"),
}
"""Owners on the hub whose names no one would give a folder of checkpoints."""
_SAMPLED_BLOCKS, _BLOCK_BYTES = 32, 1024
_DATED = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")
_OF_A_PROVIDER = re.compile(r"(.*/)?(gpt-\d|o\d|claude-|gemini-)")


@dataclass(frozen=True)
class Identity:
    """What is known of a model besides the name that it is asked by. The fields are empty if nothing is known."""

    source: str = ""
    """The folder or the hub's id that was loaded, or a provider's dated snapshot."""
    state: str = ""
    """A value that changes when the weights at `source` do. Empty if that cannot be seen."""
    is_proof: bool = False
    """Whether two models with this identity are surely the same. Models with different identities always differ."""
    is_a_snapshot: bool = False
    content: str = ""
    """A hash of some of the weights' bytes. Unlike `state`, it is the same for a copy, but may miss a small change."""

    def differs_from(self, other: "Identity") -> bool:
        pairs = (self.source, other.source), (self.state, other.state)
        return any(mine and theirs and mine != theirs for mine, theirs in pairs)

    def proves(self, other: "Identity") -> bool:
        """Whether this identity and `other` surely belong to the same model."""
        return self.is_proof and other.is_proof and not self.differs_from(other)

    @property
    def key(self) -> str:
        return fingerprint(self.source, self.state)[:16]

    @property
    def label(self) -> str:
        """How the protocol names the model: by a hash of its weights, or by its source. Empty if unknown."""
        if self.content:
            return f"weights {self.content}"
        return f"{Path(self.source).name} ({fingerprint(self.source)[:8]})" if self.source else ""

    @classmethod
    def of_weights(cls, source: str) -> "Identity":
        """The identity of the weights in a folder, in a file or under a hub's id.

        A relative folder on another machine can look like a hub's id.
        """
        files = checkpoint_state(source)
        if any(name.endswith(_WEIGHTS) for name, _, _ in files):
            return cls(source, fingerprint(files)[:16], is_proof=True, content=_sample_of(Path(source), files))
        if not _HUB_ID.fullmatch(source) or Path(source).parent.is_dir():
            return cls(source)
        revision = _cached_revision(source)
        return cls(source, revision, is_proof=bool(revision) or source.partition("/")[0] in _PUBLISHERS)

    @classmethod
    def of_listing(cls, listing: Any, model: str) -> "Identity":
        """The identity of `model` in a server's `/v1/models`. A server with a single model may answer to any name."""
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            entries = listing["data"]
            (entry,) = [each for each in entries if each["id"] in (model, f"{model}:latest")] or entries
            if entry.get("owned_by") == "library":  # Ollama, which gives the time of the model's last change.
                return cls(str(entry["id"]), str(entry["created"]))
            if root := entry.get("root"):
                found = cls.of_weights(str(root))
                is_echoed = root == model and entry.get("owned_by") != "vllm"  # Only vLLM's is what it has loaded.
                return cls() if is_echoed and not Path(root).exists() else found
            if entry.get("owned_by") == "llamacpp":
                return cls.of_weights(entry["id"]) if entry["id"].endswith(".gguf") else cls()
        return cls()

    @classmethod
    def of_snapshot(cls, model: str, replied_as: str = "") -> "Identity":
        """The identity of the dated snapshot that a reply to `model` names. Empty if it names none.

        A checkpoint's name may end in a date too, and a server then only echoes it.
        """
        name = replied_as or model
        is_a_snapshot = _DATED.search(name) and (name != model or _OF_A_PROVIDER.match(name))
        return cls(name, is_proof=True, is_a_snapshot=True) if is_a_snapshot else cls()


def checkpoint_state(argument: object) -> list[tuple[str, int, int]]:
    """The name, size and modification time of each weight or settings file that a model argument names on disk."""
    try:
        path = Path(str(argument)).expanduser()
        files = [file for file in (sorted(path.iterdir()) if path.is_dir() else [path]) if argument]
        weights = [file for file in files if file.suffix in (*_WEIGHTS, *_BESIDE_WEIGHTS)]
        return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in weights]
    except (OSError, ValueError, RuntimeError):
        return []


def _sample_of(source: Path, files: Sequence[tuple[str, int, int]]) -> str:
    digest, source = hashlib.sha256(), source.expanduser()
    for name, size, _ in (each for each in files if each[0].endswith(_WEIGHTS)):
        with suppress(OSError), (source / name if source.is_dir() else source).open("rb") as file:
            for block in range(_SAMPLED_BLOCKS):
                file.seek(size * block // _SAMPLED_BLOCKS)
                digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:8]


def _cached_revision(hub_id: str) -> str:
    """The revision of a hub's model in this machine's cache, or an empty string. Nothing is asked of the hub."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        if isinstance(file := try_to_load_from_cache(hub_id, "config.json"), str):
            return Path(file).parent.name
    return ""
