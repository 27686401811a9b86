"""Runs on disk: our sample logs, and the files of each benchmark's own evaluator."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from judges import Reason, SetupError
from lmms_tasks.core import catalog, layout, older_formats, references
from lmms_tasks.core.grading import generation_failure
from lmms_tasks.core.groups import collect
from lmms_tasks.core.metrics import scored
from lmms_tasks.core.parts import Data, OfficialFiles
from lmms_tasks.core.protocol import same_prompts
from lmms_tasks.core.published import changed_options
from lmms_tasks.core.records import Record, Run
from lmms_tasks.files.finding import RESULTS_ENDING, SCORINGS, find_logs
from lmms_tasks.files.rows import read_rows
from lmms_tasks.files.writing import write_jsonl
from lmms_tasks.results.checking import contradiction
from lmms_tasks.results.log_format import LOG_KEY, LOG_VERSION, log_entry, read_heading, read_log_entry
from lmms_tasks.results.reported import Reported, newer_than, reported_at, reports_of
from lmms_tasks.results.shards import joined, require_whole

log = logging.getLogger(__name__)


def read_runs(path: Path | str) -> list[Run]:
    """Every run in a file or below a folder. Of a model's logs for one task in one folder, the newest counts.

    Shards that lie in one folder are joined.
    """
    if not (path := Path(path)).exists():
        raise SetupError(f"{path} does not exist.")
    if not (runs := runs_at(path)):
        problem = (
            f"{path} holds no sample log of our tasks and no benchmark's official files. "
            "Give the --output_path of a run with --log_samples or --predict_only."
        )
        if path.is_file():
            problem += " For a table of ids and responses, first run `lmms-tasks score FILE --task TASK`."
        raise SetupError(problem)
    reported, _ = reported_at(path)
    for run in runs:
        if run.doubt:
            raise SetupError(f"{run.path}: {run.doubt} Restore it. To read it as it is, copy it to another name.")
        if newer := newer_than(run, reported):
            raise SetupError(
                f"The newest run has no sample log: {newer.run.path}. Repeat it with --log_samples. "
                f"To read the older run, name {run.path}."
            )
        require_all_shards(run, reported)
    return runs


def require_all_shards(run: Run, everything: Sequence[Reported]) -> None:
    require_whole(run, {record.position for record in run.records}, reports_of(run, everything))


def runs_at(path: Path) -> list[Run]:
    found = _read_logs(path)
    ours = {run.path for run in found}
    for folder in layout.benchmark_folders() if path not in ours else ():
        official = OfficialFiles.named_by(references.load(folder.name)).read(path)
        found += [replace(run, official=True) for run in official if run.path not in ours]
    return found


def stock_logs_without_results(path: Path) -> list[Path]:
    """The logs of lmms-eval's own tasks that have no results file beside them, and so no figures."""
    return [file for task, file in find_logs(path) if not (_results_beside(file).exists() or _may_be_ours(task, file))]


def by_table(runs: Sequence[Run]) -> list[list[Run]]:
    tables = collect((catalog.table_of(run.task), run) for run in runs)
    return [tables[name] for name in sorted(tables)]


def read_log(path: Path) -> Run | None:
    """The run in a sample log. None if another package's task wrote it, such as lmms-eval's own WildVision."""
    run = data = None
    draws: dict[str, list[Record]] = {}
    for row in read_rows(path):
        if run is None and LOG_KEY not in row:
            return older_formats.read_stock_log(path)
        try:
            line = older_formats.upgraded_log_line(row)
            stored = line[LOG_KEY]
            if stored["version"] > LOG_VERSION:
                raise row.error("a later release wrote this log. Upgrade lmms-tasks")
            if run is None or data is None:
                run = read_heading(stored, path)
                data = Data.of(catalog.task_of(run))
            if what := _unlike(run, read_heading(stored, path)):
                raise row.error(f"its {what} is not that of the first line. Give each run a log of its own")
            own = read_log_entry(line, partial(data.picture_of, stored["id"]))
            if _outcomes(draws.setdefault(stored["id"], own)) != _outcomes(own):
                raise row.error(
                    f"the id {stored['id']} came before, with another result. Give each run a log of its own"
                )
        except (LookupError, TypeError, ValueError) as error:
            raise row.error(f"this is not a sample as lmms-tasks logs it ({error!r}). Restore the file") from None
    if run is None:
        return None
    return replace(run, records=sorted(itertools.chain(*draws.values()), key=lambda record: record.position))


def write_log(run: Run, folder: Path, name: str | None = None) -> Path:
    """Write a run in the form of lmms-eval's sample logs."""
    path = folder / (name or f"{timestamp()}_samples_{run.task}.jsonl")
    draws = collect((record.sample.id, record) for record in run.records)
    lines = ({"doc_id": own[0].position, **log_entry(run, own)} for own in draws.values())
    write_jsonl(path, lines, private=catalog.task_of(run).benchmark.private)
    return path


def timestamp() -> str:
    return datetime.now().strftime("%Y%m%d_%H%M%S_%f")


def _read_logs(path: Path) -> list[Run]:
    candidates: Iterable[Path] = [file for task, file in find_logs(path) if _may_be_ours(task, file)]
    if path.is_file() and not candidates and not path.name.endswith(RESULTS_ENDING) and _mentions_us(path):
        candidates = [path]  # A log that was renamed.
    runs = list(filter(None, map(read_log, candidates)))
    # Checkpoints are often served under one name, and differ in their folders alone.
    groups = collect(((run.path.parent if run.path else None, run.model, run.task), run) for run in runs)
    found = []
    for logs in map(_without_superseded_samples, groups.values()):
        shards = [replace(run, doubt=contradiction(run)) for run in _not_superseded(logs)]
        if len(shards) > 1:
            _require_one_round(logs, shards)
            found.append(_whole(shards))
        else:
            found.append(_most_complete(shards[0]) if path != shards[0].path else shards[0])
    return found


