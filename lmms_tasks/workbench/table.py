"""Runs by tasks, as one table."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core.catalog import table_of
from lmms_tasks.core.groups import collect
from lmms_tasks.core.parts import Display
from lmms_tasks.results.collection import merged, read_results
from lmms_tasks.results.figures import Result
from lmms_tasks.results.labels import step_of
from lmms_tasks.results.leaders import CLEAR, NOT_TESTED, leads_in
from lmms_tasks.results.standing import NO_HEADLINE, Entry, Standing, standings_of
from lmms_tasks.workbench.audit import LabelFiles, audited
from lmms_tasks.workbench.bridge import Bridges, bridged

MAX_DIGITS = 10
NO_ROWS = "none"

Standings = Mapping[str, Standing]


@dataclass(frozen=True)
class _Column:
    task: str
    metric: str
    heading: str = ""

    @property
    def key(self) -> str:
        return f"{self.task}:{self.metric}"


def table(
    *paths: Path | str,
    base: Path | str | None = None,
    columns: Sequence[str] = (),
    digits: int | None = None,
    paper: str | Sequence[str] | None = None,
    bridge: Bridges = (),
    published: Sequence[str] = (),
    caption: str = "",
    label: str = "",
    labels: LabelFiles = (),
) -> dict[str, Any]:
    """One row a run and one column a task: `{"columns", "rows", "base", "notes", "caption", "label"}`.

    A row has `model`, `step`, `source` and, by each column's `key`, its `cells`. A cell has `value`, `ci_low`,
    `ci_high`, `samples`, `coverage`, `judge`, `truncation_rate`, `notes`, and its `change` from the base, in the form
    of `compare`. Its `lead` is `clear` if it is better than every comparable cell beyond noise, `tie` if it ties for
    that, and `not tested` if it has the best figure but no test can be made. `best` says that it leads without a tie.
    Where the judge's filter has cost a cell its value, it has `bound_low` and `bound_high`.

    Args:
        paths: Runs of our tasks and of lmms-eval's, and official files. Each may have a label, as in `LABEL=PATH`.
        base: The label or path of the run that the others are held against.
        columns: Each is `TASK` or `TASK:METRIC`, and may hold `*`. Default: every task's headline.
        digits: After the point. Default: one for percentages, and more for smaller figures.
        paper: One task or several, to show alone, with the columns and the published rows of their papers.
        bridge: Files that `bridge` wrote. They add an estimate of each score on the old judge's scale.
        published: The names of the published rows to show, which may hold `*`; or `none`. Default: all, with `paper`.
        caption: Plain text.
        label: For LaTeX's `\\ref`.
        labels: Files of labels, as for `audit`. They add an estimate of each score as the labellers would give it.
    """
    if digits is not None and not 0 <= digits <= MAX_DIGITS:
        raise SetupError(f"The number of digits is {digits}, but must be from 0 to {MAX_DIGITS}.")
    if not re.fullmatch(r"[\w:./-]*", label, re.ASCII):
        raise SetupError(f"The label {label} may hold only letters, digits and : . / _ -, as in tab:results.")
    results = audited(bridged(read_results(*paths), bridge), labels)
    base_label = None if base is None else results.label_named(base)
    standings, papers = standings_of(results, base_label), _listed(paper)
    if papers:
        standings = {task: standings[task] for name in papers for task in [_one_task(name, list(standings))]}
    chosen = _chosen(columns, standings) if columns or not papers else _paper_columns(standings)
    standings = {column.task: standings[column.task] for column in chosen}
    compared = set(chosen)
    chosen = list(dict.fromkeys(each for column in chosen for each in _with_estimate(column, standings[column.task])))
    default_rows = ["*"] if papers else []
    theirs = _published(_listed(published) or default_rows, standings, chosen)

    cells: dict[tuple[str, str], dict[str, Any]] = {("yours", name): {} for name in results.labels}
    described = []
    for column in chosen:
        standing, others = standings[column.task], theirs[column.task]
        places = standing.digits(column.metric) if digits is None else digits
        leads = leads_in(results, standing, column.metric, others)
        for entry in (each for each in (*standing.ours, *others) if column.metric in each.figures):
            cell = _cell(entry, column.metric, standing.notes(entry, beside_published=bool(others)), leads.get(entry))
            if entry.result and column in compared and entry.model != base_label == standing.usual.label:
                cell["change"] = results.pair(base_label, entry.model).change(column.task, column.metric).as_row()
            cells.setdefault(_row_of(entry, list(cells)), {})[column.key] = cell
        higher = standing.usual.direction(column.metric)
        described.append({"key": column.key, **vars(column), "higher_is_better": higher, "digits": places})
    rows = [
        {"model": name, "step": step_of(name) if source == "yours" else None, "source": source, "cells": own}
        for (source, name), own in cells.items()
        if own
    ]
    notes = [
        *_remarks(standings, theirs, base_label, wants_published=bool(papers and not published)),
        *results.left_out,
    ]
    return {"columns": described, "rows": rows, "base": base_label, "notes": notes, "caption": caption, "label": label}


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _one_task(name: str, tasks: Sequence[str]) -> str:
    found = [task for task in tasks if task == table_of(name)] or [task for task in tasks if task.startswith(name)]
    if len(found) != 1:
        raise SetupError(f"{name} must name one task of these runs, which have: {', '.join(found or tasks)}.")
    return found[0]


def _chosen(patterns: Sequence[str], standings: Standings) -> list[_Column]:
    columns = []
    for pattern in patterns or ["*"]:
        task_pattern, _, metric_pattern = pattern.partition(":")
        if not (tasks := [task for task in standings if fnmatchcase(task, table_of(task_pattern))]):
            raise SetupError(f"The column {pattern} names no task of these runs, which have: {', '.join(standings)}.")
        metrics = [
            (task, name)
            for task in tasks
            for result in standings[task].results
            for name in (result.figures if metric_pattern else result.main_metrics)
        ]
        if not (found := [_Column(task, name) for task, name in metrics if fnmatchcase(name, metric_pattern or "*")]):
            names = ", ".join(dict.fromkeys(name for _, name in metrics))
            raise SetupError(f"The column {pattern} names no metric. There are: {names}.")
        columns += found
    return list(dict.fromkeys(columns))


def _paper_columns(standings: Standings) -> list[_Column]:
    """The columns of each task's paper. If a benchmark names none: its headline, overall and by one breakdown."""
    columns = []
    for task, result in ((task, standing.usual) for task, standing in standings.items()):
        headings = dict(Display.of(result.task).paper_columns) if result.task else {}
        if not headings:
            groups = {group: name for name in result.figures if (group := result.group_of(name))}
            first = next(iter(result.groups), ("", ""))[0]
            headings = {"Overall": result.metric} if result.has_headline else {name: name for name in result.figures}
            headings |= {label: name for (kind, label), name in groups.items() if kind == first}
        columns += [_Column(task, metric, heading) for heading, metric in headings.items()]
    return columns


