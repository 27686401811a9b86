"""`LMMS_TASKS_SAMPLE`: a quick look at questions drawn at random."""

import itertools
import shutil

import pytest

import lmms_tasks
from judges import SetupError
from lmms_tasks.core.records import FAULT, Sample
from lmms_tasks.core.sampling import drawn_places
from lmms_tasks.results.finding import read_runs
from tests.support.everything import TASKS
from tests.support.ranks import on_two_ranks
from tests.support.samples import number_in, write_jsonl

TASK = "wildvision_0617"
SAMPLE = "LMMS_TASKS_SAMPLE"

OWN_BENCHMARK = """
from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.records import Grade, Sample


class Echo(Benchmark):
    title, headline = "Echo", "echoed"

    def sample(self, doc, prompts):
        return Sample("", f"Question {doc['n']}", str(doc["n"]))

    def grade(self, sample, response, judge):
        return Grade(float(response == sample.target))


def from_ten(docs):
    return docs.filter(lambda doc: doc["n"] >= 10)
"""
OWN_TASK = """
task: echo
dataset_path: json
dataset_kwargs: {data_files: {test: DATA}}
test_split: test
process_docs: !function utils.from_ten
doc_to_text: "Question {{n}}"
doc_to_target: "{{n}}"
process_results: !function lmms_tasks.process_results
generation_kwargs: {max_new_tokens: 8, until: []}
metadata:
  benchmark: !function utils.Echo
"""


def drawn(monkeypatch, size, samples):
    monkeypatch.setenv(SAMPLE, str(size))
    return {samples[place].id for place in drawn_places(samples)}


