"""Keeping keys, and the texts of private tasks, out of what lmms-eval writes and uploads.

This is imported at every start of lmms-eval: Weights & Biases reads the command line before any task loads, and a run
of other tasks uploads the logs that ours left in its folder.
"""

import glob
import re
import sys
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from lmms_tasks.core.credentials import without_credentials
from lmms_tasks.core.layout import PACKAGE, task_files
from lmms_tasks.harness import internals

LEFT_OUT = "(left out)"

_IS_PRIVATE: dict[str, bool] = {}
"""Whether each of our tasks that this process has run is private."""


def install() -> None:
    internals.around_names_of_runs(_name_of_a_run)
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
    """Note which tasks are private, guard the tracker's uploads, and hide keys. Call it as a run begins.

    `arguments` are those of the command line, which prints them beside the results.
    """
    _IS_PRIVATE.update(is_private)
    internals.around_uploads(tracker, _upload_folder)
    internals.rename_the_model(tracker, without_credentials)
    for name in ("model_args", "gen_kwargs"):
        if getattr(arguments, name, None):
            vars(arguments)[name] = without_credentials(vars(arguments)[name])


def _make_tracker(stock: Callable[..., None], tracker: Any, *arguments: Any, **options: Any) -> None:
    stock(tracker, *arguments, **options)
    internals.around_uploads(tracker, _upload_folder)
    internals.around_runs_of_the_command_line(_run)


def _run(stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Run `simple_evaluate`, and hide the keys in its results, which `--show_config` prints before they are saved."""
    results = stock(*arguments, **options)
    return {**results, **_cleaned_settings(results)} if results else results


def _name_of_a_run(shorten: Callable[..., str], name: str, *arguments: Any, **options: Any) -> str:
    """A logger's name for a run. Keys are hidden before it is shortened, as a piece of one cannot be recognised."""
    settings, *time = re.split(r"(_\d{8}_\d{6})$", name)
    return shorten("".join([without_credentials(settings), *time]), *arguments, **options)


def _upload_folder(stock: Callable[..., Any], *, folder_path: str, **options: Any) -> Any:
    """Upload a folder without its private files.

    `push_samples_to_hub` would upload all of the model's folder: earlier runs, scorings, exports and caches.
    """
    folder = Path(folder_path)
    names = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    private = [glob.escape(name.as_posix()) for name in names if _is_private_file(folder, name)]
    return stock(folder_path=folder_path, ignore_patterns=private, **options)


def _is_private_file(folder: Path, name: Path) -> bool:
    """Whether a file must not be uploaded: a private task's log, or any other file for its owner alone."""
    from lmms_tasks.core import references

    if (task := name.stem.partition("_samples_")[2]) in _IS_PRIVATE:
        return _IS_PRIVATE[task]
    if task and (yaml := task_files().get(task)):
        return references.load(yaml.parent.name).private
    # lmms-eval's own files are for their owner alone only because of a strict umask.
    if len(name.parts) == 1 and name.match("*_results.json"):
        return False
    if task:
        with (folder / name).open("rb") as lines:
            if f'"{PACKAGE}":'.encode() not in lines.readline():
                return False
    return any(not (folder / part).stat().st_mode & 0o044 for part in (name, *name.parents[:-1]))


def _save_results(stock: Callable[..., None], tracker: Any, results: Any, *arguments: Any, **options: Any) -> None:
    results.update(_cleaned_settings(results))  # In place, as the tracker adds to the caller's results.
    stock(tracker, results, *arguments, **options)


def _start_logger(stock: Callable[..., None], logger: Any, /, **options: Any) -> None:
    """Start a logger with keys hidden, since its service is sent the command line and all that is printed."""
    internals.edit_log_lines(_line_to_upload)
    with internals.replaced(sys, argv=without_credentials(sys.argv)):
        stock(logger, **options)


def _line_to_upload(line: str, may_quote_a_sample: bool) -> str:
    return LEFT_OUT if may_quote_a_sample and any(_IS_PRIVATE.values()) else str(without_credentials(line))


def _log_results(stock: Callable[..., None], logger: Any, results: Any) -> None:
    samples = {"samples": _without_texts(results["samples"])} if results.get("samples") else {}
    stock(logger, {**results, **_cleaned_settings(results), **_numbers_alone(results), **samples})


def _log_samples(stock: Callable[..., None], logger: Any, samples: Any) -> None:
    stock(logger, _without_texts(samples))


def _cleaned_settings(results: Mapping[str, Any]) -> dict[str, Any]:
    """The parts of the results that hold the user's settings, with keys hidden. Empty without our tasks."""
    if PACKAGE not in results:
        return {}
    parts = ("generation_kwargs", "dataset_kwargs", "metadata")
    configs = {
        task: {**config, **without_credentials({name: config[name] for name in parts if name in config})}
        for task, config in results.get("configs", {}).items()
    }
    return {"config": without_credentials(results.get("config", {})), "configs": configs}


def _numbers_alone(results: Mapping[str, Any]) -> dict[str, Any]:
    """The figures of a run with our tasks, less the texts such as `N/A`, each of which would become a key of its own.

    A group that pools nothing is left out, as the loggers would look for its samples.
    """
    if PACKAGE not in results:
        return {}
    tables = {}
    for table in results.keys() & {"results", "groups"}:
        rows = {
            name: {key: value for key, value in row.items() if isinstance(value, Real)}
            for name, row in results[table].items()
        }
        tables[table] = {name: row for name, row in rows.items() if row or name in results["configs"]}
    return tables


def _without_texts(samples: Mapping[str, Any]) -> dict[str, Any]:
    return {task: list(map(_numbers_of, own)) if _IS_PRIVATE.get(task) else own for task, own in samples.items()}


def _numbers_of(sample: Mapping[str, Any]) -> dict[str, Any]:
    """A logged sample with all but its numbers left out. The loggers need every key, at its usual depth."""
    numbers = {name: each if isinstance(each, int | float | None) else LEFT_OUT for name, each in sample.items()}
    return {**numbers, "arguments": [[LEFT_OUT]], "resps": [[LEFT_OUT]], "filtered_resps": [LEFT_OUT]}
