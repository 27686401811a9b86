"""Making our tasks known to lmms-eval, which has no entry point for tasks.

Its entry point for models is loaded before any run starts, so that is where we hook in. This runs at every start of
lmms-eval, and must stay quick.
"""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lmms_tasks.core import layout
from lmms_tasks.harness import BENCHMARKS_OWN_DATA, internals, leaks

_BENCHMARK = f"{layout.PACKAGE}.core.benchmark"


def register() -> None:
    """Add our tasks to every `TaskManager`. They go before built-in ones, and after the user's."""
    if internals.is_registered():
        return
    if lacking := internals.missing(internals.FOR_REGISTRATION):
        raise ImportError(f"this lmms-eval lacks {', '.join(lacking)}")
    from lmms_eval import utils

    internals.add_to_each_task_manager(_entries_for)
    if not internals.missing(internals.FOR_THE_CLASS):  # Or the run stops once one of our tasks is chosen.
        give_tasks_their_class()
    leaks.install()
    internals.around_loading(_without_leaving_ranks_waiting)
    internals.wrap(utils, "load_yaml_config", _with_included_metadata)


def give_tasks_their_class() -> None:
    """Have lmms-eval make each task that names a benchmark with our task class.

    A benchmark's hooks call this too, as their YAML may be loading where the plugin is switched off, or not yet known.
    """
    if "lmms_eval.tasks" not in sys.modules:
        return
    if not (lacking := internals.missing(internals.FOR_THE_CLASS)):
        internals.complete_each_config(_give_our_class)
    elif internals.callers().is_running:
        _stop_for(lacking)


def model_manifests() -> list[object]:
    """The entry point for models, which registers our tasks and returns no model."""
    # Read here, not through `settings`: a fault of ours, or of our installation, must not reach other tasks.
    if os.environ.get("LMMS_TASKS_DISABLE", "").strip().lower() not in ("1", "true", "yes", "on"):
        try:
            register()
        except Exception as error:  # lmms-eval would skip all later plugins.
            message = f"lmms-tasks: could not add its tasks ({error}). {internals.CURE}"
            if _index().keys() & re.split("[,= ]", " ".join(sys.argv)):  # Or a built-in task might run under our name.
                raise SystemExit(message) from None
            print(message, file=sys.stderr)
    return []


def _index() -> dict[str, Any]:
    tasks = {name: {"type": "task", "yaml_path": str(path)} for name, path in layout.task_files().items()}
    groups = {
        name: {"type": "group", "task": -1, "yaml_path": str(path)} for name, path in layout.group_files().items()
    }
    return {**tasks, **groups}


def _entries_for(manager: Any) -> dict[str, Any]:
    users = internals.own_index(manager)
    return {name: users.get(name, ours) for name, ours in _index().items()}


def _with_included_metadata(stock: Callable[..., Any], yaml_path: Any = None, *more: Any, **options: Any) -> Any:
    """Load a YAML as lmms-eval does, but keep the `metadata` of the files that it includes.

    A YAML that sets one option must not lose the benchmark and the language of the included file.
    """
    try:
        config = stock(yaml_path, *more, **options)
    except (ImportError, AttributeError) as error:
        if layout.PACKAGE not in str(error):
            raise
        from lmms_tasks.harness.stopping import stop

        stop(
            f"{yaml_path} cannot be loaded ({error}). No task needs a key `class` of ours, so remove any. "
            "If the file is in a copy of one of our folders, copy that anew."
        )
    if more or options.get("mode") == "simple" or not (yaml_path and isinstance(config.get("task"), str)):
        return config
    try:
        included = layout.read_yaml(Path(yaml_path))["metadata"]
    except Exception:  # Some YAML that only lmms-eval reads, and so none of ours.
        return config
    if not isinstance(named := included.get("benchmark"), layout.Function):
        return config
    metadata = {**included, **layout.metadata_of(config)}
    if metadata["benchmark"] is named:
        from lmms_tasks.core.references import load_beside

        metadata["benchmark"] = load_beside(named.folder, named.name)
    return {**config, "metadata": metadata}


def _without_leaving_ranks_waiting(stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Load tasks. A rank that fails goes on with none, to the point where all ranks can stop. See `ranks.py`."""
    try:
        return stock(*arguments, **options)
    except (Exception, SystemExit) as error:
        if not (internals.is_wrapped("evaluator", "evaluate") and internals.callers().run_arguments):
            raise
        from lmms_tasks.harness import ranks

        if not ranks.are_several():
            raise
        ranks.postpone(error)
        return {}


def _give_our_class(config: dict[str, Any], model_name: str | None) -> None:
    """Set `BenchmarkTask` as the `class` of a config that names a benchmark.

    The YAML cannot, since lmms-eval leaves a task with a `class` out of its tags, and tells it no `model_name`.
    """
    bases = getattr(layout.metadata_of(config).get("benchmark"), "__mro__", ())
    if config.get("dataset_path") != BENCHMARKS_OWN_DATA and all(base.__module__ != _BENCHMARK for base in bases):
        return
    if lacking := internals.missing(internals.FOR_A_RUN):
        _stop_for(lacking)
    from lmms_tasks.harness import ending
    from lmms_tasks.harness.stopping import stop
    from lmms_tasks.harness.task import BenchmarkTask

    ending.install()
    if "task" not in config:
        stop("A task that names a benchmark must be in a YAML file of its own. Give its folder to --include_path.")
    if config.get("class", BenchmarkTask) is not BenchmarkTask:
        stop(f"{config['task']} cannot honour class: a task that names a benchmark gets ours. Remove the key.")
    config |= {"class": BenchmarkTask, "model_name": model_name}


def _stop_for(lacking: list[str]) -> None:
    from lmms_tasks.harness.stopping import stop

    stop(f"Our tasks cannot run: this lmms-eval lacks {', '.join(lacking)}. {internals.CURE}")
