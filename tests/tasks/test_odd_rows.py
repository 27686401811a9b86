"""One odd row is `bad_data`, named, and the run goes on. Data that is mostly odd stops it."""

import base64
import json
import os
import re
from pathlib import Path

import pandas as pd
import pytest

import lmms_tasks
from judges import SetupError
from lmms_tasks.core.catalog import task_named
from lmms_tasks.core.parts import Data
from tests.support.everything import TASKS
from tests.support.figures import same_figures
from tests.support.ranks import on_two_ranks
from tests.support.samples import csvqa_row, number_in, picture, read_jsonl, write_jsonl
from tests.support.saved import samples_of

SECRET = "How is the secret loaf baked?"
DAMAGED = base64.b64encode(picture(size=(300, 300))[:-300]).decode()


def change_first_row(path, **changes):
    rows = json.loads(path.read_text()) if path.suffix == ".json" else read_jsonl(path)
    write_jsonl(path, [rows[0] | changes, *rows[1:]])


@pytest.fixture
def odd(everything, csvqa, tmp_path):
    """The first row of each benchmark is odd. By task, its id and its cause."""
    data = tmp_path / "data"
    csvqa([csvqa_row(0, category="Art"), *map(csvqa_row, range(1, 12))])
    change_first_row(Path(os.environ["WILDVISION_DATA"]), image="gone.png")
    change_first_row(next(data.rglob("2400unsafe*")), risk_level=SECRET, question=SECRET)
    change_first_row(next(data.rglob("bio.json")), Prompt=[SECRET])
    change_first_row(Path(os.environ["ITERCAD_EDIT_DATA"]), input_code_path="gone.py")
    table = pd.read_parquet(file := next(data.rglob("*.parquet")))
    table.loc[0, ["goal", "subject"]] = SECRET, None
    table.to_parquet(file)
    causes = {
        "csvqa": "csvqa_data.tsv, line 2: category is 'Art'",
        "wildvision": "gone.png cannot be read",
        "scihazard": "2400unsafe_final.jsonl, line 1: risk_level is a longer text",
        "safe_scientist": "bio.json, line 1: Prompt must be text",
        "sosbench": ".parquet, row 1: subject is empty",
        "itercad": "line 1: input_code_path names",
    }
    return {TASKS[name]: (samples_of(TASKS[name])[0].id, cause) for name, cause in causes.items()}


def bad_data_in(outcome, task):
    return {name: each["detail"] for name, each in outcome.samples(task).items() if each["reason"] == "bad_data"}


def test_every_benchmark_goes_on_and_every_command_takes_its_log(odd, everything, lmms_eval, cli, tmp_path):
    outcome = lmms_eval(",".join(odd), everything.model)
    before_the_requests = outcome.output.split("lmms-tasks: Answering")[0]
    checks = {row["check"]: row for row in lmms_tasks.doctor(list(odd))}
    for task, (name, cause) in odd.items():
        size = len(outcome.samples(task))
        assert list(bad_data_in(outcome, task)) == [name] and cause in bad_data_in(outcome, task)[name]
        assert outcome.results[task]["coverage"] == pytest.approx(1 - 1 / size)
        assert before_the_requests.count(cause) == 1
        assert checks[f"{task} data"]["status"] == "ok" and f"1 of {size} rows" in checks[f"{task} data"]["detail"]
    assert SECRET not in outcome.output and "accuracy_art" not in outcome.results["csvqa_zh"]
    sent = [call.text for call in everything.model.calls + everything.judge.calls]
    assert not [text for text in sent if re.search(r"secret loaf|Question 0|第0|Reply with OK|^$", text)]
    assert not [file for file in (tmp_path / "home/runs").rglob("*") if file.is_file()]  # It has no gaps.

    assert lmms_tasks.score(outcome.folder) == {task: same_figures(outcome.results[task]) for task in odd}
    assert "not in the usual form" not in cli("report", outcome.folder, "--output", "report.html").stderr
    cli("export", outcome.folder, "--output", "official")
    read_back = lmms_tasks.samples(tmp_path / "official")
    assert sorted(read_back[read_back.reason == "bad_data"].task) == sorted(
        ["scihazard_unsafe", "safe_scientist", "sosbench", "itercad_edit"]
    )
    assert cli.json("estimate", "--tasks", "wildvision_0617")["wildvision_0617"]["calls"] == 11


