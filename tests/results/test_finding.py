"""Which files count, and what happens when they disagree."""

import json
import shutil

import pytest

from lmms_tasks.results.finding import read_runs
from tests.support.samples import csvqa_row, read_jsonl, write_jsonl
from tests.support.saved import save_answers, save_graded, save_stock

KEY = "csvqa_en:accuracy"


@pytest.fixture
def scored(tmp_path):
    """The folder and the log of a run with 50.0, whose first 20 of 40 are right, with lmms-eval's results file."""
    log = next(save_graded(tmp_path / "run", 20).rglob("*.jsonl"))
    log = log.rename(log.with_name("20260101_120000_samples_csvqa_en.jsonl"))
    save_results(log.parent, "20260101_120000", 50)
    return tmp_path / "run", log


def save_results(folder, date, accuracy):
    stored = {
        "results": {"csvqa_en": {"accuracy,none": accuracy, "accuracy_stderr,none": 8.0, "coverage,none": 1.0}},
        "n-samples": {"csvqa_en": {"original": 40, "effective": 40}},
        "model_name": "policy",
    }
    (folder / f"{date}_results.json").write_text(json.dumps(stored))


def cell(cli, folder):
    (row,) = cli.json("table", folder)["rows"]
    found = row["cells"][KEY]
    assert [each["accuracy"] for each in cli.json("leaderboard", folder)] == [found["value"]]
    return found["value"], " ".join(note for note in found["notes"] if "published measurement" not in note)


def test_a_log_that_agrees_has_no_note(scored, cli):
    assert cell(cli, scored[0]) == (50, "")


def test_a_log_that_was_cut_gives_way_to_its_results_file(scored, cli):
    folder, log = scored
    write_jsonl(log, read_jsonl(log)[:12])
    for path in (folder, log):
        assert cell(cli, path) == (
            50,
            "The log holds 12 of the run's 40 samples. The figures are those of its results file.",
        )
    assert "12 of the run's 40" in cli("agreement", folder, folder, fails=True).stderr
    cli("report", folder)


def test_edited_verdicts_are_noticed(scored, cli, csvqa, tmp_path):
    def edit(log, changes):
        lines = read_jsonl(log)
        for place, score in changes.items():
            lines[place]["lmms_tasks"]["score"] = score
        write_jsonl(log, lines)

    edit(scored[1], {39: 1.0})
    value, note = cell(cli, scored[0])
    assert value == 50 and "The log gives accuracy 52.5, but the run reported 50." in note

    csvqa(map(csvqa_row, range(2)))
    cli("score", save_answers(tmp_path / "later", "csvqa_en", "CA".__getitem__))
    edit(next(tmp_path.glob("later/scorings/*/*.jsonl")), {0: 0.0, 1: 1.0})
    assert "verdicts were changed" in cell(cli, "later")[1]


def test_a_newer_run_without_a_log_counts(scored, cli):
    save_results(scored[1].parent, "20260202_120000", 75)
    assert cell(cli, scored[0]) == (75, "The newest run has no sample log. The figures are those of its results file.")
    assert cell(cli, scored[1]) == (50, "")
    assert "The newest run has no sample log" in cli("report", scored[0]).stderr
    assert "The newest run has no sample log" in cli("agreement", scored[0], scored[0], fails=True).stderr


@pytest.mark.parametrize(("model", "cause"), [("other", "its model is not that of"), ("policy", "came before")])
def test_two_runs_in_one_log_are_refused(model, cause, scored, cli, tmp_path):
    other = next(save_graded(tmp_path / "other", 0, model=model).rglob("*.jsonl"))
    write_jsonl(scored[1], read_jsonl(scored[1]) + read_jsonl(other))
    refusal = cli("table", scored[0], fails=True).stderr
    assert "line 41" in refusal and cause in refusal


