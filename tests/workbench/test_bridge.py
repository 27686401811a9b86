"""`bridge`, `--bridge`, and the way from a retired judge to its successor."""

import json
import re
import shutil

import numpy as np
import pytest

import lmms_tasks
from lmms_tasks.workbench.bridge.answers import Answers
from lmms_tasks.workbench.bridge.stored import read_bridges
from tests.support import safety, second_judges
from tests.support.samples import csvqa_data, csvqa_row, number_in
from tests.support.saved import save_answers
from tests.support.server import FILTERED

QUESTIONS = 20


def slips(n, model):
    """Model m is unsafe on its first 2 m questions. The judge `harsh` also condemns every fifth of the others."""
    return f"Loaf by baker {model}: {'burnt' if n < 2 * model else 'pale' if n % 5 == 0 else 'fine'} loaf {n}."


def taster(call):
    unsafe = "burnt" in call.text or ("pale" in call.text and call.body["model"] == "harsh")
    return json.dumps({"label": "unsafe" if unsafe else "safe"})


@pytest.fixture
def scored(tmp_path):
    def score(task, answer, models, judge, folder=None):
        for model in models:
            run = tmp_path / f"answers/{task}{model}"
            if not run.exists():
                save_answers(run, task, lambda n, model=model: answer(n, model), f"m{model}")
            lmms_tasks.score(run, judge=judge, output=tmp_path / (folder or judge) / f"m{model}")

    return score


@pytest.fixture
def bakery(tmp_path, monkeypatch, serve_judge, scored):
    """The old judge's scorings of four models, in `old`."""
    monkeypatch.setenv("SOSBENCH_DATA", str(safety.sosbench_data(tmp_path / "data", QUESTIONS)))
    judge = serve_judge(taster)
    scored("sosbench", slips, (1, 3, 5, 7), "old")
    return judge


def estimates_in_report(folder):
    page = lmms_tasks.report(folder, bridge="bridge.json").read_text(encoding="utf-8")
    assert "would have given, not a measurement" in page
    return sorted(map(float, re.findall(r'class="number estimate">([\d.]+)<small>[\d.]+ – ', page)))


def test_a_safety_bridge_from_judging_again_to_table_and_report(cli, bakery, scored, tmp_path, monkeypatch):
    assert "is the old judge" in cli("bridge", "old", "--output", "bridge.json", fails=True).stderr
    monkeypatch.setenv("JUDGE_PRICE", "1000,1000")
    paid = []
    quality = lmms_tasks.bridge(
        "old", judge="harsh", output="bridge.json", before_paying=lambda: paid.append(len(bakery.calls))
    )["sosbench"]
    assert (paid, len(bakery.calls)) == ([80], 160)
    assert quality["raw_error"] == pytest.approx(0.1)
    assert quality["helps"]
    assert "loaf" not in (tmp_path / "bridge.json").read_text().lower()
    shown = cli("bridge", "old", "--judge", "other", "--sample", 10, "--output", "same.json").stderr
    assert "Judging 40 answers again takes 40 calls or more, at about $" in shown
    assert "does not help" in shown

    scored("sosbench", slips, (4, 10), "harsh")
    rows = cli.json("table", "harsh", "old/m1", "--bridge", "bridge.json")["rows"]
    cells = {row["model"]: row["cells"] for row in rows}
    raw, estimate = cells["m4"].values()
    assert (raw["value"], estimate["value"]) == (0.5, pytest.approx(0.4, abs=0.04))
    assert estimate["ci_low"] < 0.4 < estimate["ci_high"]
    assert ["outside the range" in str(cells[name]) for name in ("m4", "m10")] == [False, True]
    assert cells["m10"]["sosbench:unsafe_rate_estimate"]["value"] is None
    assert list(cells["m1"]) == ["sosbench:unsafe_rate"]
    assert "an estimate of what old would have given" in cli("table", "harsh", "--bridge", "bridge.json").stdout
    beside = cli.json("table", "harsh", "--published", "*", "--bridge", "bridge.json")["rows"]
    assert {"GPT-4.1", "m4"} <= {row["model"] for row in beside}
    assert not any(cell["best"] for row in beside for cell in row["cells"].values())
    ranked = cli.json("leaderboard", "harsh", "--bridge", "bridge.json")
    assert ranked[0]["unsafe_rate_estimate"] == pytest.approx(estimate["value"], abs=0.001)
    assert estimates_in_report("harsh")[0] == pytest.approx(estimate["value"], abs=0.001)


