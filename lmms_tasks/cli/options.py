"""Arguments and options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)

runs_argument = click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
judge_option = click.option("--judge", metavar="MODEL", help="The judge, in place of the one in the settings.")
bridge_option = click.option(
    "--bridge", type=PATH, multiple=True, help="A file from `bridge`: add estimates on the old judge's scale."
)
labels_option = click.option(
    "--labels", type=PATH, multiple=True, help="A labelled sample from `audit`: add the score as its labellers see it."
)
model_option = click.option("--model", help="Whose answers, where there are several models'.")


def split_names(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    """Split an option's values at commas, as lmms-eval's `--tasks` does."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]
