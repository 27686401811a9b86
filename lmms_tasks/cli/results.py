"""Commands that work on runs. Each imports what it needs when it is called, to keep `--help` quick."""

import itertools
import math
from pathlib import Path

import click

from lmms_tasks.output import emit, format_option

PATH = click.Path(path_type=Path)
runs_argument = click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
judge_option = click.option("--judge", metavar="MODEL", help="The judge, in place of the one in the settings.")
model_option = click.option("--model", help="Whose answers, where there are several models'.")


@click.command()
@click.argument("path", type=PATH)
@judge_option
@model_option
@click.option("--output", type=PATH, help="A new folder for the scored samples. Default: in scorings/, beside the log.")
@click.option("--batch", is_flag=True, help="Use OpenAI's Batch API: half price, within a day. Resumes.")
@format_option("json")
def score(path: Path, judge: str | None, model: str | None, output: Path | None, batch: bool, style: str) -> None:
    """Score saved answers: a run, or a benchmark's official files."""
    from lmms_tasks import settings
    from lmms_tasks.workbench import scoring

    results = scoring.score(path, judge=judge, model=model, output=output, batch=batch)
    rows = [{"task": task, "metric": name, "value": v} for task, row in results.items() for name, v in row.items()]
    emit(style, results, rows)
    if any(row["coverage"] < settings.MIN_COVERAGE.get() or math.isnan(row["coverage"]) for row in results.values()):
        raise SystemExit(1)


@click.command()
@runs_argument
@click.option("--published", is_flag=True, help="Place the models among the published results.")
@click.option("--reread", is_flag=True, help="In official files, read the judge's texts, not the stored labels.")
@format_option()
def leaderboard(paths: tuple[Path, ...], published: bool, reread: bool, style: str) -> None:
    """Rank models, from our runs and official files."""
    from lmms_tasks.workbench import tables

    rows = tables.leaderboard(*paths, published=published, reread=reread)
    by_task = [list(group) for _, group in itertools.groupby(rows, key=lambda row: row["task"])]
    emit(style, rows, *([rows] if style == "csv" else by_task))


@click.command()
@runs_argument
@click.option("--output", type=PATH, required=True, help="A new folder.")
@format_option()
def export(paths: tuple[Path, ...], output: Path, style: str) -> None:
    """Write runs in the files of each benchmark's own evaluator."""
    from lmms_tasks.workbench import tables

    files = tables.export(*paths, output=output)
    emit(style, files, [{"written": str(file)} for file in files])
