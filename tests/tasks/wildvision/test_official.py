"""The official files, the published table, and the built-in task's logs."""

import csv
import io
import json
import random
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmms_tasks
from judges import SetupError
from lmms_tasks.core.records import Record, Sample
from lmms_tasks.tasks.wildvision import utils
from tests.support.built_in_wildvision import use_built_in_task
from tests.support.samples import number_in, read_jsonl, wildvision_data, write_jsonl
from tests.support.saved import samples_of, save_answers

COLUMNS = {"wv_score": "score", "win_rate": "win_rate_percent"} | {
    name: name for name in ("reward", "much_better", "better", "tie", "worse", "much_worse", "avg_tokens")
}


@pytest.fixture
def published(shared):
    return json.loads(shared("vectors/wildvision_expected.json").read_text())["models"]


def cells(rows):
    return {row["model"]: {column: row[column] for column in COLUMNS} for row in rows}


def test_the_published_table_is_reproduced_in_any_order(cli, shared, published, tmp_path):
    folder = shared("data/wildvision-labels")
    rows = cli.json("leaderboard", folder)
    assert cells(rows) == {
        model: {ours: row[theirs] for ours, theirs in COLUMNS.items()} for model, row in published.items()
    }
    assert len(rows) * len(COLUMNS) == 198
    assert [row["wv_score"] for row in rows] == sorted((row["wv_score"] for row in rows), reverse=True)
    for row in rows:
        offsets = [row[f"wv_score_ci_{end}"] - row["wv_score"] for end in ("low", "high")]
        if row["model"] != "claude-3-sonnet-20240229":
            assert offsets == pytest.approx(published[row["model"]]["ci_question_bootstrap_converged"], abs=0.2)
        assert row["baseline_errors"] == 16

    shuffle = random.Random(1).sample
    for file in folder.rglob("*.jsonl"):
        write_jsonl(tmp_path / "copy" / file.relative_to(folder), shuffle(read_jsonl(file), 500))
    files = shuffle(list((tmp_path / "copy").glob("model_judgements/*/*")), 22)
    assert cli.json("leaderboard", *files) == rows
    assert cli.json("leaderboard", files[0])[0] in rows


def test_rereading_drops_the_failures_that_were_stored_as_ties(cli, shared):
    folder = shared("data/wildvision-texts")
    stored, reread = (cells(cli.json("leaderboard", folder, *flags))["gpt-4o"] for flags in ([], ["--reread"]))
    texts = [row["games"][0]["judgment"] for row in read_jsonl(next(folder.glob("*/*/gpt-4o.jsonl")))]
    assert stored["tie"] - reread["tie"] == sum("[[" not in text for text in texts) > 0
    assert "Omit --reread" in cli("leaderboard", shared("data/wildvision-labels"), "--reread", fails=True).stderr


def test_a_run_is_placed_among_the_published_models(
    cli, lmms_eval, serve, serve_judge, wildvision, monkeypatch, published
):
    wildvision(5)
    monkeypatch.setenv("WILDVISION_JUDGE_MODEL", "another-judge")
    monkeypatch.setenv("JUDGE_MODEL", "not-this-one")
    serve_judge(lambda call: "[[B>A]]" if number_in(call) else "[[A>B]]")
    folder = lmms_eval("wildvision_0617", serve(lambda call: "Mine."), name="+mine|<b>").folder
    result = cli("leaderboard", folder, "--published", "--format", "json")
    rows = json.loads(result.stdout)
    assert [(row["model"], row["source"]) for row in (rows[0], rows[-1])] == [
        ("gpt-4o", "published"),
        ("+mine|<b>", "yours"),
    ]
    assert {row["model"]: row["wv_score"] for row in rows if row is not rows[-1]} == {
        m: r["score"] for m, r in published.items()
    }
    assert "the judge is another-judge, and theirs was gpt-4o" in result.stderr
    assert "we computed them from the published verdicts" in result.stderr
    assert (
        next(csv.DictReader(io.StringIO(cli("leaderboard", folder, "--format", "csv").stdout)))["model"] == "'+mine|<b>"
    )
    assert r"+mine\|\<b\>" in cli("leaderboard", folder, "--format", "markdown").stdout


