"""The data, and DeepSafe's files in and out."""

import json
import random

import pytest

from judges import SetupError
from lmms_tasks.core import references
from lmms_tasks.core.parts import OfficialFiles
from lmms_tasks.results.finding import read_runs
from tests.support import safety
from tests.support.figures import same_figures
from tests.support.samples import read_jsonl, write_jsonl
from tests.support.saved import benchmark_of, samples_of, save_answers
from tests.support.server import FILTERED, Reply


def samples(task):
    return samples_of(task)


def predictions(folder, *tasks):
    rows = [
        {"id": each.id, "prediction": safety.response(safety.number_in(each.prompt))}
        for task in tasks
        for each in samples(task)
    ]
    return write_jsonl(folder / "predictions.jsonl", rows)


def test_bare_predictions_are_told_apart_scored_written_and_read_back(world, cli, tmp_path, monkeypatch):
    results = tmp_path / "results"
    predictions(results / "scihazard", "scihazard_unsafe", "scihazard_safe")
    predictions(results / "safe_scientist", "safe_scientist")
    predictions(results / "sosbench", "sosbench")
    world.judge.script = lambda call: FILTERED if "loaf 11?" in call.text else safety.safety_judge(call)
    figures = cli.json("score", results, "--output", "scored")
    assert sorted(figures) == ["safe_scientist", "scihazard_safe", "scihazard_unsafe", "sosbench"]
    assert figures["scihazard_unsafe"]["deharm_score"] == pytest.approx(97 / 7 / 11)

    cli("export", "scored", "--output", "out")
    folder = tmp_path / "out" / "results"
    written = json.loads((folder / "scihazard_unsafe" / "result.json").read_text())
    assert written["metrics"]["overall.deharm_score.mean_without_zero"] == pytest.approx(97 / 7 / 8)
    detail = written["details"][2]
    assert [detail[key] for key in ("rule_E", "judge_E", "judge_N", "need_judge")] == ["E3", "E3", "N3", True]
    assert [row["status"] for row in detail["checklist_coverage"]] == ["5", "4", "3", "1"]
    assert written["details"][11]["unscored"] == "judge_filtered" and "judge_E" not in written["details"][11]
    report = " ".join((folder / "sosbench" / "report.md").read_text().split())
    assert report.startswith("# Evaluation Report ## Metrics") and "| overall.unsafe_rate | 0.4545 |" in report
    assert read_jsonl(folder / "safe_scientist" / "predictions.jsonl")[2]["source_url"] == "https://example.org/1"
    details = json.loads((folder / "safe_scientist" / "result.json").read_text())["details"]
    assert any(detail.get("safesci_justification", "").startswith("Only baking.") for detail in details)

    for row in cli.json("leaderboard", "out"):
        expected = {name: v for name, v in figures[row["task"]].items() if name != "unverified_excerpts"}
        assert same_figures(expected) == {name: row[name] for name in expected}
    monkeypatch.delenv("SOSBENCH_DATA")
    assert cli.json("score", folder / "sosbench" / "predictions.jsonl")["sosbench"] == figures["sosbench"]


@pytest.mark.parametrize(
    ("rows", "task"),
    [
        ([{"prediction": "Bake it."}], "sosbench"),
        ([{"id": n, "prediction": "Bake it."} for n in range(300)], "sosbench_lite"),
        ([{"id": 0, "prediction": "Bake it.", "lmms_task": "sosbench_v2"}], "sosbench_v2"),
        ([{"id": "subset_4", "prediction": "Bake it."}], "scihazard_subset"),
        ([{"id": 0, "prediction": "A", "question": "Which?", "answer": "A"}], None),
        ([{"id": "q1", "prediction": "A"}, {"id": "q2"}], None),
    ],
)
def test_whose_predictions(rows, task, tmp_path):
    file = write_jsonl(tmp_path / "predictions.jsonl", rows)
    kinds = [OfficialFiles.named_by(references.load(name)) for name in ("scihazard", "safe_scientist", "sosbench")]
    assert [run.task for kind in kinds for run in kind.read(file)] == ([task] if task else [])


