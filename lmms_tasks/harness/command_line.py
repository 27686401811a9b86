"""lmms-eval's command line, for a process that does nothing else."""

import runpy
import sys
from collections.abc import Sequence
from functools import partialmethod


def run_without_built_in_tasks(arguments: Sequence[str]) -> None:
    """As `python -m lmms_eval` does. It has no flag to skip its own 1,900 tasks, which take seconds to index."""
    from lmms_eval.tasks import TaskManager

    TaskManager.__init__ = partialmethod(TaskManager.__init__, include_defaults=False)
    sys.argv = ["lmms_eval", *arguments]
    try:
        runpy.run_module("lmms_eval", run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise
