"""Whole runs: finding the tasks, failing early, keeping what was paid for."""

import itertools
import json
import math
import os
import re
import shlex
import signal
import subprocess
import sys
import threading

import pytest

import lmms_tasks
from tests.support.evaluations import arguments_of, switched_off
from tests.support.figures import same_figures
from tests.support.samples import csvqa_row, number_in, picture
from tests.support.server import FILTERED, QUOTA_SPENT, completion, error

TASK = "wildvision_0617"


def verdict(call):
    return ["[[B>>A]]", "[[A>B]]", "[[A=B]]"][number_in(call) % 3]


def test_a_wrong_key_ends_the_run_before_the_model_answers(lmms_eval, serve, serve_judge, wildvision, monkeypatch):
    wildvision()
    monkeypatch.setenv("JUDGE_API_KEY", "wrong-key")
    judge = serve_judge(None)
    judge.preflight = lambda call: error(401, "invalid_api_key", "Incorrect API key: wrong-key")
    model = serve(lambda call: "Mine.")
    outcome = lmms_eval(TASK, model)
    assert (outcome.returncode, model.calls) == (1, [])
    assert f"gpt-4o at {judge.url} cannot be used (judge_unauthorized: HTTP 401" in outcome.output
    assert "wrong-key" not in outcome.output

    assert len(lmms_eval(TASK, model, "--predict_only").samples(TASK)) == 6
    assert len(judge.preflights) == 1


@pytest.mark.parametrize(
    ("name", "value"), [("JUDGE_CONCURRENCY", "many"), ("WILDVISION_DATA", "/no/such"), ("WILDVISION_SWAP", "2")]
)
def test_a_bad_setting_ends_the_run(name, value, lmms_eval, serve, wildvision, monkeypatch):
    wildvision()
    monkeypatch.setenv(name, value)
    outcome = lmms_eval(TASK, serve(None), "--predict_only")
    assert outcome.returncode == 1
    assert f"{name} is '{value}', but must be" in outcome.output


def test_a_spent_quota_keeps_every_sample_and_names_the_command_that_finishes(
    lmms_eval, serve, serve_judge, wildvision, cli
):
    wildvision(30)
    count = itertools.count()
    judge = serve_judge(lambda call: verdict(call) if next(count) < 15 else QUOTA_SPENT)
    outcome = lmms_eval(TASK, serve(lambda call: "Mine."))
    assert (outcome.returncode, outcome.results[TASK]["coverage"]) == (0, 0.5)
    assert math.isnan(outcome.results[TASK]["wv_score"])
    assert [sample["response"] for sample in outcome.samples(TASK).values()] == ["Mine."] * 30
    assert "15 x judge_quota_spent" in outcome.output
    assert "15 calls, 0 cache hits, 150 tokens in, 75 tokens out, 15 failures" in outcome.output

    judge.script, judge.calls = verdict, []
    command = shlex.split(re.search(r"Then run: lmms-tasks (.*)", outcome.output)[1])
    assert cli.json(*command)[TASK]["wv_score"] == 70
    assert len(judge.calls) == 15
    assert cli.json("leaderboard", outcome.folder)[0]["wv_score"] == 70


@pytest.mark.parametrize(
    ("how", "is_logged"), [(signal.SIGKILL, True), (signal.SIGKILL, False), (signal.SIGINT, False)]
)
def test_a_killed_run_loses_neither_answers_nor_judgements(
    how, is_logged, lmms_eval, serve, serve_judge, wildvision, cli, monkeypatch, tmp_path
):
    wildvision(30)
    monkeypatch.setenv("JUDGE_CONCURRENCY", "1")
    stuck, release = threading.Event(), threading.Event()

    def stall_at_the_21st(call):
        if len(judge.calls) == 21:
            stuck.set()
            release.wait(60)
        return verdict(call)

    judge = serve_judge(stall_at_the_21st)
    model = serve(lambda call: "Mine.").has_loaded()
    without_output = "--model", "openai", "--model_args", arguments_of(model), "--tasks", TASK
    running = lmms_eval.start(TASK, model) if is_logged else lmms_eval.start_with_only(*without_output)
    assert stuck.wait(120)
    while "lmms-tasks: Scoring" not in (running.folder / "output.txt").read_text():
        assert running.process.is_alive()
    # A reply is stored just after its place is given to the next call.
    while len(list((running.folder.parent / "home/judgements").rglob("*.json"))) < 20:
        assert running.process.is_alive()
    os.kill(running.process.pid, how)
    killed = running.wait(30)
    release.set()
    assert (killed.returncode != 0, len(judge.calls)) == (True, 21)

    assert (tmp_path / "home/answers").exists() != is_logged
    if is_logged:
        rescued = lmms_eval(TASK, model, output=killed.folder).results[TASK]
    else:
        rescued = cli.json(*shlex.split(re.search(r"be cut off, run: lmms-tasks (.*)", killed.output)[1]))[TASK]
    assert (rescued["wv_score"], len(judge.calls), len(model.calls)) == (70, 31, 30)


