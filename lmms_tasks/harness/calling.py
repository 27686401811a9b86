"""One call of lmms-eval from a training loop, which goes on afterwards as if there had been none."""

import logging
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.messages import show_messages
from lmms_tasks.files.finding import RESULTS_ENDING
from lmms_tasks.harness import internals
from lmms_tasks.harness.registration import register

log = logging.getLogger(__name__)


def evaluate(
    model: Any, tasks: str | Sequence[str], output: Path | str | None = None, **options: Any
) -> dict[str, float]:
    """Run our tasks and lmms-eval's own, and return figures such as `{"csvqa_en/accuracy": 41.2}`.

    Every rank must call it. All but the first get no figures.

    Args:
        model: A `transformers` model, a loaded back end of lmms-eval's, or a back end's name, with `model_args`.
        tasks: Tasks and groups, as a list or with commas between them.
        output: The folder for a run that `table` reads, such as `runs/step-100`. Give each checkpoint its own.
        options: The arguments of lmms-eval's `simple_evaluate`, such as `limit` and `gen_kwargs`; `include_path`; and
            a `transformers` model's `processor` or tokenizer, which by default is loaded from where the model was.
    """
    from lmms_eval.api.model import lmms
    from lmms_eval.evaluator import simple_evaluate
    from lmms_eval.loggers import EvaluationTracker

    from lmms_tasks.harness import ending

    show_messages()
    ending.install()
    if not isinstance(model, str | lmms):
        model = _back_end_for(model, options.pop("processor", None), int(options.get("batch_size") or 1))
    if is_loaded := isinstance(model, lmms):
        if options.get("use_cache"):
            raise SetupError("use_cache would give these weights the answers of earlier ones. Leave it out.")
        options["model_args"] = options.get("model_args") or {"model": _name_of(model)}
    for name in ("model_args", "gen_kwargs"):
        options[name] = internals.Arguments.of(options.get(name) or {})
    options["gen_kwargs"] = options["gen_kwargs"] or None
    names = [name.strip() for name in tasks.split(",")] if isinstance(tasks, str) else list(tasks)
    manager = _manager_for(names, model, options.pop("include_path", None), options.pop("task_manager", None))
    tracker = EvaluationTracker(output_path=str(output)) if output else None
    date = options.pop("datetime_str", None) or _free_date(output)
    with (
        _same_randomness(),
        _lent(model) if is_loaded else nullcontext(),
        _on_the_ranks_of_the_training() as for_ranks,
        internals.taking_arguments_as_they_are(),
    ):
        options = for_ranks | options
        results = simple_evaluate(
            model, tasks=names, task_manager=manager, evaluation_tracker=tracker, datetime_str=date, **options
        )
    if results is None:
        return {}
    if tracker and output:
        _save(tracker, results, date)
        if not any(Path(output).rglob(f"{date}{RESULTS_ENDING}")):
            log.warning("lmms-eval could not write its results to %s. Free space, or name another place.", output)
    return _flat(results["results"])


def _back_end_for(model: Any, processor: Any, batch_size: int) -> Any:
    from transformers import AutoProcessor

    from lmms_tasks.harness.in_training import InTraining

    if not hasattr(model, "generate"):
        raise SetupError(
            f"The model is a {type(model).__name__}, which cannot generate. Give a transformers model, a back end of "
            "lmms-eval's, or the name of one. Take a wrapper off first, as accelerator.unwrap_model does."
        )
    try:
        processor = processor or AutoProcessor.from_pretrained(model.name_or_path)
    except (AttributeError, OSError, ValueError) as error:
        raise SetupError(f"The model's processor could not be loaded ({error}). Give it as `processor`.") from None
    return InTraining(model, processor, batch_size)


def _manager_for(names: Sequence[str], model: Any, include_path: Path | str | None, manager: Any) -> Any:
    from lmms_eval.tasks import TaskManager

    register()
    backend = model if isinstance(model, str) else None
    manager = manager or TaskManager(include_path=str(include_path) if include_path else None, model_name=backend)
    if unknown := [name for name in names if isinstance(name, str) and name not in manager.all_tasks]:
        raise SetupError(f"There is no task {unknown[0]!r}. Check its name, or give its folder as include_path.")
    return manager


def _name_of(lm: Any) -> str:
    names = [getattr(network, "name_or_path", None) for network in _networks_of(lm)]
    return str(next(filter(None, [*names, getattr(lm, "model_version", None)]), type(lm).__name__))


def _networks_of(lm: Any) -> list[Any]:
    import torch

    return [value for value in vars(lm).values() if isinstance(value, torch.nn.Module)]


@contextmanager
def _lent(lm: Any) -> Iterator[None]:
    """Put the back end's networks in evaluation mode and keep lmms-eval from freeing them, then restore them."""
    modes = {module: module.training for network in _networks_of(lm) for module in network.modules()}
    try:
        for network in _networks_of(lm):
            network.eval()
        with internals.without_cleaning(lm):
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


@contextmanager
def _on_the_ranks_of_the_training() -> Iterator[dict[str, str]]:
    """Has lmms-eval use the group of processes that exists, and gives the arguments that it needs for that.

    It reads the ranks from the environment, where a training that spawns its own processes has not put them.
    """
    import torch.distributed

    if not torch.distributed.is_initialized():
        yield {}
        return
    place = {"RANK": torch.distributed.get_rank(), "WORLD_SIZE": torch.distributed.get_world_size()}
    with settings.for_a_while({name: str(number) for name, number in place.items()}):
        yield {"distributed_executor_backend": "torchrun"}


@contextmanager
def _same_randomness() -> Iterator[None]:
    """Restore the random states of Python, NumPy and torch afterwards.

    lmms-eval seeds all three, so a training would draw the same batches after each call.
    """
    import numpy
    import torch

    states = random.getstate(), numpy.random.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(states[0])
        numpy.random.set_state(states[1])


def _free_date(output: Path | str | None) -> str:
    """A time stamp that no file in `output` has. lmms-eval names files by the second, and appends to an old log."""
    from lmms_eval.utils import get_datetime_str

    while any(Path(output).rglob(f"{get_datetime_str()}_*") if output else ()):
        time.sleep(0.2)
    return str(get_datetime_str())


def _save(tracker: Any, results: dict[str, Any], date: str) -> None:
    """Write the results and the sample logs, as lmms-eval's command line does."""
    samples = results.pop("samples", None)
    internals.name_the_back_end(tracker)
    tracker.save_results_aggregated(results=results, samples=samples, datetime_str=date)
    for task, lines in (samples or {}).items():
        tracker.save_results_samples(task_name=task, samples=lines)


def _flat(results: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    """The figures by `task/metric`. Of a metric with several filters, all but the first keep the filter's name."""
    figures: dict[str, float] = {}
    for task, row in results.items():
        for key, value in row.items():
            metric, comma, _filter = key.partition(",")
            if comma and isinstance(value, int | float) and "_stderr" not in metric:
                figures[f"{task}/{key if f'{task}/{metric}' in figures else metric}"] = float(value)
    return figures
