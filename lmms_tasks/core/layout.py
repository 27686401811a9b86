"""Where our tasks are, and what a task's YAML says. lmms-eval imports this at every start, so it stays light."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

PACKAGE = "lmms_tasks"


class Function(NamedTuple):
    """A `!function` in a YAML file, not yet imported."""

    name: str
    folder: Path


def include_path() -> Path:
    """The folder to give lmms-eval's `--include_path`."""
    return Path(__file__).parents[1] / "tasks"


@cache
def benchmark_folders() -> list[Path]:
    return sorted(path.parent for path in include_path().glob("[!_]*/utils.py"))


@cache
def task_files() -> dict[str, Path]:
    """Each task's file by the task's name: `<name>.yaml`."""
    return {path.stem: path for folder in benchmark_folders() for path in sorted(folder.glob("[!_]*.yaml"))}


def group_files() -> dict[str, Path]:
    """Each group's file by the group's name: `_<name>.yaml`."""
    return {path.stem[1:]: path for folder in benchmark_folders() for path in sorted(folder.glob("_*.yaml"))}


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file merged with the files that it includes. Unlike in lmms-eval, `metadata` is merged key by key."""
    import yaml

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        pass

    Loader.add_constructor("!function", lambda _, node: Function(node.value, path.parent))
    own = yaml.load(path.read_bytes(), Loader)
    included = own.pop("include", [])
    config: dict[str, Any] = {}
    for name in reversed([included] if isinstance(included, str) else included):
        config = _merged(config, read_yaml(Path(name) if Path(name).is_file() else path.parent / name))
    return _merged(config, own)


def metadata_of(config: Any) -> dict[str, Any]:
    """A config's `metadata` as a dict. Many of lmms-eval's tasks write it as a list."""
    metadata = config.get("metadata")
    parts = metadata if isinstance(metadata, list) else [metadata]
    return {key: value for part in parts if isinstance(part, dict) for key, value in part.items()}


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    return {**base, **own, "metadata": metadata_of(base) | metadata_of(own)}
