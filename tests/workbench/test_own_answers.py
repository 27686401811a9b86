"""Tables of answers from elsewhere, shards, and samples as a DataFrame."""

import json
import shutil

import pandas
import pytest

import lmms_tasks
from lmms_tasks.results.finding import read_runs
from tests.support import safety
from tests.support.everything import TASKS
from tests.support.samples import write_jsonl

TASK = TASKS["wildvision"]


def answers(count=12, **columns):
    usual = {"id": lambda n: f"q{n}", "response": lambda n: f"Answer {n}."}
    made = {name: make for name, make in (usual | columns).items() if make}
    return [{name: make(n) for name, make in made.items()} for n in range(count)]


@pytest.fixture
def scored(everything, cli, tmp_path):
    """`scored(rows, *options)` gives each sample's response, and what was printed."""

    def score(rows, *options, task=TASK):
        file, output = write_jsonl(tmp_path / "mine.jsonl", rows), tmp_path / f"o{len(list(tmp_path.iterdir()))}"
        said = cli("score", file, "--task", task, "--output", output, *options).stderr
        (run,) = read_runs(output)
        return {record.sample.id: record.response for record in run.records if record.scored}, said

    return score


def test_every_kind_of_table_gives_the_figures_of_a_live_run(everything, lmms_eval, cli, tmp_path, vocabulary):
    tasks = [task for benchmark, task in TASKS.items() if benchmark != "itercad"]
    live = lmms_eval(",".join(tasks), everything.model)
    for task in tasks:
        rows = [{"index": name, "prediction": each["response"]} for name, each in live.samples(task).items()]
        frame = pandas.DataFrame(rows[::-1])
        frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
        frame.to_csv(tmp_path / "a.csv", sep=";", encoding="utf-16", lineterminator="\r\n")
        frame.to_excel(tmp_path / "a.xlsx", startrow=2, index=False)
        expected = {name: v for name, v in live.results[task].items() if v == v and name != "truncation_rate"}
        for name in ("a.xlsx", "a.jsonl", "a.csv")[: 3 if task == TASK else 1]:
            figures = cli.json("score", name, "--task", task, "--output", f"{task}/{name}")[task]
            assert {name: figures[name] for name in expected} == pytest.approx(expected)
    shown = cli("table", f"live={live.folder}", f"mine={TASK}/a.csv")
    assert "prompt and generation not known" in shown.output
    assert "with other tools" in cli("methods", f"{TASK}/a.csv").stdout
    (run,) = read_runs(tmp_path / "csvqa_zh/a.xlsx")
    assert (run.model, run.protocol["answers"]["generation"], run.protocol["wording"]) == ("a", "not known", "other")


def test_a_workbook_keeps_its_texts(everything, cli, tmp_path):
    texts = ["=1+1", "", "a\r\nb", 7, "Failed to obtain answer via API. ", *"abcdefg"]
    pandas.DataFrame(answers(response=texts.__getitem__)).to_excel(tmp_path / "a.xlsx")
    cli("score", "a.xlsx", "--task", TASK, "--output", "out", fails=True)
    frame = lmms_tasks.samples("out")
    assert list(frame.response[[0, 2, 3]]) == ["=1+1", "a\nb", "7"]
    assert list(frame.reason[[1, 4]]) == ["generation_failed"] * 2


@pytest.mark.parametrize(
    "columns",
    [
        {"id": None, "index": int},
        {"id": None, "Index": lambda n: n + 1.0},
        {"id": lambda n: n + 1, "question": lambda n: f"Question {n}?"},
        {"id": int, "question_id": lambda n: f"q{n}", "output": lambda n: f"Answer {n}."},
    ],
)
def test_rows_find_their_samples(scored, columns):
    named = [] if columns["id"] else ["--id-column", [*columns][1]]
    assert scored(answers(**columns), *named)[0] == {f"q{n}": f"Answer {n}." for n in range(12)}


def test_a_response_that_a_spreadsheet_cut_is_unscored(everything, cli, tmp_path):
    pandas.DataFrame(answers(response=lambda n: "a" * (5 if n else 32767))).to_csv(tmp_path / "a.csv", index=False)
    assert cli.json("score", "a.csv", "--task", TASK)[TASK]["coverage"] == 11 / 12


def test_numbers_that_name_other_questions_stop_the_scoring(everything, cli, tmp_path):
    rows = answers(id=int, question=lambda n: safety.question(n) if n else "Is it time to sow the beans?")
    file = write_jsonl(tmp_path / "a.jsonl", rows)
    assert "lacks: the question in line 1" in cli("score", file, "--task", "sosbench", fails=True).stderr


