"""Through lmms-eval's own command line."""

import base64
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from functools import partial
from importlib import metadata
from pathlib import Path

import pytest
from PIL import Image

from lmms_tasks.core.views import Image as ImagePanel
from lmms_tasks.episodes.transcript import Transcript
from lmms_tasks.results.finding import read_runs
from tests.support import itercad
from tests.support.evaluations import arguments_of
from tests.support.figures import same_figures
from tests.support.itercad import DONE, answer, error_fix_done, following, program, sample_number, turn_number
from tests.support.ranks import on_two_ranks
from tests.support.saved import display_of
from tests.support.server import completion, error

pytestmark = pytest.mark.usefixtures("cad")

TASKS = ("itercad_draw", "itercad_edit")


def turns_of(sample):
    return Transcript.from_json(sample["response"]).attempts[0].turns


def test_real_parts_score_the_same_on_two_ranks_as_when_killed_and_resumed(
    lmms_eval, serve, shared, sandbox, tmp_path, monkeypatch
):
    parts = itercad.real_parts(shared("data/cad-coder"))[::6]
    for name, path in zip(("DRAW", "EDIT"), itercad.real_data(tmp_path, parts, sandbox), strict=True):
        monkeypatch.setenv(f"ITERCAD_{name}_DATA", str(path))
    monkeypatch.setenv("ITERCAD_PASS_K", "1")
    script, midway = error_fix_done(lambda n: parts[n]["program"]), threading.Event()
    ranks = on_two_ranks(lmms_eval, "itercad", model := serve(script))
    assert len(model.calls) == 2 * len(parts) * 3
    for figures in map(ranks.results.get, TASKS):
        assert (figures["coverage"], figures["success_rate"], figures["avg_turns"]) == (1, 1, 3)
        # The programs are rounded versions of the STEP files.
        assert (figures["auc_tr"], figures["iou"]) == pytest.approx((0.77, 0.935), abs=0.01)
    assert figures["auc_tr_unchanged"] < 0.3

    def watched(call):
        if len(model.calls) >= 9:
            midway.set()
        return script(call)

    model = serve(watched).has_loaded()
    arguments = "itercad", f"model=tested,base_url={model.url},api_key=key,num_concurrent=2", "--limit", 4
    running = lmms_eval.start(*arguments)
    assert midway.wait(300)
    running.kill()
    before = len(model.calls)
    resumed = lmms_eval(*arguments, output=running.output)
    assert before < 2 * 4 * 3 <= len(model.calls) <= 2 * 4 * 3 + 2
    assert "came from the last run" in resumed.output
    for task in TASKS:
        grades = [{n: (s["score"], s["details"]) for n, s in run.samples(task).items()} for run in (resumed, ranks)]
        assert [grades[1][name] for name in grades[0]] == list(grades[0].values())
        assert len(grades[0]) == 4


@pytest.mark.parametrize(("backend", "at_once"), [("openai", "num_concurrent"), ("async_openai", "num_cpus")])
def test_ctrl_c_does_not_wait_for_the_model_to_answer(backend, at_once, lmms_eval, serve, edit):
    asked, release = threading.Barrier(3), threading.Event()

    def thinking(call):
        asked.wait(60)
        release.wait(120)
        return DONE

    edit(1)
    model = serve(thinking)
    running = lmms_eval.start("itercad_edit", f"model=m,base_url={model.url},api_key=key,{at_once}=2", backend=backend)
    asked.wait(60)
    os.kill(running.process.pid, signal.SIGINT)
    running.wait()
    assert [call.answered for call in model.calls] == [None, None]
    release.set()


