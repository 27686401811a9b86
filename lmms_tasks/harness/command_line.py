"""lmms-eval's command line, for a process that does nothing else."""

import runpy
import sys
from collections.abc import Sequence
from functools import partialmethod


def run_without_built_in_tasks(arguments: Sequence[str]) -> None:
    """Run `python -m lmms_eval` without indexing its own 1,900 tasks, which takes seconds and has no switch."""
    from lmms_eval.tasks import TaskManager

    TaskManager.__init__ = partialmethod(TaskManager.__init__, include_defaults=False)
    sys.argv = ["lmms_eval", *arguments]
    try:
        runpy.run_module("lmms_eval", run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise
