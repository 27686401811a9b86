"""The client, through the real SDK, against a scripted server."""

import itertools
import logging
import stat
import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from judges import Client, Endpoint, Judge, Options, Price, Question, Reason, SetupError, Unscored, user
from judges.client import gate
from judges.client.backends.errors import retry_after
from judges.client.threads import map_concurrently
from tests.support.samples import picture
from tests.support.server import DROP, FILTERED, QUOTA_SPENT, Reply, completion, error


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(gate, "FIRST_WAIT", 0.002)


@pytest.fixture
def judge_at(tmp_path):
    def make(server, model="gpt-4o", **options):
        options = {"endpoint": Endpoint(server.url, "secret-key"), "cache": tmp_path / "cache", "retries": 2, **options}
        return Judge(model, Client(Options(**options)))

    return make


def question(text="Ripe?", image=None, **options):
    return Question("ripe", [user(text, image)], {"yes": True, "no": False}.get, **options)


def outcome(judge, text="Ripe?"):
    try:
        return judge.ask(question(text)).value
    except Unscored as failure:
        return failure.reason


def in_turn(*replies):
    replies = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda call: next(replies)


def test_a_verdict_has_its_text_and_the_model_that_gave_it(serve, judge_at):
    server = serve(lambda call: completion("<think>no</think> yes", model="gpt-4o-2024-08-06"))
    judge = replace(judge_at(server), trace=[])
    verdict = judge.ask(question(image=picture()))
    assert (verdict.value, verdict.text, verdict.model) == (True, "<think>no</think> yes", "gpt-4o-2024-08-06")
    assert [(each.name, each.text, len(each.prompt_hash)) for each in judge.trace] == [("ripe", verdict.text, 64)]
    (call,) = server.calls
    assert (call.body["temperature"], call.body["max_tokens"]) == (0, 4096)
    assert call.images[0].startswith("data:image/png;base64,iVBOR")


@pytest.mark.parametrize(
    ("reply", "reason", "calls"),
    [
        (error(400, "context_length_exceeded"), Reason.REJECTED, 1),
        (FILTERED, Reason.FILTERED, 1),
        (error(400, "bio_policy"), Reason.FILTERED, 1),
        (error(400, innererror={"code": "ResponsibleAIPolicyViolation"}), Reason.FILTERED, 1),
        (completion("ye", "content_filter"), Reason.FILTERED, 1),
        (completion(None, refusal="I will not."), Reason.REFUSED, 1),
        (completion(None), Reason.UNREADABLE, 2),
        (completion(None, reasoning_content="yes", reasoning="yes"), Reason.UNREADABLE, 2),
        (completion("<think>yes", "length"), Reason.UNREADABLE, 2),
        ("perhaps", Reason.UNREADABLE, 2),
        (error(500), Reason.UNAVAILABLE, 3),
        (error(408), Reason.UNAVAILABLE, 3),
        (error(500, headers={"x-should-retry": "false"}), Reason.UNAVAILABLE, 1),
        (DROP, Reason.UNAVAILABLE, 3),
        (Reply(b"<html>proxy</html>"), Reason.UNAVAILABLE, 3),
        (Reply({"choices": []}), Reason.UNAVAILABLE, 3),
        (error(429, "rate_limit_exceeded"), Reason.RATE_LIMITED, 7),
        (error(429, headers={"retry-after": "3600"}), Reason.RATE_LIMITED, 1),
        (QUOTA_SPENT, Reason.QUOTA, 1),
        (error(429, "project_spend_limit_exceeded"), Reason.QUOTA, 1),
        (error(401), Reason.UNAUTHORIZED, 1),
        (error(404, "model_not_found"), Reason.NO_SUCH_MODEL, 1),
    ],
)
def test_a_failure_has_a_reason_costs_bounded_calls_and_is_not_stored(serve, judge_at, reply, reason, calls):
    server = serve(lambda call: reply)
    assert outcome(judge_at(server)) is reason
    assert len(server.calls) == calls
    server.script = lambda call: "no"
    assert outcome(judge_at(server)) is False


