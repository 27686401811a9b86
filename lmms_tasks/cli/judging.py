"""Commands that call a judge, or say what that would cost."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

import lmms_tasks
from lmms_tasks.cli.options import PATH, judge_option, model_option, split_names
from lmms_tasks.core import settings
from lmms_tasks.core.output import emit, format_option


@click.command()
@click.argument("path", type=PATH)
@judge_option
@model_option
@click.option("--task", help="PATH is a table of responses to this task: a name, or a derived task's YAML.")
@click.option("--include-path", type=PATH, help="The folder of the derived task that --task names.")
@click.option("--id-column", help="The table's column of ids. Default: id, question_id, index or the like.")
@click.option("--response-column", help="Its column of responses. Default: response, output, prediction or the like.")
@click.option("--output", type=PATH, help="A new folder for the scored samples. Default: in scorings/, beside the log.")
@click.option("--batch", is_flag=True, help="Use OpenAI's Batch API: half price, within a day. Resumes.")
@click.option("--batch-requests", type=PATH, help="Call no judge; write the requests to a new file for vllm run-batch.")
@click.option("--batch-results", type=PATH, multiple=True, help="Call no judge; take its replies from such a run.")
@format_option("json")
def score(style: str, **options: Any) -> None:
    """Score saved answers: a run, a benchmark's official files, or with --task any table of them.

    Exits with 1 if too few samples could be scored.
    """
    results = lmms_tasks.score(**options)
    rows = [{"task": task, "metric": name, "value": v} for task, row in results.items() for name, v in row.items()]
    emit(style, results, rows)
    enough = all(row["coverage"] >= settings.MIN_COVERAGE.get() for row in results.values())
    if not (enough or options["batch_requests"]):
        raise SystemExit(1)


@click.command()
@click.argument("path", type=PATH, required=False)
@click.option("--tasks", multiple=True, callback=split_names, help="In place of PATH: tasks that are yet to run.")
@click.option("--limit", type=click.IntRange(1), help="With --tasks: only so many samples of each.")
@judge_option
@model_option
@click.option("--batch", is_flag=True, help="At the Batch API's price.")
@format_option()
def estimate(style: str, **options: Any) -> None:
    """Count the calls, tokens, searches and dollars that judging would take. Spends nothing."""
    results = lmms_tasks.estimate(**options)
    emit(
        style,
        results,
        [{"task": task, **(row if style == "csv" else _as_ranges(row))} for task, row in results.items()],
    )


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH, required=False)
@judge_option
@click.option("--sample", type=click.IntRange(1), default=50, show_default=True, help="Questions to judge again.")
@click.option("--seed", type=int, default=0, show_default=True)
@format_option()
def agreement(a: Path, b: Path | None, style: str, **options: Any) -> None:
    """Measure one judge against another.

    A and B are two scorings of the same answers. Without B, a sample of A is judged again.
    """
    results = lmms_tasks.agreement(a, b, **options)
    tables = []
    for task, result in results.items():
        summary = {name: value for name, value in result.items() if name not in ("confusion", "models")}
        confusion = [{"a (rows) by b": label, **counts} for label, counts in result["confusion"].items()]
        tables += [[{"task": task, **summary}], confusion, result["models"]]
    emit(style, results, *tables)


@click.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH, required=False)
@click.option("--output", type=PATH, required=True, help="A new file, for --bridge.")
@judge_option
@click.option("--sample", type=click.IntRange(10), default=100, show_default=True, help="Questions to judge again.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--yes", is_flag=True, help="At a terminal, do not ask after showing the cost.")
@format_option()
def bridge(old: Path, new: Path | None, yes: bool, style: str, **options: Any) -> None:
    """Learn to put a new judge's scores on the old judge's scale.

    OLD and NEW are several models' answers, scored by each. With --judge in place of NEW, a sample is judged again.
    """
    asking = partial(click.confirm, "Go on?", abort=True, err=True) if sys.stdin.isatty() and not yes else None
    results = lmms_tasks.bridge(old, new, before_paying=asking, **options)
    tables = []
    for task, result in results.items():
        summary = {name: value for name, value in result.items() if name != "models"}
        tables += [[{"task": task, **summary}], result["models"]]
    emit(style, results, *tables)


def _as_ranges(row: dict[str, Any]) -> dict[str, Any]:
    def show(name: str) -> str:
        least, most = (f"{row[key]:,.2f}" if name == "cost_usd" else f"{row[key]:,}" for key in (name, f"{name}_max"))
        return "unknown" if most == "nan" else least if least == most else f"{least} to {most}"

    return {name: show(name) if f"{name}_max" in row else row[name] for name in row if not name.endswith("_max")}
