"""The `lmms-tasks` command. Results go to stdout, progress to stderr, and failure is a non-zero exit."""

import gc

from lmms_tasks.core.installation import exit_if_judges_clash


def main() -> None:
    exit_if_judges_clash()
    gc.set_threshold(50_000)  # Reading runs makes many objects that stay. At the default, Python scans them too often.
    from lmms_tasks.cli.group import commands

    commands(prog_name="lmms-tasks")
