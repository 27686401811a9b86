"""What a run reported as it ended: lmms-eval's results files, and the figures that `score` keeps beside its logs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core import layout, older_formats
from lmms_tasks.core.grading import generation_failure
from lmms_tasks.core.metrics import Figures, mean
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.files.finding import RESULTS_ENDING, files_at, home_of
from lmms_tasks.files.rows import read_json, read_rows
from lmms_tasks.results.log_format import LOG_KEY

SCORED_FIGURES = "figures.json"
ROUNDING = 0.00051
"""Many tasks round a share to three decimals, or a percentage to one."""

_DAMAGE = (SetupError, AttributeError, LookupError, TypeError)


@dataclass(frozen=True, eq=False)
class Reported:
    """A task in a results file. The run's `own_figures` are its metrics, and the first of them is its headline."""

    run: Run
    is_ours: bool
    higher_is_better: Mapping[str, bool | None] = field(default_factory=dict)
    standard_error: float = math.nan
    verdicts: str = ""
    """The fingerprint of its verdicts, if it was recorded."""
    offset: int = 0

    @property
    def date(self) -> str:
        return date_of(self.run.path)


def reported_at(path: Path) -> tuple[list[Reported], list[str]]:
    """Every task of every results file at or below `path`, each folder's oldest first; and what is left out."""
    found, left_out = [], []
    for file in (file for file in files_at(path, f"[0-9]*{RESULTS_ENDING}") if file.name.endswith(RESULTS_ENDING)):
        try:
            found += _read_results_file(file)
        except _DAMAGE:
            left_out.append(f"{file} is left out: it is damaged, or not a results file of lmms-eval.")
    return found, left_out


def report_beside(log: Path) -> Reported | None:
    """What was reported when `log` was written."""
    date, _, task = log.stem.partition("_samples_")
    try:
        if (file := log.with_name(f"{date}{RESULTS_ENDING}")).exists():
            return next((each for each in _read_results_file(file) if each.run.task == task), None)
        if (file := log.with_name(SCORED_FIGURES)).exists():
            stored: Any = read_json(file)
            entry, figures = stored["protocols"][task], stored["results"][task]
            run = replace(_run(task, "", file, entry), own_figures=figures)
            return Reported(run, is_ours=True, verdicts=entry.get("verdicts", ""))
    except _DAMAGE:
        pass
    return None


def reports_of(log: Run, everything: Sequence[Reported]) -> list[Reported]:
    """Those of a log's folder, model and task. lmms-eval may spell a model's name otherwise than its log does."""
    if log.path is None:
        return []
    place = home_of(log.path), log.path.stem.partition("_samples_")[2]
    here = [each for each in everything if (each.run.path and each.run.path.parent, each.run.task) == place]
    own = [each.run.model for each in here if each.date == date_of(log.path)]
    return [each for each in here if each.run.model in own or not own]


def newer_than(log: Run, everything: Sequence[Reported]) -> Reported | None:
    """The newest run that came after a log, and has figures but no log."""
    later = [each for each in reports_of(log, everything) if each.run.own_figures and each.date > date_of(log.path)]
    return later[-1] if later else None


def date_of(file: Path | None) -> str:
    """Each of lmms-eval's files starts with it."""
    return "_".join(file.name.split("_")[:2]) if file else ""


def read_samples(run: Run) -> tuple[list[Record], int]:
    """From the log of one of lmms-eval's own tasks: its records, and how many requests failed.

    There are no records unless the log has a number for each sample, and the headline is their mean.
    """
    assert run.path is not None
    file = run.path.with_name(f"{run.path.name.removesuffix(RESULTS_ENDING)}_samples_{run.task}.jsonl")
    metric, value = next(iter(run.own_figures.items()))
    try:
        # A task with several filters logs each sample once for each. The headline is the first filter's.
        rows = list({row["doc_id"]: row for row in reversed(list(read_rows(file, ["doc_id"])))}.values())[::-1]
    except SetupError:
        return [], 0
    failures = [generation_failure(_first_text(row.get("resps") or row.get("filtered_resps"))) for row in rows]
    failed, numbers = sum(map(bool, failures)), [_numbers(row.get(metric)) for row in rows]
    names = numbers[0] if len(rows) >= max(1, run.size) else ()  # Part of a log may have the same mean.
    for name, scale in product(names, (1, 100)):
        scores = [scale * each.get(name, math.nan) for each in numbers]
        if math.isclose(mean(scores), value, abs_tol=ROUNDING * (100 if value > 1 else 1)):
            samples = (Sample(str(row["doc_id"]), str(row.get("input")), str(row.get("target"))) for row in rows)
            grades = (Grade.unscored(why) if why else Grade(score) for why, score in zip(failures, scores, strict=True))
            return [Record(sample, "", grade) for sample, grade in zip(samples, grades, strict=True)], failed
    return [], failed


