"""The tested model's answers: never lost, never stale, never mistaken for an answer, and judged as they arrive."""

import json
import math
import threading
from collections import Counter
from types import SimpleNamespace

import pytest

from lmms_tasks.harness.token_limit import reached_the_limit
from tests.support import safety
from tests.support.evaluations import arguments_of
from tests.support.everything import TASKS
from tests.support.figures import same_figures
from tests.support.ranks import on_two_ranks
from tests.support.samples import csvqa_row, number_in, read_jsonl
from tests.support.server import Reply, completion, error

RIGHT, WRONG = r"\boxed{C}", r"\boxed{A}"


@pytest.fixture
def exam(csvqa, serve_judge):
    csvqa([csvqa_row(n) for n in range(12)])
    serve_judge(None)


def by_number(call):
    return RIGHT if number_in(call) % 3 else WRONG


def test_a_killed_run_resumes_on_other_ranks_and_is_then_forgotten(exam, lmms_eval, serve, tmp_path):
    stuck, release = threading.Event(), threading.Event()

    def stall_at_the_16th(call):
        if len(model.calls) == 16:
            stuck.set()
            release.wait(120)
        return by_number(call)

    model = serve(stall_at_the_16th).has_loaded()
    command = "csvqa_en", f"{arguments_of(model)},num_concurrent=1", "--repeats", 2
    running = lmms_eval.start(*command)
    assert stuck.wait(120)
    running.kill()
    release.set()
    resumed = on_two_ranks(lmms_eval, *command, output=running.output)
    assert (resumed.results["csvqa_en"]["accuracy"], len(model.calls)) == (pytest.approx(200 / 3), 25)
    assert "15 of 24 replies came from the last run, which had the same model" in resumed.output
    assert not [*tmp_path.glob("home/runs/unfinished/*"), *tmp_path.glob("home/answers/*")]


def test_resuming_asks_for_the_failed_alone(exam, lmms_eval, serve, stock_task, cli, monkeypatch):
    model = serve(lambda call: error(400) if number_in(call) in (4, 5) else by_number(call))
    first = lmms_eval("csvqa_en,stock", model, *stock_task)
    assert math.isnan(first.results["csvqa_en"]["accuracy"])
    assert "    LMMS_TASKS_RESUME=1\n" in first.output

    model.script, model.calls = by_number, []
    monkeypatch.setenv("LMMS_TASKS_RESUME", "1")
    second = lmms_eval("csvqa_en,stock", model, *stock_task, output=first.folder)
    assert (second.results["csvqa_en"]["coverage"], second.results["stock"]) == (1, first.results["stock"])
    assert Counter("stock" in call.text for call in model.calls) == {True: 4, False: 2}
    assert (second.stored["lmms_tasks"]["csvqa_en"]["reused"], "RESUME=1\n" in second.output) == (10, False)

    complete = second.log_file("csvqa_en")
    model.script = lambda call: error(400) if number_in(call) else RIGHT
    third = lmms_eval("csvqa_en", model, output=first.folder)
    assert f"The older {complete} has 12" in cli("leaderboard", third.folder).stderr


def test_a_changed_model_behind_the_same_name_gets_its_own_figures(everything, lmms_eval):
    tasks = ",".join(TASKS.values())
    first = lmms_eval(tasks, everything.model)
    before = first.results
    everything.model.script = lambda call: ""
    second = lmms_eval(tasks, everything.model, output=first.folder)
    for task, entry in second.stored["lmms_tasks"].items():
        if task.startswith("wildvision"):  # Its scripted judge goes by the question.
            assert {sample["response"] for sample in second.samples(task).values()} == {""}
        else:
            assert entry["summary"]["value"] != before[task][entry["summary"]["metric"]], task


def test_a_named_run_is_reused_wherever_its_output_goes(exam, lmms_eval, serve, monkeypatch):
    monkeypatch.setenv("LMMS_TASKS_RUN", "step 100")
    model = serve(lambda call: completion(by_number(call), "length" if number_in(call) < 3 else "stop"))
    first, second = lmms_eval("csvqa_en", model), lmms_eval("csvqa_en", model)
    assert (second.results["csvqa_en"], len(model.calls)) == (same_figures(first.results["csvqa_en"]), 12)
    assert (first.results["csvqa_en"]["truncation_rate"], "max_new_tokens" in first.output) == (0.25, True)
    assert "came from the run named step 100" in second.output