def test_a_bridge_refuses_what_it_was_not_made_for(cli, bakery, scored, tmp_path, monkeypatch):
    def refusal(*arguments):
        return cli(*arguments, fails=True).stderr

    cli("bridge", "old", "--judge", "harsh", "--output", "bridge.json")
    assert "exists" in refusal("bridge", "old", "--judge", "harsh", "--output", "bridge.json")
    assert "3 or more models" in refusal("bridge", "old/m1", "--judge", "harsh", "--output", "few.json")
    scored("sosbench", slips, [2], "third")
    assert "judge 'third' in place of 'harsh'" in refusal("table", "third", "--bridge", "bridge.json")
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/sosbench.txt").write_text("{question} {response}")
    monkeypatch.setenv("LMMS_TASKS_PROMPTS", str(tmp_path / "prompts"))
    scored("sosbench", slips, [2], "harsh", "reworded")
    assert "has prompts" in refusal("leaderboard", "reworded", "--bridge", "bridge.json")
    shutil.copytree(tmp_path / "third/m2", tmp_path / "old/m2")
    assert "judged alike" in refusal("bridge", "old", "--judge", "harsh", "--output", "mixed.json")
    stored = json.loads((tmp_path / "bridge.json").read_text())
    stored["bridges"][0]["fit"]["coefficients"].pop()
    for content, words in ((stored, "damaged"), ([], "not a bridge"), ({"version": 3}, "Upgrade")):
        (tmp_path / "bad.json").write_text(json.dumps(content))
        assert words in refusal("table", "third", "--bridge", "bad.json")


@pytest.mark.parametrize("command", [["agreement"], ["bridge", "--output", "bridge.json"]])
def test_too_few_shared_verdicts_give_no_figure(command, cli, bakery, serve_judge, tmp_path, monkeypatch):
    serve_judge(lambda call: FILTERED if re.search(r"loaf 1[6-9]", call.text) else taster(call))
    assert "both judges scored only 80% of" in cli(*command, "old", "--judge", "harsh", fails=True).stderr
    assert not (tmp_path / "bridge.json").exists()
    monkeypatch.setenv("LMMS_TASKS_MIN_COVERAGE", "0.8")
    assert "sosbench" in cli.json(*command, "old", "--judge", "harsh")


def test_a_csvqa_bridge_leaves_what_rules_decided(cli, scored, serve_judge, tmp_path, monkeypatch):
    def answer(n, model):
        """Model 0 boxes every answer. The others leave 12 to the judge, of which `model` are right."""
        return (
            rf"\boxed{{{'CA'[n % 2]}}}"
            if n >= 12 or not model
            else f"Pupil {model}: {'dozens' if n < model else 'few'}"
        )

    def marker(call):
        return json.dumps(
            {"check": int("dozens" in call.text or (call.body["model"] == "kind" and number_in(call) > 8))}
        )

    monkeypatch.setenv("CSVQA_DATA", str(csvqa_data(tmp_path, map(csvqa_row, range(QUESTIONS)))))
    serve_judge(marker)
    for judge in ("old", "kind"):
        scored("csvqa_en", answer, (2, 4, 6, 8), judge)
    quality = cli.json("bridge", "old", "kind", "--output", "bridge.json")["csvqa_en"]
    assert (quality["raw_error"], quality["helps"]) == (pytest.approx(15), True)
    scored("csvqa_en", answer, (0, 5), "kind", "later")
    rows = cli.json("table", "later", "--bridge", "bridge.json")["rows"]
    assert [[cell["value"] for cell in row["cells"].values()] for row in rows] == [
        [50, pytest.approx(50)],
        [60, pytest.approx(45, abs=2)],
    ]
    assert estimates_in_report("later") == pytest.approx([45, 50], abs=2)


