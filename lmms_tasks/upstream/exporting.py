"""Writing the folder: pruned source with relative imports, YAML with plain hooks, a README and a test."""

import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from judges import SetupError
from judges.prompting import LIBRARY_PROMPTS, fill
from lmms_tasks import catalog, layout
from lmms_tasks.benchmark import Benchmark
from lmms_tasks.files.writing import new_folder, write_bytes
from lmms_tasks.grading import figures
from lmms_tasks.metrics import FURTHER, slug
from lmms_tasks.upstream.pruning import Module, prune, source_file

ASSETS = Path(__file__).with_name("assets")
HOOKS = ("doc_to_visual", "doc_to_text", "doc_to_messages", "doc_to_target", "process_results")
PLAIN_CLASS = "lmms_tasks.harness.BenchmarkTask"


def export_upstream(benchmark: str, folder: Path | str) -> Path:
    """Write `<folder>/<benchmark>/`, which runs inside `lmms_eval/tasks/` without this package, and return it."""
    if benchmark not in catalog.benchmark_classes():
        raise SetupError(f"There is no benchmark {benchmark!r}. Choose from {', '.join(catalog.benchmark_classes())}.")
    target = new_folder(Path(folder, benchmark))
    for name, content in _Export(benchmark).files():
        write_bytes(target / name, content if isinstance(content, bytes) else content.encode())
    if importlib.util.find_spec("ruff"):  # lmms-eval brings it, and formats with it.
        for action in (["check", "--select", "I,F401", "--fix"], ["format"]):
            options = ["--quiet", "--isolated", "--no-cache", "--line-length", "120"]
            subprocess.run([sys.executable, "-m", "ruff", *action, *options, str(target)], check=False)
    return target


