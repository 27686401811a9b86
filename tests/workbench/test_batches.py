import json
from collections import Counter

import pytest

from judges.client import batch
from tests.support.batch_service import EXPIRED, BatchService
from tests.support.samples import number_in, write_jsonl
from tests.support.saved import save_answers
from tests.support.server import DROP, FILTERED, completion, error

TASK = "wildvision_0617"


@pytest.fixture
def run(wildvision, tmp_path):
    wildvision(20)
    return save_answers(tmp_path / "run", TASK, lambda n: "Mine.")


def verdict(call):
    return "[[B>A]]" if number_in(call) % 4 else "[[A>B]]"


def test_shuffled_failed_and_expired_lines(run, cli, serve_judge, monkeypatch, tmp_path):
    monkeypatch.setattr(batch, "MOST_REQUESTS", 8)
    seen = Counter()

    def troubled(call):
        number = number_in(call)
        seen[number] += 1
        always, at_first = {1: FILTERED, 2: EXPIRED}, {3: EXPIRED, 4: error(500), 5: "Let me think."}
        return always.get(number) or (seen[number] == 1 and at_first.get(number)) or verdict(call)

    service = BatchService(troubled)
    serve_judge(service)
    figures = cli.json("score", run, "--batch", "--output", "scored")[TASK]
    assert (figures["better"], figures["worse"], figures["coverage"]) == (13, 5, 0.9)
    assert seen == dict.fromkeys(range(20), 1) | {2: batch.SUBMISSIONS, 3: 2, 4: 2, 5: 2}
    assert [len(service.files[each["input_file_id"]].splitlines()) for each in service.batches.values()] == [
        8,
        8,
        4,
        3,
        1,
        1,
    ]
    assert not list((tmp_path / "home/batches").rglob("*.json"))


def test_what_a_batch_paid_for_is_in_the_cache(run, cli, serve_judge):
    judge = serve_judge(BatchService(verdict))
    batched = cli.json("score", run, "--batch")
    judge.calls.clear()
    assert cli.json("score", run) == cli.json("score", run, "--batch") == batched
    assert judge.calls == []


def test_files_are_split_by_size(run, cli, serve_judge, monkeypatch):
    monkeypatch.setattr(batch, "MOST_BYTES", 12_000)
    service = BatchService(verdict)
    serve_judge(service)
    assert cli.json("score", run, "--batch")[TASK]["wv_score"] == 75
    assert all(len(service.files[each["input_file_id"]]) <= 12_000 for each in service.batches.values())


@pytest.mark.parametrize("lost_from", ["POST /v1/batches", "GET /v1/batches/batch0", "GET /v1/files/file1/content"])
def test_an_interrupted_batch_is_resumed_not_paid_again(run, cli, serve_judge, lost_from):
    service, down = BatchService(verdict), []

    def failing(call):
        reply = DROP if down else service(call)
        if f"{call.method} {call.path}" == lost_from:
            down.append(True)
        return DROP if down else reply

    judge = serve_judge(failing)
    assert "The same command resumes" in cli("score", run, "--batch", fails=True).stderr
    judge.script = service
    assert cli.json("score", run, "--batch")[TASK]["wv_score"] == 75
    assert len(service.lines) == 20


def test_the_budget_bounds_a_batch(run, cli, serve_judge, monkeypatch):
    monkeypatch.setenv("JUDGE_BUDGET", "0.02")
    service = BatchService(verdict)
    serve_judge(service)
    assert "budget_spent" in cli("score", run, "--batch", fails=True).stderr
    assert 4 <= len(service.lines) <= 8


def test_request_files_for_vllm_stage_after_stage(run, cli, tmp_path):
    service = BatchService(lambda call: "Hm." if number_in(call) < 3 and len(call.messages) == 2 else verdict(call))
    options, counts = ["--judge", "Qwen/any"], []
    for stage in range(3):
        file = tmp_path / f"requests{stage}.jsonl"
        figures = cli.json("score", run, *options, "--batch-requests", file)[TASK]
        requests = file.read_bytes()
        assert "nothing is ever overwritten" in cli("score", run, "--batch-requests", file, fails=True).stderr
        assert file.read_bytes() == requests
        counts.append(len(requests.splitlines()))
        if requests:
            assert json.loads(requests.splitlines()[0]).keys() == {"custom_id", "method", "url", "body"}
            options += ["--batch-results", write_jsonl(tmp_path / f"results{stage}.jsonl", service.results(requests))]
    assert (counts, figures["wv_score"], figures["coverage"]) == ([20, 3, 0], 75, 1)


def test_a_results_file_is_not_mixed_with_another_judge_of_its_name(run, cli, serve_judge, tmp_path):
    serve_judge(lambda call: "[[A=B]]").has_loaded("acme/critic-8b", "judge")

    def figure(folder, *how):
        return cli.json("score", run, "--judge", "judge", "--output", folder, *how)[TASK]["wv_score"]

    assert figure("live") == 50
    figure("asking", "--batch-requests", "requests.jsonl")
    requests = (tmp_path / "requests.jsonl").read_bytes()
    for name, said, expected in (("kind", "[[B>A]]", 100), ("harsh", "[[A>B]]", 0)):
        results = BatchService(lambda call, said=said: said).results(requests)
        assert figure(name, "--batch-results", write_jsonl(tmp_path / f"{name}.jsonl", results)) == expected
    assert figure("live-again") == 50


def test_the_cache_does_not_stand_in_for_a_results_file_of_another_snapshot(run, cli, tmp_path):
    cli("score", run, "--output", "asking", "--batch-requests", "requests.jsonl")
    requests = (tmp_path / "requests.jsonl").read_bytes()
    files = [("gpt-4o-2024-08-06", "[[B>A]]", 100), ("gpt-4o-2024-11-20", "[[A>B]]", 0), ("acme/critic", "[[A=B]]", 50)]
    for number, (name, said, expected) in enumerate(files):
        service = BatchService(lambda call, said=said, name=name: completion(said, model=name))
        results = write_jsonl(tmp_path / f"{number}.jsonl", service.results(requests))
        assert cli.json("score", run, "--output", number, "--batch-results", results)[TASK]["wv_score"] == expected


@pytest.mark.parametrize("refuses_at_once", [False, True], ids=["OpenAI", "Azure"])
def test_a_full_queue_gets_smaller_files_one_after_another(run, cli, serve_judge, refuses_at_once):
    service = BatchService(verdict, most_queued=3)

    def script(call):
        reply = service(call)
        created = (call.method, call.path) == ("POST", "/v1/batches")
        return error(400, "token_limit_exceeded") if refuses_at_once and created and "errors" in reply.body else reply

    serve_judge(script)
    figures = cli.json("score", run, "--batch")[TASK]
    assert (figures["wv_score"], figures["coverage"], len(service.lines)) == (75, 1, 20)
