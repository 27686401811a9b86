"""The command that generates a contribution to lmms-eval."""

from pathlib import Path

import click

import lmms_tasks
from lmms_tasks.cli.options import PATH
from lmms_tasks.core.output import emit, format_option


@click.command("export-upstream")
@click.argument("benchmark")
@click.argument("folder", metavar="DIR", type=PATH)
@format_option()
def export_upstream(benchmark: str, folder: Path, style: str) -> None:
    """Write DIR/BENCHMARK/, a folder for lmms_eval/tasks/, and the rest of a pull request beside it."""
    written = lmms_tasks.export_upstream(benchmark, folder)
    emit(style, written, [{"written": str(written)}])
