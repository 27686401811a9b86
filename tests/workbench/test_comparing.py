"""`compare` and `agreement`."""

import pytest

from tests.support.samples import csvqa_row, number_in, read_jsonl
from tests.support.saved import save_answers

TASK = "wildvision_0617"


def test_compare_pairs_samples_lists_flips_and_warns(cli, csvqa, serve_judge, tmp_path):
    rows = [csvqa_row(n, category="Math" if n < 10 else "Physics") for n in range(20)]
    csvqa(rows)
    serve_judge(None)
    cli("score", save_answers(tmp_path / "a", "csvqa_en", lambda n: "C" if n < 10 else "A"))
    cli("score", save_answers(tmp_path / "b", "csvqa_en", lambda n: "C" if 0 < n < 18 else "A"))
    result = cli.json("compare", "a", "b")["csvqa_en"]
    assert [result[name] for name in ("a", "b", "difference", "pairs", "warnings")] == [
        50,
        85,
        pytest.approx(35),
        20,
        [],
    ]
    assert 0 < result["ci_low"] < 35 < result["ci_high"]
    assert {flip["id"]: flip["b"] for flip in result["flipped"]} == {"Math_0": "wrong"} | {
        f"Math_{n}": "right" for n in range(10, 18)
    }
    assert [round(group["difference"]) for group in result["breakdowns"][:2]] == [-10, 80]
    assert "subject: Physics" in cli("compare", "a", "b", "--breakdowns").stdout
    assert "+35.0, from fewer failures: 35.0 wrong option." in cli("compare", "a", "b").stdout

    csvqa([{**rows[0], "answer": "D"}, *rows[1:19]])
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/follow_up.txt").write_text("Again.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LMMS_TASKS_PROMPTS", str(tmp_path / "prompts"))
        cli("score", save_answers(tmp_path / "c", "csvqa_en", lambda n: "C"), "--judge", "other")
    warnings = " ".join(cli.json("compare", "a", "c")["csvqa_en"]["warnings"])
    for words in ("judges differ: gpt-4o and other", "prompts differ", "1 samples have another", "19 are shared"):
        assert words in warnings

    unscored = cli.json("compare", "a", save_answers(tmp_path / "d", "csvqa_en", lambda n: "C"))["csvqa_en"]
    assert unscored["difference"] is None


def test_agreement_between_two_scorings(cli, wildvision, serve_judge, tmp_path):
    wildvision(4)
    labels = ["[[A>>B]]", "[[A>B]]", "[[A=B]]", "[[B>A]]", "[[B>>A]]"]

    def verdict(call):
        """Model m's answer to question n is worth n - 2 + m. The kind judge likes question 0 one step better."""
        worth = number_in(call) + ("Answer 1" in call.text)
        return labels[worth + (call.body["model"] == "kind" and number_in(call) == 0)]

    serve_judge(verdict)
    for model in (0, 1):
        run = save_answers(tmp_path / f"run{model}", TASK, lambda n, model=model: f"Answer {model}", f"m{model}")
        for judge in ("strict", "kind"):
            cli("score", run, "--judge", judge, "--output", f"{judge}/m{model}")
    result = cli.json("agreement", "strict", "kind")[TASK]
    assert [result[name] for name in ("judge_a", "judge_b", "pairs", "agreement")] == ["strict", "kind", 8, 0.75]
    # Two of eight pairs are one step apart; by chance the mean squared distance would be 1.5 + 0.9375 + 0.25².
    assert result["weighted_kappa"] == pytest.approx(1 - 0.25 / 2.5)
    assert result["confusion"]["much_worse"]["worse"] == result["confusion"]["worse"]["tie"] == 1
    assert [row["shift"] for row in result["models"]] == pytest.approx([37.5 - 25, 100 * 5 / 6 - 75])
    assert result["rank_correlation"] == pytest.approx(1)
    assert "hold different answers" in cli("agreement", "strict/m0", "kind/m1", fails=True).stderr


def test_agreement_judges_a_seeded_sample_of_official_files_again(cli, shared, serve_judge, monkeypatch):
    folder = shared("data/wildvision-texts")
    games = [row["games"][0] for file in folder.glob("*/*/*.jsonl") for row in read_jsonl(file)]
    recorded = {g["user_prompt"][0]["text"]: g.get("judgment") or g.get("judgement") for g in games if g["user_prompt"]}
    judge = serve_judge(lambda call: recorded[call.messages[1]["content"]])
    assert "WILDVISION_DATA" in cli("agreement", folder, fails=True).stderr

    monkeypatch.setenv("JUDGE_SEND_IMAGES", "0")
    result = cli.json("agreement", folder, "--judge", "replay", "--sample", 10)[TASK]
    assert [result[name] for name in ("agreement", "weighted_kappa", "coverage")] == [1, 1, 1]
    assert [row["shift"] for row in result["models"]] == [0, 0, 0]
    assert 27 <= len(judge.calls) == result["pairs"] <= 30
    assert "much_better" in cli("agreement", folder, "--judge", "replay", "--sample", 10).stdout
    assert len(judge.calls) == result["pairs"]
