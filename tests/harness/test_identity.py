"""New weights behind an old name: no figure is ever of two models, and the same model is not paid twice."""

import re
import shutil
import threading

import pytest

from judges import Client, Endpoint, Judge, Options, Question, SetupError, Unscored, user
from judges.client import Identity
from judges.outcomes import TooLong
from tests.support.samples import csvqa_row, number_in
from tests.support.server import completion, error

RIGHT, WRONG = r"\boxed{C}", r"\boxed{A}"


@pytest.fixture
def weights(tmp_path):
    def save(content):
        (tmp_path / "weights").mkdir(exist_ok=True)
        (tmp_path / "weights/model.safetensors").write_text(content)
        return tmp_path / "weights"

    return save


@pytest.fixture
def killed(csvqa, serve, serve_judge, lmms_eval, tmp_path):
    """Kills a run once a model has got six of ten questions wrong. Gives the server, and a way to repeat the run."""
    csvqa([csvqa_row(n) for n in range(10)])
    serve_judge(None)

    def kill(root=None, replies_as="tested"):
        released, output = threading.Event(), tmp_path / "out"
        model = serve(lambda call: (number_in(call) < 6 or released.wait(120)) and completion(WRONG, model=replies_as))
        model.has_loaded(root or "")
        running = lmms_eval.start("csvqa_en", model, output=output)
        while (
            len(model.calls) < 10
            or sum(b"boxed" in each.read_bytes() for each in tmp_path.glob("home/runs/**/*.json")) < 6
        ):
            assert running.process.is_alive(), running.wait().output
        running.kill()
        released.set()

        def again(replies_as=replies_as):
            model.script = model.preflight = lambda call: completion(RIGHT, model=replies_as)
            model.calls = []
            return lmms_eval("csvqa_en", model, output=output)

        return model, again

    return kill


def accuracy_and_calls(outcome, model):
    return outcome.results["csvqa_en"]["accuracy"], len(model.calls)


@pytest.mark.parametrize(("answer", "expected"), [("1", (40, 4)), ("0", (100, 10))])
def test_without_evidence_the_run_stops_and_offers_both_ways(answer, expected, killed, tmp_path, monkeypatch):
    model, again = killed("/on/another/machine")
    stored = set(tmp_path.glob("home/runs/**/*"))
    stopped = again()
    assert (stopped.returncode, model.calls, model.preflights) == (1, [], [])
    assert set(tmp_path.glob("home/runs/**/*")) == stored
    monkeypatch.setenv(*re.search(rf"(LMMS_TASKS_RESUME)=({answer})", stopped.output).groups())
    assert accuracy_and_calls(again(), model) == expected


@pytest.mark.parametrize("evidence", ["weights", "snapshot"])
def test_with_evidence_it_resumes_by_itself(evidence, killed, weights):
    model, again = killed(weights("old")) if evidence == "weights" else killed(replies_as="acme-2026-01-01")
    outcome = again()
    assert (accuracy_and_calls(outcome, model), "lmms-tasks: warning" in outcome.output) == ((40, 4), False)


@pytest.mark.parametrize("word", [{}, {"LMMS_TASKS_RESUME": "1"}, {"LMMS_TASKS_RUN": "mine"}])
def test_evidence_of_a_change_outweighs_anyones_word(word, killed, weights, monkeypatch):
    for name, value in word.items():
        monkeypatch.setenv(name, value)
    model, again = killed(weights("old"))
    weights("newer")
    assert accuracy_and_calls(again(), model) == (100, 10)


def test_another_snapshot_is_another_model(killed):
    model, again = killed(replies_as="acme-2026-01-01")
    assert accuracy_and_calls(again("acme-2026-06-01"), model) == (100, 10)


@pytest.mark.parametrize(
    ("entry", "is_proof"),
    [
        ({"owned_by": "vllm", "root": "Qwen/Qwen3-VL-8B-Instruct"}, True),
        ({"owned_by": "vllm", "root": "outputs/my-model"}, False),
        ({"owned_by": "vllm", "root": "sft/qwen3-8b"}, False),
        ({"owned_by": "vllm", "root": "/models/qwen"}, False),
        ({"owned_by": "sglang", "root": "Qwen/Qwen3-8B", "id": "Qwen/Qwen3-8B"}, False),
        ({"owned_by": "library", "created": 7}, False),
        ({}, False),
    ],
)
def test_what_a_list_of_models_proves(entry, is_proof):
    entry = {"id": "tested", **entry}
    assert Identity.of_listing({"data": [entry]}, entry["id"]).is_proof == is_proof


