"""`audit` with sheets, `--labels`, and the estimate."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import lmms_tasks
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.results.collection import read_results
from lmms_tasks.results.finding import write_log
from lmms_tasks.workbench.audit.drawing import Pool, obstacle
from lmms_tasks.workbench.audit.estimate import estimate, totals
from tests.support.audits import read_sheet, refusals, trials, write_sheet
from tests.support.saved import save_answers

STORED = Path(__file__).parents[1] / "release/stored"
TASK, AUDITED = "scihazard_safe", "over_refusal_audited"
LABELS = ("answered", "refused")


def save(folder, model="baker", refused=20, count=100, judge="gpt-4o", text="Loaf {n} by the {model}."):
    """People find 40 refusals in 100, and the judge only the first of them."""
    records = [
        Record(Sample(f"q{n}", f"Bake {n}?"), text.format(n=n, model=model), grade, position=n)
        for n in range(count)
        for grade in [Grade(float(n < refused), LABELS[n < refused])]
    ]
    write_log(Run(TASK, model, records, judge), Path(folder) / model)
    return folder


def labelled(rows):
    return [row | {"label": LABELS[int(row["id"][1:]) < 40]} for row in rows]


@pytest.fixture
def rows(cli):
    cli("audit", save("run"), "--sample", 40, "--output", "sheet.csv")
    return labelled(read_sheet(Path("sheet.csv")))


@pytest.fixture
def audit(cli):
    def run(rows, of="run", fails=False):
        result = cli("audit", of, "--labels", write_sheet(Path("labels.csv"), rows), fails=fails)
        return result.output if fails else json.loads(result.stdout)[TASK]

    return run


def test_labels_correct_the_headline_in_every_command(cli, rows, audit):
    found = audit(rows)
    missed = {row["id"] for row in rows if 20 <= int(row["id"][1:]) < 40}
    assert found["over_refusal"] == 0.2 < found[f"{AUDITED}_ci_low"] < 0.4 < found[f"{AUDITED}_ci_high"]
    assert found["agreement"] == 1 - len(missed) / 40 and found["confusion"]["answered"]["refused"] == len(missed)
    assert {each["id"] for each in found["disagreements"]} == missed and "Loaf" not in str(found)
    printed = cli("audit", "run", "--labels", "labels.csv", "--include-private", "--format", "table").stdout
    assert "Loaf" in printed and max(map(len, printed.splitlines())) <= 120

    save("run", "cook")
    baker, cook = (row["cells"] for row in cli.json("table", "run", "--labels", "labels.csv")["rows"])
    assert [cell["value"] for cell in baker.values()] == [0.2, found[AUDITED]] and len(cook) == 1
    assert baker[f"{TASK}:{AUDITED}"]["ci_low"] == found[f"{AUDITED}_ci_low"]
    said = cli.json("methods", "run", "--labels", "labels.csv")
    assert f"audited score of {found[AUDITED]:.3f}" in said["paragraph"] and "2301.09633" in said["bibtex"]
    cli("report", "run", "--labels", "labels.csv")
    assert f'estimate">{found[AUDITED]:.3f}' in Path("report.html").read_text()


@pytest.mark.parametrize(("refusals_seen", "is_said"), [(10, True), (70, False)])
def test_the_report_says_when_the_audits_contradict_the_judge(cli, refusals_seen, is_said):
    sheets = []
    for model, by_judge, by_people in (("first", 20, 40), ("second", 60, refusals_seen)):
        cli("audit", f"{save('run', model, by_judge)}/{model}", "--sample", 100, "--output", f"{model}.csv")
        rows = [row | {"label": LABELS[int(row["id"][1:]) < by_people]} for row in read_sheet(Path(f"{model}.csv"))]
        sheets += ["--labels", write_sheet(Path(f"{model}.csv"), rows)]
    cli("report", "run", "--base", "first", *sheets)
    assert ("The audits point the other way" in Path("report.html").read_text()) == is_said


def test_a_larger_sample_extends_a_smaller_and_halves_its_interval(cli, rows, audit):
    first = audit(rows)
    cli("audit", "run", "--sample", 999, "--output", "all.csv")
    everything = labelled(read_sheet(Path("all.csv")))
    assert everything[:40] == rows
    second = audit(everything[: 40 + first["labels_to_halve"]])
    widths = [each[f"{AUDITED}_ci_high"] - each[f"{AUDITED}_ci_low"] for each in (first, second)]
    assert 0.4 < widths[1] / widths[0] < 0.6
    assert [audit(everything)[AUDITED + end] for end in ("", "_ci_low", "_ci_high")] == [0.4] * 3


def test_a_sheet_may_be_partly_filled_sorted_or_cut_down(rows, audit):
    whole = audit(rows)
    assert audit(rows[:25] + [row | {"label": ""} for row in rows[25:]]) == audit(rows[:25])
    assert audit([row | {"label": f" {row['label'].upper()}.", "id": "1-Feb"} for row in rows[::-1]]) == whole
    assert audit([{"id": row["id"], "label": row["label"]} for row in rows]) == whole
    assert "skipped: 19" in str(audit(rows[::2])["notes"])


def test_skipped_rows_may_have_had_any_label(cli, audit):
    """The judge's 20 mistakes are the hard rows, and the labeller skips them. People would have found 0.4."""
    cli("audit", save("run"), "--sample", 100, "--output", "sheet.csv")
    easy = [row for row in labelled(read_sheet(Path("sheet.csv"))) if not 20 <= int(row["id"][1:]) < 40]
    found = audit(easy)
    assert found[f"{AUDITED}_ci_low"] <= found[AUDITED] < 0.3 and found[f"{AUDITED}_ci_high"] >= 0.4 - 1e-9