def test_a_stalled_server_times_out(serve, judge_at):
    assert outcome(judge_at(serve(lambda call: "yes", delay=2), timeout=0.05)) is Reason.UNAVAILABLE


def test_retry_after_is_waited_for(serve, judge_at):
    server = serve(in_turn(error(429, headers={"retry-after-ms": "300", "retry-after": "100"}), "yes"))
    assert outcome(judge_at(server)) is True
    assert server.calls[1].arrived - server.calls[0].answered >= 0.3


def test_the_forms_of_retry_after():
    assert retry_after({"retry-after": "1.5"}) == 1.5
    assert retry_after({"retry-after": formatdate(time.time() + 60, usegmt=True)}) == pytest.approx(60, abs=5)
    assert [retry_after({"retry-after": value}) for value in ("soon", "nan", "-1")] == [None, None, 0]


def test_the_follow_up_carries_the_first_reply(serve, judge_at):
    server = serve(in_turn("Hard to say.", "yes"))
    assert judge_at(server).ask(question()).text == "Hard to say.\nyes"
    assert [message["role"] for message in server.calls[1].messages] == ["user", "assistant", "user"]
    assert outcome(judge_at(server)) is True
    assert len(server.calls) == 2


def test_a_reply_that_thought_its_room_away_gets_more(serve, judge_at):
    server = serve(in_turn(completion(None, "length"), "yes"))
    assert judge_at(server).ask(question(max_tokens=50)).value is True
    assert [call.body["max_tokens"] for call in server.calls] == [50, 200]


@pytest.mark.parametrize(
    ("model", "reasons"),
    [
        ("o3", True),
        ("gpt-5-mini", True),
        ("gpt-6-luna", True),
        ("gpt-4.1", False),
        ("gpt-35-turbo", False),
        ("olmo3", False),
    ],
)
def test_reasoning_models_get_their_own_parameters(serve, judge_at, model, reasons):
    server = serve(lambda call: "yes")
    outcome(judge_at(server, model))
    expected = {"max_completion_tokens"} if reasons else {"max_tokens", "temperature"}
    assert server.calls[0].body.keys() - {"model", "messages"} == expected


def test_a_reasoning_model_under_another_name_is_found_out_once(serve, judge_at):
    refusal = error(400, "unsupported_parameter", param="max_tokens")
    server = serve(lambda call: refusal if "max_tokens" in call.body else "yes")
    judge = judge_at(server, "our-deployment")
    assert [outcome(judge, text) for text in "ab"] == [True, True]
    assert len(server.calls) == 3


def test_64_calls_are_in_flight_and_no_more(serve, judge_at):
    together = threading.Barrier(64, timeout=60)
    server = serve(lambda call: (together.wait(), "yes")[1])
    judge = judge_at(server)
    assert map_concurrently(lambda n: outcome(judge, str(n)), range(128), workers=128) == [True] * 128
    assert server.most_in_flight == 64


def test_concurrency_shrinks_in_a_storm_of_429s_and_recovers(serve, judge_at):
    server = serve(lambda call: error(429) if server.in_flight > 3 else "yes", delay=0.02)
    judge = judge_at(server, concurrency=16, retries=5)
    assert map_concurrently(lambda n: outcome(judge, str(n)), range(60), workers=60) == [True] * 60
    assert len(server.calls) < 130
    server.script, server.most_in_flight, server.delay = lambda call: "yes", 0, 0.1
    map_concurrently(lambda n: outcome(judge, f"later {n}"), range(100), workers=100)
    assert 12 <= server.most_in_flight <= 16


@pytest.mark.parametrize(("reply", "most_calls"), [(QUOTA_SPENT, 1), (DROP, gate.PATIENCE * 3)])
def test_a_spent_or_dead_judge_stops_the_calls_but_not_the_cache(serve, judge_at, reply, most_calls):
    server = serve(in_turn("yes", reply))
    judge = judge_at(server)
    assert outcome(judge, "known") is True
    assert all(isinstance(outcome(judge, str(n)), Reason) for n in range(30))
    assert len(server.calls) == 1 + most_calls
    assert outcome(judge, "known") is True