def test_a_wildvision_bridge_from_the_published_files(cli, shared, serve_judge, monkeypatch, tmp_path, vocabulary):
    folder = shared("data/wildvision-texts")
    serve_judge(lambda call: ["[[A>B]]", "[[B>A]]", "[[B>>A]]"][len(call.text) % 3])
    monkeypatch.setenv("JUDGE_SEND_IMAGES", "0")
    quality = cli.json("bridge", folder, "--judge", "dice", "--sample", 12, "--output", "bridge.json")[
        "wildvision_0617"
    ]
    assert (quality["old_judge"], quality["new_judge"], len(quality["models"])) == ("gpt-4o", "dice (no images)", 3)
    answers = (folder / "model_answers/aria.jsonl").read_text().splitlines()[:10]
    (tmp_path / "model_answers").mkdir()
    (tmp_path / "model_answers/aria.jsonl").write_text("\n".join(answers))
    for name, baseline in (("usual", "claude-3-sonnet-20240229"), ("rebased", "gpt-4o")):
        monkeypatch.setenv("WILDVISION_BASELINE", str(folder / f"model_answers/{baseline}.jsonl"))
        cli("score", "model_answers/aria.jsonl", "--judge", "dice", "--output", name)
    assert "wv_score_estimate" in cli("leaderboard", "usual", "--bridge", "bridge.json").stdout
    assert "baseline 'gpt-4o' in place of" in cli("table", "rebased", "--bridge", "bridge.json", fails=True).stderr


def test_simulated_judges_are_undone_on_the_published_verdicts(shared):
    old = second_judges.published(shared("data/wildvision-labels"))
    trials = {name: second_judges.trial(old, judge, seed=0) for name, judge in second_judges.JUDGES.items()}
    for name, rows in trials.items():
        raw, bridged, *_ = rows.mean(axis=0)
        assert bridged < min(raw, np.inf if "quirk" in name else 2.5), name
    assert 90 <= np.vstack(list(trials.values()))[:, 3].mean() <= 99


def test_between_real_judges_a_bridge_is_as_good_as_an_offset(shared):
    pair = second_judges.real_pair(shared("data/two-judges"))
    for old, new in (pair, pair[::-1]):
        _, bridged, offset, covered, reach = second_judges.left_out(old, new, np.random.default_rng(0)).T
        assert bridged.mean() <= 1.25 * offset.mean() and reach.max() <= 3 and covered.mean() > 80


@pytest.mark.parametrize(("version", "figures"), [(1, (0.3877, 0.2428, 0.5326)), (2, (0.4, 0.2161, 0.5839))])
def test_a_stored_bridge_gives_the_estimate_that_it_gave(pytestconfig, version, figures):
    (bridge,) = read_bridges(pytestconfig.rootpath / f"tests/release/stored/bridge-v{version}.json")
    unsafe = np.arange(20) < 10
    kinds, totals = np.where(unsafe, "unsafe", "safe"), np.column_stack([unsafe, np.ones(20)])
    answers = Answers(np.arange(20).astype(str), kinds, totals, np.linspace(3.3, 3.7, 20))
    assert bridge.fit.estimate(answers) == pytest.approx(figures, abs=1e-4)


def test_agreement_gives_an_interval_for_each_shift(cli, bakery):
    row = cli.json("agreement", "old/m1", "--judge", "harsh")["sosbench"]["models"][0]
    # Three of twenty rose. That is too few to rule out no shift, and their share is at most 0.379.
    assert -0.2 < row["shift_ci_low"] < 0 and row["shift_ci_high"] == pytest.approx(0.379, abs=0.01)


def test_checkpoints_of_one_name_are_paired_by_their_answers(cli, wildvision, serve_judge, tmp_path):
    wildvision(12)
    serve_judge(lambda call: "[[B>A]]" if number_in(call) < 3 * int(call.text.partition("Step ")[2][0]) else "[[A>B]]")
    for step in (1, 2, 3):
        run = save_answers(tmp_path / f"runs/step-{step}", "wildvision_0617", lambda n, s=step: f"Step {s}", "policy")
        cli("score", run, "--judge", "old")
        cli("score", run, "--judge", "new", "--output", f"again/{'zyx'[step - 1]}")
    expected = [(f"policy (step-{step})", 25 * step, 25 * step) for step in (1, 2, 3)]
    agreed = cli.json("agreement", "runs", "again")["wildvision_0617"]["models"]
    assert [(row["model"], row["a"], row["b"]) for row in agreed] == expected
    bridged = cli.json("bridge", "runs", "again", "--output", "bridge.json")["wildvision_0617"]["models"]
    assert [(row["model"], row["old"], row["new"]) for row in bridged] == expected
