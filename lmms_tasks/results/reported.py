"""What a run reported as it ended: lmms-eval's results files, and the figures that `score` keeps beside its logs."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core import layout, older_formats
from lmms_tasks.core.credentials import without_credentials
from lmms_tasks.core.grading import generation_failure
from lmms_tasks.core.metrics import Figures, mean
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.files.finding import RESULTS_ENDING, files_at, home_of
from lmms_tasks.files.rows import read_json, read_rows
from lmms_tasks.results.headlines import headline_of
from lmms_tasks.results.log_format import LOG_KEY

SCORED_FIGURES = "figures.json"
ROUNDING = 0.00051
"""Many tasks round a share to three decimals, or a percentage to one."""

DATA_OPTIONS = ("dataset_path", "dataset_name", "dataset_kwargs", "test_split", "offset")
"""The options of lmms-eval's own tasks that determine which questions are asked."""

_DAMAGE = (SetupError, OSError, AttributeError, LookupError, TypeError)
_RESULTS_NAME = re.compile(rf"\d.*{RESULTS_ENDING}|results\.json")
_RESULTS_START = re.compile(rb'\W*results"\s*:\s*\{')
_HOW_TO_DOWNLOAD = re.compile(r".*(token|cache|download|unzip).*|video|create_link|num_proc|trust_remote_code")


@dataclass(frozen=True, eq=False)
class Reported:
    """A task in a results file. The run's `own_figures` are its metrics, with any headline first."""

    run: Run
    is_ours: bool
    higher_is_better: Mapping[str, bool | None] = field(default_factory=dict)
    standard_error: float = math.nan
    verdicts: str = ""
    """The fingerprint of its verdicts, if it was recorded."""
    offset: int = 0
    has_headline: bool = True
    is_group: bool = False

    @property
    def folder(self) -> Path | None:
        return self.run.path.parent if self.run.path else None

    @property
    def date(self) -> str:
        """The date and time at the start of the results file's name, or an empty string."""
        date = date_of(self.run.path)
        return date if date[:1].isdigit() else ""


def reported_at(path: Path) -> tuple[list[Reported], list[str]]:
    """Every task of every results file at or below `path`, each folder's oldest first; and what is left out."""
    found, left_out = [], []
    for file in files_at(path, "*results*.json"):
        try:
            if _is_results_file(file):
                found += _read_results_file(file)
        except _DAMAGE:
            left_out.append(f"{file} is left out: it is damaged, or not a results file of lmms-eval.")
    return sorted(found, key=lambda each: (str(each.folder), each.date)), left_out


def _is_results_file(file: Path) -> bool:
    """Whether a file is a results file of lmms-eval.

    By its name or, if it was renamed, by its start. Trainers and tasks write other files with such names.
    """
    if _RESULTS_NAME.fullmatch(file.name):
        return True
    with file.open("rb") as content:
        return file.name != SCORED_FIGURES and bool(_RESULTS_START.match(content.read(100)))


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
    """The reports with a log's folder, model and task. They may spell the model's name otherwise than the log."""
    if log.path is None:
        return []
    place = home_of(log.path), log.path.stem.partition("_samples_")[2]
    here = [each for each in everything if (each.folder, each.run.task) == place]
    own = [each.run.model for each in here if each.date == date_of(log.path)]
    return [each for each in here if each.run.model in own or not own]


def newer_than(log: Run, everything: Sequence[Reported]) -> Reported | None:
    """The newest run that came after a log, and has figures but no log."""
    later = [each for each in reports_of(log, everything) if each.run.own_figures and each.date > date_of(log.path)]
    return later[-1] if later else None


def date_of(file: Path | None) -> str:
    """The date and time with which lmms-eval starts the name of each of its files."""
    return "_".join(file.name.split("_")[:2]) if file else ""


def read_samples(run: Run) -> tuple[list[Record], int]:
    """From the log of one of lmms-eval's own tasks: its records, and how many requests failed.

    There are no records unless the log has a number for each sample, and the headline is their mean.
    """
    assert run.path is not None
    metric, value = next(iter(run.own_figures.items()))
    # A task with several filters logs each sample once for each. The headline is the first filter's.
    rows = list({row["doc_id"]: row for row in reversed(_logged_samples(run.path, run.task))}.values())[::-1]
    if not rows:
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


def _logged_samples(results_file: Path, task: str) -> Sequence[Mapping[str, Any]]:
    if not results_file.name.endswith(RESULTS_ENDING):
        return older_formats.older_stock_samples(results_file, task)
    log = results_file.with_name(f"{results_file.name.removesuffix(RESULTS_ENDING)}_samples_{task}.jsonl")
    try:
        return list(read_rows(log, ["doc_id"]))
    except SetupError:
        return []


def _read_results_file(file: Path) -> list[Reported]:
    stored = older_formats.upgraded_stock_results(read_json(file), file)
    found = []
    for task, row in stored["results"].items():
        is_ours, is_group = _is_ours(stored, task), bool(_members(stored, task))
        if is_ours and is_group:  # Its members say all.
            continue
        figures, headline = _figures(stored, task), _headline(stored, task)
        if headline:
            figures = {headline: figures[headline], **figures}
        elif is_group:
            figures = {}
        entry = stored.get(LOG_KEY, {}).get(task)
        run = _run(task, stored.get("model_name") or file.parent.name, file, entry or _stock_protocol(stored, task))
        run = replace(run, own_figures=figures, reported_size=run.reported_size or _size(stored, task))
        errors = _numbers(next((row[key] for key in row if key.startswith(f"{next(iter(figures), '')}_stderr,")), None))
        found.append(
            Reported(
                run,
                is_ours,
                _directions(stored, task),
                standard_error=errors.get("", math.nan),
                verdicts=(entry or {}).get("verdicts", ""),
                offset=_offset(stored),
                has_headline=bool(headline),
                is_group=is_group,
            )
        )
    return found


