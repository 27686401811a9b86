"""Runs in the files of each benchmark's own evaluator."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from judges import SetupError
from lmms_tasks.core.catalog import task_of
from lmms_tasks.core.parts import OfficialFiles
from lmms_tasks.core.records import Run
from lmms_tasks.files.writing import new_folder, safe_name
from lmms_tasks.results.finding import by_table, read_runs
from lmms_tasks.results.labels import Source, labels_of

log = logging.getLogger(__name__)


def export(*paths: Path | str, output: Path | str) -> list[Path]:
    """Write runs in the files of their benchmarks' own evaluators, into a new folder, and return the files."""
    found = [(source, run) for source in map(Source.parse, paths) for run in read_runs(source.path)]
    labelled = (replace(run, model=label) for (_, run), label in zip(found, labels_of(found), strict=True))
    groups = by_table(list(map(_first_draws, labelled)))
    for runs in groups:
        model, count = Counter(safe_name(run.model) for run in runs).most_common(1)[0]
        if count > 1:
            raise SetupError(
                f"{count} runs of {model} on {runs[0].task} would go into one file. Give each as LABEL=PATH."
            )
    folder = new_folder(output)
    written = [path for runs in groups for path in OfficialFiles.of(task_of(runs[0])).write(runs, folder)]
    return list(dict.fromkeys(written))


def _first_draws(run: Run) -> Run:
    if run.size < len(run.records):
        log.info("%s: official files hold one answer a question, so only the first draw is written.", run.path)
    return replace(run, records=[record for record in run.records if not record.draw])