def test_a_date_proves_nothing_where_it_is_only_echoed():
    assert [Identity.of_snapshot(name, name).is_proof for name in ("run-2026-12-30", "gpt-4o-2024-08-06")] == [
        False,
        True,
    ]


def test_another_judge_under_the_same_name_is_asked_and_marked(
    wildvision, serve, serve_judge, lmms_eval, cli, weights, monkeypatch
):
    wildvision(3)
    monkeypatch.setenv("JUDGE_MODEL", "judge")
    judge, model = serve_judge(lambda call: "[[B>A]]"), serve(lambda call: "Mine.")

    def score(outcome, *how):
        return cli.json("score", outcome.folder, *how)["wildvision_0617"]["wv_score"], len(judge.calls)

    judge.has_loaded(weights("old"), "judge")
    first = lmms_eval("wildvision_0617", model)
    assert score(first) == (100, 3)
    judge.has_loaded("acme/critic-8b", "judge").script = lambda call: "[[A>B]]"
    second = lmms_eval("wildvision_0617", model)
    assert (second.results["wildvision_0617"]["wv_score"], len(judge.calls)) == (0, 6)
    assert "differ in judge_weights" in cli("compare", first.folder, second.folder).stderr
    assert score(first, "--output", "anew") == (0, 6)
    judge.has_loaded(weights("saved anew"), "judge")
    judge.script = lambda call: "[[A=B]]"
    assert score(first, "--output", "saved-again") == (50, 9)
    judge.close()
    assert score(first, "--output", "offline") == (50, 9)


@pytest.mark.parametrize("evidence", ["weights", "snapshot"])
def test_a_judge_that_is_swapped_during_a_run_gives_no_verdict(
    evidence, wildvision, serve, serve_judge, lmms_eval, cli, monkeypatch
):
    wildvision(6)
    monkeypatch.setenv("JUDGE_MODEL", "judge")
    monkeypatch.setenv("JUDGE_CONCURRENCY", "1")

    def load(name, verdict, month):
        reply = completion(verdict, model="judge" if evidence == "weights" else f"acme-2026-{month}-01")
        judge.has_loaded(name if evidence == "weights" else "", "judge").preflight = lambda call: reply
        return reply

    judge = serve_judge(lambda call: load(*(old if len(judge.calls) <= 3 else new)))
    old, new = ("acme/kind-8b", "[[B>A]]", "01"), ("acme/harsh-8b", "[[A>B]]", "06")
    load(*old)
    outcome = lmms_eval("wildvision_0617", serve(lambda call: "Mine."))
    assert (outcome.results["wildvision_0617"]["coverage"], "3 x judge_changed" in outcome.output) == (0.5, True)
    assert cli.json("score", outcome.folder)["wildvision_0617"]["wv_score"] == 0
    judge.script, judge.calls = (lambda call: load(*old)), []
    load(*old)
    assert cli.json("score", outcome.folder, "--output", "first")["wildvision_0617"]["wv_score"] == 100
    assert len(judge.calls) == 3


def test_a_judges_reply_is_reused_only_for_its_snapshot(serve, tmp_path):
    server = serve(None)

    def verdict_of(snapshot):
        server.script = server.preflight = lambda call: completion(snapshot, model=snapshot)
        judge = Judge("judge", Client(Options(Endpoint(server.url, "key"), cache=tmp_path)))
        judge.preflight()
        return judge.ask(Question("any", [user("Is it baked?")], str)).value, len(server.calls)

    old, new = "gpt-4o-2024-08-06", "gpt-4o-2024-11-20"
    assert verdict_of(old) == (old, 1)
    for note in [file for file in tmp_path.rglob("*.json") if b"is_a_snapshot" in file.read_bytes()]:
        note.unlink()  # As an earlier release stored it, with no note of the judge.
    assert [verdict_of(each) for each in (old, new, new, old)] == [(old, 1), (new, 2), (new, 2), (old, 2)]


