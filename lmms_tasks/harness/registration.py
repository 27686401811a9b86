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
from lmms_tasks.harness import internals

_BENCHMARK = f"{layout.PACKAGE}.core.benchmark"


def register() -> None:
    """Add our tasks to every `TaskManager`. They go before built-in ones, and after the user's."""
    if internals.is_registered():
        return
    if lacking := internals.missing(internals.FOR_REGISTRATION):
        raise ImportError(f"this lmms-eval lacks {', '.join(lacking)}")
    from lmms_eval import utils

    internals.add_to_each_task_manager(_entries_for)
    internals.choose_each_tasks_class(_class_for)
    internals.around_loading(_without_leaving_ranks_waiting)
    internals.wrap(utils, "load_yaml_config", _with_included_metadata)


def model_manifests() -> list[object]:
    """The entry point. We add no model."""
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
    """A YAML that sets one option must not lose the benchmark and the language of the file that it includes."""
    try:
        config = stock(yaml_path, *more, **options)
    except (ImportError, AttributeError) as error:
        if layout.PACKAGE not in str(error):
            raise
        from lmms_tasks.harness.stopping import stop

        stop(f"{yaml_path} cannot be loaded ({error}). If it is in a copy of one of our folders, copy that anew.")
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
    """A rank that cannot load goes on with no tasks, to the point where all ranks can stop. See `ranks.py`."""
    try:
        return stock(*arguments, **options)
    except (Exception, SystemExit) as error:
        if not (internals.is_wrapped("evaluator", "evaluate") and internals.call_of_the_run()):
            raise
        from lmms_tasks.harness import ranks

        if not ranks.are_several():
            raise
        ranks.postpone(error)
        return {}


def _class_for(kind: type, config: Any) -> type:
    """A task that names a benchmark in its `metadata` is made of our subclass, the seam, where that can work."""
    bases = getattr(layout.metadata_of(config or {}).get("benchmark"), "__mro__", ())
    if kind.__module__ != "lmms_eval.api.task" or all(base.__module__ != _BENCHMARK for base in bases):
        return kind
    from lmms_tasks.harness.stopping import require_lmms_eval

    require_lmms_eval()
    from lmms_tasks.harness.loading import class_for

    return class_for(kind, config)
