"""Scoring saved answers."""

import logging
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from judges import Client, Judge, Reason, SetupError, Unscored
from judges.client import Identity, Rehearsal, Transient, is_another_model, is_openai_model
from lmms_tasks.core import settings
from lmms_tasks.core.catalog import task_of
from lmms_tasks.core.checks import check_settings, checked_judge
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.metrics import Figures, mean
from lmms_tasks.core.parts import Data
from lmms_tasks.core.protocol import described, differences, with_judge, with_protocol
from lmms_tasks.core.records import PENDING, Record, Run
from lmms_tasks.core.run_warnings import run_warnings
from lmms_tasks.core.task import Task
from lmms_tasks.episodes.unnamed import end_runs_of
from lmms_tasks.files.finding import SCORINGS, home_of
from lmms_tasks.files.rows import read_rows
from lmms_tasks.files.writing import new_file, new_folder, safe_name, write_json, write_jsonl
from lmms_tasks.results.checking import seal
from lmms_tasks.results.figures import figures_of
from lmms_tasks.results.finding import read_runs, timestamp, write_log
from lmms_tasks.results.labels import Source, labels_of
from lmms_tasks.results.log_format import FORMAT_VERSION
from lmms_tasks.results.reported import SCORED_FIGURES
from lmms_tasks.workbench.own_answers import read_answers

log = logging.getLogger(__name__)


def score(
    path: Path | str,
    *,
    judge: str | None = None,
    model: str | None = None,
    output: Path | str | None = None,
    batch: bool = False,
    batch_requests: Path | str | None = None,
    batch_results: Sequence[Path | str] = (),
    task: Path | str | None = None,
    include_path: Path | str | None = None,
    id_column: str | None = None,
    response_column: str | None = None,
) -> dict[str, Figures]:
    """Score the answers in `path` as a live run would, and return `{task: {metric: value}}`.

    With several models, the keys are `label/task`.

    Args:
        path: A run's folder or sample log, a benchmark's official files, or with `task` a table. It is never changed.
        judge: The judge's model. Default: the one in the settings, else the run's own, else the published one.
        model: Whose answers to score, where `path` has several models'. Default: everyone's. Names a table's.
        output: A new folder for the scored samples. Default: one in `scorings/`, beside the log.
        batch: Judge through OpenAI's Batch API, at half price. May take a day, and resumes if interrupted.
        batch_requests: Call no judge, but write the requests that are still needed to this new file.
        batch_results: Call no judge, but take replies from these files, as `vllm run-batch` writes them.
        task: The task that a table of ids and responses answers: a name, or the path of a derived task's YAML.
        include_path: The folder of a derived task that `task` names.
        id_column: The table's column of ids, where that is in doubt.
        response_column: Likewise, its column of responses.
    """
    root, time = None if output is None else new_folder(output), timestamp()
    batch_requests = new_file(batch_requests) if batch_requests else None
    table: dict[str, Any] = {"include_path": include_path, "id_column": id_column, "response_column": response_column}
    if task:
        labels, runs = [""], [read_answers(Path(path), str(task), model=model, **table)]
        root = root or Path(SCORINGS, time).absolute()
    elif any(table.values()):
        raise SetupError("--include-path, --id-column and --response-column are for a table. Give its --task too.")
    else:
        labels, runs = map(list, zip(*chosen_runs(path, model), strict=True))
    folders = [_output_folder(run, root, time, label) for run, label in zip(runs, labels, strict=True)]
    client, originals = new_client(), runs
    if batch_requests or batch_results:
        if batch:
            raise SetupError("--batch uses OpenAI's service, and cannot be combined with batch files.")
        runs = _through_files(runs, client, judge, batch_requests, batch_results)
    else:
        runs = _through_batches(runs, client, judge) if batch else [rescore(run, client, judge) for run in runs]
    command = ["lmms-tasks", "score", str(path)]
    if batch:
        command.append("--batch")
    for option, value in {"judge": judge, "model": model, "task": task, **table}.items():
        command += [f"--{option.replace('_', '-')}", str(value)] if value else []
    results = {}
    summaries: dict[Path, dict[str, Any]] = {}
    for original, run, label, folder in zip(originals, runs, labels, folders, strict=True):
        write_log(run, folder, None if task or run.official or run.path is None else run.path.name)
        name = key_of(label, run)
        if not task and (unlike := _unlike_the_run(original, run)):
            log.warning("%s is not scored as it was run. %s", name, " ".join(unlike))
        results[name] = _listed(run, figures := figures_of(run))
        if text := run_warnings(name, run.records, figures, shlex.join(command)):
            log.warning("%s", text)
        summary = summaries.setdefault(folder, {"source": str(path), "results": {}, "protocols": {}})
        summary["results"][run.task], summary["protocols"][run.task] = results[name], described(run) | seal(run.records)
    for folder, summary in summaries.items():
        write_json(folder / SCORED_FIGURES, {"version": FORMAT_VERSION, **summary})
        log.info("The scored samples are in %s", folder)
    for run in runs:
        if run.path:
            end_runs_of(run.path.parent)
    return results