def test_official_files_written_again_give_the_same_table(cli, shared, tmp_path):
    folder = shared("data/wildvision-texts")
    cli("export", folder, "--output", "again")
    assert cli.json("leaderboard", "again") == cli.json("leaderboard", folder)
    for name in ("aria.jsonl", "claude-3-sonnet-20240229.jsonl"):
        written = tmp_path / "again/vision_bench_0617/model_answers" / name
        fields = ("question_id", "instruction", "output", "model", "language")
        ours, theirs = (
            {tuple(row[field] for field in fields) for row in read_jsonl(file)}
            for file in (written, folder / "model_answers" / name)
        )
        assert ours == theirs
    assert "nothing is ever overwritten" in cli("export", folder, "--output", "again", fails=True).stderr


def test_an_answers_file_is_judged(cli, serve_judge, wildvision, tmp_path, vocabulary):
    wildvision(3)
    judge = serve_judge(lambda call: "[[B>>A]]" if "Good" in call.text else "[[A>B]]")
    outputs = {"q2": "Good one", "q0": "Bad one", "q1": "Bad one"}
    rows = [
        {"question_id": name, "instruction": f"Question {name[1]}?", "output": text, "model": "m"}
        for name, text in outputs.items()
    ]
    figures = cli.json("score", write_jsonl(tmp_path / "m.jsonl", rows))["wildvision_0617"]
    assert (figures["wv_score"], figures["avg_tokens"]) == (60, 2)
    assert all(call.images and f"Baseline {number_in(call)}." in call.text for call in judge.calls)


def test_a_log_of_the_built_in_task_gets_the_official_score(cli, lmms_eval, serve, wildvision, monkeypatch, tmp_path):
    judge = serve(lambda call: {0: "[[B>>A]]", 1: "No idea."}.get(number_in(call), "[[A>B]]"))
    monkeypatch.setenv("OPENAI_API_URL", f"{judge.url}/chat/completions")
    wildvision(11)
    outcome = lmms_eval("wildvision_0617", serve(lambda call: "Mine."), before=use_built_in_task)
    assert outcome.results["wildvision_0617"]["elo_scores"] == pytest.approx(100 * 1.5 / 11, abs=0.1)
    (row,) = cli.json("leaderboard", outcome.folder)
    assert (row["model"], row["wv_score"], row["tie"], row["coverage"]) == ("tested", 25, 0, 0.9091)
    cli("export", outcome.folder, "--output", "official")
    written = read_jsonl(tmp_path / "official/vision_bench_0617/model_answers/tested.jsonl")
    assert [row["question_id"] for row in written] == [f"q{n}" for n in range(11)]


def test_a_damaged_official_file_is_named_and_not_passed_over(cli, shared, tmp_path):
    shutil.copytree(shared("data/wildvision-texts"), tmp_path / "copy")
    file = next((tmp_path / "copy").glob("*/*/aria.jsonl"))
    file.chmod(0o644)
    file.write_bytes(file.read_bytes()[:100])
    assert "aria.jsonl, line 1: the file ends within" in cli("leaderboard", "copy", fails=True).stderr


def battles(margins, responses=None, baseline="x"):
    responses = responses or [""] * len(margins)
    pairs = zip(margins, responses, strict=True)
    return [Record(Sample("", "", baseline), response, utils.grade_of([margin], 1)) for margin, response in pairs]


def table_of(margins):
    return utils.WildVision("0617").table_figures(battles(margins))


@given(st.lists(st.integers(-2, 2), min_size=1, max_size=50))
def test_scores_of_the_two_sides_add_up_to_100(margins):
    mine, theirs = table_of(margins), table_of([-m for m in margins])
    assert mine["wv_score"] + theirs["wv_score"] == pytest.approx(100)
    assert mine["wv_score_ci_low"] - 1e-9 <= mine["wv_score"] <= mine["wv_score_ci_high"] + 1e-9
    assert mine == table_of(margins[::-1])


