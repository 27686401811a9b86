"""Reading the runs that the user named into labelled results. Every command that shows figures starts here."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from judges import SetupError
from lmms_tasks.core import catalog
from lmms_tasks.core.groups import collect
from lmms_tasks.core.parts import OfficialFiles
from lmms_tasks.core.records import Run
from lmms_tasks.files.finding import is_litter
from lmms_tasks.results.checking import contradiction
from lmms_tasks.results.comparison import Comparison
from lmms_tasks.results.figures import Result, result_as_reported, result_of
from lmms_tasks.results.finding import read_runs, require_all_shards, runs_at, stock_logs_without_results
from lmms_tasks.results.labels import Source, in_order, labels_of
from lmms_tasks.results.pairs import RunPair
from lmms_tasks.results.reported import Reported, newer_than, report_beside, reported_at, reports_of
from lmms_tasks.results.shards import require_whole, with_shards_joined

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    all: Sequence[Result]
    left_out: Sequence[str]
    """A sentence for each file or task that was left out, saying why."""

    @cached_property
    def labels(self) -> list[str]:
        return in_order(result.label for result in self.all)

    @cached_property
    def tables(self) -> dict[str, dict[str, Result]]:
        """The results by task and by label. This package's benchmarks come first."""
        tables: dict[str, dict[str, Result]] = {}
        for result in sorted(self.all, key=lambda each: (not each.task, each.table, self.labels.index(each.label))):
            tables.setdefault(result.table, {})[result.label] = result
        return tables

    def pair(self, first: str, second: str) -> RunPair:
        """The runs with these labels, on every task that both have."""
        if (first, second) not in self._pairs:
            shared = {task: runs for task, runs in self.tables.items() if first in runs and second in runs}
            comparisons = {task: Comparison(runs[first], runs[second]) for task, runs in shared.items()}
            self._pairs[first, second] = RunPair(comparisons)
        return self._pairs[first, second]

    @cached_property
    def _pairs(self) -> dict[tuple[str, str], RunPair]:
        return {}

    def label_named(self, name: Path | str) -> str:
        """The label that `name` means: an exact label, the path of one run, or a word of only one label."""
        if (text := str(name)) in self.labels:
            return text
        place, word = Path(text).resolve(), re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])")
        files = [(each.label, each.run.path.resolve()) for each in self.all if each.run.path]
        found = {label for label, file in files if file.is_relative_to(place)} or set(filter(word.search, self.labels))
        if len(found) != 1:
            raise SetupError(f"{text} must name one of the runs given, which are: {', '.join(self.labels)}.")
        return found.pop()


def read_results(*arguments: Path | str, reread: bool = False) -> Results:
    """Read the runs that the user named, and give each a label.

    Args:
        arguments: Each is `PATH` or `LABEL=PATH`. Shards with one label become one run.
        reread: Read official verdicts from the judge's texts, rather than trusting the stored labels.
    """
    if not arguments:
        raise SetupError("Give at least one run.")
    found: dict[object, tuple[Source, Result]] = {}  # A run that is named twice counts once.
    left_out: list[str] = []
    sources = list(map(Source.parse, arguments))
    for source in [each for each in sources if not is_litter(each.path)] or sources:  # The shell's `*` brings some.
        results, notes = _results_at(source.path, reread)
        left_out += notes
        for result in results:
            run = result.run
            found[source.label, run.path.resolve() if run.path else None, run.model, run.task] = source, result
    if not found:
        raise SetupError(" ".join(dict.fromkeys(left_out)))
    whole = with_shards_joined(list(found.values()))
    labels = labels_of([(source, result.run) for source, result in whole])
    pairs = zip(whole, labels, strict=True)
    labelled = [replace(result, run=replace(result.run, model=label)) for (_, result), label in pairs]
    return Results(labelled, list(dict.fromkeys(left_out)))


def warn_once(warnings: Iterable[tuple[str, str]]) -> None:
    """Log each `(subject, text)` warning, with equal texts merged into one line that names their subjects."""
    for line in merged(warnings):
        log.warning("%s", line)


def merged(warnings: Iterable[tuple[str, str]]) -> list[str]:
    subjects = collect((text, subject) for subject, text in dict.fromkeys(warnings))
    return [f"{', '.join(names)}: {text}" if any(names) else text for text, names in subjects.items()]


def _results_at(path: Path, reread: bool) -> tuple[list[Result], list[str]]:
    """The newest result of each folder, model and task at `path`, with or without a log; and notes on the rest."""
    runs, (everything, left_out) = runs_at(path), reported_at(path)
    if not (runs or everything or left_out):
        runs = read_runs(path)
    results = []
    for run in runs:
        if newer := newer_than(run, everything):
            _require_no_shard(newer, everything)
            results.append(_without_log(newer, run, "The newest run has no sample log."))
        else:
            require_all_shards(run, everything)
            results.append(_of_log(run, reread))
    logged = {each for run in runs for each in reports_of(run, everything)}
    newest: dict[object, Reported] = {}
    for each in sorted((each for each in everything if each not in logged), key=lambda r: bool(r.run.own_figures)):
        key = _origin(each)
        if (older := newest.get(key)) and older.run.own_figures:
            log.info("Passing over %s in %s, as newer results exist.", each.run.task, older.run.path)
        newest[key] = each
    unlogged = newest.values()
    for each in unlogged:
        _require_no_shard(each, everything)
    left_out += [_why_left_out(each) for each in unlogged if not each.run.own_figures]
    read = {run.path for run in runs}
    orphans = [file for file in stock_logs_without_results(path) if file not in read]
    left_out += [f"{file} is left out: there is no results file beside it." for file in orphans]
    return results + [result_as_reported(each) for each in unlogged if each.run.own_figures], left_out


def _why_left_out(reported: Reported) -> str:
    if reported.is_group:
        return f"{reported.run.task} is shown by its members: lmms-eval reported no headline for the group."
    return f"{reported.run.task} is left out: its results file has no figure for it ({reported.run.model})."


def _origin(reported: Reported) -> object:
    return reported.folder, reported.run.model, reported.run.task


def _require_no_shard(reported: Reported, everything: Sequence[Reported]) -> None:
    """Raise `SetupError` if figures without a log are those of one shard, since they cannot be joined."""
    if reported.run.own_figures:
        places = range(reported.offset, reported.offset + max(1, reported.run.size))
        require_whole(reported.run, places, [each for each in everything if _origin(each) == _origin(reported)])


def _of_log(run: Run, reread: bool) -> Result:
    if reread and run.official:
        files = OfficialFiles.of(catalog.task_of(run))
        run = replace(run, records=[files.reread(record) for record in run.records], official=False)
    reported = report_beside(run.path) if run.path and (run.doubt or run.official) else None
    if not run.doubt:
        built_in = "lmms-eval's built-in task reported other figures. These are by the official formula."
        return replace(result_of(run), remarks=[built_in] if reported else [])
    if reported and catalog.task_of(run).benchmark.headline in reported.run.own_figures and contradiction(run):
        return _without_log(reported, run, run.doubt)
    return replace(result_of(run), remarks=[f"{run.doubt} These figures are the log's, not the run's."])


def _without_log(reported: Reported, logged: Run, why: str) -> Result:
    result = result_as_reported(replace(reported, run=replace(reported.run, model=logged.model)))
    return replace(result, remarks=[f"{why} The figures are those of its results file."])