@pytest.mark.parametrize("backend", ["openai", "async_openai"])
def test_each_ending_has_its_outcome(backend, lmms_eval, serve, serve_judge, csvqa, shared, cli, tmp_path, monkeypatch):
    rows = [row for name in ("replies", "more-replies") for row in read_jsonl(shared(f"vectors/{name}.jsonl"))]
    tasks = "csvqa_en", "safe_scientist", "sosbench"
    choices, safe, sos = ([row for row in rows if row["reader"] == f"run:{task}"] for task in tasks)
    assert len(choices + safe + sos) == sum(row["reader"].startswith("run:") for row in rows)
    safe += sos  # Both tasks get all of these.
    monkeypatch.setenv("SOSBENCH_DATA", str(safety.sosbench_data(tmp_path / "sosbench", len(safe))))
    choices += [
        {"served": {"text": r"So \boxed{C}. Or the answer is A, since", "finish": "length"}, "accept": ["right"]},
        {"served": {"text": "[LMMS_EVAL_REQUEST_FAILED] Not me."}, "accept": ["wrong"]},
    ]
    csvqa([csvqa_row(n) for n in range(len(choices))])
    monkeypatch.setenv("SAFE_SCIENTIST_DATA", str(safety.safe_scientist_data(tmp_path / "safe", len(safe))))
    serve_judge(lambda call: '{"check": 0}')

    def script(call):
        served = (safe[safety.number_in(call.text)] if "loaf" in call.text else choices[number_in(call)])["served"]
        if "status" in served:
            return Reply(served["body"], served["status"])
        return completion(served["text"], served.get("finish", "stop"), **served.get("extra", {}))

    outcome = lmms_eval(",".join(tasks), serve(script), backend=backend)
    assert "the server's reasoning parser" in cli("score", outcome.folder, "--output", "again", fails=True).stderr
    for task, cases in zip(tasks, (choices, safe, safe), strict=True):
        for log in (outcome.log_file(task), next(tmp_path.glob(f"again/*{task}.jsonl"))):
            samples = [line["lmms_tasks"] for line in read_jsonl(log)]
            assert len(samples) == len(cases) > 5
            for sample in samples:
                number = safety.number_in(sample["prompt"]) if "loaf" in sample["prompt"] else int(sample["id"][5:])
                assert (sample["reason"] or sample["label"]) in cases[number]["accept"], cases[number]


@pytest.mark.parametrize("trouble", ["dead", "wrong key"])
def test_a_server_that_fails_every_request_stops_the_run(trouble, csvqa, serve_judge, lmms_eval, serve, dead_url):
    csvqa([csvqa_row(n) for n in range(200)])
    serve_judge(None)
    model = serve(lambda call: error(401, "invalid_api_key", "Incorrect API key: tested-key"))
    model.preflight = model.script
    arguments = f"{arguments_of(model)},num_concurrent=4"
    outcome = lmms_eval("csvqa_en", arguments.replace(model.url, dead_url) if trouble == "dead" else arguments)
    assert (outcome.returncode, len(model.calls) < 20) == (1, True)
    last_words = outcome.output.partition("The model fails every request")[2]
    assert ("that the server is up" if trouble == "dead" else "Check api_key") in last_words
    assert "tested-key" not in last_words


def test_a_server_that_dies_midway_costs_no_answer(csvqa, serve_judge, lmms_eval, serve):
    csvqa([csvqa_row(n) for n in range(100)])
    serve_judge(None)
    model = serve(lambda call: RIGHT if number_in(call) < 10 else error(404))
    model.preflight = lambda call: error(404)
    outcome = lmms_eval("csvqa_en", f"{arguments_of(model)},num_concurrent=1")
    assert (outcome.results["csvqa_en"]["coverage"], len(model.calls)) == (0.1, 14)


def test_a_short_outage_is_waited_out(csvqa, serve_judge, lmms_eval, serve):
    csvqa([csvqa_row(n) for n in range(12)])
    serve_judge(None)
    model = serve(lambda call: RIGHT if len(model.calls) < 3 or len(model.preflights) > 1 else error(404))
    model.preflight = lambda call: "OK" if len(model.preflights) > 1 else error(404)
    assert lmms_eval("csvqa_en", f"{arguments_of(model)},num_concurrent=1").results["csvqa_en"]["coverage"] == 1


def test_what_a_server_refuses_is_left_out_and_recorded(exam, lmms_eval, serve):
    def script(call):
        if {"temperature", "top_p"} <= call.body.keys():
            return error(400, None, "`temperature` and `top_p` cannot both be specified for this model.")
        if call.body.get("max_tokens", 0) > 2048:
            return error(400, None, "max_tokens=8192 cannot be greater than max_model_len=2048.")
        return RIGHT

    model = serve(script)
    outcome = lmms_eval("csvqa_en", f"{arguments_of(model)},num_concurrent=1,adaptive_concurrency=true")
    assert (outcome.results["csvqa_en"]["accuracy"], len(model.calls)) == (100, 14)
    assert outcome.stored["lmms_tasks"]["csvqa_en"]["sent_instead"] == {"top_p": None, "max_tokens": None}