def test_a_predict_only_run_is_scored_shown_and_exported_after_it_has_moved(
    lmms_eval, serve, draw, edit, cli, tmp_path, monkeypatch
):
    draw(2), edit(3)
    monkeypatch.setenv("ITERCAD_EXTRA_BODY", '{"chat_template_kwargs": {"enable_thinking": false}}')
    wrong_if_seeded = following(answer(itercad.CUBE), DONE)
    model = serve(lambda call: (wrong_if_seeded if call.body["seed"] == 7 else error_fix_done())(call))
    monkeypatch.setenv("ITERCAD_RUN", "mine")
    options = "--gen_kwargs", "seed=7", "--use_cache", tmp_path / "cache"
    saved = lmms_eval("itercad", model, "--predict_only", *options)
    assert len(model.calls) == 5 * (2 + 3)
    live = lmms_eval("itercad", model, *options).results
    assert len(model.calls) == 5 * (2 + 3)

    last = next(call for call in model.calls if call.images and turn_number(call) == 2)
    assert [message["role"] for message in last.messages] == ["system", *["user", "assistant"] * 2, "user"]
    assert [part["type"] for part in last.messages[-1]["content"]] == ["text", "image_url"]
    assert Image.open(io.BytesIO(base64.b64decode(last.images[1].partition(",")[2]))).width > 1500
    assert (last.body["temperature"], last.body["max_tokens"]) == (0.7, 40960)
    assert last.body["chat_template_kwargs"] == {"enable_thinking": False}
    assert live["itercad_edit"]["auc_tr"] > live["itercad_edit"]["auc_tr_pass1"] + 0.2
    assert {"auc_tr_level_2", "auc_tr_transform_add_feature"} < live["itercad_edit"].keys()

    moved = shutil.move(saved.folder, tmp_path / "moved")
    heavy = "{'torch', 'cadquery', 'lmms_eval'} & set(sys.modules)"
    code = f"import json, sys, lmms_tasks; print(json.dumps(lmms_tasks.score(sys.argv[1]))); assert not {heavy}"
    scored = json.loads(subprocess.check_output([sys.executable, "-c", code, moved]))
    assert scored == {task: same_figures(live[task]) for task in TASKS}

    run = next(run for run in read_runs(moved) if run.task == "itercad_draw")
    view = display_of(run.task).view(run.records[0], run)
    assert view[1][0].text.startswith("Attempt 2, turn 2 counts") and view[2][0].title == "The part that counts"
    assert all(panel.picture().startswith(b"\x89PNG") for row in view for panel in row if isinstance(panel, ImagePanel))
    Path(view[2][0].key).unlink()
    assert "drawing is missing" in cli("report", run.path).stderr
    kept = (moved / "episodes/itercad_draw/d1").glob("attempt1_turn1_*.py")
    assert [file.read_text() for file in kept] == [program(1) + "\n"]

    cli("export", moved, "--output", "official")
    for task, figures in cli.json("score", "official").items():
        published = ("auc_tr", "mean_cd", "median_cd", "success_rate", "avg_turns")
        assert [figures[name] for name in published] == pytest.approx([live[task][name] for name in published])
        assert figures["auc_tr_pass1"] is None


def test_a_hostile_program_costs_one_turn(lmms_eval, serve, edit, tmp_path, monkeypatch):
    secret = tmp_path / "secret.txt"
    secret.write_text("a made-up secret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        programs = {
            "while True: pass": "time limit of 3 s",
            "import ctypes; ctypes.string_at(0)": "Segmentation fault",
            "import sys; sys.exit(3)": "SystemExit: 3",
            "import os; os._exit(0)": "exited with status 0",
            "input()": "gets no input",
            "x = bytearray(4 << 30)": "MemoryError",
            "import os; os.fork()": "no network, processes or threads",
            "while True: print('x' * 1000)": "Printed more than",
            f"raise Exception(open({str(secret)!r}).read())": "PermissionError",
            f"open({str(secret)!r}, 'w')": "PermissionError",
            f"raise Exception(open({str(tmp_path / 'edit/code/0_target.py')!r}).read())": "PermissionError",
            f"import socket; socket.create_connection({listener.getsockname()})": "PermissionError",
            "import os; raise Exception(os.environ['OPENAI_API_KEY'])": "KeyError",
        }
        edit(len(programs) + 1)
        for name, value in {"ITERCAD_PASS_K": 1, "ITERCAD_TIMEOUT": 3, "OPENAI_API_KEY": "a made-up secret"}.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setenv("ITERCAD_MAX_TURNS", "2")
        codes = [*programs, "import sys; sys.exit()"]
        model = serve(following(lambda n: answer(codes[n]), lambda n: answer(codes[n] if n == 13 else program(n))))
        outcome = lmms_eval("itercad_edit", model)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    samples = outcome.samples("itercad_edit")
    second_calls = {sample_number(call): call for call in model.calls if turn_number(call)}
    for number, words in enumerate(programs.values()):
        assert [turn.facts["status"] for turn in turns_of(samples[f"e{number}_v0"])] == ["exec_error", "exec_success"]
        assert words in second_calls[number].parts[-1]["text"]
    assert (samples["e13_v0"]["status"], samples["e13_v0"]["score"]) == ("scored", 0)
    assert outcome.results["itercad_edit"]["success_rate"] == pytest.approx(13 / 14)
    assert secret.read_text() == "a made-up secret"
    assert not any("made-up secret" in call.text for call in model.calls)


def test_failed_requests_are_retried_then_unscored_then_finished_by_a_rerun(lmms_eval, serve, edit, monkeypatch):
    edit(4)
    monkeypatch.setenv("ITERCAD_PASS_K", "1")
    monkeypatch.setenv("ITERCAD_MAX_TURNS", "2")
    failures = {0: 1, 1: 3}

    def script(call):
        number = sample_number(call)
        if turn_number(call) and failures.get(number):
            failures[number] -= 1
            return error(400)
        return completion(None) if number == 2 else itercad.right_at_once()(call)

    model = serve(script)
    outcome = lmms_eval("itercad_edit", model, backend="async_openai")
    samples = outcome.samples("itercad_edit")
    assert [samples[f"e{n}_v0"]["reason"] for n in range(4)] == [None, "generation_failed", None, None]
    assert (samples["e0_v0"]["details"]["turns"], samples["e2_v0"]["score"]) == (2, 0)
    assert outcome.results["itercad_edit"]["coverage"] == 0.75
    assert len(model.calls) == 3 + 4 + 2 + 2
    monkeypatch.setenv("LMMS_TASKS_RESUME", "1")
    rerun = lmms_eval("itercad_edit", model, backend="async_openai", output=outcome.folder)
    assert rerun.results["itercad_edit"]["coverage"] == 1
    assert len(model.calls) == 12


