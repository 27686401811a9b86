"""The `lmms-tasks` command. Results go to stdout, progress to stderr, and failure is a non-zero exit."""

from lmms_tasks.core.installation import exit_if_judges_clash


def main() -> None:
    exit_if_judges_clash()
    from lmms_tasks.cli.group import commands

    commands(prog_name="lmms-tasks")
