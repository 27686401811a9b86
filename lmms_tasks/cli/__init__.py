"""The `lmms-tasks` command. Results go to stdout, progress to stderr, and failure is a non-zero exit."""

import gc

from lmms_tasks.installation import exit_if_judges_clash


def main() -> None:
    exit_if_judges_clash()
    from lmms_tasks.cli.group import commands

    try:
        commands(prog_name="lmms-tasks")
    finally:
        gc.freeze()  # Spares the exit a search for garbage among all that was read.