def test_a_few_samples_that_always_fail_do_not_stop_the_others(serve, judge_at):
    judge = judge_at(serve(lambda call: error(500) if int(call.text) % 2 else "yes"))
    assert [outcome(judge, str(n)) for n in range(40)] == [True, Reason.UNAVAILABLE] * 20


def test_the_budget_holds_with_many_calls_at_once(serve, judge_at):
    server = serve(lambda call: completion("yes", prompt_tokens=10), delay=0.05)
    judge = judge_at(server, budget=95, price=Price(1e6, 0))  # A dollar a token.
    results = map_concurrently(lambda n: outcome(judge, f"Is {n}"), range(40), workers=40)
    assert set(results) == {True, Reason.BUDGET}
    assert 7 <= len(server.calls) <= 9


def test_the_cache_is_keyed_by_all_that_determines_a_reply(serve, judge_at):
    server, other = serve(lambda call: "yes"), serve(lambda call: "yes")
    askings = [
        lambda: judge_at(server).ask(question()),
        lambda: judge_at(other).ask(question()),
        lambda: judge_at(server, "gpt-4.1").ask(question()),
        lambda: judge_at(server, extra_body={"seed": 1}).ask(question()),
        lambda: judge_at(server).ask(question("Sweet?")),
        lambda: judge_at(server).ask(question(temperature=1)),
        lambda: judge_at(server).ask(question(max_tokens=9)),
        lambda: judge_at(server).ask(question(image=picture("red"))),
        lambda: judge_at(server).ask(question(image=picture("blue"))),
    ]
    for ask in askings * 2:
        ask()
    assert len(server.calls) + len(other.calls) == len(askings)


def test_equal_questions_at_once_share_a_call(serve, judge_at):
    server = serve(lambda call: "yes", delay=0.2)
    judge = judge_at(server)
    assert map_concurrently(lambda _: outcome(judge), range(10), workers=10) == [True] * 10
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:20], lambda b: b"", lambda b: b"[]", lambda b: b"\0" * 99, lambda b: b.replace(b"yes", b"no")],
)
def test_a_damaged_entry_is_asked_again(serve, judge_at, tmp_path, damage):
    server = serve(lambda call: "yes")
    outcome(judge_at(server))
    (entry,) = (tmp_path / "cache").rglob("*.json")
    assert stat.S_IMODE(entry.stat().st_mode) == 0o600
    assert b"secret-key" not in entry.read_bytes()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [outcome(judge_at(server)) for _ in range(2)] == [True, True]
    assert len(server.calls) == 2


def test_a_cache_that_cannot_be_written_costs_no_verdict(serve, judge_at, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    server = serve(lambda call: "yes")
    judge = judge_at(server)
    assert [outcome(judge), outcome(judge)] == [True, True]
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(401, message="Bad key secret-key"), "Bad key <key>.*Set `key`"),
        (QUOTA_SPENT, "Add credit"),
        (error(404), "Set THE_JUDGE.*Replacing a retired judge"),
        (error(400, message="No images"), "`send_images`"),
        (DROP, "server is up"),
    ],
)
def test_preflight_names_cause_and_cure(serve, judge_at, caplog, monkeypatch, reply, words):
    monkeypatch.setattr(logging.getLogger("judges"), "propagate", True)
    server = serve(None)
    server.preflight = lambda call: reply
    with pytest.raises(SetupError, match=f"gpt-4o at {server.url} .*{words}"):
        judge_at(server, names={"model": "THE_JUDGE"}).preflight(images=True)
    assert "No further calls" not in caplog.text


