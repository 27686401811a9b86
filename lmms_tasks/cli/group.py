"""All commands: the workbench's, and the benchmarks' own."""

import importlib
from typing import Any

import click

from judges import SetupError
from lmms_tasks.core.messages import show_messages
from lmms_tasks.core.output import plain_lines


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        show_messages()
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise click.ClickException(plain_lines(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="lmms-tasks")
def commands() -> None:
    """Score, compare and read the runs of lmms-tasks' benchmarks."""


def _add_commands() -> None:
    own = [f"lmms_tasks.cli.{name}" for name in ("judging", "results", "comparing", "prompts", "machine", "upstream")]
    for module in (*own, "lmms_tasks.tasks.csvqa.commands", "lmms_tasks.tasks.scihazard.commands"):
        for name, value in vars(importlib.import_module(module)).items():
            if isinstance(value, click.Command) and not name.startswith("_"):
                commands.add_command(value)


_add_commands()
