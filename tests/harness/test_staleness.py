"""The next checkpoint, under the same name and `--output_path`, never gets the last one's figures."""

import json
import os
import re
import shlex
import shutil
import threading
from pathlib import Path

import pytest

import lmms_tasks
from lmms_tasks.core.grading import generation_failure
from tests.support.evaluations import arguments_of
from tests.support.figures import same_figures
from tests.support.samples import csvqa_row, number_in
from tests.support.server import error

RIGHT, WRONG = r"\boxed{C}", r"\boxed{A}"


@pytest.fixture
def exam(csvqa, serve_judge):
    serve_judge(None)
    return csvqa([csvqa_row(n) for n in range(11)])


def checkpoint(right, trouble=None):
    """Right on so many of the first ten questions. The eleventh meets `trouble`, in English."""

    def script(call):
        number = number_in(call)
        return trouble if trouble and "Exercise 10" in call.text else RIGHT if number < right else WRONG

    return script


def accuracy(outcome, task="csvqa_en"):
    return round(outcome.results[task]["accuracy"])


@pytest.mark.parametrize("status", [500, 400])
def test_a_sample_that_always_fails_keeps_no_answers_for_the_next_checkpoint(status, exam, lmms_eval, serve, tmp_path):
    model, found = serve(None), []
    for right in (2, 6, 10):
        model.script = checkpoint(right, error(status))
        outcome = lmms_eval("csvqa_en,csvqa_zh", model, output=tmp_path / "out")
        found.append((accuracy(outcome), accuracy(outcome, "csvqa_zh")))
        shutil.rmtree(tmp_path / "out")  # Results files are named by the second.
    assert found == [(20, 18), (60, 55), (100, 91)]


def test_resuming_fills_the_judges_gaps_without_generating(lmms_eval, serve, serve_judge, wildvision, monkeypatch):
    wildvision(4)
    judge, model = serve_judge(lambda call: "[[B>A]]" if number_in(call) else error(400)), serve(lambda call: "Mine.")
    first = lmms_eval("wildvision_0617", model)
    judge.script, judge.calls = (lambda call: "[[B>A]]"), []
    monkeypatch.setenv(*re.search(r"(?m)^    (LMMS_TASKS_RESUME)=(1)$", first.output).groups())
    second = lmms_eval("wildvision_0617", model, output=first.folder)
    assert (second.results["wildvision_0617"]["coverage"], len(model.calls), len(judge.calls)) == (1, 4, 1)


def test_a_run_that_was_rescued_by_score_has_ended(csvqa, lmms_eval, serve, serve_judge, cli, tmp_path):
    csvqa([csvqa_row(n) for n in range(4)])
    released = threading.Event()
    serve_judge(lambda call: released.wait(120) and '{"check": 0}')
    model, output = serve(lambda call: f"Question {number_in(call)} is too hard."), tmp_path / "out"
    without_a_log = "--model", "openai", "--model_args", arguments_of(model), "--tasks", "csvqa_en"
    running = lmms_eval.start_with_only(*without_a_log, "--output_path", output)
    while "Answers are saved" not in (running.folder / "output.txt").read_text():
        assert running.process.is_alive()
    killed = running.kill()
    released.set()
    command = shlex.split(re.search(r"be cut off, run: lmms-tasks (.*)", killed.output)[1])
    assert cli.json(*command)["csvqa_en"]["accuracy"] == 0
    model.script = checkpoint(4)
    assert accuracy(lmms_eval("csvqa_en", model, output=output)) == 100


def test_a_config_that_lists_a_sampled_run_twice_samples_twice(exam, lmms_eval, serve, tmp_path):
    model = serve(lambda call: RIGHT if len(model.calls) > 11 else WRONG)
    (tmp_path / "twice.yaml").write_text(json.dumps([{"tasks": "csvqa_en"}] * 2))
    outcome = lmms_eval("csvqa_en", model, "--config", tmp_path / "twice.yaml")
    assert re.findall(r"(?m)^csvqa_en: accuracy (\S+)", outcome.output) == ["0.0", "100.0"]
    assert not list(tmp_path.glob("home/runs/unfinished/*"))


HOOKS = """
import os
from PIL import Image

def doc_to_messages(doc, lmms_eval_specific_kwargs=None):
    return [{"role": "user", "content": [{"type": "text", "text": f"Exercise {doc['id'][5:]} {os.environ['TINT']}"}]}]

def doc_to_visual(doc):
    return [Image.new("RGB", (8, 8), os.environ["TINT"])]
"""