def _without_superseded_samples(logs: Sequence[Run]) -> list[Run]:
    """The newest log alone if it is a random sample, and otherwise all logs but the random samples."""
    *older, newest = logs
    if "sample" not in newest.protocol:
        for run in (run for run in older if "sample" in run.protocol):
            log.info("Passing over %s, a random sample, as a newer log of that model and task exists.", run.path)
        return [run for run in logs if "sample" not in run.protocol]
    for run in older:
        if "sample" in run.protocol:
            _tell_of(run, newest)
        else:
            log.warning(
                "Reading %s, the newest log, which is a random sample of %d questions. "
                "The older %s is no sample: to read that one, name it.",
                *(newest.path, newest.size, run.path),
            )
    return [newest]


def _not_superseded(logs: Sequence[Run]) -> list[Run]:
    """The logs that no newer log replaces, oldest first as in `logs`.

    A log is replaced by a newer log that starts at the same sample, or has all its samples.
    """
    places = [{record.position for record in run.records} for run in logs]
    kept = []
    for number, run in enumerate(logs):
        later = zip(logs[number + 1 :], places[number + 1 :], strict=True)
        if newer := [other for other, own in later if other.start == run.start or own >= places[number]]:
            _tell_of(run, newer[-1])
        else:
            kept.append(run)
    return kept


def _require_one_round(logs: Sequence[Run], shards: Sequence[Run]) -> None:
    """Raise `SetupError` if the shards may be of different checkpoints. Both lists are oldest first.

    A shard that was run again may be the first shard of the next checkpoint.
    """
    is_repeated = [sum(each.start == shard.start for each in logs) > 1 for shard in shards]
    if not is_repeated[0] and any(is_repeated) and not all(shard.protocol.get("weights") for shard in shards):
        raise SetupError(
            f"{shards[is_repeated.index(True)].path} repeats a shard, and nothing shows that the older "
            f"{shards[0].path} is of the same model. If it is, move the shard's first log to another folder."
        )


def _whole(shards: Sequence[Run]) -> Run:
    """The shards joined into one run.

    The run takes the path of the newest shard's log, so that a scoring of it is kept under that name and found again.
    """
    cure = "Name the one log that you mean, or move the other to a folder of its own."
    try:
        run = joined([_most_complete(shard) for shard in shards], cure)
    except SetupError:  # Only some have been scored since, or each in its own way.
        run = joined(shards, cure)
    return _most_complete(replace(run, path=shards[-1].path))


def _unlike(first: Run, other: Run) -> str:
    return next((name for name in ("task", "model", "judge", "prompts") if vars(first)[name] != vars(other)[name]), "")


def _outcomes(records: Sequence[Record]) -> list[tuple[str, str]]:
    return [(record.response, repr(record.grade.score)) for record in records]


def _tell_of(older: Run, newer: Run) -> None:
    had, has = (sum(not _has_no_answer(record) for record in run.records) for run in (older, newer))
    if has >= had:
        log.info("Passing over %s, as a newer log of that model and task exists.", older.path)
    else:
        log.warning(
            "Reading %s, the newest log, with %d answers. The older %s has %d: to read that one, name it.",
            *(newer.path, has, older.path, had),
        )


def _has_no_answer(record: Record) -> bool:
    reason = record.grade.failure.reason if record.grade.failure else None
    return reason is Reason.GENERATION_FAILED or bool(generation_failure(record.response))


def _most_complete(run: Run) -> Run:
    """The run, or the later scoring of it by `score` that has the most scored records.

    If the run has verdicts, only scorings with the same judge, prompts and options count.
    """
    if run.path is None or all(record.scored for record in run.records):
        return run
    later = sorted((folder / run.path.name for folder in run.path.parent.glob(f"{SCORINGS}/*")), reverse=True)
    scorings = list(filter(None, (read_log(path) for path in later if path.exists())))
    scorings = [each for each in scorings if each.size == run.size]  # Not one of the whole, if this is a shard.
    alike = [each for each in scorings if _has_the_options_of(run, each)]
    if scored(run.records):
        scorings = [each for each in alike if each.judged_by == run.judged_by and same_prompts(each, run)]
    else:  # It has no figure yet that another could replace.
        scorings = [each for each in alike if scored(each.records)] or scorings
    best = max([run, *scorings], key=lambda candidate: len(scored(candidate.records)))
    if best is run or (run.doubt and scored(run.records)):
        return run
    log.info("Reading %s (judge: %s), which is more complete than the original.", best.path, best.judged_by)
    return replace(best, doubt=contradiction(best) or run.doubt)


def _has_the_options_of(run: Run, scoring: Run) -> bool:
    """Whether a scoring used the run's options. A run that recorded none is taken to have had the defaults."""
    if not run.protocol:
        return not (scoring.protocol and changed_options(scoring, catalog.task_of(scoring)))
    own, theirs = (each.protocol.get("options", {}) for each in (run, scoring))
    return all(theirs.get(name, value) == value for name, value in own.items())


def _may_be_ours(task: str, file: Path) -> bool:
    """Whether this package may have written a log. Other logs are not read, so their faults raise no error."""
    results = _results_beside(file)
    return task in layout.task_files() or _mentions_us(file) or (results.exists() and _mentions_us(results))


def _results_beside(log_file: Path) -> Path:
    return log_file.with_name(f"{log_file.name.partition('_samples_')[0]}{RESULTS_ENDING}")


def _mentions_us(path: Path) -> bool:
    with path.open("rb") as file:
        return f'"{LOG_KEY}"'.encode() in file.read(1_000_000)