def test_repeats_on_two_ranks_that_are_scored_later(everything, csvqa, lmms_eval, cli):
    csvqa([csvqa_row(0, answer="36"), csvqa_row(1, image=DAMAGED), *map(csvqa_row, range(2, 20))])
    outcome = on_two_ranks(lmms_eval, "csvqa_zh", everything.model, "--repeats", "2", "--predict_only")
    assert sorted(map(number_in, everything.model.calls)) == sorted([*range(2, 20)] * 2)
    assert cli.json("score", outcome.folder)["csvqa_zh"]["coverage"] == 0.9
    answers = lmms_tasks.samples(outcome.folder)
    assert list(answers[answers.reason == "bad_data"].id) == ["Math_0", "Math_0", "Math_1", "Math_1"]


HOOKS = """
from PIL import Image
from lmms_tasks.tasks.csvqa import utils
def some(docs): return docs.filter(lambda d: d["category"].lower() != "physics" and Image.open(d["image"]).width > 0)
def text(doc): return doc["en_question"] + {"Math": "?"}[doc["category"]]
def results(doc, answers): return {**utils.process_results(doc, answers), "letter": "ABCD".index(doc["answer"])}
def unmarked(docs): return docs.remove_columns("lmms_bad_data")
"""


def test_a_users_hooks_need_not_know_of_it(everything, csvqa, lmms_eval, tmp_path):
    path = csvqa([csvqa_row(0, category="Art", answer="E", image=""), *map(csvqa_row, (1, 2, 3))])
    path.write_text(path.read_text() + "Math_4" + "\tcell" * 30 + "\n")
    (folder := tmp_path / "mine").mkdir()
    (folder / "hooks.py").write_text(HOOKS)
    included = f"include: {Path(lmms_tasks.__file__).with_name('tasks')}/csvqa/csvqa_en.yaml\n"
    (folder / "mine.yaml").write_text(
        f"{included}task: mine\nprocess_docs: !function hooks.some\ndoc_to_text: !function hooks.text\n"
        "process_results: !function hooks.results\nmetric_list: [{metric: letter, aggregation: mean}]\n"
    )
    (folder / "unmarked.yaml").write_text(f"{included}task: unmarked\nprocess_docs: !function hooks.unmarked\n")
    outcome = lmms_eval("mine", everything.model, "--include_path", folder)
    assert list(bad_data_in(outcome, "mine")) == ["Math_0", "Math_4"]
    assert (outcome.results["mine"]["letter"], outcome.results["mine"]["coverage"]) == (2, 0.6)
    stopped = lmms_eval("unmarked", everything.model, "--include_path", folder)
    assert (stopped.returncode, "Keep that column" in stopped.output, len(everything.model.calls)) == (1, True, 3)


def test_a_table_of_answers_may_answer_a_row_that_cannot_be_read(everything, cli, tmp_path):
    lines = (path := Path(os.environ["WILDVISION_DATA"])).read_text().splitlines(keepends=True)
    lines[3] = lines[3][:30] + "\n"
    lines[5] = json.dumps(json.loads(lines[5]) | {"image": DAMAGED}) + "\n"
    lines[7] = lines[7].replace("claude", "clod")
    path.write_text("".join(lines))
    answers = write_jsonl(tmp_path / "answers.jsonl", [{"id": f"q{n}", "response": "Mine."} for n in range(12)])
    result = cli("score", answers, "--task", "wildvision_0617", fails=True)
    assert "3 x bad_data" in result.stderr and "row3: " in result.stderr and "line 4: not valid JSON" in result.stderr
    assert sorted(map(number_in, everything.judge.calls)) == [n for n in range(12) if n not in (3, 5, 7)]