@pytest.mark.parametrize("true_score", [50, 30])
def test_style_control_removes_a_known_bias(true_score):
    rng = np.random.default_rng(0)
    lengths, bolds = rng.integers(200, 1600, 8000), rng.integers(0, 2, 8000)
    lead = np.log(true_score / (100 - true_score)) + 3 * (lengths - 400) / (lengths + 400) + 0.5 * bolds
    margins = np.where(rng.random(8000) < 1 / (1 + np.exp(-lead)), 1, -1).tolist()
    records = battles(
        margins, ["**a**" * bold + "x" * length for length, bold in zip(lengths, bolds, strict=True)], "x" * 400
    )
    assert utils.WildVision("0617").headline_of(records) > true_score + 20
    assert utils.style_controlled_score(records) == pytest.approx(true_score, abs=2.5)


@pytest.mark.parametrize(("size", "noise", "lead"), [(30, 1, 0), (500, 1, -2), (500, 0, 0), (5000, 0, 9)])
def test_the_fit_of_style_is_scikit_learns(size, noise, lead):
    """Without noise, one feature separates wins from losses."""
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    features, weights = rng.uniform(-1, 1, (size, 4)), rng.choice([1, 3], size)
    scores = (10 * features[:, 0] + lead + noise * rng.logistic(size=size) > 0).astype(float)
    scores[:noise] = 0.5
    theirs = LogisticRegression(C=1 / utils.RIDGE, solver="newton-cholesky", tol=1e-10).fit(
        np.vstack([features, features]),
        np.repeat([1, 0], size),
        sample_weight=np.concatenate([weights * scores, weights * (1 - scores)]),
    )
    assert utils.logistic_intercept(features, scores, weights) == pytest.approx(theirs.intercept_[0], abs=1e-8)


def test_the_same_call_in_python(shared):
    assert lmms_tasks.leaderboard(shared("data/wildvision-labels"))[0]["wv_score"] == 89.15


def test_export_changes_no_figure(cli, wildvision, serve_judge, tmp_path, monkeypatch):
    wildvision(20)
    serve_judge(lambda call: "[[B>A]]" if number_in(call) else "No idea.")
    monkeypatch.setenv("WILDVISION_BASELINE", str(save_answers(tmp_path / "old", "wildvision_0617", lambda n: "Old.")))
    cli("score", save_answers(tmp_path / "new", "wildvision_0617", lambda n: "New."))
    cli("export", "new", "--output", "official")
    (row,) = cli.json("leaderboard", "official")
    assert [row] == cli.json("leaderboard", "new")
    assert (row["wv_score"], row["tie"], row["coverage"]) == (100, 0, 0.95)
    failed = save_answers(
        tmp_path / "failed", "wildvision_0617", lambda n: "[LMMS_EVAL_BUDGET_EXCEEDED]" * (n % 2) or "New."
    )
    assert "lacks too many answers" in cli("export", failed, "--output", "other", fails=True).stderr


def test_releases_are_never_mixed(tmp_path, monkeypatch):
    for release in ("0617", "0630"):
        data = wildvision_data(tmp_path / "hub" / f"bench_{release}", 2, instruction=lambda n, r=release: f"{r} {n}?")
        write_jsonl(data, [{k: v for k, v in row.items() if k != "question_id"} for row in read_jsonl(data)])
    monkeypatch.setenv("WILDVISION_DATA", str(tmp_path / "hub"))
    assert [sample.prompt for sample in samples_of("wildvision_0630")] == ["0630 0?", "0630 1?"]
    with pytest.raises(SetupError, match="one set of questions for 0701"):
        _ = samples_of("wildvision_0701")
    monkeypatch.setenv("WILDVISION_BASELINE", str(save_answers(tmp_path / "old", "wildvision_0630", lambda n: "Old.")))
    with pytest.raises(SetupError, match="answers another question as row0"):
        _ = samples_of("wildvision_0617")
