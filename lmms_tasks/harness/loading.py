"""Failing before the GPU hours."""

import logging
import os
from collections.abc import Callable

from judges import Client, Judge, SetupError
from lmms_tasks import catalog, settings
from lmms_tasks.benchmark import Benchmark
from lmms_tasks.judging import judge_for

log = logging.getLogger(__name__)


def load_task(task: str, client: Callable[[], Client], *, check_scoring: bool) -> tuple[Benchmark, Judge]:
    """Check settings, data, tools and judge. Exits on a problem: lmms-eval would catch an error, and exit with 0."""
    try:
        benchmark = catalog.benchmark_for(task)
        for setting in (*settings.SHARED, *benchmark.own_settings):
            setting.get()
        if benchmark.private:
            os.umask(0o077)  # lmms-eval creates the logs and its response cache itself.
        judge = judge_for(benchmark, client())
        benchmark.check_generation()
        log.info("%s: %d samples in %s", task, len(benchmark.samples), benchmark.last_known_data)
        if check_scoring:
            benchmark.check_scoring(judge)
    except SetupError as error:
        raise SystemExit(f"lmms-tasks: {error}") from None
    return benchmark, judge