def rescore(run: Run, client: Client, judge_model: str | None = None) -> Run:
    """Grade a run anew."""
    scoring = Scoring(run, judge_model)
    scoring.begin(client, check_with=client)
    return scoring.run


class Scoring:
    """A run on its way to being graded. Each `advance` works on the records that still wait for the judge."""

    def __init__(self, run: Run, judge_model: str | None) -> None:
        self.task = task = task_of(run, as_recorded=False)
        check_settings(task)
        _check_wording(run, task)
        data = Data.of(task)
        sources = {**run.protocol.get("sources", {}), **data.prepare(run)}
        task.benchmark.prepare_grading()
        self._judge_model = judge_model
        changes = dict(run.protocol.get("changes", {}))
        if changes.pop("process_results", None):
            log.warning("%s had its own process_results. These grades are %s's.", run.task, task.benchmark.title)
        records = [
            replace(each, sample=data.complete(each.sample), grade=PENDING, judgements=()) for each in run.records
        ]
        location = vars(data).get("location", run.data)
        self.run = with_protocol(
            replace(run, records=records, data=str(location), own_figures={}),
            task,
            [name for name in task.options.grading if name not in task.recorded],
            changes=changes,
            sources=sources,
        )

    @property
    def pending(self) -> list[Record]:
        return [record for record in self.run.records if _is_pending(record)]

    def judge(self, client: Client) -> Judge:
        return self.task.judge(client, self._judge_model, "" if self.run.official else self.run.judge)

    def begin(self, client: Client, check_with: Client) -> None:
        """Do the first `advance`. The judge is checked only if the cache lacks a reply."""
        ungraded, identities = self.run, self._identify(check_with)
        self.advance(Rehearsal(client, note=lambda _: None))
        if not self.pending:
            return
        judge = checked_judge(self.task, self.judge(check_with), tested=ungraded.model, named=bool(self._judge_model))
        is_another = judge.model == self.run.judge and self._identify(check_with) != identities
        if is_another or (judge.model != self.run.judge and not self._has_its_figures):
            self.run, self._judge_model = ungraded, judge.model  # The successor judges all: one figure has one judge.
        self.advance(client)

    def _identify(self, client: Client) -> list[Identity]:
        """The present identities of the task's judges.

        A judge may be probed, since only a reply tells which snapshot is behind a name that is not the provider's own.
        """
        judge = self.judge(client)
        models = self.task.benchmark.judge_models(judge)
        for model in models:
            if client.identity(model).is_a_snapshot and not is_openai_model(model):
                with suppress(SetupError):
                    judge.with_model(model).preflight()
        return list(map(client.identity, models))

    @property
    def _has_its_figures(self) -> bool:
        """Whether the judge gave enough verdicts before it retired. They are not to be paid for again unasked."""
        coverage = mean(record.scored for record in self.run.records)
        return bool(self.run.judge_versions) and coverage >= settings.MIN_COVERAGE.get()

    def advance(self, client: Client) -> None:
        judge = self.judge(client)
        graded = iter(self.task.grade_all(self.pending, judge))
        records = [next(graded) if _is_pending(record) else record for record in self.run.records]
        self.run = with_judge(replace(self.run, records=records), self.task, judge)


def _check_wording(run: Run, task: Task) -> None:
    """Raise `SetupError` if the run had the user's own wording of a judge's prompt, and that is not at hand."""
    own = set(run.protocol.get("prompt_overrides", ())).difference(run.protocol.get("official_prompts", ()))
    lost = sorted(own.difference(task.asking_prompts))
    if lost and task.overrides is None:
        raise SetupError(
            f"{run.path} was run with your own wording of {', '.join(lost)}, which is not at hand. "
            f"Set {settings.PROMPTS.name} to the folder with it, or, to score without it, to an empty folder."
        )


def _unlike_the_run(original: Run, scoring: Run) -> list[str]:
    """How a scoring's protocol differs from that of the original run.

    The judge does not count if the run had none yet. Official files have no protocol to differ from.
    """
    if not original.protocol:
        return []
    if not original.judge:
        original = replace(original, judge=scoring.judge, restrictions=scoring.restrictions)
    return differences(original, scoring)


