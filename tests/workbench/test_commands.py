"""`score`, `estimate`, `doctor`, `fetch` and `list`."""

import hashlib
import json

import pytest

from lmms_tasks.core import vocabulary as vocabulary_module
from tests.support.samples import csvqa_row, number_in, read_jsonl, write_jsonl
from tests.support.saved import save_answers
from tests.support.server import Reply, completion, error

TASK = "wildvision_0617"


def test_score_changes_nothing_and_finds_the_data_again(cli, wildvision, serve_judge, tmp_path, monkeypatch):
    wildvision(4)
    run = save_answers(tmp_path / "run", TASK, lambda n: "Mine.")
    before = {file: file.read_bytes() for file in run.iterdir()}
    monkeypatch.delenv("WILDVISION_DATA")
    judge = serve_judge(lambda call: "[[B>A]]" if call.body["model"] == "gpt-4o" else "[[A>B]]")
    assert json.loads(cli("score", run).stdout)[TASK]["wv_score"] == 100
    assert cli.json("score", run, "--judge", "strict")[TASK]["wv_score"] == 0
    assert all(call.images for call in judge.calls)
    assert {file: file.read_bytes() for file in before} == before
    assert len(list(run.glob("scorings/*/figures.json"))) == 2
    assert "nothing is ever overwritten" in cli("score", run, "--output", run, fails=True).stderr


def test_score_says_what_is_wrong(cli, wildvision, tmp_path):
    wildvision(2)
    assert "does not exist" in cli("score", "nowhere", fails=True).stderr
    assert "holds no sample log" in cli("score", tmp_path / "wildvision", fails=True).stderr
    for model in "ab":
        save_answers(tmp_path / "runs" / model, TASK, lambda n: "Mine.", model)
    assert "no answers of c, but of a, b" in cli("score", "runs", "--model", "c", fails=True).stderr
    assert "cannot be used (judge_unavailable" in cli("score", "runs", "--model", "a", fails=True).stderr
    (log,) = (tmp_path / "runs/a").glob("*.jsonl")
    write_jsonl(log, [{**line, "lmms_tasks": {**line["lmms_tasks"], "version": 99}} for line in read_jsonl(log)])
    assert "line 1: a later release wrote this log" in cli("score", log, fails=True).stderr


def test_the_newest_log_counts_and_a_renamed_one_is_read(cli, csvqa, tmp_path):
    csvqa([csvqa_row(0)])
    for answer in "AC":
        save_answers(tmp_path / "run", "csvqa_en", lambda n, answer=answer: answer)
    assert cli.json("score", "run")["csvqa_en"]["accuracy"] == 100
    min((tmp_path / "run").glob("*.jsonl")).rename(tmp_path / "old.jsonl")
    assert cli.json("score", "old.jsonl")["csvqa_en"]["accuracy"] == 0


def test_an_estimate_is_within_a_tenth_of_what_real_texts_then_use(
    cli, shared, serve_judge, wildvision, tmp_path, vocabulary, monkeypatch
):
    answers = shared("data/wildvision-texts/model_answers")
    baseline, mine = (
        sorted(read_jsonl(answers / f"{name}.jsonl"), key=lambda row: row["question_id"])
        for name in ("claude-3-sonnet-20240229", "aria")
    )
    columns = {
        "instruction": lambda n: baseline[n]["instruction"],
        "claude-3-sonnet-20240229": lambda n: baseline[n]["output"],
    }
    wildvision(120, **columns)
    run = save_answers(tmp_path / "run", TASK, lambda n: mine[n]["output"])
    used = []

    def counted(call):
        used.append(vocabulary_module.count_tokens(call.text) + 11 + 255 * len(call.images))  # One tile an image.
        return completion("[[B>A]]", prompt_tokens=used[-1])

    judge = serve_judge(counted)
    ahead, saved = cli.json("estimate", "--tasks", TASK)[TASK], cli.json("estimate", run)[TASK]
    assert judge.calls == judge.preflights == []
    assert cli.json("estimate", run, "--batch")[TASK]["cost_usd"] == pytest.approx(saved["cost_usd"] / 2, rel=1e-4)
    assert saved["cost_usd"] == pytest.approx((saved["input_tokens"] * 2.5 + saved["output_tokens"] * 10) / 1e6)
    unknown = cli.json("estimate", run, "--judge", "unheard-of")[TASK]
    assert (unknown["cost_usd"], unknown["calls"]) == (None, saved["calls"])
    assert "unknown" in cli("estimate", run, "--judge", "unheard-of").stdout

    cli("score", run)
    print(ahead, saved, len(used), sum(used))
    assert saved["calls"] == len(used)
    for estimate in (ahead, saved):
        assert (estimate["calls"], estimate["input_tokens"]) == pytest.approx((len(used), sum(used)), rel=0.1)
    assert cli.json("estimate", run)[TASK]["calls"] == 0
    monkeypatch.setenv("JUDGE_PRICE", "1000000,0")
    priced = cli.json("estimate", run, "--judge", "unheard-of")[TASK]
    assert priced["cost_usd"] == priced["input_tokens"]


def test_a_budget_stops_the_calls_not_the_run(lmms_eval, serve, serve_judge, wildvision, monkeypatch):
    wildvision(20)
    monkeypatch.setenv("JUDGE_BUDGET", "0.03")
    judge = serve_judge(lambda call: completion("[[B>A]]", prompt_tokens=2400))
    outcome = lmms_eval(TASK, serve(lambda call: f"Mine {number_in(call)}."))
    assert 3 <= len(judge.calls) <= 5
    assert outcome.results[TASK]["coverage"] == len(judge.calls) / 20
    assert "raise JUDGE_BUDGET" in outcome.output