@pytest.mark.parametrize("kept_by", ["name", "cache"])
def test_an_answer_is_known_by_what_was_sent(kept_by, exam, lmms_eval, serve, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/hooks.py").write_text(HOOKS)
    for hook in ("doc_to_messages", "doc_to_visual"):
        lines = (
            f"include: {lmms_tasks.include_path()}/csvqa/csvqa_en.yaml",
            f"task: {hook}",
            f"{hook}: !function hooks.{hook}",
        )
        (tmp_path / f"mine/{hook}.yaml").write_text("\n".join(lines))
    options = ["--include_path", tmp_path / "mine", "--gen_kwargs", "temperature=0,do_sample=False"]
    if kept_by == "name":
        monkeypatch.setenv("LMMS_TASKS_RUN", "mine")
    else:
        options += ["--use_cache", tmp_path / "cache"]
    model = serve(checkpoint(10))

    def asked(tint):
        model.calls.clear()
        monkeypatch.setenv("TINT", tint)
        outcome = lmms_eval("csvqa_en,doc_to_messages,doc_to_visual", model, *options)
        return len(model.calls), {task: 11 - own["reused"] for task, own in outcome.stored["lmms_tasks"].items()}

    assert asked("red")[0] == 33
    assert asked("blue") == (22, {"csvqa_en": 0, "doc_to_messages": 11, "doc_to_visual": 11})
    monkeypatch.setenv("CSVQA_DATA", str(exam.rename(tmp_path / "moved.tsv")))
    os.utime(tmp_path / "moved.tsv")
    assert asked("blue")[0] == 0


def test_weights_on_disk_fill_their_gaps_unasked_until_they_change(exam, lmms_eval, serve, tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/model.safetensors").write_text("1")
    model = serve(checkpoint(10, error(400)))
    arguments = arguments_of(model, tmp_path / "weights")

    def asked():
        model.calls.clear()
        assert lmms_eval("csvqa_en", arguments, output=tmp_path / "out", before=as_a_model_in_process).results
        return len({number_in(call) for call in model.calls})

    assert [asked(), asked()] == [11, 1]
    (tmp_path / "weights/model.safetensors").write_text("22")
    assert asked() == 11


def as_a_model_in_process():
    from lmms_tasks.harness import backends, resuming

    backends.is_served = resuming.is_served = lambda lm: False
    resuming.address_of = lambda lm: None


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"")], ids=["purged", "emptied"])
def test_a_damaged_copy_of_the_data_is_made_again(damage, everything, lmms_eval, tmp_path):
    before = lmms_eval("csvqa_en", everything.model).results
    copies = [file for file in tmp_path.glob("home/docs/**/*") if file.is_file()]
    assert {file.suffix for file in copies} == {".arrow", ".json", ".img"}
    for file in copies:
        damage(file)
    after = lmms_eval("csvqa_en", everything.model)
    assert "Saving the dataset" not in after.output
    assert after.results == {task: same_figures(figures) for task, figures in before.items()}


def test_a_server_whose_moderation_is_down_has_blocked_nothing(exam, lmms_eval, serve, cli, monkeypatch):
    model = serve(checkpoint(10, error(503, message="The moderation service is unavailable.")))
    first = lmms_eval("csvqa_en", model)
    assert first.samples("csvqa_en")["Math_10"]["reason"] == "generation_failed"
    assert "1 x generation_failed" in cli("score", first.folder).stderr
    model.script, model.calls = checkpoint(10), []
    monkeypatch.setenv(*re.search(r"(?m)^    (LMMS_TASKS_RESUME)=(1)$", first.output).groups())
    assert (lmms_eval("csvqa_en", model, output=first.folder).results["csvqa_en"]["coverage"], len(model.calls)) == (
        1,
        1,
    )


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("Error code: 503 - {'error': {'message': 'moderation is down'}}", "generation_failed"),
        ("HTTP 500: the guardrail timed out", "generation_failed"),
        ("ServerError('503 UNAVAILABLE. The safety system is overloaded')", "generation_failed"),
        ("Error code: 429 - see our usage policies", "generation_failed"),
        ("Error code: 400 - {'error': {'code': 'content_filter'}}", "generation_blocked"),
        ("content filter: the reply ended with safety", "generation_blocked"),
    ],
)
def test_where_a_back_end_gives_only_a_text_its_status_decides(words, reason):
    assert generation_failure(f"[LMMS_EVAL_REQUEST_FAILED] {words}").reason.value == reason