def chosen_runs(path: Path | str, model: str | None) -> list[tuple[str, Run]]:
    """The runs at `path` with their labels, narrowed to `model`, which is a name or a label.

    The labels are empty if there is one model with one run a task.
    """
    everyone = read_runs(path)
    labels = labels_of([(Source(Path(path)), run) for run in everyone])
    chosen = [(label, run) for label, run in zip(labels, everyone, strict=True) if model in (None, run.model, label)]
    if not chosen:
        raise SetupError(f"{path} holds no answers of {model}, but of {', '.join(dict.fromkeys(labels))}.")
    several = len({run.model for _, run in chosen}) > 1 or len({run.task for _, run in chosen}) < len(chosen)
    return [(label if several else "", run) for label, run in chosen]


def key_of(label: str, run: Run) -> str:
    return f"{label}/{run.task}" if label else run.task


def _listed(run: Run, figures: Figures) -> Figures:
    """The figures that the run's YAML asked for."""
    headline = task_of(run).benchmark.headline
    names = [*run.protocol.get("metrics", ["*"]), "coverage", f"{headline}_spread"]
    return {name: value for name, value in figures.items() if any(fnmatchcase(name, listed) for listed in names)}


def _is_pending(record: Record) -> bool:
    return record.grade.failure is not None and record.grade.failure.reason is Reason.PENDING


def _through_batches(runs: Sequence[Run], client: Client, judge_model: str | None) -> list[Run]:
    """Grade the runs through the Batch API, with one round of batches for each stage of judging."""
    from judges.client.batch import Batches

    rehearsal = Rehearsal(client, may_search=True)
    scorings = [Scoring(run, judge_model) for run in runs]
    for scoring in scorings:
        scoring.begin(rehearsal, check_with=client)
    batches = Batches(client, settings.home() / "batches")
    while rehearsal.wanted:
        wanted, rehearsal.wanted = rehearsal.wanted, {}
        rehearsal.answers |= batches.answer(wanted)
        for scoring in scorings:
            scoring.advance(rehearsal)
    batches.forget()
    return [scoring.run for scoring in scorings]


def _through_files(
    runs: Sequence[Run],
    client: Client,
    judge_model: str | None,
    requests_file: Path | str | None,
    results_files: Sequence[Path | str],
) -> list[Run]:
    from judges.client.batch_lines import read_result, request_line

    rehearsal = Rehearsal(client, may_search=True)
    for row in (row for file in results_files for row in read_rows(Path(file), ["custom_id"])):
        if not isinstance(answer := read_result(row), Transient):  # What may pass is simply asked for again.
            rehearsal.answers[row.text("custom_id")] = answer
    scorings = [Scoring(run, judge_model) for run in runs]
    models = {model for each in scorings for model in each.task.benchmark.judge_models(each.judge(client))}
    names = {each.model for each in rehearsal.answers.values() if not isinstance(each, Unscored)}
    has_a_stranger = any(all(_is_another_judge(name, model, client) for model in models) for name in names)
    if has_a_stranger or not all(_names_one_judge(model, client) for model in models):
        rehearsal.forget_the_server()
    for scoring in scorings:
        scoring.begin(rehearsal, check_with=rehearsal)
    if requests_file:
        private = any(scoring.task.benchmark.private for scoring in scorings)
        write_jsonl(Path(requests_file), map(request_line, rehearsal.wanted.values()), private=private)
        log.info("%d requests are in %s.", len(rehearsal.wanted), requests_file)
    return [scoring.run for scoring in scorings]


def _names_one_judge(model: str, client: Client) -> bool:
    """Whether the name alone shows that replies in a batch file are from the judge that the cache knows by it."""
    named = Identity.of_weights(model)
    is_on_the_hub = named.is_proof and not Path(model).exists()
    return is_openai_model(model) or (is_on_the_hub and not client.identity(model).differs_from(named))


def _is_another_judge(replied_as: str, model: str, client: Client) -> bool:
    """Whether a reply's name shows that it is not from the judge that the cache has under the name `model`."""
    snapshot = Identity.of_snapshot(model, replied_as)
    return is_another_model(replied_as, model) or snapshot.differs_from(client.identity(model))


def _output_folder(run: Run, output: Path | None, time: str, label: str) -> Path:
    """The folder for a run's scoring: by default beside its log, where the other commands look for it.

    In any other place, each model with a `label` gets a subfolder.
    """
    subfolder = safe_name(label) if label else ""
    if output or run.official or run.path is None:
        return (output or Path(SCORINGS, time).absolute()) / subfolder
    return home_of(run.path) / SCORINGS / time