def test_doctor_names_each_cure(cli, csvqa, serve_judge, monkeypatch):
    def checks(*tasks, fails=False):
        return {row["check"]: (row["status"], row["detail"]) for row in cli.json("doctor", *tasks, fails=fails)}

    csvqa([csvqa_row(0)])
    judge = serve_judge(None)
    found = checks()
    assert found["CSVQA scoring"] == ("ok", f"gpt-4o at {judge.url}")
    assert found["install"][0] == found["CSVQA data"][0] == "ok"
    assert found["WildVision-Bench data"][0] == "absent"
    assert "WILDVISION_DATA" in checks(TASK, fails=True)[f"{TASK} data"][1]
    judge.preflight = lambda call: error(401)
    assert "JUDGE_API_KEY" in checks("csvqa", fails=True)["CSVQA scoring"][1]
    monkeypatch.setenv("JUDGE_BUDGET", "plenty")
    assert "must be a number" in checks(fails=True)["settings"][1]
    assert "Did you mean csvqa_zh?" in cli("fetch", "csvqa_z", fails=True).stderr


def test_fetch_gets_the_vocabulary_and_checks_it(cli, wildvision, serve, monkeypatch, tmp_path):
    data = wildvision()
    server = serve(lambda call: Reply(b"a vocabulary"))
    monkeypatch.setattr(vocabulary_module, "URL", f"{server.root}/vocabulary")
    assert "never fetched" in cli("fetch", TASK, fails=True).stderr
    monkeypatch.setenv("LMMS_TASKS_OFFLINE", "0")
    assert "damaged" in cli("fetch", TASK, fails=True).stderr
    monkeypatch.setattr(vocabulary_module, "SHA256", hashlib.sha256(b"a vocabulary").hexdigest())
    fetched = tmp_path / "home/vocabulary" / "cl100k_base.tiktoken"
    assert cli.json("fetch", TASK) == cli.json("fetch", TASK) == {TASK: [str(data), str(fetched)]}
    assert len(server.calls) == 2


def test_list_shows_data_and_settings_but_no_key(cli, csvqa, monkeypatch):
    data = csvqa([csvqa_row(0)])
    monkeypatch.setenv("JUDGE_API_KEY", "sk-secret")
    listed = cli.json("list")
    status = {row["task"]: row.get("data") for row in listed["tasks"]}
    assert (status["csvqa_zh"], status[TASK]) == (str(data), "not here yet")
    assert {"setting": "JUDGE_CONCURRENCY", "default": "64"}.items() <= listed["settings"][3].items()
    assert "sk-secret" not in cli("list").stdout + json.dumps(listed)


@pytest.mark.parametrize("command", ["score", "estimate"])
def test_a_bad_setting_is_named_and_is_no_samples_fault(command, cli, wildvision, serve_judge, tmp_path, monkeypatch):
    wildvision(2)
    judge, saved = serve_judge(lambda call: "[[B>A]]"), save_answers(tmp_path / "saved", TASK, lambda n: "Mine.")
    monkeypatch.setenv("WILDVISION_SWAP", "perhaps")
    result = cli(command, saved, fails=True)
    assert ("WILDVISION_SWAP" in result.stderr, result.stdout, judge.calls) == (True, "", [])


def test_a_run_keeps_its_judge_and_only_that_judge_finishes_it(cli, wildvision, serve_judge, tmp_path, monkeypatch):
    wildvision(20, question_category=lambda n: "Rare" if n < 2 else "Usual")
    judge = serve_judge(lambda call: "[[B>A]]" if number_in(call) else error(400))
    first = cli("score", save_answers(tmp_path / "saved", TASK, lambda n: "Mine."), "--judge", "kind", "--output", "a")
    assert "lmms-tasks score " + str(tmp_path / "saved") + " --judge kind" in first.stderr
    assert "rest on too few samples: Rare (1 of 2)" in first.stderr

    judge.script = lambda call: "[[B>A]]" if call.body["model"] == "kind" else "[[A>B]]"
    assert cli.json("score", "a", "--judge", "harsh")[TASK]["wv_score"] == 0
    assert [(row["wv_score"], row["coverage"]) for row in cli.json("leaderboard", "a")] == [(100, 0.95)]
    assert cli.json("agreement", "a", next(tmp_path.glob("a/scorings/*")))[TASK]["agreement"] == 0
    judge.calls.clear()
    assert (cli.json("score", "a")[TASK]["wv_score"], len(judge.calls)) == (100, 1)
    assert cli.json("leaderboard", "a")[0]["coverage"] == 1
    assert "both come to" in cli("agreement", "a", "a", fails=True).stderr

    monkeypatch.setenv("JUDGE_SEND_IMAGES", "0")
    cli("score", "a", "--output", "blind")
    assert "kind and kind (no images)" in cli.json("compare", "a", "blind")[TASK]["warnings"][0]
    ranked = cli("leaderboard", "a", "blind")
    assert ranked.stderr.count("judges differ") == ranked.stdout.count(" judge") == 1
    assert "would go into one file" in cli("export", "x/y=a", "x_y=blind", "--output", "official", fails=True).stderr
