"""What lmms-eval writes and uploads holds no key, and no text of a private task.

This is imported at every start of lmms-eval: Weights & Biases reads the command line before any task loads, and a run
of other tasks uploads the logs that ours left in its folder.
"""

import glob
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lmms_tasks.core.credentials import without_credentials
from lmms_tasks.core.layout import PACKAGE
from lmms_tasks.harness import internals

LEFT_OUT = "(left out)"

_IS_PRIVATE: dict[str, bool] = {}
"""For each task of ours that this process has run."""


def install() -> None:
    internals.around_methods(
        {
            "EvaluationTracker.__init__": _make_tracker,
            "EvaluationTracker.save_results_aggregated": _save_results,
            "WandbLogger.__init__": _start_logger,
            "WandbLogger.post_init": _log_results,
            "WandbLogger.log_eval_samples": _log_samples,
            "SwanLabLogger.__init__": _start_logger,
            "SwanLabLogger.post_init": _log_results,
            "SwanLabLogger.log_eval_samples": _log_samples,
        }
    )


def guard(is_private: Mapping[str, bool], tracker: Any, arguments: Any) -> None:
    """As a run of our tasks begins. `arguments` are the command line's, which it prints beside the results."""
    _IS_PRIVATE.update(is_private)
    internals.around_uploads(tracker, _upload_folder)
    internals.rename_the_model(tracker, without_credentials)
    for name in ("model_args", "gen_kwargs"):
        if getattr(arguments, name, None):
            vars(arguments)[name] = without_credentials(vars(arguments)[name])


def _make_tracker(stock: Callable[..., None], tracker: Any, *arguments: Any, **options: Any) -> None:
    stock(tracker, *arguments, **options)
    internals.around_uploads(tracker, _upload_folder)


def _upload_folder(stock: Callable[..., Any], *, folder_path: str, **options: Any) -> Any:
    """`push_samples_to_hub` uploads all that is in the model's folder, earlier runs and scorings too."""
    logs = [file for file in Path(folder_path).rglob("*_samples_*.jsonl") if _is_private_log(file)]
    names = [glob.escape(file.relative_to(folder_path).as_posix()) for file in logs]
    return stock(folder_path=folder_path, ignore_patterns=names, **options)


def _is_private_log(file: Path) -> bool:
    """Of a task that has not run here, it is one that we wrote for its owner alone."""
    if (task := file.stem.partition("_samples_")[2]) in _IS_PRIVATE:
        return _IS_PRIVATE[task]
    with file.open("rb") as lines:
        return not file.stat().st_mode & 0o044 and f'"{PACKAGE}":'.encode() in lines.readline()


def _save_results(stock: Callable[..., None], tracker: Any, results: Any, *arguments: Any, **options: Any) -> None:
    results.update(_cleaned_settings(results))  # In place, as the tracker adds to the caller's results.
    stock(tracker, results, *arguments, **options)


def _start_logger(stock: Callable[..., None], logger: Any, /, **options: Any) -> None:
    """The service is sent the command line, and all that is printed."""
    internals.edit_log_lines(without_credentials)
    with internals.replaced(sys, argv=without_credentials(sys.argv)):
        stock(logger, **options)


def _log_results(stock: Callable[..., None], logger: Any, results: Any) -> None:
    samples = {"samples": _without_texts(results["samples"])} if results.get("samples") else {}
    stock(logger, {**results, **_cleaned_settings(results), **samples})


def _log_samples(stock: Callable[..., None], logger: Any, samples: Any) -> None:
    stock(logger, _without_texts(samples))


def _cleaned_settings(results: Mapping[str, Any]) -> dict[str, Any]:
    """The parts of the results that hold the user's settings. Nothing, for a run without our tasks."""
    if PACKAGE not in results:
        return {}
    parts = ("generation_kwargs", "dataset_kwargs", "metadata")
    configs = {
        task: {**config, **without_credentials({name: config[name] for name in parts if name in config})}
        for task, config in results.get("configs", {}).items()
    }
    return {"config": without_credentials(results.get("config", {})), "configs": configs}


def _without_texts(samples: Mapping[str, Any]) -> dict[str, Any]:
    return {task: list(map(_numbers_of, own)) if _IS_PRIVATE.get(task) else own for task, own in samples.items()}


def _numbers_of(sample: Mapping[str, Any]) -> dict[str, Any]:
    """The loggers need every key, and these three in their usual depth."""
    numbers = {name: each if isinstance(each, int | float | None) else LEFT_OUT for name, each in sample.items()}
    return {**numbers, "arguments": [[LEFT_OUT]], "resps": [[LEFT_OUT]], "filtered_resps": [LEFT_OUT]}