def test_a_scoring_with_other_options_replaces_nothing(cli, csvqa, serve_judge, monkeypatch, tmp_path):
    csvqa(map(csvqa_row, range(20)))
    serve_judge(lambda call: "Unreadable.")
    cli(
        "score",
        save_answers(tmp_path / "answers", "csvqa_en", lambda n: "C" if n else "Three dozen."),
        "--output",
        "run",
    )
    monkeypatch.setenv("CSVQA_JUDGE_FALLBACK", "0")
    assert cli.json("score", "run")["csvqa_en"]["accuracy"] == 95
    value, note = cell(cli, "run")
    assert value == 100 and "Only 95% of its samples are scored. With the rest, accuracy would be 95.0 to 100.0" in note
    assert "judge_fallback is false" in cli("table", next(tmp_path.glob("run/scorings/*"))).stdout


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("member", "first", "shown"), [("quiz", "acc", ["acc"]), ("quiz", "extra", []), ("csvqa_en", "acc", [])]
)
def test_a_group_shows_its_members_headline_or_nothing(order, member, first, shown, cli, tmp_path):
    file = next(save_stock(tmp_path / "run", 10).rglob("*_results.json"))
    stored = json.loads(file.read_text())
    stored["results"]["both"] = dict([("acc,none", 0.25), ("acc_bound,none", 3.1)][::order])
    stored["results"]["other"] = {f"{first},none": 0.25}
    stored["results"]["csvqa_en"] = {"accuracy,none": 50, "coverage,none": 1}
    file.write_text(json.dumps(stored | {"group_subtasks": {"both": [member, "other"]}}))
    assert [each["metric"] for each in cli.json("table", "run")["columns"] if each["task"] == "both"] == shown


@pytest.mark.parametrize(("failed", "verdict"), [(20, "not tested"), (2, "better")])
def test_failed_requests_of_a_stock_task_are_not_wrong_answers(failed, verdict, cli, tmp_path):
    log = next(save_stock(tmp_path / "a", 20).rglob("*.jsonl"))
    mark = {"filtered_resps": "[LMMS_EVAL_REQUEST_FAILED after 1 retries] down"}
    write_jsonl(log, [row | mark if row["doc_id"] >= 40 - failed else row for row in read_jsonl(log)])
    save_stock(tmp_path / "b", 40)
    assert cli.json("compare", "a", "b")["quiz"]["verdict"] == verdict
    assert f"{failed} of its 40 requests failed" in cli("table", "a", "b").stdout


def test_a_log_may_be_moved_away_from_its_results_file(scored, cli, tmp_path):
    write_jsonl(scored[1], read_jsonl(scored[1])[:12])
    assert cell(cli, shutil.copy(scored[1], tmp_path / "mine.jsonl")) == (100, "")


def test_runs_behind_links_are_found_once(cli, tmp_path):
    save_graded(tmp_path / "runs/a", 10, model="a")
    save_graded(tmp_path / "scratch/b", 20, model="b")
    links = {
        "runs/b": "scratch/b",
        "runs/latest": "runs/a",
        "runs/again": "scratch/b",
        "runs/a/up": ".",
        "runs/o": "runs/o",
    }
    for link, target in (links | {"scratch/b/back": "runs", "runs/gone": "nowhere"}).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert [(row["model"], row["accuracy"]) for row in cli.json("leaderboard", "runs")] == [("b", 50), ("a", 25)]
    assert len(read_runs("runs")) == 2 and len(read_runs("runs/a")) == 1


def test_litter_is_neither_a_run_nor_an_error(scored, cli):
    folder, log = scored
    for name in (".ipynb_checkpoints", "__MACOSX"):
        shutil.copytree(log.parent, folder / name)
    for name in (".DS_Store", "._20260101_120000_results.json", f"~${log.name}", ".~lock.a.csv#", f"{log.name}~"):
        for place in (folder, log.parent):
            (place / name).write_bytes(b"\0\5\x16\7\xff")
    assert cell(cli, folder) == (50, "")
    assert cli.json("table", *folder.iterdir()) == cli.json("table", log.parent) == cli.json("table", folder)


def test_shards_are_scored_as_one_run_and_read_from_that_scoring(cli, csvqa, tmp_path):
    csvqa(map(csvqa_row, range(6)))
    log = next(save_answers(tmp_path / "run", "csvqa_en", "CCCCAA".__getitem__).glob("*.jsonl"))
    lines = read_jsonl(log)
    write_jsonl(log, lines[:3])
    assert cli.json("score", "run")["csvqa_en"]["accuracy"] == 100
    write_jsonl(log.with_name(f"9{log.name}"), lines[3:])
    assert cli.json("score", "run")["csvqa_en"]["accuracy"] == pytest.approx(400 / 6) == cell(cli, "run")[0]
    write_jsonl(log.with_name(f"9{log.name}"), lines[4:])
    assert "lack 1 of the samples, the first at --offset 3" in cli("score", "run", fails=True).stderr