def _stock_protocol(stored: Mapping[str, Any], task: str) -> dict[str, Any]:
    """The protocol of one of lmms-eval's own tasks, in this package's form. A group pools those of its members."""
    if members := _members(stored, task):
        protocols = [_stock_protocol(stored, member) for member in sorted(members)]
        return {key: _pooled([each[key] for each in protocols]) for key in ("generation", "options")}
    config = _config(stored, task)
    loading = {key: how for key, how in (config.get("dataset_kwargs") or {}).items() if not _HOW_TO_DOWNLOAD.match(key)}
    options = {
        "dataset_path": config.get("dataset_path"),
        "dataset_name": config.get("dataset_name"),
        "dataset_kwargs": without_credentials(loading) or None,
        "test_split": config.get("test_split") or config.get("validation_split"),
        "offset": _offset(stored) or None,
        "limit": None if _size(stored, task) else stored.get("config", {}).get("limit"),
        "num_fewshot": config.get("num_fewshot") or 0,
        "version": stored.get("versions", {}).get(task),
        "lmms_eval_specific_kwargs": config.get("lmms_eval_specific_kwargs"),
    }
    data_size = stored.get("n-samples", {}).get(task, {}).get("original", "")
    return {"generation": config.get("generation_kwargs") or {}, "options": options, "samples": str(data_size)}


def _pooled(settings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """For each name, the value that all have, or else a list of their values."""
    pooled = {}
    for name in dict.fromkeys(name for each in settings for name in each):
        values = [each.get(name) for each in settings]
        pooled[name] = values[0] if values.count(values[0]) == len(values) else values
    return pooled


def _run(task: str, model: str, file: Path, entry: Mapping[str, Any]) -> Run:
    """The inverse of `protocol.described`."""
    entry = older_formats.upgraded_results_entry(entry)
    protocol = {key: value for key, value in entry.items() if key not in ("size", "verdicts")}
    judge, prompts, data, manner = (protocol.pop(key, "") for key in ("judge", "prompts", "data", "manner"))
    run = Run(task, model, [], judge, prompts, data, file, restrictions=manner, protocol=protocol)
    return replace(run, reported_size=entry.get("size", 0))


def _figures(stored: Mapping[str, Any], task: str) -> Figures:
    """A task's figures, in the order of its YAML, without `bypass`, the placeholder of `--predict_only`."""
    figures: Figures = {}
    for key, value in stored["results"][task].items():
        name, comma, _filter = key.partition(",")
        if comma and isinstance(value, int | float) and "_stderr" not in name and name != "bypass":
            figures[key if name in figures else name] = float(value)
    return {name: figures[name] for name in (*_listed_metrics(stored, task), *figures) if name in figures}


def _headline(stored: Mapping[str, Any], task: str) -> str | None:
    """The name of a task's or a group's headline metric, or None if it cannot be known.

    lmms-eval does not record a group's declared metric, and averages any whose name holds it, in any order.

    So a group's headline is its only figure, or the one that all its members share.
    """
    figures = _figures(stored, task)
    if not (members := _members(stored, task)):
        # A listed metric counts without a figure too, or a part could pass for the headline that is missing.
        headlines = {headline_of(task, list({**_listed_metrics(stored, task), **figures}))}
    elif len(figures) == 1:
        headlines = set(figures)
    else:
        headlines = {_headline(stored, member) for member in members if _figures(stored, member)}
    return headlines.pop() if len(headlines) == 1 and headlines <= figures.keys() else None


def _directions(stored: Mapping[str, Any], task: str) -> dict[str, bool | None]:
    """Whether higher is better, by metric."""
    directions = {name: how for member in _members(stored, task) for name, how in _directions(stored, member).items()}
    for name, entry in _listed_metrics(stored, task).items():
        if "higher_is_better" in entry:
            directions[name] = entry["higher_is_better"]
    return directions | dict(stored.get("higher_is_better", {}).get(task) or {})


def _listed_metrics(stored: Mapping[str, Any], task: str) -> dict[str, Mapping[str, Any]]:
    return {each["metric"]: each for each in _config(stored, task).get("metric_list") or ()}


def _config(stored: Mapping[str, Any], task: str) -> Mapping[str, Any]:
    return stored.get("configs", {}).get(task) or {}


def _members(stored: Mapping[str, Any], task: str) -> list[str]:
    return [each for each in stored.get("group_subtasks", {}).get(task) or () if each != task]


def _is_ours(stored: Mapping[str, Any], task: str) -> bool:
    """Whether a task or group in a results file is from this package.

    The name is not enough: lmms-eval has WildVision tasks of the same names, which report no coverage.
    """
    metadata = layout.metadata_of(_config(stored, task))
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
    """The numbers in a sample's entry for a metric, by name. A bare number has the empty name."""
    fields = value if isinstance(value, dict) else {"": value}
    return {name: float(each) for name, each in fields.items() if isinstance(each, int | float)}