def with_a_full_disk():
    from lmms_eval.loggers import EvaluationTracker

    EvaluationTracker.save_results_samples = lambda *_, **__: None  # As it does after an error, but for a warning.


def test_the_answers_outlive_a_log_that_could_not_be_written(lmms_eval, serve, serve_judge, wildvision, monkeypatch):
    wildvision(3)
    judge, model = serve_judge(verdict), serve(lambda call: "Mine.")
    first = lmms_eval(TASK, model, before=with_a_full_disk)
    monkeypatch.setenv(*re.search(r"A log is missing.* with (\w+)=(1)", first.output).groups())
    assert len(lmms_eval(TASK, model, output=first.folder).samples(TASK)) == len(model.calls) == len(judge.calls) == 3


def test_two_runs_at_once_pay_for_each_judgement_once(lmms_eval, serve, serve_judge, wildvision, monkeypatch):
    wildvision(9)
    monkeypatch.setenv("JUDGE_CONCURRENCY", "2")
    judge, both_answering = serve_judge(verdict, delay=0.3), threading.Barrier(18, timeout=120)
    model = serve(lambda call: (both_answering.wait(), "Mine.")[1])
    runs = [lmms_eval.start(TASK, model) for _ in range(2)]
    assert [running.wait().results[TASK]["wv_score"] for running in runs] == [70, 70]
    assert len(judge.calls) == 9


def test_two_ranks_beside_a_stock_task_give_the_figures_of_one(
    lmms_eval, serve, serve_judge, wildvision, csvqa, stock_task, monkeypatch, tmp_path
):
    wildvision(7)
    csvqa([csvqa_row(0)])  # One rank has no sample.
    judge = serve_judge(verdict, delay=0.05)
    model = serve(lambda call: r"\boxed{C}" if "第" in call.text else "Mine.")
    tasks = f"{TASK},stock,csvqa_zh"
    one = lmms_eval(tasks, model, *stock_task)
    assert (one.results["stock"], one.results["csvqa_zh"]["accuracy"]) == ({"exact_match": 0.75}, 100)

    monkeypatch.setenv("LMMS_TASKS_HOME", str(tmp_path / "another home"))
    monkeypatch.setenv("JUDGE_CONCURRENCY", "2")
    judge.most_in_flight = 0
    two = lmms_eval.on_ranks(2, tasks, model, *stock_task)
    assert "Running on rank 1" in two.output
    assert two.results == {task: same_figures(figures) for task, figures in one.results.items()}
    assert two.samples(TASK) == one.samples(TASK)
    assert judge.most_in_flight <= 2


def test_the_models_failures_are_told_from_the_machinerys(lmms_eval, serve, serve_judge, csvqa):
    csvqa([csvqa_row(n) for n in range(4)])
    serve_judge(None)
    replies = [error(500), FILTERED, completion(None), "\ud83d \\boxed{C}"]
    outcome = lmms_eval("csvqa_en", serve(lambda call: replies[number_in(call)]))
    assert [(sample["score"], sample["reason"]) for sample in outcome.samples("csvqa_en").values()] == [
        (None, "generation_failed"),
        (None, "generation_blocked"),
        (0, None),
        (1, None),
    ]
    assert math.isnan(outcome.results["csvqa_en"]["accuracy"])


def test_an_image_that_goes_missing_costs_its_own_sample_only(lmms_eval, serve, serve_judge, wildvision, tmp_path):
    (tmp_path / "fleeting.png").write_bytes(picture())
    wildvision(2, image=lambda n: "..\\fleeting.png" if n else "image.png")
    serve_judge(verdict).preflight = lambda call: (tmp_path / "fleeting.png").unlink() or "OK"
    samples = lmms_eval(TASK, model := serve(lambda call: "Mine.")).samples(TASK)
    assert ([sample["reason"] for sample in samples.values()], len(model.calls)) == ([None, "bad_data"], 1)


def test_a_simple_back_end_and_lmms_evals_own_options(lmms_eval, serve, serve_judge, csvqa, tmp_path):
    csvqa([csvqa_row(n) for n in range(6)])
    serve_judge(None)
    model = serve(lambda call: r"\boxed{C}" if number_in(call) % 2 and call.images else r"\boxed{A}")
    options = "--gen_kwargs", "temperature=0,do_sample=False", "--use_cache", tmp_path / "responses"
    part = lmms_eval("csvqa_en", model, "--force_simple", "--limit", 3, "--offset", 1)
    assert {name: sample["score"] for name, sample in part.samples("csvqa_en").items()} == {
        "Math_1": 1,
        "Math_2": 0,
        "Math_3": 1,
    }

    first = lmms_eval("csvqa_en", model, *options)
    calls = len(model.calls)
    assert lmms_eval("csvqa_en", model, *options).results["csvqa_en"]["accuracy"] == 50
    assert len(model.calls) == calls

    better = lmms_eval("csvqa_en", serve(lambda call: r"\boxed{C}"), "--baseline", first.log_file("csvqa_en"))
    row = json.loads(next(better.folder.rglob("*_results.json")).read_text())["results"]["csvqa_en"]
    assert (row["paired_baseline_score"], row["paired_pvalue"] < 0.1) == (50, True)


