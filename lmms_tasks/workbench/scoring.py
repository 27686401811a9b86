"""Scoring saved answers."""

import logging
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from judges import Client, Judge, Reason, SetupError
from judges.client import Rehearsal
from lmms_tasks.benchmark import Benchmark
from lmms_tasks.files.finding import SCORINGS
from lmms_tasks.files.writing import new_folder, write_json
from lmms_tasks.grading import figures, grade_records, shortfall
from lmms_tasks.judging import judge_for, new_client
from lmms_tasks.metrics import Figures
from lmms_tasks.records import FORMAT_VERSION, Record, Run
from lmms_tasks.runs import benchmark_of, read_runs, timestamp, write_log

log = logging.getLogger(__name__)


def score(
    path: Path | str,
    *,
    judge: str | None = None,
    model: str | None = None,
    output: Path | str | None = None,
    batch: bool = False,
) -> dict[str, Figures]:
    """Score the answers in `path` as a live run would, and return `{task: {metric: value}}`.

    Args:
        path: A run's folder or sample log, or a benchmark's official files. It is never changed.
        judge: The judge's model, in place of the one in the settings.
        model: Whose answers to score, where `path` has several models'.
        output: A new folder for the scored samples. Default: one in `scorings/`, beside the log.
        batch: Judge through OpenAI's Batch API, at half price. May take a day, and resumes if interrupted.
    """
    runs = runs_of_one_model(path, model)
    folder = _output_folder(runs, output)
    client = new_client()
    results = {}
    for run in _through_batches(runs, client, judge) if batch else (rescore(run, client, judge) for run in runs):
        write_log(run, folder, None if run.official or run.path is None else run.path.name)
        results[run.task] = figures(benchmark_of(run), run.records)
        if text := shortfall(run.task, run.records, f"lmms-tasks score {shlex.quote(str(path))}"):
            log.warning("%s", text)
    write_json(folder / "figures.json", {"version": FORMAT_VERSION, "source": str(path), "results": results})
    log.info("The scored samples are in %s", folder)
    return results


def rescore(run: Run, client: Client, judge_model: str | None = None) -> Run:
    """Grade a run anew. The judge is not even looked for if the cache has every reply."""
    benchmark = benchmark_of(run)
    judge = judge_for(benchmark, client, judge_model)
    rehearsed = grade_records(benchmark, completed(benchmark, run), replace(judge, client=Rehearsal(client)))
    pending = [record for record in rehearsed if is_pending(record)]
    if pending:
        benchmark.check_scoring(judge)
    graded = iter(grade_records(benchmark, pending, judge) if pending else ())
    return _graded(run, benchmark, judge, [next(graded) if is_pending(record) else record for record in rehearsed])


def completed(benchmark: Benchmark, run: Run) -> list[Record]:
    return [replace(record, sample=benchmark.complete(record.sample)) for record in run.records]


def is_pending(record: Record) -> bool:
    return record.grade.failure is not None and record.grade.failure.reason is Reason.PENDING


def runs_of_one_model(path: Path | str, model: str | None) -> list[Run]:
    everyone = read_runs(path)
    models = sorted({run.model for run in everyone})
    runs = [run for run in everyone if model in (None, run.model)]
    if not runs or (model is None and len(models) > 1):
        raise SetupError(f"{path} holds answers of {', '.join(models)}. Choose one with --model.")
    task, count = Counter(run.task for run in runs).most_common(1)[0]
    if count > 1:
        files = ", ".join(str(run.path) for run in runs if run.task == task)
        raise SetupError(f"{path} holds several runs of {task}: {files}. Name one of them.")
    return runs


def _graded(run: Run, benchmark: Benchmark, judge: Judge, records: Sequence[Record]) -> Run:
    data = str(benchmark.last_known_data or run.data)
    return replace(run, records=records, judge=judge.model, prompts=benchmark.prompts.fingerprint(), data=data)


def _through_batches(runs: Sequence[Run], client: Client, judge_model: str | None) -> list[Run]:
    raise NotImplementedError


def _output_folder(runs: Sequence[Run], output: Path | str | None) -> Path:
    if output is not None:
        return new_folder(output)
    log_file = runs[0].path
    if runs[0].official or log_file is None:
        return Path(SCORINGS, timestamp()).absolute()
    beside = log_file.parents[2] if log_file.parent.parent.name == SCORINGS else log_file.parent
    return beside / SCORINGS / timestamp()
