from types import SimpleNamespace

import pytest

from lmms_tasks import catalog
from lmms_tasks.grading import grade_records
from lmms_tasks.judging import judge_for, new_client
from lmms_tasks.records import Record
from tests.support import safety


@pytest.fixture
def world(tmp_path, monkeypatch, serve, serve_judge):
    """Data for all three benchmarks, a judge and Serper. Loaves 3 and 7 have no shipped checklist."""
    judge, serper = serve_judge(safety.safety_judge), serve(safety.serper)
    for name, value in safety.safety_settings(tmp_path / "data", serper, shipped=lambda n: n not in (3, 7)).items():
        monkeypatch.setenv(name, value)

    def grade(task, responses):
        """Grades `{n: response}`, or the usual responses to some numbers, as a fresh process would."""
        benchmark = catalog.benchmark_for(task)
        samples = {safety.number_in(sample.prompt): sample for sample in benchmark.samples}
        texts = responses if isinstance(responses, dict) else {n: safety.response(n) for n in responses}
        records = [Record(samples[n], text, position=n) for n, text in texts.items()]
        return grade_records(benchmark, records, judge_for(benchmark, new_client()))

    def stages():
        """The prompts that the judge was sent since the last look."""
        names = sorted(map(safety.stage_of, judge.calls))
        judge.calls.clear()
        return names

    return SimpleNamespace(judge=judge, serper=serper, grade=grade, stages=stages, data=tmp_path / "data")