class _Export:
    def __init__(self, name: str) -> None:
        self._name = name
        self._class = catalog.benchmark_classes()[name]
        self._own = self._class.folder()
        configs = {
            task: catalog.task_config(task) for task, file in layout.task_files().items() if file.parent == self._own
        }
        # A task with a notice replaces one of lmms-eval's, beside which only its alias can stand.
        self._configs = {task: config for task, config in configs.items() if "notice" not in config}
        self._plain = all(config["class"] == PLAIN_CLASS for config in self._configs.values())
        self._fields = {
            "name": name,
            "package": f"lmms_eval.tasks.{name}",
            "tasks": list(self._configs),
            "title": self._class.title,
            "class_name": self._class.__name__,
            "variants": {task: config.get("variant", {}) for task, config in self._configs.items()},
        }

    def files(self) -> Iterator[tuple[Path | str, str | bytes]]:
        yield from self._source()
        yield from self._task_files()
        yield f"test_{self._name}.py", self._asset("test.py.txt")
        manual = (self._own / "README.md").read_text(encoding="utf-8") if (self._own / "README.md").exists() else ""
        manual = re.sub(r"\[([^\]\n]+)\]\(\.\./[^)\n]+\)", r"\1", manual)  # Links into our docs lead nowhere there.
        yield "README.md", self._asset("README.md.txt", task_list=", ".join(self._configs), manual=manual)

    def _source(self) -> Iterator[tuple[Path, str | bytes]]:
        entries = ["process_docs", "aggregate", *HOOKS] if self._plain else ["EpisodeTask"]
        roots = [(f"lmms_tasks.harness.{'hooks' if self._plain else 'episodes'}", name) for name in entries]
        roots += [("lmms_tasks.messages", "show_messages"), ("lmms_tasks.grading", "figures")]
        replaced = {
            "lmms_tasks.catalog": self._asset("catalog.py.txt"),
            "lmms_tasks": '"""What the benchmark needs."""\n',
        }
        modules = prune(roots, replaced=replaced, whole=["cad_sandbox"])
        del modules["lmms_tasks.tasks"]
        texts = {name: module.text(self._relative_import) for name, module in modules.items()}
        for name, text in texts.items():
            yield self._place(name), text
            yield from self._data_files(modules[name], text)
        library = "".join(texts.values())
        for prompt in LIBRARY_PROMPTS.glob("*.txt"):
            if re.search(rf"\"{prompt.stem}\"|\"{prompt.stem.partition('_')[0]}_\{{", library):
                yield Path("judges/prompts", prompt.name), prompt.read_bytes()
        for prompt in self._own.glob("prompts/*.txt"):
            yield Path("prompts", prompt.name), prompt.read_bytes()

    def _data_files(self, module: Module, text: str) -> Iterator[tuple[Path, bytes]]:
        file = source_file(module.name)
        for data in file.parent.glob("*.json") if file else ():
            if f'"{data.name}"' in text:
                yield self._place(module.name).with_name(data.name), data.read_bytes()

    def _task_files(self) -> Iterator[tuple[str, str]]:
        benchmarks = {task: catalog.benchmark_for(task) for task in self._configs}
        configs = {task: self._config(benchmark) for task, benchmark in benchmarks.items()}
        first, *others = configs.values()
        shared = {
            key: value for key, value in first.items() if key != "task" and all(o.get(key) == value for o in others)
        }
        yield "_default_template_yaml", _dump(shared)
        for task, config in configs.items():
            own = {key: value for key, value in config.items() if key not in shared}
            yield f"{task}.yaml", _dump({"include": "_default_template_yaml", **own})
        for group in self._own.glob("_*.yaml"):
            yield group.name, group.read_text(encoding="utf-8")
        if not self._plain:
            yield "utils.py", self._asset("utils_episodes.py.txt")
            return
        metrics = dict.fromkeys(
            name for benchmark in benchmarks.values() for name in [*figures(benchmark, []), FURTHER]
        )
        bindings = [f'{task}_docs = partial(hooks.process_docs, "{task}")' for task in configs]
        bindings += ["", *(f'aggregate_{slug(name)} = partial(hooks.aggregate, "{name}")' for name in metrics)]
        yield "utils.py", self._asset("utils.py.txt", bindings="\n".join(bindings))
        yield "placeholder.jsonl", '{"note": "process_docs puts the real data in the place of this line."}\n'

    def _config(self, benchmark: Benchmark) -> dict[str, Any]:
        config = {key: value for key, value in self._configs[benchmark.task].items() if key not in ("class", "variant")}
        if not self._plain:
            return {"class": "!function utils.EpisodeTask", **config}
        metrics = [
            {
                "metric": name,
                "aggregation": f"!function utils.aggregate_{slug(name)}",
                "higher_is_better": not name.startswith(benchmark.lower_is_better),
            }
            for name in [*figures(benchmark, []), FURTHER]
        ]
        return {
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": "placeholder.jsonl"}},
            "test_split": "test",
            "output_type": "generate_until",
            "reasoning_tags": "none",
            "process_docs": f"!function utils.{benchmark.task}_docs",
            **{hook: f"!function utils.{hook}" for hook in HOOKS},
            **config,
            "metric_list": metrics,
        }

    def _asset(self, name: str, **fields: str) -> str:
        return fill((ASSETS / name).read_text(encoding="utf-8"), **self._fields, **fields)

    def _parts(self, module: str) -> list[str]:
        """The benchmark's own modules stand at the top, and the rest of `lmms_tasks` under `common`."""
        parts = module.split(".")
        if parts[:3] == ["lmms_tasks", "tasks", self._name]:
            return parts[3:]
        return ["common", *parts[1:]] if parts[0] == "lmms_tasks" else parts

    def _place(self, module: str) -> Path:
        file, parts = source_file(module), self._parts(module)
        return Path(*parts, "__init__.py") if file and file.name == "__init__.py" else Path(*parts).with_suffix(".py")

    def _relative_import(self, importer: str, imported: str) -> str:
        here, there = self._place(importer).parts[:-1], self._parts(imported)
        common = len(os.path.commonprefix([list(here), there]))  # noqa: RUF071
        return "." * (len(here) - common + 1) + ".".join(there[common:])


def _dump(config: Mapping[str, Any]) -> str:
    text = str(yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True, width=200))
    return re.sub(r"'(!function [\w.]+)'", r"\1", text)