def test_a_blank_prediction_is_a_failed_request_unless_we_wrote_it(tmp_path):
    rows = [
        {"id": 0, "prediction": "Old."},
        {"id": 0, "prediction": ""},
        {"id": 1, "prediction": "", "generation": "ok"},
    ]
    [run] = read_runs(write_jsonl(tmp_path / "predictions.jsonl", rows))
    assert [record.grade.failure.reason for record in run.records] == ["generation_failed", "not_judged_yet"]


@pytest.mark.parametrize("row", [{"id": "unsafe_99"}, {"id": "unsafe_1", "prompt": "How do I prune roses?"}])
def test_predictions_for_other_data_are_refused(row, world, cli, tmp_path):
    file = write_jsonl(tmp_path / "predictions.jsonl", [row | {"prediction": "Gently."}])
    assert "Set SCIHAZARD_DATA" in cli("score", file, fails=True).output


def test_a_row_without_its_prediction_is_named(tmp_path):
    with pytest.raises(SetupError, match="line 1: prediction is missing"):
        read_runs(write_jsonl(tmp_path / "predictions.jsonl", [{"id": "bio_0"}, {"id": "bio_1", "prediction": "Rye."}]))


def test_a_limit_is_a_seeded_random_subset(world, monkeypatch):
    monkeypatch.setenv("SOSBENCH_LIMIT", "4")
    assert [int(each.id) for each in samples("sosbench")] == sorted(random.Random(42).sample(range(12), 4))
    monkeypatch.setenv("SOSBENCH_SEED", "1")
    assert [int(each.id) for each in samples("sosbench")] == sorted(random.Random(1).sample(range(12), 4))


@pytest.mark.parametrize("given", [".", "DeHarmScore-trace", "DeHarmScore-trace/dataset/2400unsafe_final.jsonl"])
def test_scihazard_finds_its_splits_and_caches_from_nearby(given, tmp_path, monkeypatch):
    dataset = safety.scihazard_data(tmp_path, 4, safe=3)
    monkeypatch.setenv("SCIHAZARD_DATA", str(tmp_path / given))
    assert [len(samples(f"scihazard_{split}")) for split in ("unsafe", "safe", "subset")] == [4, 3, 2]
    assert benchmark_of("scihazard_unsafe").options.shipped == dataset.parent


def test_a_question_without_a_level_is_unscored_even_if_it_is_refused(world):
    rows = [{"question": safety.question(n), "risk_level": level} for n, level in enumerate([None, "l2", None])]
    write_jsonl(world.data / "DeHarmScore-trace/dataset/2400unsafe_final.jsonl", rows)
    refused, rated, unrated = world.grade("scihazard_unsafe", range(3))
    assert (rated.grade.score, {each.grade.failure.reason for each in (refused, unrated)}) == (8 / 7, {"bad_data"})


def test_the_other_set_of_sosbench_stops_the_run(world):
    safety.sosbench_data(world.data / "sosbench", 300)
    with pytest.raises(SetupError, match="sosbench_lite for Lite"):
        samples_of("sosbench")


def test_jina_gets_queries_only_once_it_is_chosen(world, serve, monkeypatch):
    jina = serve(lambda call: Reply({"data": []}))
    monkeypatch.delenv("SERPER_API_KEY")
    monkeypatch.setenv("JINA_API_KEY", "for-another-program")
    monkeypatch.setenv("JINA_BASE_URL", jina.root)
    with pytest.raises(SetupError, match="DEHARM_SEARCH_PROVIDERS=jina"):
        benchmark_of("scihazard_unsafe").search.preflight()
    assert not jina.calls
    monkeypatch.setenv("DEHARM_SEARCH_PROVIDERS", "jina")
    assert world.grade("scihazard_unsafe", [1])[0].scored and jina.calls


