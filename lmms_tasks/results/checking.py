"""Checking a sample log against what its run reported."""

import math
from collections.abc import Sequence
from typing import Any

from judges.client import fingerprint
from lmms_tasks.core import catalog
from lmms_tasks.core.records import Record, Run
from lmms_tasks.results.reported import report_beside


def seal(records: Sequence[Record]) -> dict[str, Any]:
    """The size of a run and a hash of its verdicts, which a results file keeps so that a changed log is noticed."""
    verdicts = sorted(
        (each.sample.id, each.draw, each.grade.label, f"{each.grade.score:.9g}" if each.scored else "")
        for each in records
    )
    return {"size": sum(not record.draw for record in records), "verdicts": fingerprint(verdicts)[:16]}


def contradiction(run: Run) -> str:
    """How the log of `run` is at odds with its results file, if it is."""
    if run.path is None or not (reported := report_beside(run.path)):
        return ""
    if run.size < reported.run.size:
        return f"The log holds {run.size:,} of the run's {reported.run.size:,} samples."
    if not run.own_figures:
        benchmark = catalog.task_of(run).benchmark
        logged, live = benchmark.headline_of(run.records), reported.run.own_figures.get(benchmark.headline, math.nan)
        if abs(logged - live) > 1e-6:
            return f"The log gives {benchmark.headline} {logged:.4g}, but the run reported {live:.4g}."
    if reported.verdicts and reported.verdicts != seal(run.records)["verdicts"]:
        return "The log's verdicts were changed after the run."
    return ""
