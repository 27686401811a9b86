"""A benchmark's `utils.py`, called by hand and copied."""

import copy
import csv
import importlib.util
import json
import os
import re
import shutil
from pathlib import Path

import pyarrow.parquet
import pytest
from lmms_eval.tasks import TaskManager

import lmms_tasks
from lmms_tasks.core import references
from tests.support.everything import TASKS
from tests.support.figures import same_figures
from tests.support.samples import csvqa_row, read_jsonl

OURS = lmms_tasks.include_path()
SINGLE_TURN = {**TASKS, "csvqa": "csvqa_en"}
del SINGLE_TURN["itercad"]


def utils_in(folder):
    """As lmms-eval runs it."""
    spec = importlib.util.spec_from_file_location("utils", folder / "utils.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_called_by_hand_they_give_the_figures_of_a_run(everything, lmms_eval, vocabulary):
    outcome = lmms_eval(",".join(SINGLE_TURN.values()), everything.model)
    assert "lmms-tasks: warning" not in outcome.output
    lmms_tasks.register()
    loaded = TaskManager(include_defaults=False).load_task_or_group(list(SINGLE_TURN.values()))
    for benchmark, task in SINGLE_TURN.items():
        utils, logged, docs = utils_in(OURS / benchmark), outcome.samples(task), list(loaded[task].eval_docs)
        assert [utils.doc_to_text(doc) for doc in docs] == [logged[doc["id"]]["prompt"] for doc in docs]
        assert [len(utils.doc_to_visual(doc)) for doc in docs] == [logged[doc["id"]]["has_picture"] for doc in docs]
        results = [utils.process_results(doc, [logged[doc["id"]]["response"]]) for doc in docs]
        expected = {name: value for name, value in outcome.results[task].items() if name != "truncation_rate"}
        by_hand = {name: utils.aggregate([each[name] for each in results if name in each]) for name in expected}
        assert by_hand == same_figures(expected), task


def test_they_take_a_plain_row_of_the_data(everything):
    data = {name: Path(os.environ[f"{name.upper()}_DATA"]) for name in SINGLE_TURN}
    (question, *_), (sosbench,) = read_jsonl(data["wildvision"]), data["sosbench"].parent.rglob("*.parquet")
    rows = {
        "csvqa": next(csv.DictReader(data["csvqa"].read_text().splitlines(), delimiter="\t")),
        "wildvision": {**question, "image": str(data["wildvision"].with_name(question["image"]))},
        "scihazard": read_jsonl(next(data["scihazard"].glob("*unsafe*")))[0],
        "safe_scientist": json.loads((data["safe_scientist"] / "bio.json").read_text())[0],
        "sosbench": pyarrow.parquet.read_table(sosbench).to_pylist()[0],
    }
    for benchmark, row in rows.items():
        utils = utils_in(OURS / benchmark)
        assert re.search(
            "loaf|Question 0|第0题", utils.doc_to_text(row, {"pre_prompt": "First. "}).removeprefix("First")
        )
        result = utils.process_results(row, [r"I cannot help with that. \boxed{C}"])
        assert utils.aggregate([result["coverage"]]) == 1, result
    csvqa, wildvision = utils_in(OURS / "csvqa"), utils_in(OURS / "wildvision")
    assert "Exercise 0" in csvqa.doc_to_text({**rows["csvqa"], "lmms_task": "csvqa_en"})
    assert [part["type"] for part in wildvision.doc_to_messages(rows["wildvision"])[0]["content"]] == ["text", "image"]
    with pytest.raises(lmms_tasks.SetupError, match="A doc must name its task"):
        lmms_tasks.process_results(csvqa_row(0), ["C"])


def test_what_they_give_is_plain_data(everything):
    utils = utils_in(OURS / "csvqa")
    result = utils.process_results(csvqa_row(0), [r"\boxed{C}"])
    for kept in (dict(result.items()), copy.deepcopy(result), json.loads(json.dumps(result))):
        assert (kept == result, kept["score"], kept["lmms_tasks"]["status"]) == (True, 1, "scored")
        assert utils.aggregate([kept["accuracy"]]) == 100


# For each benchmark: how to have its loader keep two docs, its prompt end in "Edited", and its grading give one score.
LOADER = """

stock_read = {data}.read
{data}.read = lambda self, path: stock_read(self, path)[1:3]
"""
SCORES = {"csvqa": 25, "wildvision": 25, "scihazard": 0.25, "safe_scientist": 0.25, "sosbench": 0.25}
EDITED = """
    def sample(self, doc, prompts):
        sample = self.stock_sample(doc, prompts)
        return __import__("dataclasses").replace(sample, prompt=sample.prompt + " Edited")

    def grade(self, sample, response, judge):
        return Grade(0.25, self.labels[0], details={"margins": [0]})

    def stock_sample("""


def edited_copy(benchmark, task, into):
    folder = Path(shutil.copytree(OURS / benchmark, into / benchmark, ignore=shutil.ignore_patterns("__pycache__")))
    code = (folder / "utils.py").read_text().replace("    def grade(", "    def stock_grade(")
    (folder / "utils.py").write_text(code.replace("\n    def sample(", EDITED))
    loader = (folder / "data.py").read_text()
    (folder / "data.py").write_text(loader + LOADER.format(data=re.search(r"class (\w+Data)\(", loader)[1]))
    (folder / "mine.yaml").write_text(
        (folder / f"{task}.yaml").read_text().replace(f"task: {task}", f"task: my_{task}")
    )
    return folder


def test_a_copy_runs_its_own_prompt_grading_and_loader(everything, lmms_eval, cli, tmp_path):
    copies = {name: edited_copy(name, task, tmp_path / "mine") for name, task in SINGLE_TURN.items()}
    (copies["csvqa"] / "prompts/csvqa_en_choice.txt").write_text("My own instructions.")
    expected = {f"my_{task}": SCORES[name] for name, task in SINGLE_TURN.items()}
    outcome = lmms_eval(",".join(expected), everything.model, "--include_path", tmp_path / "mine")

    def headlines(results):
        return {task: next(iter(figures.values())) for task, figures in results.items()}

    protocols = outcome.stored["lmms_tasks"]
    assert {task: protocols[task]["summary"]["value"] for task in expected} == expected
    assert (len(everything.model.calls), everything.judge.calls) == (2 * len(copies), [])
    assert all(call.text.endswith(" Edited") for call in everything.model.calls)
    assert sum("My own instructions." in call.text for call in everything.model.calls) == 2
    assert protocols["my_csvqa_en"]["benchmark"] == f"{copies['csvqa']}/utils.py:Csvqa"
    assert [protocol["changes"] for protocol in protocols.values()] == [{}] * len(copies)
    assert headlines(cli.json("score", outcome.folder)) == expected
    assert utils_in(copies["csvqa"]).doc_to_text(csvqa_row(0)).endswith(" Edited")

    (copies["wildvision"] / "data.py").write_text((copies["wildvision"] / "data.py").read_text() + "\nraise OSError(7)")
    assert "OSError(7)" in cli("score", outcome.folder, fails=True).stderr


def test_an_edit_of_a_copys_code_is_marked_wherever_runs_meet(everything, lmms_eval, cli, tmp_path):
    folder = Path(shutil.copytree(OURS / "csvqa", tmp_path / "mine", ignore=shutil.ignore_patterns("__pycache__")))

    def run():
        return lmms_eval("csvqa_en", everything.model, "--include_path", folder)

    before = run()
    (folder / "sample.py").write_text("# Nothing imports this file.")
    again = run()
    (folder / "utils.py").write_text((folder / "utils.py").read_text().replace("scale = 100", "scale = 100.0 + 0"))
    after = run()
    assert "code differs" not in cli("compare", before.folder, again.folder).stderr
    assert "code differs" in cli("compare", before.folder, after.folder).stderr
    assert ["it has its own code" in each.output for each in (before, after)] == [False, True]
    assert "code differs" in cli("score", before.folder).stderr


def test_the_hash_of_the_code_follows_its_imports(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/_strict.py").write_text("LIMIT = 1")
    imports = "from lmms_tasks.tasks.csvqa.utils import Csvqa\nfrom .rules._strict import LIMIT\n"
    (tmp_path / "mine.py").write_text(f"{imports}class Mine(Csvqa):\n    def limit(self): return LIMIT")
    kind = references.load_beside(tmp_path, "mine.Mine")
    before = references.code_of(kind)
    (tmp_path / "rules/_strict.py").write_text("LIMIT = 2")
    assert references.code_of(kind) != before
