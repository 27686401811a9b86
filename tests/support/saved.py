"""Saved answers without an lmms-eval run, for tests of what comes after it."""

from lmms_tasks.catalog import benchmark_for
from lmms_tasks.records import Record, Run
from lmms_tasks.runs import write_log


def save_answers(folder, task, answer, model="tested"):
    """As `--predict_only` would, with `answer(position)` as each sample's response."""
    benchmark = benchmark_for(task)
    records = [Record(sample, answer(n), position=n) for n, sample in enumerate(benchmark.samples)]
    write_log(Run(task, model, records, "", benchmark.prompts.fingerprint(), str(benchmark.last_known_data)), folder)
    return folder