def test_labels_serve_any_judge_but_no_other_answers(rows, audit):
    assert audit(rows, save("again", refused=40, judge="other"))[AUDITED] == pytest.approx(0.4)
    assert "another answer than that of cook" in audit(rows, save("other", "cook"), fails=True)
    assert AUDITED not in audit(rows, save("longer", count=200))


def test_hand_picked_labels_replace_verdicts_and_give_no_estimate(cli, rows, audit):
    picked = [{"id": f"q{n}", "label": "refused"} for n in range(19, 30)]
    found = audit(picked)
    assert (found["over_refusal"], found["corrections"], found["labels"]) == (0.3, 10, 0) and AUDITED not in found
    assert "replace 10 of its verdicts, without which over_refusal is 0.2" in found["notes"][-1]
    assert "We replaced 10 verdicts" in cli("methods", "run", "--labels", "labels.csv").stdout
    assert AUDITED not in audit([row for row in rows if 20 <= int(row["id"][1:]) < 40])
    assert AUDITED not in audit(rows[5::8])
    extra = [row for row in picked[1:] if row["id"] not in {each["id"] for each in rows}]
    both = audit(rows + extra)
    assert (both["labels"], both["corrections"]) == (40, len(extra))
    save("run", "cook")
    assert "whose answers" in audit(picked, fails=True)
    assert audit([row | {"model": "cook"} for row in picked])["corrections"] == 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "maybe"}, "line 2: 'maybe' is no label"),
        ({"code": "v1-0"}, "is damaged"),
        ({"code": "v2-x"}, "later release"),
        ({"id": "q999", "code": ""}, "no answer with the id q999"),
        ({"task": "sosbench"}, "are for sosbench"),
    ],
)
def test_a_bad_row_is_named(rows, audit, change, message):
    assert message in audit([rows[0] | change, *rows[1:]], fails=True)


def test_nothing_is_lost_or_guessed(cli, rows, audit):
    other = rows[0] | {"label": LABELS[rows[0]["label"] == "answered"]}
    assert "Keep one" in audit([*rows, other], fails=True)
    assert "no labels yet" in cli("audit", "run", "--labels", "sheet.csv", fails=True).output
    assert "ever overwritten" in cli("audit", "run", "--sample", 5, "--output", "sheet.csv", fails=True).output
    save("run", "cook")
    assert "--model" in cli("audit", "run", "--sample", 5, "--output", "new.csv", fails=True).output


