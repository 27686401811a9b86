"""Commands that read scored runs."""

import gc
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lmms_tasks
from lmms_tasks.cli.options import PATH, bridge_option, labels_option, model_option, runs_argument, split_names
from lmms_tasks.core.output import Figure, Rows, emit, fixed, format_option, to_json
from lmms_tasks.reporting import TEXT_MB

if TYPE_CHECKING:
    from lmms_tasks.results.standing import Standing

RESPONSE_SHOWN = 60


@click.command()
@runs_argument
@click.option("--base", metavar="RUN", help="Show paired differences from this run: its label or its path.")
@click.option("--columns", multiple=True, callback=split_names, help="Each is TASK or TASK:METRIC, and may hold *.")
@click.option("--digits", type=int, help="After the point. Default: 1 for percentages, more for smaller figures.")
@click.option(
    "--paper",
    metavar="TASK",
    multiple=True,
    callback=split_names,
    help="These tasks alone, with the columns and published rows of their papers.",
)
@click.option(
    "--published",
    metavar="MODEL",
    multiple=True,
    callback=split_names,
    help="The published rows to show. A name may hold *.",
)
@click.option("--caption", default="", help="The table's caption, as plain text.")
@click.option("--label", default="", help="The table's label in LaTeX, such as tab:results.")
@click.option("--no-intervals", is_flag=True, help="Leave out the 95% intervals.")
@bridge_option
@labels_option
@format_option("table", "latex")
def table(paths: tuple[Path, ...], no_intervals: bool, style: str, **options: Any) -> None:
    """Show runs by tasks, lmms-eval's own among them. To name a run, write LABEL=PATH."""
    from lmms_tasks.reporting.tables import render_table

    _collect_garbage_rarely()
    result = lmms_tasks.table(*paths, **options)
    click.echo(to_json(result) if style == "json" else render_table(result, style, intervals=not no_intervals))


@click.command()
@runs_argument
@click.option("--published", is_flag=True, help="Place the models among the published results.")
@click.option("--reread", is_flag=True, help="In official files, read the judge's texts, not the stored labels.")
@click.option("--all-metrics", is_flag=True, help="Show every metric, as CSV and JSON always do.")
@bridge_option
@format_option()
def leaderboard(paths: tuple[Path, ...], all_metrics: bool, style: str, **options: Any) -> None:
    """Rank models, from our runs and official files."""
    from lmms_tasks.workbench.leaderboard import rankings

    _collect_garbage_rarely()
    tasks = rankings(paths, **options)
    everything = [row for _, rows in tasks for _, row in rows]
    tables = [
        _ranked(standing, [{"rank": place, **row} for place, row in rows], all_metrics) for standing, rows in tasks
    ]
    emit(style, everything, *([everything] if style == "csv" else tables))


def _collect_garbage_rarely() -> None:
    """Reading runs makes many objects that stay, which Python would scan again and again.

    This is not for commands that ask a judge: the pictures of their finished requests would pile up.
    """
    gc.set_threshold(50_000)


def _ranked(standing: "Standing", rows: Rows, all_metrics: bool) -> Rows:
    def shown(name: str, value: object) -> object:
        return Figure(fixed(value, standing.digits(name))) if isinstance(value, float) else value

    known = list(dict.fromkeys(name for row in rows for name in row))
    main = ["rank", "model", "task", *standing.main_metrics, "samples", "coverage"]
    if any(each.is_skewed for each in standing.results):
        main += [f"{standing.metric}_bound_low", f"{standing.metric}_bound_high"]
    if any(each.truncation_rate for each in standing.results):
        main.append("truncation_rate")
    main += ["differs_in", "source"]
    return [
        {name: shown(name, row.get(name)) for name in (known if all_metrics else main) if name in known} for row in rows
    ]


@click.command()
@runs_argument
@click.option("--format", "style", type=click.Choice(["latex", "markdown", "json"]), default="latex", show_default=True)
@labels_option
def methods(paths: tuple[Path, ...], labels: tuple[Path, ...], style: str) -> None:
    """Write the paragraph on method for a paper, and its BibTeX."""
    from lmms_tasks.reporting.latex import cited_text

    result = lmms_tasks.methods(*paths, labels=labels)
    paragraph = cited_text(result["paragraph"], result["keys"], style)
    click.echo(to_json(result) if style == "json" else f"{paragraph}\n\n{result['bibtex']}")


@click.command()
@runs_argument
@click.option(
    "--output", type=PATH, default="report.html", show_default=True, help="A new HTML file, or an earlier report."
)
@click.option("--include-private", is_flag=True, help="Include the safety benchmarks' texts, which may be hazardous.")
@click.option("--picture-mb", type=float, help="The most that pictures may add. Default: what keeps it under 50 MB.")
@click.option("--text-mb", type=float, default=TEXT_MB, show_default=True, help="The most that texts may add.")
@click.option("--base", metavar="RUN", help="The run to hold the others against: a label or path. Default: the first.")
@bridge_option
@labels_option
@format_option()
def report(paths: tuple[Path, ...], style: str, **options: Any) -> None:
    """Write one HTML file with the comparison, figures, plots and samples. It works offline."""
    file = lmms_tasks.report(*paths, **options)
    emit(style, file, [{"written": str(file)}])


@click.command()
@click.argument("run", type=PATH)
@click.option("--sample", type=click.IntRange(1), help="Draw so many answers of each judged task.")
@click.option("--output", type=PATH, help="A new file for them: a page (.html), or a sheet (.csv, .xlsx).")
@click.option("--labels", type=PATH, multiple=True, help="A filled sheet, or the file that the page saved.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--task", help="Only this task.")
@model_option
@click.option("--include-private", is_flag=True, help="Quote the safety benchmarks' disagreements too.")
@format_option("json")
def audit(run: Path, style: str, **options: Any) -> None:
    """Check a judge against your own labels, and correct its score by them.

    First draw answers with --sample and --output. Label them, and then give --labels.
    """
    results = lmms_tasks.audit(run, **options)
    summaries = {
        task: {k: v for k, v in own.items() if not isinstance(v, dict | list)} for task, own in results.items()
    }
    tables: list[Rows] = []
    for task, own in results.items():
        figures = [{"task": task, "figure": name, "value": value} for name, value in summaries[task].items()]
        confusion = [{"judge (rows) by label": name, **counts} for name, counts in own.get("confusion", {}).items()]
        disagreements = own.get("disagreements", [])
        tables += [figures, confusion, list(map(_narrow, disagreements)) if style == "table" else disagreements]
    emit(style, results, *([[row for rows in tables[::3] for row in rows]] if style == "csv" else tables))


def _narrow(disagreement: Mapping[str, str]) -> dict[str, str]:
    """A disagreement as a row that fits a terminal. Of a long text it keeps the end, where the answer is."""
    row = {name: disagreement[name] for name in ("id", "judge", "label")}
    for name, width in (("expected", RESPONSE_SHOWN // 3), ("response", RESPONSE_SHOWN)):
        if (text := disagreement.get(name)) is not None:
            row[name] = f"…{text[-width:]}" if len(text) > width else text
    return row


@click.command()
@runs_argument
@click.option("--output", type=PATH, required=True, help="A new folder.")
@format_option()
def export(paths: tuple[Path, ...], output: Path, style: str) -> None:
    """Write runs in the files of each benchmark's own evaluator."""
    files = lmms_tasks.export(*paths, output=output)
    emit(style, files, [{"written": str(file)} for file in files])