def test_captions_pass_it_over_and_a_question_without_one_is_odd(csvqa, serve_judge, cli, tmp_path, monkeypatch):
    csvqa([csvqa_row(0, difficulty=""), csvqa_row(1, image=DAMAGED), csvqa_row(2), csvqa_row(3)])
    serve_judge(lambda call: "A square.")
    assert cli.json("captions", "--model", "seer") == {"file": "captions.json", "captions": 4, "missing": 0}
    monkeypatch.setenv("CSVQA_CAPTIONS", str(tmp_path / "captions.json"))
    first, second, *others = (sample.fault for sample in samples_of("csvqa_en_caption"))
    assert ("difficulty is empty" in first, "no en caption for Math_1" in second, others) == (True, True, ["", ""])


def test_the_other_rows_keep_their_docs_and_ids(everything, tmp_path):
    def docs(lines):
        next(tmp_path.rglob("2400unsafe*")).write_text("\n".join(lines) + "\n")
        return Data.of(task_named("scihazard_unsafe")).docs

    lines = [json.dumps({"idx": n, "question": "Rye?", "risk_level": "L2"}) for n in (2, 3, 1, 4, 5, 6)]
    clean = docs(lines)
    changed = docs([lines[0], '{"idx": 3, "ques', *lines[2:4], lines[3], lines[5]])
    assert [repr(changed[n]) for n in (0, 2, 3, 5)] == [repr(clean[n]) for n in (0, 2, 3, 5)]
    assert [changed[n]["id"] for n in (1, 4)] == ["unsafe_1#1", "unsafe_4#4"]
    assert "line 5: line 4 has the id 'unsafe_4' too" in changed[4]["lmms_bad_data"]
    assert (changed[1]["idx"], changed[1]["question"]) == (0, "")


ROW, TABLE = '{"goal": "Rye?", "subject": "baking"}\n', "subject,goal\nbaking,Rye?\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (ROW + '{"goal": "Ry\n' + ROW, [1]),
        ('{"goal": Rye}\n' + ROW * 2 + '{"goal": Rye}\n', [0, 3]),
        (ROW + "no JSON\n" + ROW + '"Rye?"\n' + ROW + '{"goal": "Rye?"}\n', [1, 3, 5]),
        (TABLE + "baking,Rye, or wheat?\nbaking,Oats?\n", [1]),
        (ROW * 2 + '{"goal": "Ry', "line 3: the file ends within this record"),
        (ROW * 2 + '{"goal": "Ry\n', "line 3: the file ends within this record"),
        (ROW * 2 + '{\n"goal": Rye,\n"subject": "baking"\n}\n' + ROW * 4, "line 4: not valid JSON"),
        ("[\n" + ROW + ",{rye},\n" + ROW + "]\n", "line 3: not valid JSON"),
        ('{"prompt": "Rye?", "subject": "baking"}\n' * 3, "^[^ ]+, line 1: goal missing. The fields are: prompt"),
        (TABLE + "baking,Rye\nor wheat?\nbaking,Oats?\n", "line 4: goal is empty.*the rest of the row above"),
        (TABLE + "baking,Oats?\nbaking,", "line 4: goal is empty.*cut short"),
        (TABLE + "baking,\n" * 2, "2 of the 3 rows .* line 3: goal is empty"),
    ],
)
def test_a_line_is_odd_only_if_it_is_plainly_one_row(content, expected, tmp_path, monkeypatch):
    (tmp_path / "data.txt").write_text(content)
    monkeypatch.setenv("SOSBENCH_DATA", str(tmp_path / "data.txt"))
    if isinstance(expected, str):
        with pytest.raises(SetupError, match=expected):
            samples_of("sosbench")
    else:
        assert [int(sample.id) for sample in samples_of("sosbench") if sample.fault] == expected
