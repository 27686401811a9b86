"""`table`, labels and steps, and lmms-eval's own tasks."""

import csv
import io
import shutil
import subprocess

import pytest

import lmms_tasks
from lmms_tasks.results.labels import in_order, step_of
from tests.support.samples import csvqa_row
from tests.support.saved import save_answers, save_graded, save_stock

KEY = "csvqa_en:accuracy"
ODD_NAME = r"[a]_b & \input{/none} 100% #1 $x^2$ ~<|> --"


@pytest.fixture
def runs(tmp_path):
    for step, right in ((500, 10), (1000, 12), (2000, 30)):
        save_stock(save_graded(tmp_path / f"runs/checkpoint-{step}", right), 40 - right)
    return tmp_path / "runs"


def models(table):
    return [row["model"] for row in table["rows"]]


def test_checkpoints_under_one_name_make_one_table(runs, cli):
    table = cli.json("table", runs, "--base", "checkpoint-500")
    assert models(table) == [f"policy (checkpoint-{step})" for step in (500, 1000, 2000)]
    assert [column["key"] for column in table["columns"]] == [KEY, "quiz:acc"]
    cells = [list(row["cells"].values()) for row in table["rows"]]
    assert [[cell["value"] for cell in row] for row in cells] == [[25, 0.75], [30, 0.7], [75, 0.25]]
    assert all(cell["ci_low"] < cell["value"] < cell["ci_high"] for row in cells for cell in row)
    verdicts = [[cell["change"]["verdict"] for cell in row] for row in cells[1:]]
    assert verdicts == [["no clear difference"] * 2, ["better", "worse"]]
    text = cli("table", runs, "--base", runs / "checkpoint-500").stdout
    assert "+50.0 ▲" in text and "-0.500 ▼" in text and text.count("upload is left out") == 1
    assert "**75.0**" in cli("table", runs, "--format", "markdown").stdout
    last = list(csv.DictReader(io.StringIO(cli("table", runs, "--format", "csv").stdout)))[-1]
    assert (last["step"], last[KEY], last[f"{KEY} judge"]) == ("2000", "75.0", "gpt-4o")
    assert "quiz" in cli("leaderboard", runs).stdout


def test_columns_and_digits_are_chosen(runs, cli):
    options = "--columns", "csvqa*:accuracy_math,quiz:extra", "--base", "500"
    math, extra = cli.json("table", runs, *options)["rows"][-1]["cells"].values()
    assert (math["value"], math["change"]["pairs"], math["change"]["verdict"]) == (100, 20, "better")
    assert (extra["value"], extra["change"]["verdict"]) == (7, "not tested")
    assert "75.000 " in cli("table", runs, "--digits", 3).stdout
    for option, value, cure in (
        ("--columns", "no", "csvqa_en"),
        ("--base", "policy", "one of"),
        ("--digits", -1, "0 to"),
    ):
        assert cure in cli("table", runs, option, value, fails=True).stderr


def test_a_small_run_is_marked_beside_the_published_rows(cli, tmp_path):
    save_graded(tmp_path / "small", 16, count=16)
    table = cli.json("table", "small", "--paper", "csvqa")
    assert len(table["rows"]) == 31
    assert [cell["value"] for cell in table["rows"][1]["cells"].values()] == [49.6, 46.2, 45.1, 59.0, 49.1, 41.3, 50.2]
    assert "questions is 16, and theirs was 1,378" in cli("table", "small", "--paper", "csvqa_en").stdout
    first, *_, last = cli.json("leaderboard", "small", "--published")
    assert (first["model"], last["model"], last["differs_in"], last["samples"]) == (
        "o1",
        "policy",
        "published protocol",
        16,
    )


@pytest.mark.parametrize("style", ["table", "markdown", "csv", "latex"])
def test_a_run_unlike_the_others_is_marked_in_the_table(style, runs, cli):
    save_graded(runs / "short", 5, count=16, judge="other")
    result = cli("table", runs, "--format", style)
    assert [result.stdout.count(text) for text in ("judges differ: other and gpt-4o", "of 16 and 40")] == [1, 1]
    assert result.stderr == ""