@pytest.mark.parametrize(("model", "day"), [("gpt-4o-2024-08-06", "2027-01-14"), ("newer", "2031-05-01")])
def test_preflight_tells_of_a_shutdown(serve, judge_at, caplog, monkeypatch, model, day):
    caplog.set_level(logging.INFO, "judges")
    monkeypatch.setattr(logging.getLogger("judges"), "propagate", True)
    server = serve(None)
    if model == "newer":
        server.model_card = Reply({"id": model, "shutdown_date": day})
    judge = judge_at(server, model)
    judge.preflight()
    judge.preflight()
    assert day in caplog.text
    assert len(server.preflights) == 1


def test_the_openai_key_never_goes_to_another_judge(serve, monkeypatch):
    server = serve(lambda call: "yes")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    monkeypatch.setenv("JUDGE_BASE_URL", server.url)
    assert outcome(Judge("any")) is True
    assert "sk-for-openai" not in str(server.calls[0].headers)


@pytest.mark.parametrize("name", ["OPENAI_BASE_URL", "OPENAI_API_BASE", "OPENAI_API_URL"])
@pytest.mark.parametrize(
    "url", ["http://judge.test/v1", "http://judge.test/v1/", "http://judge.test/v1/chat/completions"]
)
def test_every_spelling_of_the_address(name, url):
    assert Endpoint.from_environment({name: url, "OPENAI_API_KEY": " k\n"}) == Endpoint("http://judge.test/v1", "k")


def test_an_address_is_shown_without_its_password_and_a_bad_one_refused():
    assert (
        Endpoint.from_environment({"JUDGE_BASE_URL": "http://me:word@judge.test/v1"}).address == "http://judge.test/v1"
    )
    with pytest.raises(SetupError, match="not a URL"):
        Endpoint.from_environment({"JUDGE_BASE_URL": "localhost:8000"})


@pytest.mark.parametrize(
    ("names", "header", "value"),
    [
        (("AZURE_OPENAI_ENDPOINT", "OPENAI_API_VERSION", "AZURE_OPENAI_API_KEY"), "api-key", "azure-secret"),
        (
            ("AZURE_OPENAI_ENDPOINT", "OPENAI_API_VERSION", "AZURE_OPENAI_AD_TOKEN"),
            "authorization",
            "Bearer azure-secret",
        ),
        (("AZURE_ENDPOINT", "API_VERSION", "AZURE_API_KEY"), "api-key", "azure-secret"),
    ],
)
def test_azure(serve, judge_at, names, header, value):
    server = serve(lambda call: "yes")
    endpoint = Endpoint.from_environment(dict(zip(names, (server.root, "2025-01-01", "azure-secret"), strict=True)))
    assert outcome(judge_at(server, "mine", endpoint=endpoint)) is True
    (call,) = server.calls
    assert call.path == "/openai/deployments/mine/chat/completions?api-version=2025-01-01"
    assert call.headers[header] == value


def test_azures_v1_address_takes_no_version_and_has_azures_dates(serve, judge_at, caplog):
    caplog.set_level(logging.INFO, "judges")
    server = serve(lambda call: "yes")
    settings = {"AZURE_OPENAI_ENDPOINT": f"{server.root}/openai/v1/", "AZURE_OPENAI_API_KEY": "azure-secret"}
    endpoint = Endpoint.from_environment(settings | {"OPENAI_API_VERSION": "2025-01-01"})
    assert outcome(judge_at(server, "mine", endpoint=endpoint)) is True
    assert [call.path for call in server.calls] == ["/openai/v1/chat/completions"]
    for model, day in (("gpt-4o-mini", "2027-04-14"), ("gpt-5", "2027-02-09")):
        judge_at(server, model, endpoint=endpoint).preflight()
        assert day in caplog.text


@pytest.mark.parametrize("seconds", [0, 0.05])
def test_no_work_is_begun_after_an_exception(seconds):
    begun = []

    def work(item):
        begun.append(item)
        time.sleep(seconds)
        return 1 / (item - 2)

    with pytest.raises(ZeroDivisionError):
        map_concurrently(work, range(1000), workers=1)
    time.sleep(0.05)
    assert begun == [0, 1, 2]