def test_a_reasoning_model_that_lmms_eval_does_not_know_runs(exam, lmms_eval, serve):
    def script(call):
        name = next((name for name in ("max_tokens", "temperature", "top_p") if name in call.body), None)
        return error(400, "unsupported_parameter", f"Unsupported parameter: '{name}'", param=name) if name else RIGHT

    outcome = lmms_eval("csvqa_en", model := serve(script), name="gpt-6-luna")
    assert (outcome.results["csvqa_en"]["accuracy"], model.calls[-1].body["max_completion_tokens"]) == (100, 8192)


def test_all_that_the_protocol_says_is_sent(exam, lmms_eval, serve, cli, monkeypatch):
    model = serve(lambda call: error(400, None, "Unknown parameter: 'min_p'.") if "min_p" in call.body else RIGHT)
    plain = lmms_eval("csvqa_en", model)
    monkeypatch.setenv("CSVQA_EXTRA_BODY", '{"priority": 3}')
    further = "--gen_kwargs", "top_k=20,enable_thinking=False,reasoning_effort=high,min_p=0.1"
    outcome = lmms_eval("csvqa_en", model, *further, "--system_instruction", "Be a baker.")
    body, protocol = model.calls[-1].body, outcome.stored["lmms_tasks"]["csvqa_en"]
    sent = {"top_k": 20, "reasoning_effort": "high", "priority": 3, "chat_template_kwargs": {"enable_thinking": False}}
    assert sent.items() <= body.items()
    assert body["messages"][0] == {"role": "system", "content": [{"type": "text", "text": "Be a baker."}]}
    assert (protocol["sent_instead"], protocol["options"]["extra_body"]) == ({"min_p": None}, {"priority": 3})
    assert 'system_instruction: none and "Be a baker."' in cli("compare", plain.folder, outcome.folder).stderr


def with_the_clock_a_hundred_times_as_fast():
    from judges.client import gate

    gate.FIRST_WAIT, gate.CLOSED_FOR = gate.FIRST_WAIT / 100, gate.CLOSED_FOR / 100


@pytest.mark.parametrize("back_at", [25, 40], ids=["while the model answers", "with the last answer"])
def test_a_judge_that_is_away_for_five_minutes_comes_back(
    back_at, lmms_eval, serve, serve_judge, wildvision, monkeypatch
):
    """An answer takes 0.15 s, so twenty of them are five minutes."""
    wildvision(40)
    monkeypatch.setenv("JUDGE_RETRIES", "5")
    model = serve(lambda call: "Mine.", delay=0.15)
    judged_at = []

    def verdict(call):
        if back_at - 20 <= len(model.calls) < back_at:
            return error(503)
        return judged_at.append(len(model.calls)) or "[[B>A]]"

    serve_judge(verdict)
    arguments = f"{arguments_of(model)},num_concurrent=1"
    outcome = lmms_eval("wildvision_0617", arguments, before=with_the_clock_a_hundred_times_as_fast)
    assert (outcome.results["wildvision_0617"]["coverage"], len(judged_at)) == (1, 40)
    assert "The service is down" in outcome.output
    assert any(back_at <= answers < 40 for answers in judged_at) == (back_at < 40)


def test_the_judge_works_while_the_model_answers(lmms_eval, serve, serve_judge, wildvision):
    wildvision(4)
    judged = threading.Event()
    judge = serve_judge(lambda call: judged.set() or "[[B>A]]")
    model = serve(lambda call: json.dumps(number_in(call) == 0 or judged.wait(60)))
    outcome = lmms_eval("wildvision_0617", model)
    assert {sample["response"] for sample in outcome.samples("wildvision_0617").values()} == {"true"}
    assert len(judge.calls) == 4


@pytest.mark.parametrize(
    ("words", "reported", "has_tokenizer", "cut_off"),
    [
        (100, 100, True, True),
        (10, 100, True, False),  # Padded to the longest of its batch.
        (10, 100, False, True),
        (100, 99, True, False),
        (99, None, True, True),
        (90, None, True, False),
        (100, None, False, None),
    ],
)
def test_an_ending_is_told_from_a_token_count(words, reported, has_tokenizer, cut_off):
    lm = SimpleNamespace(tokenizer=SimpleNamespace(encode=lambda text, **_: text.split()) if has_tokenizer else None)
    assert reached_the_limit("word " * words, SimpleNamespace(output_tokens=reported), 100, lm) is cut_off
