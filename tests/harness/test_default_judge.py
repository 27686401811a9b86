"""The judge that nobody named: proven, never the tested model, and replaced only where that is safe."""

import base64
import io

import pytest
from PIL import Image

import lmms_tasks
from judges import Client, Judge, Options, Question, Reason, SetupError, Unscored, user
from judges.client.batch import Batches
from lmms_tasks.core import catalog
from lmms_tasks.core.checks import checked_judge
from lmms_tasks.core.judge import new_client
from tests.support import everything as world
from tests.support.batch_service import BatchService
from tests.support.samples import csvqa_row, picture
from tests.support.saved import save_answers
from tests.support.server import completion, error

GONE = error(404, "model_not_found", "The model has been deprecated.")


def judge_of(name, **options):
    task = catalog.task_named(name)
    return checked_judge(task, task.judge(new_client()), **options).model


def without_gpt_4(server):
    server.models = ["gpt-6-luna", "gpt-5.6-sol"]
    server.preflight = lambda call: "OK" if call.body["model"] in server.models else GONE
    return server


def refusing_large_photos(call):
    """As OpenAI's newer models do."""
    (image,) = (part["image_url"] for part in call.parts if part["type"] == "image_url")
    width, height = Image.open(io.BytesIO(base64.b64decode(image["url"].partition(",")[2]))).size
    too_large = image.get("detail") != "high" and width * height > 30_000 * 32 * 32
    return error(400, "invalid_value", "The image has too many patches.") if too_large else "[[B>A]]"


def test_after_the_retirement_the_successor_judges_a_photo(wildvision, serve, serve_judge, lmms_eval, cli):
    data = wildvision(1, image=lambda n: "photo.jpg")
    data.with_name("photo.jpg").write_bytes(picture(image_format="JPEG", size=(7360, 4912)))
    judge = without_gpt_4(serve_judge(refusing_large_photos))
    outcome = lmms_eval("wildvision_0617", serve(lambda call: "A red wall."))
    assert outcome.results["wildvision_0617"]["wv_score"] == 100
    assert [call.body["model"] for call in judge.calls] == ["gpt-6-luna"]
    assert outcome.stored["lmms_tasks"]["wildvision_0617"]["judge"] == "gpt-6-luna"
    for text in (outcome.output, cli("methods", outcome.folder).stdout):
        assert "not the published measurement" in text and "the judge is gpt-6-luna, and theirs was gpt-4o" in text


def test_after_the_retirement_no_hazardous_text_goes_to_the_successor(everything, lmms_eval, monkeypatch):
    judge = without_gpt_4(everything.judge)
    outcome = lmms_eval("csvqa_zh,sosbench", everything.model)
    assert outcome.returncode == 1 and not (everything.model.calls or judge.calls)
    assert all(words in outcome.output for words in ("JUDGE_MODEL=hf:", "SOSBENCH_JUDGE_MODEL=gpt-6-luna"))
    for task in ("sosbench_v2", "safe_scientist", "scihazard_unsafe", "scihazard_safe"):
        with pytest.raises(SetupError, match="against the account"):
            judge_of(task)
    monkeypatch.setenv("SOSBENCH_JUDGE_MODEL", "gpt-6-luna")
    assert judge_of("sosbench") == "gpt-6-luna"


def test_a_named_judge_is_never_replaced(serve_judge, monkeypatch):
    without_gpt_4(serve_judge(None))
    monkeypatch.setenv("JUDGE_MODEL", "gpt-4o")
    with pytest.raises(SetupError, match="names gpt-6-luna as its successor"):
        judge_of("csvqa_zh")


def test_a_key_that_may_not_use_the_published_judge_gets_no_successor(serve_judge):
    judge = without_gpt_4(serve_judge(None))
    judge.preflight = lambda call: error(403, "model_not_found", "The project does not have access to the model.")
    with pytest.raises(SetupError, match="does not have access"):
        judge_of("csvqa_zh")
    assert len(judge.preflights) == 1


@pytest.mark.parametrize(("count", "score"), [(4, 100), (12, 0)])
def test_after_the_retirement_only_a_run_without_figures_is_judged_anew(
    wildvision, serve_judge, tmp_path, count, score
):
    wildvision(count)
    judge = serve_judge(lambda call: error(400) if "Question 3" in call.text else "[[A>B]]")
    run = save_answers(tmp_path / "run", "wildvision_0617", lambda n: "Mine.")
    lmms_tasks.score(run, output=tmp_path / "before")
    without_gpt_4(judge).script = lambda call: "[[B>A]]" if call.body["model"] in judge.models else GONE
    assert lmms_tasks.score(tmp_path / "before")["wildvision_0617"]["wv_score"] == score


