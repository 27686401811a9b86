"""A user's task outside a run. Only lmms-eval can apply its YAML's `dataset_path` and `process_docs`."""

from dataclasses import replace
from pathlib import Path

from lmms_eval.tasks import TaskManager

from judges import SetupError
from lmms_tasks.core import layout
from lmms_tasks.core.records import Run
from lmms_tasks.episodes.environment import require_one_turn
from lmms_tasks.harness import preflight
from lmms_tasks.harness.evaluation import Evaluation
from lmms_tasks.harness.registration import register
from lmms_tasks.harness.scoring import AFTER_GENERATION
from lmms_tasks.harness.task import BenchmarkTask


def unanswered_run(name: str, include_path: Path | str | None) -> Run:
    """A run of a user's task with no responses yet. `name` is a task below `include_path`, or its YAML's path."""
    if include_path is None:
        if not Path(name).is_file():
            raise SetupError(f"{name} does not exist.")
        include_path, name = Path(name).parent, str(layout.read_yaml(Path(name)).get("task"))
    register()
    manager = TaskManager(include_path=str(Path(include_path).absolute()), include_defaults=False)
    if name not in manager.all_subtasks:
        raise SetupError(f"There is no task {name!r} in {include_path}. Name one task, as its YAML does.")
    task = manager.load_task_or_group([name])[name]
    if not isinstance(task, BenchmarkTask):
        raise SetupError(f"{name} names no benchmark in its metadata, so only lmms-eval can score it.")
    require_one_turn(task.definition)
    if keys := [key for key in (*AFTER_GENERATION, "process_results") if key in task.changes]:
        raise SetupError(f"{name} has its own {keys[0]}, which only lmms-eval can apply. Name a task without it.")
    return replace(preflight.start(task, Evaluation(predict_only=True)).run, records=task.unanswered)