@pytest.mark.parametrize(
    ("words", "read", "server", "is_cut"),
    [
        (3000, 2048, "", True),
        (3000, 1000, "", True),
        (1800, 2048, "fp_ollama", True),
        (1800, 2048, "", False),
        (1800, 2300, "fp_ollama", False),
        (3000, 0, "", False),
        (900, 1024, "fp_ollama", False),
    ],
)
def test_a_prompt_that_was_cut_in_silence_gets_no_verdict(words, read, server, is_cut, serve):
    reply = completion("Yes.", prompt_tokens=read)
    reply.body["system_fingerprint"] = server
    judge = Judge("judge", Client(Options(Endpoint(serve(lambda call: reply).url, "key"))))
    try:
        judge.ask(Question("any", [user("rye " * words)], str))
        failure = None
    except Unscored as trouble:
        failure = type(trouble)
    assert failure is (TooLong if is_cut else None)


def test_shards_of_two_checkpoints_are_not_joined(csvqa, serve, serve_judge, lmms_eval, cli, weights):
    csvqa([csvqa_row(n) for n in range(4)])
    serve_judge(None)
    model = serve(lambda call: RIGHT).has_loaded(weights("old"))
    first = lmms_eval("csvqa_en", model, "--limit", 2)
    weights("newer")
    lmms_eval("csvqa_en", model, "--limit", 2, "--offset", 2, output=first.folder)
    assert "different weights" in cli("score", first.folder, fails=True).stderr


def test_a_server_that_cannot_say_what_it_has_costs_no_answer(killed, weights, monkeypatch):
    monkeypatch.setenv("LMMS_TASKS_RUN", "mine")
    model, again = killed(weights("old"))
    model.models = error(503, headers={"x-should-retry": "false"})
    assert (again().returncode, model.calls) == (1, [])
    model.has_loaded(weights("newer"))
    assert accuracy_and_calls(again(), model) == (100, 10)


def test_a_fresh_start_that_gets_no_answer_keeps_those_of_the_last_run(
    csvqa, serve, serve_judge, lmms_eval, monkeypatch
):
    csvqa([csvqa_row(n) for n in range(6)])
    serve_judge(None)
    model = serve(lambda call: RIGHT if number_in(call) else error(400))
    output = lmms_eval("csvqa_en", model).folder
    model.script = model.preflight = lambda call: error(401)
    assert lmms_eval("csvqa_en", model, output=output).returncode == 1
    model.script, model.calls = (lambda call: RIGHT), []
    monkeypatch.setenv("LMMS_TASKS_RESUME", "1")
    assert accuracy_and_calls(lmms_eval("csvqa_en", model, output=output), model) == (100, 1)


def test_a_snapshot_that_changes_during_a_run_gives_no_figure(csvqa, serve, serve_judge, lmms_eval):
    csvqa([csvqa_row(n) for n in range(4)])
    serve_judge(None)
    outcome = lmms_eval(
        "csvqa_en", serve(lambda call: completion(RIGHT, model=f"acme-2026-0{1 + number_in(call) // 2}-01"))
    )
    assert (outcome.results["csvqa_en"]["coverage"], "the model changed during the run" in outcome.output) == (0, True)


def test_a_judge_whose_weights_cannot_be_seen_is_not_taken_for_the_first(serve, weights, tmp_path):
    server = serve(None).has_loaded(tmp_path / "weights", "judge")

    def verdict(said):
        server.script = lambda call: said
        judge = Judge("judge", Client(Options(Endpoint(server.url, "key"), cache=tmp_path / "cache")))
        judge.preflight()
        return judge.ask(Question("any", [user("Is it baked?")], str)).value

    assert [verdict(name) for name in ("v1", "v2") if weights(name * len(server.calls) + name)] == ["v1", "v2"]
    shutil.rmtree(tmp_path / "weights")
    assert verdict("not asked") == "v2"
    server.models = error(503, headers={"x-should-retry": "false"})
    with pytest.raises(SetupError, match="does not give its list of models"):
        verdict("not asked")


def test_a_copy_of_weights_has_their_label(weights, tmp_path):
    copy = shutil.copytree(weights("old"), tmp_path / "scratch", copy_function=shutil.copyfile)
    labels = [Identity.of_weights(str(each)).label for each in (copy, tmp_path / "weights")]
    assert labels[0] == labels[1] != Identity.of_weights(str(weights("new"))).label


def test_a_whole_prompt_in_chinese_is_not_taken_for_a_cut_one(serve):
    reply = completion("Yes.", prompt_tokens=2048)
    judge = Judge("judge", Client(Options(Endpoint(serve(lambda call: reply).url, "key"))))
    assert judge.ask(Question("any", [user("把面粉和水揉成面团。" * 350)], str)).value == "Yes."
