"""Runs on disk: our sample logs, and the files of each benchmark's own evaluator."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from judges import SetupError
from lmms_tasks import catalog, layout
from lmms_tasks.benchmark import Benchmark
from lmms_tasks.files.finding import SCORINGS, find_logs
from lmms_tasks.files.rows import read_rows
from lmms_tasks.files.writing import write_jsonl
from lmms_tasks.metrics import scored
from lmms_tasks.records import FORMAT_VERSION, LOG_KEY, Record, Run, log_entry, read_log_entry

log = logging.getLogger(__name__)


def read_runs(*paths: Path | str) -> list[Run]:
    """Every run in some files or below some folders. Of a model's logs for one task in a folder, the newest."""
    runs = []
    for path in map(Path, paths):
        if not path.exists():
            raise SetupError(f"{path} does not exist.")
        found = _read_logs(path)
        ours = {run.path for run in found}
        for benchmark in catalog.benchmark_classes().values() if path not in ours else ():
            found += [replace(run, official=True) for run in benchmark.read_official(path) if run.path not in ours]
        if not found:
            raise SetupError(
                f"{path} holds no sample log of our tasks and no benchmark's official files. "
                "Give the --output_path of a run with --log_samples or --predict_only."
            )
        runs += found
    return runs


def benchmark_of(run: Run) -> Benchmark:
    benchmark = catalog.benchmark_for(run.task)
    benchmark.last_known_data = Path(run.data) if run.data else None
    benchmark.log_file = run.path
    return benchmark


def read_log(path: Path) -> Run | None:
    """None if another task wrote the log, such as lmms-eval's own WildVision."""
    run = benchmark = None
    records: dict[str, Record] = {}
    for row in read_rows(path):
        if run is None and LOG_KEY not in row:
            return None
        try:
            stored = row[LOG_KEY]
            if stored["version"] > FORMAT_VERSION:
                raise row.error("a later release wrote this log. Upgrade lmms-tasks")
            if run is None or benchmark is None:
                run = Run(stored["task"], stored["model"], [], stored["judge"], stored["prompts"], stored["data"], path)
                run = replace(run, manner=stored["manner"])
                benchmark = benchmark_of(run)
            records[stored["id"]] = read_log_entry(row, partial(benchmark.picture_of, stored["id"]))
        except (LookupError, TypeError, ValueError) as error:
            raise row.error(f"this is not a sample as lmms-tasks logs it ({error!r}). Restore the file") from None
    return run and replace(run, records=sorted(records.values(), key=lambda record: record.position))


def write_log(run: Run, folder: Path, name: str | None = None) -> Path:
    """Write a run in the form of lmms-eval's sample logs."""
    path = folder / (name or f"{timestamp()}_samples_{run.task}.jsonl")
    lines = ({"doc_id": record.position, **log_entry(run, record)} for record in run.records)
    write_jsonl(path, lines, private=benchmark_of(run).private)
    return path


def timestamp() -> str:
    return datetime.now().strftime("%Y%m%d_%H%M%S_%f")


def _read_logs(path: Path) -> list[Run]:
    tasks = layout.task_files()
    candidates: Iterable[Path] = [file for task, file in find_logs(path) if task in tasks]
    if path.is_file() and not candidates and _mentions_us(path):
        candidates = [path]  # A log that was renamed.
    newest: dict[tuple[str, str], Run] = {}
    for run in filter(None, map(read_log, candidates)):
        if older := newest.get((run.model, run.task)):
            log.info("Passing over %s, as a newer log of that model and task exists.", older.path)
        newest[run.model, run.task] = run
    return [_most_complete(run) if path.is_dir() else run for run in newest.values()]


def _most_complete(run: Run) -> Run:
    """A run that `score` has since finished is read from there."""
    if run.path is None or all(record.scored for record in run.records):
        return run
    later = sorted((folder / run.path.name for folder in run.path.parent.glob(f"{SCORINGS}/*")), reverse=True)
    scorings = filter(None, (read_log(path) for path in later if path.exists()))
    if scored(run.records):  # Another judge's verdicts do not finish this one's.
        scorings = filter(lambda other: (other.judged_by, other.prompts) == (run.judged_by, run.prompts), scorings)
    best = max([run, *scorings], key=lambda candidate: len(scored(candidate.records)))
    if best is not run:
        log.info("Reading %s (judge: %s), which is more complete than the original.", best.path, best.judged_by)
    return best


def _mentions_us(path: Path) -> bool:
    with path.open("rb") as file:
        return f'"{LOG_KEY}"'.encode() in file.read(1_000_000)
