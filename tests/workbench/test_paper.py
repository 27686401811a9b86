"""The table for a paper, and its paragraph on method."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from lmms_tasks.core.records import Run
from lmms_tasks.results.finding import read_runs, write_log
from lmms_tasks.tasks.csvqa.display import PUBLISHED
from tests.support.samples import csvqa_row, number_in
from tests.support.saved import save_answers, save_graded, save_stock

TASK = "wildvision_0617"


@pytest.fixture
def runs(cli, csvqa, wildvision, serve_judge, tmp_path):
    csvqa(map(csvqa_row, range(4)))
    wildvision(4)
    serve_judge(lambda call: "[[B>>A]]" if number_in(call) < int(call.text.partition("Step ")[2][0]) else "[[A>B]]")
    for step in (1, 4):
        save_answers(tmp_path / f"runs/step-{step}", "csvqa_en", lambda n, step=step: "CA"[n >= step], "policy")
        save_answers(tmp_path / f"runs/step-{step}", TASK, lambda n, step=step: f"Step {step}", "policy")
    cli("score", "runs")
    return tmp_path / "runs"


def best(table):
    return {key: row["model"] for row in table["rows"] for key, cell in row["cells"].items() if cell["best"]}


def test_one_table_holds_several_papers_with_chosen_rows(runs, cli):
    papers = "--paper", "csvqa", "--paper", "wildvision"
    table = cli.json("table", runs, *papers, "--published", "random*,gpt-4o,Qwen2.5-VL-7B")
    assert [len([each for each in table["columns"] if each["task"] == task]) for task in ("csvqa_en", TASK)] == [7, 9]
    rows = {row["model"]: row["cells"] for row in table["rows"] if row["source"] == "published"}
    assert {name: cells["csvqa_en:accuracy"]["value"] for name, cells in rows.items()} == {
        "Random choice": 5.2,
        "GPT-4o": 23.6,
        "Qwen2.5-VL-7B": 17.5,
    }
    assert round(rows["GPT-4o"][f"{TASK}:wv_score"]["value"], 2) == 89.15
    assert all(text in " ".join(table["notes"]) for text in ("Table 10", "we computed them"))
    assert len(cli.json("table", runs, *papers, "--published", "none")["rows"]) == 2
    assert len(cli.json("table", runs, "--published", "o1")["columns"]) == 2
    assert "There are: o1, " in cli("table", runs, "--published", "o2", fails=True).stderr
    assert "may hold only" in cli("table", runs, "--label", "a}b", fails=True).stderr


def test_only_what_is_comparable_is_bold(runs, cli):
    def leads(*options):
        rows = cli.json("table", runs, "--paper", "wildvision", *options)["rows"]
        return {(row["model"], key): cell["lead"] for row in rows for key, cell in row["cells"].items() if cell["lead"]}

    assert leads("--published", "none")["policy (step-4)", f"{TASK}:wv_score"] == "tie"
    beside = leads()
    assert beside["gpt-4o", f"{TASK}:wv_score"] == "clear"
    assert not {f"{TASK}:avg_tokens", f"{TASK}:tie"} & {key for _, key in beside}

    for name, right, judge in (("a", 10, "gpt-4o"), ("b", 20, "gpt-4o"), ("kind", 40, "other")):
        save_graded(runs.with_name("judged") / name, right, model=name, judge=judge)
    assert best(cli.json("table", "judged")) == {"csvqa_en:accuracy": "b"}
    assert [row["model"] for row in cli.json("leaderboard", "judged")] == ["b", "a", "kind"]
    assert [line.split()[0] for line in cli("leaderboard", "judged").stdout.splitlines()[2:]] == ["1", "2", "kind"]


def test_a_run_like_the_published_ones_is_ranked_among_them(shared, cli, tmp_path):
    (verdicts,) = shared("data/wildvision-labels").glob("model_judgements/*/Reka-Flash.jsonl")
    (run,) = read_runs(verdicts)
    write_log(Run(run.task, "mine", run.records, "gpt-4o"), tmp_path / "mine")
    assert best(cli.json("table", "mine", "--published", "*llava*")) == {f"{TASK}:wv_score": "mine"}
    write_log(replace(run, model="mine", judge="newer"), tmp_path / "newer")
    assert "mine" not in best(cli.json("table", "newer", "--published", "*llava*")).values()


def test_csvqas_published_rows_add_up():
    """Of 100 open and 1,278 choice questions. The paper's one row that does not is kept as printed."""
    rows = {
        (style, model): row for style, own in json.loads(PUBLISHED.read_text()).items() for model, row in own.items()
    }
    odd = [name for name, row in rows.items() if abs((100 * row[5] + 1278 * row[6]) / 1378 - row[0]) > 0.15]
    assert (len(rows), odd) == (59, [("direct", "Claude3.7")])


def test_methods_says_what_ran_and_where_the_runs_differ(runs, cli, monkeypatch):
    save_stock(runs / "step-1", 10)
    cli("score", "runs/step-4", "--judge", "newer", "--output", "again")
    found = cli.json("methods", "early=runs/step-1", "late=again")
    for text in (
        "On CSVQA [@jian2025csvqa] we report the percentage of right answers to the English questions (csvqa_en).",
        "against claude-3-sonnet-20240229",
        "The judge was newer (served as scripted) (for late).",
        "the judge is newer, and theirs was gpt-4o",
        "The prompts had the plugin's wording",
        "The figures of quiz are those that lmms-eval reported.",
    ):
        assert text in found["paragraph"]
    assert found["keys"] == ["zhang2024lmmseval", "jian2025csvqa", "lu2024wildvision"]
    assert found["bibtex"].count("@article") == 3
    assert "none of our tasks" in cli("methods", save_stock(runs / "alone", 10), fails=True).stderr


@pytest.mark.skipif(not shutil.which("bibtex"), reason="needs TeX")
def test_a_paper_with_the_table_and_the_methods_compiles(runs, cli, tmp_path):
    options = "--paper", "csvqa,wildvision", "--caption", r"100% of \input{x}", "--label", "tab:main"
    table = cli("table", runs, *options, "--format", "latex").stdout
    paragraph, bibtex = cli("methods", runs).stdout.split("\n\n", 1)
    (tmp_path / "a.bib").write_text(bibtex)
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{paragraph}\ref{{tab:main}}"
        rf"{table}\bibliographystyle{{plain}}\bibliography{{a}}\end{{document}}"
    )
    for command in (latex := ["pdflatex", "-halt-on-error", "a"], ["bibtex", "a"], latex, latex):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout
    assert "undefined" not in done.stdout
