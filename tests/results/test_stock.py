"""lmms-eval's own tasks in a table: their headlines, which runs are comparable, and older layouts."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from lmms_tasks.results.headlines import headline_of
from tests.support.samples import write_jsonl
from tests.support.saved import save_stock


def save(folder, figures, task="plants", config=(), name="20260301_101500_results.json", size=300, **more):
    listed = [{"metric": metric} for metric in figures]
    stored = {
        "results": {task: {f"{metric},none": value for metric, value in figures.items()}},
        "model_name": folder.name,
        "configs": {
            task: {"dataset_path": "garden/seeds", "test_split": "test", "metric_list": listed, **dict(config)}
        },
        "higher_is_better": {task: dict.fromkeys(figures, True)},
        "n-samples": {task: {"original": size, "effective": 300}},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(stored | more))


def best(table):
    return [(row["model"], key) for row in table["rows"] for key, cell in row["cells"].items() if cell["best"]]


@pytest.mark.parametrize(
    ("file", "headline"),
    [
        ("mmstar/mmstar", "average"),
        ("mme/mme", None),
        ("mmmu/mmmu_val", "mmmu_acc"),
        ("chartqa/chartqa", "relaxed_overall"),
        ("pope/pope", "pope_f1_score"),
        ("seedbench/seedbench", "seed_all"),
        ("hallusion_bench/hallusion_bench_image", None),
        ("coco_cap/coco2017_cap_val", "coco_CIDEr"),
        ("textvqa/textvqa_val", "exact_match"),
        ("ifeval/ifeval", "prompt_level_strict_acc"),
    ],
)
def test_the_headlines_of_the_installed_tasks(file, headline):
    path = Path(find_spec("lmms_eval").origin).parent / f"tasks/{file}.yaml"
    config = yaml.load(path.read_text(), yaml.BaseLoader)
    if "include" in config:
        config = yaml.load(path.with_name(config["include"]).read_text(), yaml.BaseLoader) | config
    assert headline_of(config["task"], [each["metric"] for each in config["metric_list"]]) == headline


def test_the_figures_of_repeats_leave_the_headline_alone():
    assert headline_of("docvqa_val", ["anls", "anls_expected_accuracy", "anls_internal_variance"]) == "anls"


def test_a_part_that_is_listed_first_is_not_the_headline(cli, tmp_path):
    save(tmp_path / "a", {"coarse perception": 0.72, "average": 0.4}, "mmstar")
    save(tmp_path / "b", {"coarse perception": 0.69, "average": 0.55}, "mmstar")
    assert best(cli.json("table", ".")) == [("b", "mmstar:average")]


@pytest.mark.parametrize(
    "keys", [("mme_perception_score,none", "mme_cognition_score,none"), ("exact_match,strict", "exact_match,flexible")]
)
def test_without_a_headline_all_metrics_are_shown_and_none_is_best(keys, cli, tmp_path):
    save(tmp_path / "a", {}, results={"plants": dict(zip(keys, (3, 1), strict=True))})
    save(tmp_path / "b", {}, results={"plants": dict(zip(keys, (2, 9), strict=True))})
    table = cli.json("table", "a", "b")
    assert [[cell["value"] for cell in row["cells"].values()] for row in table["rows"]] == [[3, 1], [2, 9]]
    assert not best(table) and "no run is called best" in " ".join(table["notes"])
    assert cli.json("compare", "a", "b")["plants"]["caveats"] == ["headline"]
    cli("report", "a", "b", "--output", "report.html")
    assert "no run is called best" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "other",
    [
        {"config": {"dataset_path": "garden/seeds-easy"}},
        {"config": {"dataset_name": "easy"}},
        {"config": {"dataset_kwargs": {"revision": "v2"}}},
        {"config": {"test_split": "train"}},
        {"size": 900},
    ],
    ids=str,
)
def test_a_run_on_other_data_is_not_comparable(other, cli, tmp_path):
    save(tmp_path / "a", {"accuracy": 0.4})
    save(tmp_path / "b", {"accuracy": 0.42}, config={"dataset_kwargs": {"token": True, "cache_dir": "seeds"}})
    save(tmp_path / "c", {"accuracy": 0.66}, **other)
    table = cli.json("table", ".")
    assert best(table) == [("b", "plants:accuracy")]
    assert [bool(row["cells"]["plants:accuracy"]["notes"]) for row in table["rows"]] == [False, False, True]


def test_a_group_is_on_its_members_data(cli, tmp_path):
    for model, value, split in (("a", 0.4, "test"), ("b", 0.5, "test"), ("c", 0.6, "train")):
        results = {task: {"acc,none": value} for task in ("all", "plants")}
        save(tmp_path / model, {}, config={"test_split": split}, results=results, group_subtasks={"all": ["plants"]})
    assert best(cli.json("table", ".")) == [("b", "all:acc"), ("b", "plants:acc")]


def test_logs_of_other_data_are_not_paired(cli, tmp_path):
    save_stock(tmp_path / "a", 10)
    file = next(save_stock(tmp_path / "b", 40).rglob("*_results.json"))
    file.write_text(file.read_text().replace('"metric_list"', '"dataset_path": "easy", "metric_list"'))
    assert cli.json("compare", "a", "b")["quiz"]["verdict"] == "not tested"


def test_the_layout_of_lmms_eval_0_2(cli, tmp_path):
    for model, wrong in (("a", 30), ("b", 10)):
        folder = tmp_path / f"runs/0712_1530_{model}_llava_model_args_5d41ab"
        folder.mkdir(parents=True)
        figures = {"errors,none": wrong / 40, "errors_stderr,none": 0.07}
        stored = {
            "results": {"all": {**figures, "alias": "all"}, "plants": {**figures, "alias": " - plants"}},
            "configs": {"plants": {"metric_list": [{"metric": "errors", "higher_is_better": False}]}},
            "model_configs": {"model": "llava", "model_args": f"pretrained=garden/{model},conv_template=v1"},
        }
        logs = [{"doc_id": n, "target": "A", "filtered_resps": ["A"], "errors": int(n < wrong)} for n in range(40)]
        (folder / "results.json").write_text(json.dumps(stored, indent=4))
        (folder / "plants.json").write_text(json.dumps({"args": {}, "logs": logs}, indent=4))
    table = cli.json("table", "runs", "--base", "garden/a")
    assert best(table) == [("garden/b", "all:errors"), ("garden/b", "plants:errors")]
    cell = table["rows"][1]["cells"]["plants:errors"]
    assert (cell["samples"], cell["change"]["verdict"]) == (40, "better")


def test_a_results_file_is_read_or_named_whatever_it_is_called(cli, tmp_path):
    save(tmp_path / "a", {"accuracy": 0.4})
    save(tmp_path / "b", {"accuracy": 0.45}, name="results.json")
    save(tmp_path / "c", {"accuracy": 0.3}, name="final_results.json")
    (tmp_path / "a/train_results.json").write_text('{"epoch": 1}')
    write_jsonl(tmp_path / "d/20260301_101500_samples_plants.jsonl", [{"doc_id": 0}])
    (tmp_path / "d/results.json").write_text('{"results": {')
    table = cli.json("table", ".")
    assert [row["model"] for row in table["rows"]] == ["a", "b", "c"]
    left_out = [Path(note.split()[0]).name for note in table["notes"] if "left out" in note]
    assert left_out == ["results.json", "20260301_101500_samples_plants.jsonl"]
