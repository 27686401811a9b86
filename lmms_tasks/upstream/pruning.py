"""The part of our source that some names need: their definitions, what those use, and so on."""

import ast
import importlib.util
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from lmms_tasks.layout import benchmark_folders

OUR_PACKAGES = ("lmms_tasks", "judges", "cad_sandbox")

Name = tuple[str, str]
"""A module, and a name at its top level."""
Import = ast.Import | ast.ImportFrom
Relocation = Callable[[str, str], str]
"""Given an importing module and an imported one, what to write after `from`."""


@cache
def source_file(module: str) -> Path | None:
    """Found without importing, since some modules need packages that may be missing."""
    package, *rest = module.split(".")
    spec = importlib.util.find_spec(package) if package in OUR_PACKAGES else None
    if spec is None or spec.origin is None:
        return None
    stem = Path(spec.origin).parent.joinpath(*rest)
    if rest[:1] == ["tasks"] and rest[1:]:
        stem = next((folder for folder in benchmark_folders() if folder.name == rest[1]), stem).joinpath(*rest[2:])
    return next((file for file in (stem / "__init__.py", stem.with_suffix(".py")) if file.is_file()), None)


@dataclass
class Module:
    name: str
    source: str
    methods: Collection[str] | None
    """The methods that its classes keep. None for all."""
    needed: set[str] = field(default_factory=set)
    kept: set[ast.stmt] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.tree = ast.parse(self.source)
        self.cuts: list[ast.stmt] = []
        for owner in self.tree.body if self.methods is not None else ():
            if isinstance(owner, ast.ClassDef):
                self.cuts += [each for each in owner.body if self._is_unwanted(each)]
                owner.body = [each for each in owner.body if each not in self.cuts]

    def need(self, name: str) -> Iterator[Name]:
        """Keep what defines `name`, and yield what that needs in turn."""
        self.needed.add(name)
        for statement in self.tree.body:
            if name in _defined_by(statement) and not isinstance(statement, Import) and statement not in self.kept:
                self.kept.add(statement)
                yield from self._used_by(statement)
        for node in _top_imports(self.tree):
            for alias in (alias for alias in node.names if _bound(alias) == name):
                yield from _origin(node, alias)

    def text(self, relocate: Relocation) -> str:
        lines: list[str | None] = [*self.source.splitlines()]

        def replace(node: ast.stmt, text: str | None) -> None:
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
            while text is None and first and (lines[first - 1] or "").lstrip().startswith("#"):
                first -= 1
            last = node.end_lineno or node.lineno
            lines[first:last] = [text and " " * node.col_offset + text, *[None] * (last - first - 1)]

        top = set(_top_imports(self.tree))
        for node in (node for node in ast.walk(self.tree) if isinstance(node, Import)):
            node.names = [alias for alias in node.names if node not in top or _bound(alias) in self.needed]
            if isinstance(node, ast.ImportFrom) and source_file(node.module or ""):
                node.module = relocate(self.name, node.module or "")
            replace(node, ast.unparse(node) if node.names else None)
        keeping = True  # A docstring goes with the statement before it.
        for statement in self.tree.body:
            keeping = keeping if isinstance(statement, ast.Expr) else statement in self.kept
            if _defined_by(statement) == {"__all__"} and not keeping:
                offered = [
                    name for name in ast.literal_eval(ast.unparse(statement).partition("=")[2]) if name in self.needed
                ]
                replace(statement, f"__all__ = {offered}")
            elif not (keeping or isinstance(statement, Import)):
                replace(statement, None)
        for method in self.cuts:
            replace(method, None)
        return "".join(f"{line}\n" for line in lines if line is not None)

    def attributes(self) -> set[str]:
        return {node.attr for kept in self.kept for node in ast.walk(kept) if isinstance(node, ast.Attribute)}

    def _is_unwanted(self, member: ast.stmt) -> bool:
        return isinstance(member, ast.FunctionDef) and member.name not in (*(self.methods or ()), "__init__")

    def _used_by(self, statement: ast.stmt) -> Iterator[Name]:
        modules = {
            _bound(alias): f"{node.module}.{alias.name}"
            for node in ast.walk(self.tree)
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
            if _is_module(node, alias)
        }
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                yield self.name, node.id
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
                yield modules[node.value.id], node.attr
            elif isinstance(node, Import) and not isinstance(statement, ast.If):
                yield from (origin for alias in node.names for origin in _origin(node, alias))
            for annotation in filter(None, (getattr(node, "annotation", None), getattr(node, "returns", None))):
                unquoted = (
                    ast.parse(ast.unparse(annotation).replace("'", ""))
                    if "Literal" not in ast.dump(annotation)
                    else node
                )
                yield from ((self.name, each.id) for each in ast.walk(unquoted) if isinstance(each, ast.Name))


def prune(roots: Collection[Name], *, replaced: Mapping[str, str], whole: Collection[str]) -> dict[str, Module]:
    """The modules that `roots` need, each knowing which of its statements to keep.

    A benchmark keeps only the methods that kept code calls, so those for our commands and their helpers stay behind.

    Args:
        replaced: Other source for some modules.
        whole: Packages that keep everything once anything in them is needed.
    """
    called: set[str] = set()
    while True:
        modules = _follow(roots, replaced, whole, called)
        # `complete` is called too, but on the judge's client.
        now_called = {name for module in modules.values() for name in module.attributes()} - {"complete"}
        if now_called == called:
            return modules
        called = now_called


def _follow(
    roots: Iterable[Name], replaced: Mapping[str, str], whole: Collection[str], called: Collection[str]
) -> dict[str, Module]:
    modules: dict[str, Module] = {}
    waiting = list(roots)
    while waiting:
        name, wanted = waiting.pop()
        if name not in modules:
            file = source_file(name)
            assert file is not None, name
            is_whole = name.partition(".")[0] in whole
            source = replaced.get(name) or file.read_text(encoding="utf-8")
            modules[name] = Module(name, source, called if name.endswith(".benchmark") else None)
            waiting += [(package, "") for package in [name.rpartition(".")[0]] if package]
            if is_whole:
                waiting += [(name, each) for statement in modules[name].tree.body for each in _defined_by(statement)]
                waiting += [(f"{name}.{each.stem}", "") for each in file.parent.glob("_[!_]*.py") if name in whole]
        if wanted not in modules[name].needed:
            waiting += modules[name].need(wanted)
    return modules


def _top_imports(tree: ast.Module) -> list[Import]:
    """Those under `if TYPE_CHECKING` too."""
    statements = [each for top in tree.body for each in (top.body if isinstance(top, ast.If) else [top])]
    return [each for each in statements if isinstance(each, Import)]


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, Import):
        return {_bound(alias) for alias in statement.names}
    if isinstance(statement, ast.If):
        return {name for each in statement.body for name in _defined_by(each)}
    targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    return {node.id for target in filter(None, targets) for node in ast.walk(target) if isinstance(node, ast.Name)}


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _is_module(node: ast.ImportFrom, alias: ast.alias) -> bool:
    file = source_file(f"{node.module}.{alias.name}")
    # Compared by name, as a file system may ignore case: `Judge` is not `judge.py`.
    return file is not None and alias.name.islower()


def _origin(node: Import, alias: ast.alias) -> Iterator[Name]:
    if isinstance(node, ast.ImportFrom) and node.module and source_file(node.module):
        yield (f"{node.module}.{alias.name}", "") if _is_module(node, alias) else (node.module, alias.name)
    elif isinstance(node, ast.Import) and source_file(alias.name):
        raise ValueError(f"`import {alias.name}` cannot be relocated; write `from ... import ...`")