class Launcher:
    """Stands for one of lmms-eval's, which need a GPU: it brings the judge up after generation."""

    def launch(self):
        import urllib.request

        urllib.request.urlopen(os.environ["JUDGE_BASE_URL"] + "/launch").close()

    def clean(self):
        pass


def with_launcher():
    import lmms_eval.evaluator

    lmms_eval.evaluator.get_launcher = lambda name: Launcher


def test_a_judge_that_lmms_eval_launches_later_is_not_checked_first(
    lmms_eval, serve, serve_judge, wildvision, monkeypatch
):
    wildvision(3)
    monkeypatch.setenv("JUDGE_MODEL", "launched")
    judge = serve_judge(lambda call: "up" if call.method == "GET" else verdict(call))
    outcome = lmms_eval(TASK, serve(lambda call: "Mine."), "--launcher_args", "name=any", before=with_launcher)
    assert (outcome.results[TASK]["wv_score"], judge.preflights, judge.calls[0].path) == (70, [], "/v1/launch")


def announcing_each_sum_of_tokens():
    from lmms_eval.models.chat import openai
    from lmms_eval.models.model_utils import usage_metrics

    stock = usage_metrics.get_running_totals
    openai.get_running_totals = usage_metrics.get_running_totals = lambda: print("Summed up.", flush=True) or stock()


def test_tokens_are_not_summed_up_after_every_call(lmms_eval, serve, wildvision):
    wildvision(100)
    outcome = lmms_eval(TASK, serve(lambda call: "Mine."), "--predict_only", before=announcing_each_sum_of_tokens)
    assert outcome.output.count("Summed up.") < 100
    assert "Input: 1,000 | Output: 500" in outcome.output


def imported_anew():
    from tests.support import warm

    warm.import_anew()
    print("Ours:", vars(warm.lmms_eval.utils.load_yaml_config))


def test_switched_off_we_are_reached_through_include_path_by_our_aliases(
    lmms_eval, serve, serve_judge, wildvision, cli, monkeypatch
):
    wildvision(3)
    serve_judge(verdict)
    monkeypatch.setenv("LMMS_TASKS_DISABLE", "1")
    extra = "--include_path", cli("path").stdout.strip()
    outcome = lmms_eval("wildvision_bench_0617", serve(lambda call: "Mine."), *extra, before=imported_anew)
    assert outcome.results["wildvision_bench_0617"]["wv_score"] == 70
    assert ("Ours: {}" in outcome.output, "summary" in outcome.stored["lmms_tasks"]["wildvision_bench_0617"]) == (
        True,
        True,
    )


def test_what_the_start_of_lmms_eval_and_our_commands_import(lmms_eval, serve, serve_judge, wildvision):
    def imported_by(code):
        done = subprocess.run(
            [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return {name.partition(".")[0] for name in done.stdout.split()}

    heavy = {"torch", "lmms_eval", "cadquery", "OCP", "vllm", "transformers", "datasets"}
    assert not imported_by("import lmms_tasks.harness.registration") & (heavy | {"judges", "cad_sandbox", "yaml"})
    assert not imported_by("import lmms_tasks.cli.group") & (heavy | {"openai", "numpy"})
    wildvision(3)
    serve_judge(verdict)
    folder = lmms_eval(TASK, serve(lambda call: "Mine."), "--predict_only").folder
    assert not imported_by(f"import lmms_tasks; lmms_tasks.score({str(folder)!r})") & heavy


def test_the_other_package_named_judges_is_detected(tmp_path):
    (tmp_path / "judges").mkdir()
    (tmp_path / "judges/__init__.py").write_text("")
    command = [sys.executable, "-c", "from lmms_tasks.cli import main; main()", "list"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "pip uninstall judges" in done.stderr) == (1, True)


def register_twice():
    from lmms_eval import utils

    switched_off()
    lmms_tasks.register()
    lmms_tasks.register()
    assert not hasattr(utils.load_yaml_config.__wrapped__, "__wrapped__")


def test_register_is_public_and_idempotent(lmms_eval, serve, csvqa):
    csvqa([csvqa_row(0)])
    outcome = lmms_eval("csvqa_en", serve(lambda call: "C"), "--predict_only", before=register_twice)
    assert outcome.samples("csvqa_en")["Math_0"]["reason"] == "not_judged_yet"