def _with_estimate(column: _Column, standing: Standing) -> list[_Column]:
    """The column or, if its headline has estimates, the raw score's column followed by the estimates' columns."""
    beside: dict[str, None] = {}
    for result in standing.results:
        if column.metric in (result.metric, *result.estimates):
            beside |= dict.fromkeys([result.metric, *result.estimates])
    columns = []
    for metric in beside:
        heading = column.heading
        if heading and metric != next(iter(beside)):
            heading += f" ({metric.rpartition('_')[2]})"
        columns.append(replace(column, metric=metric, heading=heading))
    return columns or [column]


def _published(patterns: Sequence[str], standings: Standings, columns: Sequence[_Column]) -> dict[str, list[Entry]]:
    """For each task, the published rows that match a pattern in any letter case, and have a figure to show."""
    metrics = collect((column.task, column.metric) for column in columns)
    offered = {
        task: [entry for entry in standing.published if entry.figures.keys() & metrics[task]]
        for task, standing in standings.items()
    }
    names = list(dict.fromkeys(entry.model for entries in offered.values() for entry in entries))
    chosen: list[str] = []
    for pattern in (each for each in patterns if each != NO_ROWS):
        found = [name for name in names if fnmatchcase(name.lower(), pattern.lower())]
        if not found and pattern != "*":
            raise SetupError(
                f"{pattern} names no published row of these columns. There are: {', '.join(names) or NO_ROWS}."
            )
        chosen += found
    return {
        task: sorted((each for each in entries if each.model in chosen), key=lambda each: chosen.index(each.model))
        for task, entries in offered.items()
    }


def _row_of(entry: Entry, rows: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """The source and the name of an entry's row. Published names that differ only in letter case share a row."""
    if entry.result:
        return "yours", entry.model
    alike = (row for row in rows if (row[0], row[1].lower()) == ("published", entry.model.lower()))
    return next(alike, ("published", entry.model))


def _cell(entry: Entry, metric: str, notes: Sequence[str], lead: str | None) -> dict[str, Any]:
    low, high = entry.interval(metric)
    cell: dict[str, Any] = {"value": entry.value(metric), "ci_low": low, "ci_high": high}
    if result := entry.result:
        cell |= {"samples": result.size, "coverage": result.coverage, "judge": result.run.judged_by}
        cell["truncation_rate"] = result.truncation_rate
        if result.is_skewed and math.isfinite(sum(bounds := result.bounds(metric))):
            cell["bound_low"], cell["bound_high"] = bounds
    return cell | {"notes": list(notes), "lead": lead, "best": lead in (CLEAR, NOT_TESTED)}


def _remarks(
    standings: Standings, published: Mapping[str, Sequence[Entry]], base: str | None, *, wants_published: bool
) -> list[str]:
    remarks = merged((task, _facts(standing.usual)) for task, standing in standings.items())
    unranked = (task for task, standing in standings.items() if not standing.usual.has_headline)
    remarks += merged((task, NO_HEADLINE) for task in unranked)
    sources = [(task, f"the published rows are from {standings[task].source}") for task in standings if published[task]]
    remarks += merged(sources)
    if wants_published:
        remarks += merged((task, "there are no published rows here.") for task in standings if not published[task])
    if base:
        lacking = (task for task, standing in standings.items() if standing.usual.label != base)
        remarks += merged((task, "no differences, as the base did not run it.") for task in lacking)
    return remarks


def _facts(result: Result) -> str:
    judge = f", judged by {result.run.judged_by}" if result.run.judge else ""
    is_logged = result.task and result.run.records
    origin = "" if is_logged else ", as lmms-eval reported" + ("" if result.questions else " (no number a sample)")
    return f"{f'{result.size:,}' if result.size else 'an unknown number of'} samples{judge}{origin}."