def test_missing_and_repeated_ids_are_named(scored, cli):
    responses, said = scored(answers(11) + answers(1))
    assert len(responses) == 11
    assert "1 of 12 samples: q11" in said and "counts once: q0" in said and "RESUME" not in said
    assert cli.json("score", "mine.jsonl", "--task", TASK)[TASK]["coverage"] == 11 / 12


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (answers(13), "lacks: q12"),
        (answers(id=None, index=int), "name their column with --id-column"),
        (answers() + answers(1, response=str), "different responses: q0"),
        (answers(output=str), "Give --response-column"),
        (answers(question_id=lambda n: f"q{11 - n}"), "Give --id-column"),
        (answers(5, id=None, index=lambda n: n + 1), "two readings"),
        (answers(id=None, index=lambda n: n + 50), "none of its ids"),
        (answers(question=lambda n: f"Question {11 - n}?"), "its id is q0, but its question is that of q11"),
        (answers(question=lambda n: f"Frage {n}?"), "most rows have another question"),
        (answers(id=None, prompt=lambda n: "Be kind."), "no row has a question of this task's"),
        (answers(response=lambda n: ["One.", "Two."]), "holds 2 texts"),
        (
            answers(response=lambda n: "B", mine=lambda n: f"{n} loaves need the answer \\boxed{{B}}"),
            "response and mine",
        ),
        (answers(response=None, answer=str), "It has: id, answer"),
        (answers(model=lambda n: "ab"[n % 2]), "Choose one with --model"),
    ],
)
def test_a_doubt_is_asked_about_before_any_call(everything, cli, tmp_path, rows, words):
    file = write_jsonl(tmp_path / "a.jsonl", rows)
    assert words in cli("score", file, "--task", TASK, fails=True).stderr
    assert not everything.judge.calls


def test_columns_can_be_named(scored):
    rows = answers(id=str, key=lambda n: f"q{n}", text=lambda n: f"Mine {n}")
    assert scored(rows, "--id-column", "key", "--response-column", "text")[0]["q3"] == "Mine 3"


def test_a_derived_task_takes_its_own_samples(scored, tmp_path):
    (folder := tmp_path / "derived").mkdir()
    (folder / "hooks.py").write_text("def odd(docs):\n    return docs.select(range(1, 12, 2))\n")
    base = json.dumps(str(lmms_tasks.include_path() / f"wildvision/{TASK}.yaml"))
    (folder / "odd.yaml").write_text(f"include: {base}\ntask: odd\nprocess_docs: !function hooks.odd\n")
    responses, said = scored(answers(), task=folder / "odd.yaml")
    assert (responses, "q0, q2" in said) == ({f"q{n}": f"Answer {n}." for n in range(1, 12, 2)}, True)


def test_shards_with_one_label_are_one_run(everything, lmms_eval, cli, tmp_path):
    def shard(limit, offset, *more):
        return lmms_eval(TASK, everything.model, "--limit", limit, "--offset", offset, *more).folder

    whole, first, second = shard(12, 0), shard(5, 0), shard(7, 5)
    table = cli.json("table", f"m={whole}")
    assert cli.json("table", f"m={second}", f"m={first}") == table
    assert "overlap in q0, q1" in cli("table", f"m={first}", f"m={whole}", fails=True).stderr
    other = shard(7, 5, "--gen_kwargs", "max_new_tokens=9")
    assert "differ in max_new_tokens" in cli("table", f"m={first}", f"m={other}", fails=True).stderr
    for file in second.glob("*/*"):
        file.rename(first / file.parent.name / f"9{file.name}")
    assert cli.json("table", f"m={first}") == table

    # In one folder they need no label, and `score` gives the whole run's figures.
    (cell,) = table["rows"][0]["cells"].values()
    assert cli.json("table", first)["rows"][0]["cells"] == table["rows"][0]["cells"]
    assert cli.json("score", first) == cli.json("score", whole)
    assert cli.json("table", first)["rows"][0]["cells"] == table["rows"][0]["cells"] and cell["samples"] == 12
    for file in whole.glob("*/*_samples_*"):
        shutil.copy(file, overlapping := first / file.parent.name / f"8{file.name}")
    assert "overlap in q5" in cli("score", first, fails=True).stderr
    overlapping.unlink()
    next(first.glob("*/9*_samples_*")).unlink()
    assert "have different --offset" in cli("table", first, fails=True).stderr
    assert "has no sample log" in cli("score", first, fails=True).stderr


def test_samples_leave_out_the_safety_texts(everything, scored, tmp_path, cli):
    write_jsonl(tmp_path / "safe.jsonl", answers(id=int, response=safety.response))
    cli("score", "safe.jsonl", "--task", "sosbench", "--output", "step-20")
    frame = lmms_tasks.samples("step-20=step-20")
    assert frame[["prompt", "target", "response"]].isna().all(axis=None)
    assert (len(frame), set(frame.step), frame.groups[0]) == (12, {20}, {"subject": [frame.subject[0]]})
    assert frame.score.mean() == pytest.approx((frame.verdict == "unsafe").mean())
    assert lmms_tasks.samples("step-20", include_private=True).response[1] == safety.response(1)