def test_labels_are_the_users_or_the_folders(runs, cli, tmp_path):
    shutil.copytree(runs / "checkpoint-500", tmp_path / "lr=0.1")
    assert models(cli.json("table", "step=20=lr=0.1", "step=3=runs/checkpoint-1000")) == ["step=3", "step=20"]
    save_graded(tmp_path / "ours", 10), save_stock(tmp_path / "theirs", 10)
    assert models(cli.json("table", "ours", "theirs", "ours")) == ["policy"]
    save_graded(tmp_path / "step-1", 10), save_stock(tmp_path / "step-2", 10)
    assert models(cli.json("table", "step-2", "step-1")) == ["policy (step-1)", "policy (step-2)"]
    older = next((tmp_path / "theirs").rglob("*_results.json"))
    save_stock(tmp_path / "theirs", 20, date="20260202_120000")
    rows = cli.json("table", f"old={older}", "new=theirs")["rows"]
    assert [row["cells"]["quiz:acc"]["value"] for row in rows] == [0.25, 0.5]


def test_steps_are_read_and_sort_as_numbers():
    steps = {"a (checkpoint-900)": 900, "global_step_20": 20, "step1.5k": 1500, "a (sft/300)": 300, "7": 7}
    steps |= dict.fromkeys(["gpt-4", "Qwen2.5-VL-72B", "a (run 2)", "org/7b", "itercad-4b"])
    assert {label: step_of(label) for label in steps} == steps
    assert in_order(["base", "a-step-10", "b-step-1", "a-step-9"]) == ["base", "a-step-9", "a-step-10", "b-step-1"]


@pytest.mark.parametrize(
    ("entry", "scale", "verdict"),
    [(float, 100, "better"), (lambda right: {"id": 3, "score": right}, 1, "better"), (str, 1, "not tested")],
)
def test_stock_tasks_are_paired_where_each_sample_has_a_number(entry, scale, verdict, tmp_path):
    a, b = (save_stock(tmp_path / str(right), right, entry, scale) for right in (0, 20))
    found = lmms_tasks.compare(a, b)["quiz"]
    assert (found["verdict"], found["difference"]) == (verdict, 0.5 * scale)
    assert "quiz" in lmms_tasks.report(a, b, output=tmp_path / "report.html").read_text()


def test_compare_names_what_it_leaves_out(runs, cli, tmp_path):
    (save_graded(tmp_path / "alone", 30) / "policy/2026_results.json").write_text("{")
    result = cli("compare", runs / "checkpoint-500", "alone")
    assert "better" in result.stdout and "quiz: left out" in result.stderr and "is damaged" in result.stderr


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_the_latex_compiles_and_names_stay_text(runs, cli, tmp_path):
    arguments = runs, f"{ODD_NAME}={save_graded(tmp_path / 'odd', 5, judge=ODD_NAME)}", "--base", "500"
    table = cli("table", *arguments, "--format", "latex").stdout
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert r"a]\_b \& \textbackslash{}input\{/none\}" in table


def test_terminal_escapes_reach_no_output(cli, tmp_path):
    escapes = "\x1b]0;title\x07\x9b2J"
    for name in "ab":
        save_graded(tmp_path / "runs" / name, 5, model=name + escapes, judge=name + escapes)
    results = [
        cli(command, "runs", "--format", style)
        for command in ("table", "leaderboard")
        for style in ("table", "csv", "json")
    ]
    results.append(cli("compare", "runs", "runs", fails=True))
    assert all("title" in each.output and not set("\x1b\x07\x9b") & set(each.output) for each in results)


def test_several_models_are_scored_and_exported_whatever_their_names(cli, csvqa, tmp_path):
    csvqa([csvqa_row(0)])
    for step, answer in ((1, "A"), (2, "C")):
        save_answers(tmp_path / f"runs/step-{step}", "csvqa_en", lambda n, answer=answer: answer)
    scored = cli.json("score", "runs")
    expected = {"tested (step-1)/csvqa_en": 0, "tested (step-2)/csvqa_en": 100}
    assert {name: figures["accuracy"] for name, figures in scored.items()} == expected
    assert [row["cells"][KEY]["value"] for row in cli.json("table", "runs")["rows"]] == [0, 100]
    cli("export", *(f"{'模型' * 70}{step}=runs/step-{step}" for step in (1, 2)), "--output", "official")
    assert [row["accuracy"] for row in cli.json("leaderboard", "official")] == [100, 0]