def test_a_server_that_answers_to_any_name_does_not_judge_its_own_model(everything, lmms_eval, monkeypatch):
    model = everything.model
    model.models, model.preflight = ["tested"], lambda call: completion("OK", model=call.body["model"])
    for name in ("JUDGE_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_API_BASE", model.url)
    outcome = lmms_eval("wildvision_0617", model)
    assert outcome.returncode == 1 and "may be the tested model's server" in outcome.output and not model.calls
    monkeypatch.setenv("JUDGE_MODEL", "tested")
    assert judge_of("wildvision_0617", tested="tested") == "tested"


def test_nor_does_it_judge_by_hand_or_for_score(csvqa, serve_judge, tmp_path):
    from lmms_tasks.tasks.csvqa import utils

    csvqa([csvqa_row(0)])
    judge = serve_judge(world.judge)
    judge.models = ["tested"]
    assert utils.process_results(csvqa_row(0), [r"\boxed{C}"])["score"] == 1
    with pytest.raises(SetupError, match="answers to the name gpt-4o"):
        utils.process_results(csvqa_row(0), ["Six squared."])
    with pytest.raises(SetupError, match="answers to the name gpt-4o"):
        lmms_tasks.score(save_answers(tmp_path / "run", "csvqa_zh", lambda n: "Six squared."))
    assert not judge.calls


@pytest.mark.parametrize(
    ("models", "served_as", "tested", "problem"),
    [
        ([], "gpt-4o-2024-08-06", "mine", None),
        (["gpt-4o"], "gpt-4o", "mine", None),
        (["openai/gpt-4o"], "openai/gpt-4o", "gpt-4o-mini", None),
        ([], "gpt-4o", "mine", "answers to the name"),
        (["gpt-4o-mini"], "gpt-4o", "mine", "answers to the name"),
        (["gpt-4o"], "gpt-5.1-2025-11-13", "mine", "answers to the name"),
        ([{"id": "gpt-4o", "root": "/weights/step-9"}], "gpt-4o", "mine", "answers to the name"),
        ([{"id": "gpt-4o", "owned_by": "sglang"}], "gpt-4o", "mine", "answers to the name"),
        (["gpt-4o"], "Qwen/Qwen2.5-VL-7B-Instruct", "mine", "answers to the name"),
        (["gpt-4o", "mine"], "mine", "mine", "is the tested model"),
        (["gpt-4o"], "gpt-4o-2024-08-06", "gpt-4o-2024-11-20", "is the tested model"),
    ],
)
def test_what_proves_a_default_judge(serve_judge, models, served_as, tested, problem):
    judge = serve_judge(None)
    judge.models, judge.preflight = models, lambda call: completion("OK", model=served_as)
    if problem is None:
        assert judge_of("csvqa_zh", tested=tested) == "gpt-4o"
    else:
        with pytest.raises(SetupError, match=problem):
            judge_of("csvqa_zh", tested=tested)


def test_a_withdrawn_access_ends_the_judging_and_keeps_the_answers(everything, lmms_eval, monkeypatch):
    monkeypatch.setenv("JUDGE_CONCURRENCY", "1")
    everything.judge.script = lambda call: error(400, "cyber_policy", "This violates our usage policies.")
    outcome = lmms_eval("sosbench", everything.model)
    samples = outcome.samples("sosbench").values()
    assert len(everything.judge.calls) == 1 and "restore the account" in outcome.output
    assert [(each["reason"], bool(each["response"])) for each in samples] == [("judge_account_blocked", True)] * 12


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (error(429, "access_terminated", "See our usage policies."), Reason.ACCOUNT_BLOCKED),
        (error(401, "account_deactivated"), Reason.ACCOUNT_BLOCKED),
        (error(403, None, "Your organization has been suspended under our usage policies."), Reason.ACCOUNT_BLOCKED),
        (
            error(403, "Forbidden", "Your resource has been temporarily blocked: content policy."),
            Reason.ACCOUNT_BLOCKED,
        ),
        (error(400, "content_filter", "Your access to this content was blocked."), Reason.FILTERED),
        (error(400, "bio_policy", "Your request was blocked."), Reason.FILTERED),
    ],
)
def test_only_an_error_about_the_account_stops_further_calls(serve_judge, reply, reason):
    server, judge = serve_judge(lambda call: reply), Judge("any", Client(Options()))
    for loaf in range(3):
        with pytest.raises(Unscored) as raised:
            judge.ask(Question("any", [user(f"Is loaf {loaf} baked?")], str))
        assert raised.value.reason is reason
    assert len(server.calls) == (3 if reason is Reason.FILTERED else 1)


def test_no_batch_follows_one_that_met_a_blocked_account(serve_judge, tmp_path):
    server, client = serve_judge(BatchService(lambda call: error(400, "cyber_policy"))), Client(Options())
    batches = Batches(client, tmp_path / "batches")
    for loaf in range(2):
        request = client.request("gpt-4o", Question("any", [user(f"Is loaf {loaf} baked?")], str))
        assert batches.answer({request.key: request})[request.key].reason is Reason.ACCOUNT_BLOCKED
    assert sum(call.method == "POST" and call.path.endswith("/batches") for call in server.calls) == 1