def test_another_run_name_or_extra_body_plays_anew(lmms_eval, serve, edit, monkeypatch):
    edit(1)
    monkeypatch.setenv("ITERCAD_PASS_K", "1")
    monkeypatch.setenv("ITERCAD_MAX_TURNS", "1")
    model = serve(lambda call: "Hm.")
    for calls, (name, top_k) in enumerate([("mine", 1), ("yours", 1), ("yours", 2)], 1):
        monkeypatch.setenv("ITERCAD_RUN", name)
        monkeypatch.setenv("ITERCAD_EXTRA_BODY", json.dumps({"top_k": top_k}))
        assert (lmms_eval("itercad_edit", model).results["itercad_edit"]["coverage"], len(model.calls)) == (1, calls)


def test_a_reply_that_the_server_withholds_or_cannot_fit_is_not_scored(lmms_eval, serve, edit, monkeypatch):
    edit(4)
    monkeypatch.setenv("ITERCAD_PASS_K", "1")
    monkeypatch.setenv("ITERCAD_MAX_TURNS", "1")
    too_long = error(400, "context_length_exceeded", "This model's maximum context length is 8 tokens.")
    replies = [completion(None, "content_filter"), completion("Half a", "abort"), too_long, completion("Um", "length")]
    outcome = lmms_eval("itercad_edit", serve(lambda call: replies[sample_number(call)]))
    reasons = [outcome.samples("itercad_edit")[f"e{n}_v0"]["reason"] for n in range(4)]
    assert reasons == ["generation_blocked", "generation_failed", "generation_failed", None]
    assert "outgrew the model's context" in outcome.output


def test_replies_that_fill_the_context_are_the_models_failure(lmms_eval, serve, edit, monkeypatch):
    edit(2)
    monkeypatch.setenv("ITERCAD_PASS_K", "1")
    monkeypatch.setenv("ITERCAD_MAX_TURNS", "2")
    monkeypatch.setenv("LMMS_TASKS_MIN_COVERAGE", "0")
    too_long = error(400, None, "Input length (9) exceeds model's maximum context length (8).")
    errors = too_long, error(413)  # A proxy's limit is no fault of the model.
    model = serve(lambda call: errors[sample_number(call)] if turn_number(call) else "Hm.")
    figures = lmms_eval("itercad_edit", model).results
    assert [figures["itercad_edit"][name] for name in ("auc_tr", "coverage", "truncation_rate")] == [0, 0.5, 0.5]


def _spread_over_ranks(folder, rank):
    """A stock back end, made to look like a model in process whose ranks generate together."""
    import torch.distributed
    from lmms_eval.models.simple.openai import OpenAICompatible

    from lmms_tasks.harness import backends

    stock = OpenAICompatible.generate_until

    def together(self, requests):
        torch.distributed.barrier()
        with (folder / f"batches{rank}").open("a") as file:
            print(len(requests), file=file)
        return stock(self, requests)

    OpenAICompatible.generate_until, OpenAICompatible.data_parallel_size = together, 2
    backends.is_served = lambda lm: False


def test_a_simple_back_end_in_process_gets_whole_batches_and_its_ranks_stay_in_step(
    lmms_eval, serve, draw, tmp_path, monkeypatch
):
    draw(3)
    monkeypatch.setenv("ITERCAD_PASS_K", "1")

    def script(call):
        if not call.images:
            return "OK"
        return (itercad.right_at_once() if sample_number(call) == 1 else error_fix_done())(call)

    model, spread = serve(script), partial(_spread_over_ranks, tmp_path)
    outcome = on_two_ranks(
        lmms_eval,
        "itercad_draw",
        f"{arguments_of(model)},num_concurrent=1",
        "--batch_size",
        2,
        "--force_simple",
        then=spread,
    )
    assert outcome.results["itercad_draw"]["iou"] > 0.99
    batches = [(tmp_path / f"batches{rank}").read_text().split() for rank in (0, 1)]
    assert batches[0][0] == "2"
    assert len(batches[0]) == len(batches[1]) > 2
    last = next(call for call in model.calls if turn_number(call) == 2)
    assert (len(last.images), last.text[:8]) == (2, "System:\n")


def _without_cadquery():
    sys.modules["cadquery"] = None
    find = metadata.Distribution.from_name
    metadata.Distribution.from_name = lambda name: find(name.replace("cadquery", "not-installed"))


def test_without_the_extra_the_run_stops_before_any_request(lmms_eval, serve, edit):
    edit(1)
    model = serve(error_fix_done())
    outcome = lmms_eval("itercad_edit", model, before=_without_cadquery)
    assert (outcome.returncode, model.calls) == (1, [])
    assert "pip install 'lmms-tasks[cad]'" in outcome.output
