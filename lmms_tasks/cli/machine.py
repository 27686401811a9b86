"""Commands that set a machine up."""

import click

import lmms_tasks
from lmms_tasks.cli.options import split_names
from lmms_tasks.core.output import emit, format_option, plain_lines, to_json


@click.command()
@click.argument("tasks", nargs=-1, callback=split_names)
@click.option("--no-self-test", is_flag=True, help="Skip the run of lmms-eval on a scripted model.")
@format_option()
def doctor(tasks: list[str], no_self_test: bool, style: str) -> None:
    """Check install, data, judge, search, sandbox and lmms-eval, each with its cure."""
    rows = lmms_tasks.doctor(tasks, self_test=not no_self_test)
    long = [row for row in rows if style == "table" and "\n" in row["detail"]]  # It may hold a line to paste.
    emit(style, rows, [row | {"detail": "See below."} if row in long else row for row in rows])
    for row in long:
        click.echo(plain_lines(f"\n{row['check']}: {row['detail']}"))
    if any(row["status"] == "failed" for row in rows):
        raise SystemExit(1)


@click.command()
@click.argument("tasks", nargs=-1, required=True, callback=split_names)
@format_option()
def fetch(tasks: list[str], style: str) -> None:
    """Download data and vocabularies into LMMS_TASKS_HOME, for nodes without a network."""
    fetched = lmms_tasks.fetch(tasks)
    emit(style, fetched, [{"task": task, "path": str(path)} for task, paths in fetched.items() for path in paths])


@click.command("list")
@click.argument("what", type=click.Choice(["tasks", "settings"]), required=False)
@format_option()
def list_(what: str | None, style: str) -> None:
    """Show the tasks, where their data is, and the settings."""
    listers = {"tasks": lmms_tasks.task_list, "settings": lmms_tasks.setting_list}
    lists = {name: lister() for name, lister in listers.items() if what in (None, name)}
    emit(style, lists, *lists.values())


@click.command()
@format_option()
def path(style: str) -> None:
    """Print the folder for lmms-eval's --include_path."""
    folder = lmms_tasks.include_path()
    click.echo(to_json(folder) if style == "json" else folder)
