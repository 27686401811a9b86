"""Finding a benchmark's class again from what a log says of it: our name for it, or a user's file."""

import ast
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from judges import SetupError
from judges.client import Store, fingerprint
from lmms_tasks.core import layout, settings
from lmms_tasks.core.benchmark import Benchmark

_OUR_PACKAGES = (layout.PACKAGE, "judges", "cad_sandbox")


def reference_to(kind: type[Benchmark]) -> str:
    """The name by which a log refers to a benchmark: `csvqa` for a built-in one, `<file>:<class>` for a user's."""
    file = file_of(kind)
    return file.parent.name if file.parents[1] == layout.include_path().resolve() else f"{file}:{kind.__name__}"


def file_of(kind: type[Benchmark]) -> Path:
    """The file that defines a benchmark's class.

    lmms-eval runs a file beside a YAML without importing it, so only the class's functions may know where it is.
    """
    files = (value.__code__.co_filename for value in vars(kind).values() if inspect.isfunction(value))
    module = sys.modules.get(kind.__module__)
    imported = [getattr(module, "__file__", "")] if getattr(module, kind.__name__, None) is kind else []
    if not (file := next((file for file in (*imported, *files) if Path(file).is_file()), None)):
        raise SetupError(f"The file of {kind.__name__} cannot be found. Define it, and a method of it, in a .py file.")
    return Path(file).resolve()


def code_of(kind: type[Benchmark]) -> str:
    """A hash of a benchmark's code: its classes' files, its parts, and all that those import from beside them."""
    files: list[Path] = []
    for owner in kind.__mro__:
        is_a_users = issubclass(owner, Benchmark) and not owner.__module__.startswith(f"{layout.PACKAGE}.")
        if owner is kind or is_a_users or vars(owner).get("family"):
            with suppress(SetupError):  # A class without methods may not know its file.
                file, parts = file_of(owner), vars(owner).get("parts", {}).values()
                files += [file, *_files_of((name.rpartition(".")[0] for name in parts), file.parent)]
    texts: dict[Path, str] = {}
    while files:
        if (file := files.pop(0)) not in texts:
            texts[file] = file.read_text("utf-8", errors="replace")
            files += _imported_by(file)
    return fingerprint(list(texts.values()))[:12]


def _imported_by(file: Path) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError):  # Loading it says so.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from _files_of((each.name for each in node.names), file.parent)
            elif isinstance(node, ast.ImportFrom):
                module = node.module or ""
                names = [module, *(f"{module}.{each.name}" for each in node.names)]
                yield from _files_of(names, file.parents[max(node.level - 1, 0)])


def _files_of(modules: Iterable[str], folder: Path) -> list[Path]:
    paths = [folder.joinpath(*name.split(".")) for name in modules if name and name.split(".")[0] not in _OUR_PACKAGES]
    return [file for path in paths for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]


def trust(reference: str) -> None:
    """Note that the user has run this benchmark, so that a log may name it."""
    if ":" in reference:
        _trusted().put(fingerprint(reference), reference)


def load(reference: str) -> type[Benchmark]:
    if ":" not in reference:
        if reference not in (folder.name for folder in layout.benchmark_folders()):
            raise SetupError(f"There is no benchmark {reference!r}. Upgrade lmms-tasks.")
        ours: type[Benchmark] = importlib.import_module(f"{layout.PACKAGE}.tasks.{reference}.utils").hooks.benchmark
        return ours
    name, _, class_name = reference.rpartition(":")
    file, folder = Path(name).resolve(), settings.TRUST.get()
    if folder and not (file.is_relative_to(folder.resolve()) and file.is_file()):
        # The benchmark may lie elsewhere on this machine.
        file = next(
            (each for each in (folder / file.parent.name / file.name, folder / file.name) if each.is_file()), file
        )
    # A log may come from anyone, and must not choose the code that runs here.
    allowed = (folder and file.resolve().is_relative_to(folder.resolve())) or _trusted().get(fingerprint(reference))
    if not (allowed and file.is_file()):
        raise SetupError(
            f"This run needs the benchmark in {name}, which was never run here, or has moved. "
            f"If you trust its code, set {settings.TRUST.name} to its folder."
        )
    kind: type[Benchmark] = load_beside(file.parent, f"{file.stem}.{class_name}")
    return kind


def load_beside(folder: Path, name: str) -> Any:
    """What `<module>.<name>` names, as after `!function`: in a file of `folder`, or else in an installed module."""
    module, _, member = name.rpartition(".")
    try:
        if (folder / f"{module}.py").is_file():
            module = f"{_package_at(folder.resolve())}.{module}".removesuffix(".__init__")
        return getattr(importlib.import_module(module), member)
    except Exception as error:
        raise SetupError(f"{name} cannot be loaded from {folder} ({error!r}). Restore it.") from error


def _trusted() -> Store:
    return Store(settings.home() / "benchmarks")


def _package_at(folder: Path) -> str:
    """Make a folder importable as a package, and return its name.

    A folder that Python cannot import as it is gets a made-up name. That changes when one of its modules is edited.
    """
    if folder.parent == layout.include_path().resolve():
        return f"{layout.PACKAGE}.tasks.{folder.name}"
    for root in (Path(entry).resolve() for entry in sys.path):
        parts = folder.relative_to(root).parts if folder.is_relative_to(root) else ()
        if parts and (root / parts[0] / "__init__.py").exists() and (folder / "__init__.py").exists():
            return ".".join(parts)
    state = [(file.name, file.stat().st_mtime_ns) for file in sorted(folder.glob("*.py"))]
    if (name := f"benchmark_{fingerprint(str(folder), state)[:12]}") not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return name
