"""A benchmark as a pull request to lmms-eval: its folder, its test, its row in their task list, and a description."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import yaml

from judges import SetupError
from judges.prompting import Templates
from lmms_tasks.core import catalog, layout, settings
from lmms_tasks.core.wording.folders import official_folder
from lmms_tasks.files.writing import new_folder, write_bytes
from lmms_tasks.workbench.export_upstream import built_in_wildvision

Files = Iterator[tuple[str, str]]

_FUNCTION = re.compile(r"!function ([\w.]+)\.(\w+)")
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


def export_upstream(benchmark: str, folder: Path | str) -> Path:
    """Write `<folder>/<benchmark>/`, for `lmms_eval/tasks/`, and return it. The rest goes into a folder beside it.

    It runs without this package, except SciHazard's and IterCAD's, which import it.
    """
    names = [each.name for each in layout.benchmark_folders()]
    if benchmark not in names:
        raise SetupError(f"There is no benchmark {benchmark!r}. Choose from {', '.join(names)}.")
    target, request = (new_folder(Path(folder, name)) for name in (benchmark, f"{benchmark}-pull-request"))
    export = _Export(benchmark)
    # All is made before any is written: half an export would stand in the way of the next try.
    files = {target / name: text for name, text in export.folder()}
    files |= {request / name: text for name, text in export.pull_request()}
    for path, text in files.items():
        write_bytes(path, text.encode())
    for action in _FORMATTING:
        options = ["--quiet", "--isolated", "--no-cache", "--config", "lint.isort.known-first-party=['lmms_eval']"]
        if subprocess.run([sys.executable, "-m", "ruff", *action.split(), *options, target, request]).returncode:
            raise SetupError(f"{target} is written, but could not be formatted. Run `pip install ruff`.")
    return target


class _Export:
    """The files of one benchmark's pull request.

    The task folder is a copy of the benchmark's folder `upstream`. A benchmark without that gets its own YAML, which
    imports this package.
    """

    def __init__(self, name: str) -> None:
        self._name, self._own = name, layout.include_path() / name
        self._about = about = yaml.safe_load((self._own / "_upstream_yaml").read_bytes())
        self._benchmark = catalog.task_named(next(iter(about["tasks"]))).options.usual()
        self._stands_alone = (self._own / "upstream").is_dir()

    def folder(self) -> Files:
        return self._as_upstream_writes() if self._stands_alone else self._importing_us()

    def pull_request(self) -> Files:
        plain_test = self._own / "upstream/test.py.txt"
        yield (
            f"test/eval/test_{self._name}.py",
            plain_test.read_text("utf-8") if self._stands_alone else self._rendered("test.py"),
        )
        yield "current_tasks.md", self._rendered("current_tasks.md")
        yield "description.md", self._rendered("description.md")
        if self._name == "wildvision":
            yield "built-in.patch", built_in_wildvision.patch()
            yield "built-in.md", self._rendered("built-in.md")

    def _as_upstream_writes(self) -> Files:
        """The files of the benchmark's folder `upstream`, with the prompts filled in.

        A task's file ends in `_yaml` there, or `--include_path` would take it for our task of that name.
        """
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

    def _importing_us(self) -> Files:
        """The files of a task folder that imports this package.

        The YAML takes every name from `utils.py`, which says what to install if this package is missing.
        """
        imports: dict[str, set[str]] = {}
        tasks = [f"{task}.yaml" for task in self._about["tasks"]]
        for file in (f"_{self._name}.yaml", "_default_template_yaml", *tasks):
            text = (self._own / file).read_text("utf-8")
            for module, member in _FUNCTION.findall(text):
                home = f"lmms_tasks.tasks.{self._name}.utils" if module == "utils" else module
                imports.setdefault(home, set()).add(member)
            yield file, _FUNCTION.sub(r"!function utils.\2", text)
        yield "utils.py", self._rendered("utils.py", imports=imports, names=sorted(set().union(*imports.values())))
        yield "README.md", self._rendered("README.md")

    def _rendered(self, template: str, **more: Any) -> str:
        fields = {"name": self._name, "benchmark": self._benchmark, "about": self._about}
        return _TEMPLATES.get_template(f"{template}.jinja").render(**fields, **more)


def _literal(text: str) -> str:
    """A Python string in which the text keeps its lines."""
    if "\n" not in text:
        return repr(text)
    return '"""' + re.sub(r'\\|"(?=""|"?\Z)', r"\\\g<0>", text) + '"""'
