"""Where the benchmarks are. lmms-eval imports this at every start, so it reads file names and nothing else."""

from functools import cache
from pathlib import Path

import lmms_tasks.tasks


def include_path() -> Path:
    """The folder to give lmms-eval's `--include_path`."""
    return Path(lmms_tasks.tasks.__file__).parent


def benchmark_folders() -> list[Path]:
    return sorted(path.parent for root in lmms_tasks.tasks.__path__ for path in Path(root).glob("*/benchmark.py"))


def task_files() -> dict[str, Path]:
    """`<name>.yaml` defines the task of that name."""
    return _task_files(*lmms_tasks.tasks.__path__)


@cache
def _task_files(*_roots: str) -> dict[str, Path]:
    return {path.stem: path for folder in benchmark_folders() for path in sorted(folder.glob("[!_]*.yaml"))}


def group_files() -> dict[str, Path]:
    """`_<name>.yaml` defines the group of that name."""
    return {path.stem[1:]: path for folder in benchmark_folders() for path in sorted(folder.glob("_*.yaml"))}
