"""A benchmark as a pull request to lmms-eval: its folder, its test, its row in their task list, and a description."""

import logging
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import jinja2
import yaml

from judges import SetupError
from judges.prompting import LIBRARY_PROMPTS, Templates
from lmms_tasks.core import catalog, layout, settings
from lmms_tasks.core.wording.folders import official_folder
from lmms_tasks.files.writing import new_folder, write_bytes
from lmms_tasks.workbench.export_upstream import built_in_wildvision
from lmms_tasks.workbench.export_upstream.modules import Copier

log = logging.getLogger(__name__)

Files = Iterator[tuple[PurePath | str, str]]

_NOT_FOR_A_RUN = ("commands", "display", "episode_view", "standalone", "training", "trl")
_PROMPTS_TO_FILL = "PROMPTS: dict[str, str] = {}  # `lmms-tasks export-upstream` fills this in."
_FORMATTING = (
    "format --line-length 200 --config format.skip-magic-trailing-comma=true",  # Undoes our own wrapping at 120.
    "check --select I --fix --line-length 88",  # These two are what lmms-eval's own hooks do.
    "format --line-length 240",
)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("assets")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"repr": repr, "code": "`{}`".format}


def export_upstream(benchmark: str, folder: Path | str, *, thin: bool = False) -> Path:
    """Write `<folder>/<benchmark>/`, for `lmms_eval/tasks/`, and return it. The rest goes into a folder beside it.

    It runs without this package, unless it is `thin`.
    """
    names = [each.name for each in layout.benchmark_folders()]
    if benchmark not in names:
        raise SetupError(f"There is no benchmark {benchmark!r}. Choose from {', '.join(names)}.")
    target, request = (new_folder(Path(folder, name)) for name in (benchmark, f"{benchmark}-pull-request"))
    export = _Export(benchmark, thin)
    # All is made before any is written: half an export would stand in the way of the next try.
    files = {target / name: text for name, text in export.folder()}
    files |= {request / name: text for name, text in export.pull_request()}
    for path, text in files.items():
        write_bytes(path, text.encode())
    if not (thin or export.is_plain):
        log.warning(
            "This is a copy of our libraries, for vendoring and not for review. For a pull request, give --thin."
        )
    for action in _FORMATTING:
        options = ["--quiet", "--isolated", "--no-cache", "--config", "lint.isort.known-first-party=['lmms_eval']"]
        if subprocess.run([sys.executable, "-m", "ruff", *action.split(), *options, target, request]).returncode:
            raise SetupError(f"{target} is written, but could not be formatted. Run `pip install ruff`.")
    return target


class _Export:
    """A benchmark that needs `libraries` is copied with our harness. Any other has a plain folder, `upstream`."""

    def __init__(self, name: str, thin: bool) -> None:
        self._name, self._thin = name, thin
        self._own, self._module = layout.include_path() / name, f"lmms_tasks.tasks.{name}"
        self._about = about = yaml.safe_load((self._own / "_upstream_yaml").read_bytes())
        self._benchmark = catalog.task_named(next(iter(about["tasks"]))).options.usual()
        self.is_plain = not thin and "libraries" not in about
        self._copier = Copier(f"lmms_eval.tasks.{name}")

    def folder(self) -> Files:
        return self._as_upstream_writes() if self.is_plain else self._on_our_harness()

    def pull_request(self) -> Files:
        plain_test = self._own / "upstream/test.py.txt"
        yield (
            f"test/eval/test_{self._name}.py",
            plain_test.read_text("utf-8") if self.is_plain else self._rendered("test.py"),
        )
        yield "current_tasks.md", self._rendered("current_tasks.md")
        yield "description.md", self._rendered("description.md")
        if self._name == "wildvision":
            yield "built-in.patch", built_in_wildvision.patch()
            yield "built-in.md", self._rendered("built-in.md")

    def _as_upstream_writes(self) -> Files:
        """A task's file ends in `_yaml` here, or `--include_path` would take it for our task of that name."""
        ours = Templates(self._own / "prompts")
        prompts, edits = {name: ours.render(name) for name in self._about["prompts"]}, {}
        if settings.OFFICIAL.get() and (official := self._about.get("official")):
            names = [name for name in prompts if name.startswith(official["prompts"])]
            theirs = Templates(official_folder(names) or self._own / "prompts")
            prompts, edits = prompts | {name: theirs.render(name) for name in names}, official["edits"]
        entries = "".join(f"    {name!r}: {_literal(text)},\n" for name, text in prompts.items())
        edits = {**edits, _PROMPTS_TO_FILL: f"PROMPTS = {{\n{entries}}}"}
        for file in sorted((self._own / "upstream").iterdir()):
            if file.name.endswith(("_yaml", ".py", ".md")):
                text = file.read_text("utf-8")
                for old, new in edits.items():
                    text = text.replace(old, new)
                yield re.sub(r"^([a-z].*)_yaml$", r"\1.yaml", file.name), text

    def _on_our_harness(self) -> Files:
        if group := next(self._own.glob(f"_{self._name}.yaml"), None):
            yield group.name, group.read_text("utf-8")
        for name in ("_default_template_yaml", *(f"{task}.yaml" for task in self._about["tasks"])):
            yield (
                name,
                (self._own / name).read_text("utf-8").replace("!function lmms_tasks.harness.", "!function utils."),
            )
        yield "README.md", self._rendered("README.md")
        hooks = re.findall(
            r"^def (doc_to_\w+|process_results|aggregate)\(", (self._own / "utils.py").read_text("utf-8"), re.M
        )
        yield "utils.py", self._rendered("utils.py", hooks=hooks, has_turns="episodes" in self._benchmark.parts)
        if not self._thin:
            yield from self._with_libraries()

    def _with_libraries(self) -> Files:
        root = layout.include_path().parents[1]
        files = [file for library in self._about["libraries"] for file in (root / library).rglob("*.py")]
        files += [file for file in self._own.glob("*.py") if file.stem not in _NOT_FOR_A_RUN]
        modules = [".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__") for file in files]
        yield from self._copier.copies(["lmms_tasks.harness.loading", *sorted(modules)])
        for source, place in ((LIBRARY_PROMPTS, "judges"), (self._own / "prompts", f"tasks/{self._name}")):
            yield from (
                (f"common/{place}/prompts/{file.name}", file.read_text("utf-8")) for file in source.glob("*.txt")
            )

    def _rendered(self, template: str, **more: Any) -> str:
        fields = {"name": self._name, "benchmark": self._benchmark, "kind": type(self._benchmark).__name__}
        form = "thin" if self._thin else "whole"
        text = _TEMPLATES.get_template(f"{template}.jinja").render(about=self._about, form=form, **fields, **more)
        return text if self._thin or self.is_plain else self._copier.rewritten(text)


def _literal(text: str) -> str:
    """A Python string in which the text keeps its lines."""
    if "\n" not in text:
        return repr(text)
    return '"""' + re.sub(r'\\|"(?=""|"?\Z)', r"\\\g<0>", text) + '"""'