def test_the_draw_is_fixed_nested_and_spread_over_the_data(monkeypatch):
    samples = [Sample(str(n), "") for n in range(1000)]
    assert drawn(monkeypatch, 3, samples[:10]) == {"9", "8", "4"}  # Their SHA-256 start with 19, 2c and 4b.
    hundred = drawn(monkeypatch, 100, samples)
    assert drawn(monkeypatch, 50, samples) < hundred == drawn(monkeypatch, 100, samples[::-1])
    assert {int(name) // 100 for name in hundred} == set(range(10))
    assert drawn(monkeypatch, 3, [*samples[:9], Sample("9", "", facts={FAULT: "no question"})]) == {"8", "4", "3"}
    for bad in ("0", "-1", "0.5", "ten"):
        with pytest.raises(SetupError, match=f"{SAMPLE} is '{bad}', but must be a whole number"):
            drawn(monkeypatch, bad, samples)


def test_all_six_are_sampled_and_the_full_run_pays_only_for_the_rest(everything, lmms_eval, cli, monkeypatch):
    tasks, output = ",".join(TASKS.values()), lmms_eval.new_output()
    everything.model.has_loaded()
    monkeypatch.setenv(SAMPLE, "1")
    estimated = lmms_tasks.estimate(tasks=[TASKS["wildvision"]])[TASKS["wildvision"]]
    assert (estimated["samples"], estimated["calls"]) == (1, 1)
    quick = lmms_eval(tasks, everything.model, output=output)
    sampled, protocols = {task: quick.samples(task) for task in TASKS.values()}, quick.stored["lmms_tasks"]
    for task, protocol in protocols.items():
        size = 2 if task == TASKS["itercad"] else 12
        assert (protocol["sample"], protocol["size"], protocol["data_size"]) == (1, 1, size)
        assert protocol["summary"]["departures"][0] == f"it is a random sample of 1 of the {size} questions"
        assert protocol["summary"]["coverage"] == 1
    assert "a random sample of 1 of the 12 questions" in cli("methods", output).stdout

    monkeypatch.setenv(SAMPLE, "12")
    full = lmms_eval(tasks, everything.model, output=output)
    for task, protocol in full.stored["lmms_tasks"].items():
        ((name, sample),) = sampled[task].items()
        assert (
            "sample" not in protocol and protocol["reused"] >= 1 and protocol["samples"] == protocols[task]["samples"]
        )
        assert [full.samples(task)[name][key] for key in ("prompt", "score")] == [sample["prompt"], sample["score"]]
    asked = [repr(call.body) for call in everything.judge.calls]
    assert len(asked) == len(set(asked))
    assert {run.size for run in read_runs(output)} == {2, 12}


@pytest.mark.parametrize(("vouched", "paid"), [("1", 6), ("", 8)])
def test_answers_that_differ_each_time_are_reused_only_on_the_users_word(
    wildvision, serve, serve_judge, lmms_eval, monkeypatch, vouched, paid
):
    wildvision(6)
    draws, output = itertools.count(), lmms_eval.new_output()
    model, judge = serve(lambda call: f"Draw {next(draws)}."), serve_judge(lambda call: "[[B>A]]")
    monkeypatch.setenv("LMMS_TASKS_RESUME", vouched)
    monkeypatch.setenv(SAMPLE, "2")
    for _ in range(2 if vouched else 1):  # A sample that is repeated is complete, and may be of the next checkpoint.
        before = len(model.calls), len(judge.calls)
        lmms_eval(TASK, model, "--gen_kwargs", "temperature=1", output=output)
        assert len(model.calls) == before[0] + 2
    monkeypatch.delenv(SAMPLE)
    assert len(lmms_eval(TASK, model, "--gen_kwargs", "temperature=1", output=output).samples(TASK)) == 6
    assert (len(model.calls) - before[0], len(judge.calls) - before[1]) == (paid, paid)


def test_a_users_task_is_sampled_after_process_docs_on_two_ranks(serve, lmms_eval, stock_task, monkeypatch, tmp_path):
    data = write_jsonl(tmp_path / "echo.jsonl", [{"n": n} for n in range(20)])
    (stock_task[1] / "utils.py").write_text(OWN_BENCHMARK)
    (stock_task[1] / "echo.yaml").write_text(OWN_TASK.replace("DATA", str(data)))
    monkeypatch.setenv(SAMPLE, "3")
    outcome = on_two_ranks(lmms_eval, "echo,stock", serve(lambda call: str(number_in(call))), *stock_task)
    answers = {name: (each["response"], each["score"]) for name, each in outcome.samples("echo").items()}
    assert answers == {"4": ("14", 1), "8": ("18", 1), "9": ("19", 1)}
    assert outcome.stored["n-samples"]["stock"]["effective"] == 4 and "These run in full: stock." in outcome.output
    assert "(it is a random sample of 3 of the 10 questions" in outcome.output
    assert "Scoring on rank 0 of 2: 2 of 2 answers" in outcome.output


def test_a_sample_is_no_shard_and_stays_one_when_scored(wildvision, serve, serve_judge, lmms_eval, cli, monkeypatch):
    wildvision(6)
    serve_judge(lambda call: "[[B>A]]")
    model, output = serve(lambda call: "Mine."), lmms_eval.new_output()
    for offset in (0, 3):
        shard = lmms_eval(TASK, model, "--limit", 3, "--offset", offset, output=output).log_file(TASK)
    shutil.copytree(output, whole := output.with_name("whole"))
    monkeypatch.setenv(SAMPLE, "3")
    stopped = lmms_eval(TASK, model, "--offset", 3)
    assert (stopped.returncode, len(model.calls)) == (
        1,
        6,
    ) and f"Leave out --offset, or unset {SAMPLE}" in stopped.output
    assert "Leave out --limit" in cli("estimate", "--tasks", TASK, "--limit", 2, fails=True).output
    sample = lmms_eval(TASK, model, output=output).log_file(TASK)

    table = cli("table", output)
    assert "a random sample of 3 of the 6" in table.stdout and f"The older {shard} is no sample" in table.stderr
    assert "is a random sample" in cli("table", f"one={sample}", f"one={shard}", fails=True).output
    monkeypatch.setenv(SAMPLE, "2")
    for source, size, kept in ((sample, 3, 3), (whole, 6, None)):
        lmms_tasks.score(source, output=(scored := output.with_name(f"scored{size}")))
        (run,) = read_runs(scored)
        assert (run.size, run.protocol.get("sample")) == (size, kept)