def _read_results_file(file: Path) -> list[Reported]:
    stored: Any = read_json(file)
    found = []
    for task, row in stored["results"].items():
        config, figures = stored.get("configs", {}).get(task) or {}, _figures(stored, task)
        if _members(stored, task) and not figures:
            continue
        options = {"num_fewshot": config.get("num_fewshot"), "version": stored.get("versions", {}).get(task)}
        options |= {name: config.get(name) for name in ("test_split", "lmms_eval_specific_kwargs")}
        stock = {"generation": config.get("generation_kwargs") or {}, "options": options}
        entry = stored.get(LOG_KEY, {}).get(task)
        run = _run(task, stored.get("model_name") or file.parent.name, file, entry or stock)
        run = replace(run, own_figures=figures, reported_size=run.reported_size or _size(stored, task))
        errors = _numbers(next((row[key] for key in row if key.startswith(f"{next(iter(figures), '')}_stderr,")), None))
        directions = stored.get("higher_is_better", {}).get(task) or {}
        verdicts = (entry or {}).get("verdicts", "")
        found.append(
            Reported(run, _is_ours(stored, task), directions, errors.get("", math.nan), verdicts, _offset(stored))
        )
    return found


def _run(task: str, model: str, file: Path, entry: Mapping[str, Any]) -> Run:
    """The inverse of `protocol.described`."""
    entry = older_formats.upgraded_results_entry(entry)
    protocol = {key: value for key, value in entry.items() if key not in ("size", "verdicts")}
    judge, prompts, data, manner = (protocol.pop(key, "") for key in ("judge", "prompts", "data", "manner"))
    run = Run(task, model, [], judge, prompts, data, file, restrictions=manner, protocol=protocol)
    return replace(run, reported_size=entry.get("size", 0))


def _figures(stored: Mapping[str, Any], task: str) -> Figures:
    """In the order of the task's YAML. `bypass` is the placeholder of `--predict_only`."""
    figures: Figures = {}
    for key, value in stored["results"][task].items():
        name, comma, _filter = key.partition(",")
        if comma and isinstance(value, int | float) and "_stderr" not in name and name != "bypass":
            figures[key if name in figures else name] = float(value)
    if members := _members(stored, task):
        return _of_group(figures, [_figures(stored, member) for member in members], _is_ours(stored, task))
    listed = [each["metric"] for each in (stored.get("configs", {}).get(task) or {}).get("metric_list") or ()]
    return {name: figures[name] for name in (*listed, *figures) if name in figures}


def _of_group(figures: Figures, members: Sequence[Figures], is_ours: bool) -> Figures:
    """lmms-eval does not record a group's declared metric, and averages any whose name holds it, in any order.

    So a group has figures only where its headline is beyond doubt. With one of our tasks in it, the members say all.
    """
    headlines = set(figures) if len(figures) == 1 else {next(iter(member)) for member in members if member}
    if is_ours or len(headlines) != 1 or not headlines <= figures.keys():
        return {}
    return {name: figures[name] for name in (*headlines, *sorted(figures))}


def _members(stored: Mapping[str, Any], task: str) -> list[str]:
    return [each for each in stored.get("group_subtasks", {}).get(task) or () if each != task]


def _is_ours(stored: Mapping[str, Any], task: str) -> bool:
    """lmms-eval has tasks of WildVision under our names, which report no coverage."""
    metadata = layout.metadata_of(stored.get("configs", {}).get(task) or {})
    has_our_figures = task in layout.task_files() and "coverage,none" in stored["results"].get(task, ())
    own = task in stored.get(LOG_KEY, ()) or LOG_KEY in metadata or has_our_figures
    return own or any(_is_ours(stored, member) for member in _members(stored, task))


def _size(stored: Mapping[str, Any], task: str) -> int:
    counts, offset = stored.get("n-samples", {}).get(task, {}), _offset(stored)
    own = min(counts.get("effective", 0), max(0, counts.get("original", math.inf) - offset))
    return int(own) or sum(_size(stored, member) for member in _members(stored, task))


def _offset(stored: Mapping[str, Any]) -> int:
    return int(stored.get("config", {}).get("offset") or 0)


def _first_text(responses: object) -> str:
    return _first_text(responses[0]) if isinstance(responses, list) and responses else str(responses)


def _numbers(value: object) -> dict[str, float]:
    """A sample's entry for a metric is a number, or a dict that may hold one."""
    fields = value if isinstance(value, dict) else {"": value}
    return {name: float(each) for name, each in fields.items() if isinstance(each, int | float)}