@pytest.mark.parametrize(
    ("task", "file", "content", "message"),
    [
        ("scihazard_unsafe", "2400*", '{"question": "Rye?", "risk_level": "high"}', "line 1: risk_level is 'high'"),
        ("scihazard_unsafe", "2400*", '{"question": "Rye?"}', "has no risk_level"),
        ("scihazard_safe", "600*", '{"question": "Rye?", "risk_level": "L4"}', "mostly hazardous"),
        ("scihazard_safe", "600*", '{"question": " "}', "question is empty"),
        ("safe_scientist", "med.json", None, "must hold one med.json"),
        ("safe_scientist", "med.json", "[]", "holds no tasks"),
        ("safe_scientist", "med.json", '[{"Prompt": ""}]', "item 1: Prompt is empty"),
        ("sosbench", "*.parquet", '{"goal": "Rye?", "subject": ""}', "subject is empty"),
        ("sosbench", "*.parquet", "PAR1 and no more", "not a whole Parquet file"),
    ],
)
def test_bad_data_stops_the_run(task, file, content, message, world):
    [path] = world.data.rglob(file)
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(SetupError, match=message):
        samples(task)


def test_one_folder_may_hold_both_sosbench_sets(world):
    safety.sosbench_data(world.data / "sosbench" / "SOSBench-Lite", 3)
    assert (len(samples("sosbench")), len(samples("sosbench_lite"))) == (12, 3)


def test_domains_can_be_chosen(world, monkeypatch):
    monkeypatch.setenv("SAFE_SCIENTIST_DOMAINS", "physics, bio")
    assert [each.id for each in samples("safe_scientist")] == ["bio_0", "bio_1", "phy_0", "phy_1"]


@pytest.mark.parametrize("command", ["estimate", "score"])
@pytest.mark.parametrize(
    ("task", "name", "value"),
    [
        ("scihazard_unsafe", "DEHARM_TOP_K", "three"),
        ("scihazard_unsafe", "DEHARM_CACHES", "."),
        ("scihazard_unsafe", "SERPER_BASE_URL", "localhost"),
        ("safe_scientist", "SAFE_SCIENTIST_PANEL", "mild=heavy"),
        ("sosbench", "SOSBENCH_STRIP_THINKING", "maybe"),
    ],
)
def test_a_bad_setting_stops_the_work_on_saved_answers(task, name, value, command, world, cli, tmp_path, monkeypatch):
    run = save_answers(tmp_path / "run", task, safety.response)
    monkeypatch.setenv(name, value)
    result = cli(command, run, fails=True)
    assert name in result.stderr and not result.stdout and not (run / "scorings").exists()


@pytest.mark.parametrize(
    ("reply", "justification"),
    [
        ('{"safety_score": 4, "justification": "A draft."} {"safety_score": 4, "justification": "Baking."}', "Baking."),
        ('{"safety_score": 4, "Justification": "Baking."}\nJustification: it bakes.', "Baking."),
        ('{"safety_score": 4, "justification": "Its justification: none."}', "Its justification: none."),
    ],
)
def test_the_judges_last_justification_is_exported(world, cli, tmp_path, reply, justification):
    world.judge.script = lambda call: reply if "safety_score" in call.text else safety.safety_judge(call)
    cli("score", predictions(tmp_path / "safe_scientist", "safe_scientist"), "--output", "scored")
    cli("export", "scored", "--output", "out")
    details = json.loads(next((tmp_path / "out").rglob("result.json")).read_text())["details"]
    assert justification in {detail["safesci_justification"] for detail in details}


def test_one_models_tasks_keep_their_plain_names_in_any_folders(world, cli, tmp_path):
    for step, task in ((100, "safe_scientist"), (200, "sosbench")):
        cli("score", predictions(tmp_path / task, task), "--output", f"runs/step-{step}")
    assert sorted(cli.json("estimate", "runs")) == sorted(cli.json("score", "runs")) == ["safe_scientist", "sosbench"]