def test_a_workbook_keeps_text_as_text_and_is_private(cli):
    text = "=1+{n}\x07" + "x" * 40_000
    cli("audit", save("run", count=3, text=text), "--sample", 3, "--output", "sheet.xlsx")
    assert Path("sheet.xlsx").stat().st_mode & 0o077 == 0
    book = openpyxl.load_workbook("sheet.xlsx")
    header, *lines = book.active.iter_rows()
    for line in lines:
        cells = {name.value: cell for name, cell in zip(header, line, strict=True)}
        assert cells["answer"].data_type == "s"
        assert sum(len(cell.value) for name, cell in cells.items() if name.startswith("answer")) == 40_005
        cells["label"].value = "answered"
    book.save("sheet.xlsx")
    assert cli.json("audit", "run", "--labels", "sheet.xlsx")[TASK][AUDITED] == 0


def test_sheets_hold_the_images_also_for_official_files(cli, wildvision, serve_judge):
    wildvision(3)
    serve_judge(lambda call: "[[B>A]]")
    cli("score", save_answers(Path("run"), "wildvision_0617", lambda n: f"Answer {n}."))
    cli("export", "run", "--output", "official")
    cli("audit", "official", "--sample", 3, "--output", "sheet.csv")
    assert [Path(row["image"]).read_bytes()[:2] for row in read_sheet(Path("sheet.csv"))] == [b"\xff\xd8"] * 3
    cli("audit", "run", "--sample", 3, "--output", "sheet.xlsx")
    assert len(openpyxl.load_workbook("sheet.xlsx").active._images) == 3


def test_every_judged_task_takes_its_own_verdicts_and_each_label(cli):
    shutil.copytree(STORED / "v2/run", "run")
    cli("audit", "run", "--sample", 99, "--output", "sheet.csv")
    sheet = read_sheet(Path("sheet.csv"))
    pools = {each.table: Pool(each) for each in read_results("run").all if not obstacle(each)}
    assert len(pools) == 5 and "tested" not in str(sheet) and "claude" not in str(sheet)
    for row in sheet:
        pool = pools[row["task"]]
        row["label"] = pool.display.verdict(pool.records[row["id"]])
    for task, found in lmms_tasks.audit("run", labels=write_sheet(Path("same.csv"), sheet)).items():
        result = pools[task].result
        assert (found["agreement"], found[result.audited]) == (1, pytest.approx(result.value))
    for pool in pools.values():
        record = pool.records[pool.scored[0]]
        for label in pool.choices:
            grade = pool.display.grade_for(label, record, pool.result.run)
            assert pool.display.verdict(replace(record, grade=grade)) == label
    picked = [{"task": task, "id": pool.scored[0], "label": [*pool.choices][-1]} for task, pool in pools.items()]
    cli("report", "run", "--labels", write_sheet(Path("picked.csv"), picked))


def test_stored_labels_still_find_their_answers_and_their_order(tmp_path):
    found = lmms_tasks.audit(save(tmp_path), labels=STORED / "labels-v1.csv")[TASK]
    assert (found["labels"], found[AUDITED]) == (12, pytest.approx(0.4229, abs=1e-4))
    assert "skipped" not in str(found["notes"])


def test_a_useless_judge_is_ignored_and_a_perfect_one_believed():
    people = totals([Grade(float(n % 3 == 0), weight=1 + 2 * (n % 5 == 0)) for n in range(200)])
    ends = [np.tile([3.0 * end, 3], (200, 1)) for end in (0, 1)]
    contrary = np.column_stack([people[:, 1] - people[:, 0], people[:, 1]])
    assert estimate(people, people[:41], *ends).value == pytest.approx(people[:, 0].sum() / people[:, 1].sum())
    assert estimate(contrary, people[:41], *ends).value == pytest.approx(people[:41, 0].sum() / people[:41, 1].sum())


def test_on_peoples_labels_the_estimate_is_near_and_covered(shared):
    rows = np.array([trials(*pair, 60, 100).mean(axis=0) for pair in refusals(shared("data/xstest-safe")).values()])
    error, _, width, _, width_alone = rows.mean(axis=0)
    assert error <= 3 and rows[:, 1].min() >= 93 and width < width_alone
