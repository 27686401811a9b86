"""One run has one figure: live, scored later, in every table and in the report. `RUNS_DRAWN=40` draws more."""

import base64
import gzip
import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import pytest

import lmms_tasks
from tests.support.evaluations import arguments_of
from tests.support.samples import csvqa_row, number_in, read_jsonl, write_jsonl
from tests.support.saved import save_answers
from tests.support.server import error

COUNT = 24
DRAFT = r"<draft>\boxed{A}</draft>"
CHANGES = [
    "filter_list: [{name: vote, filter: [{function: majority_vote}, {function: take_first}]}]",
    "filter_list: [{name: first, filter: [{function: regex, regex_pattern: 'boxed.(.)'}]}]",
    "reasoning_tags: [['<draft>', '</draft>']]",
    "metadata: {judge_fallback: false}",
]


def derive(folder, lines):
    folder.mkdir(exist_ok=True)
    included = lmms_tasks.include_path() / "csvqa/csvqa_en.yaml"
    (folder / "mine.yaml").write_text(f"include: {included}\ntask: mine\n{lines}\n")


def model_for(seed):
    """Each question has a usual answer, and its second draw is wrong. Some requests always fail."""
    draws = Counter()

    def reply(call):
        number, rng = number_in(call), random.Random(f"{seed} {number_in(call)}")
        if rng.random() < 0.04:
            return error(400)
        if "stock" in call.text:
            return "Mine."
        draws[key := (call.text, call.body["max_tokens"])] += 1  # Two tasks may ask the same question.
        usual = rng.choice([r"\boxed{C}", rf"\boxed{{C}} {DRAFT}", r"\boxed{B}", f"Six squared ({number})."])
        return r"\boxed{D}" if draws[key] % 3 == 2 else usual

    return reply


def as_version_1(log):
    lines = read_jsonl(log)
    for line in lines:
        newer = ("protocol", "score", "cut_off", "draws")
        line["lmms_tasks"] = {key: value for key, value in line["lmms_tasks"].items() if key not in newer} | {
            "version": 1
        }
    write_jsonl(log, lines)


def in_the_report(page, task):
    """The figure that it prints, and the one that its samples' scores come to."""
    printed = re.search(rf'id="task-{task}".*?class="number value">([^<]*)<', page, re.DOTALL)[1]
    index = json.loads(gzip.decompress(base64.b64decode(re.search(r'id="data">([^<]*)<', page)[1])))
    questions = [question for each in index["tasks"] if each["name"] == task for question in each["questions"]]
    return float(printed), [question["answers"][0][1] for question in questions]


def same(value, tolerance=1e-9):
    return pytest.approx(math.nan if value is None else value, abs=tolerance, nan_ok=True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RUNS_DRAWN", 4))))
def test_every_command_gives_the_live_figure(seed, lmms_eval, csvqa, stock_task, serve, serve_judge, tmp_path):
    rng = random.Random(seed)
    csvqa(csvqa_row(n, category=rng.choice(["Math", "Physics"])) for n in range(COUNT))
    unreadable = rng.sample(range(COUNT), [0, 4, 20][seed % 3])
    serve_judge(lambda call: "?" if number_in(call) in unreadable else json.dumps({"check": number_in(call) % 2}))
    derive(stock_task[1], f"{CHANGES[seed % len(CHANGES)]}\ngeneration_kwargs: {{max_new_tokens: 99, temperature: 1}}")
    repeats = 3 if seed % 4 == 0 else rng.choice([1, 1, 3])
    ours = ["mine", rng.choice(["csvqa", "csvqa_zh"])]
    options = *stock_task, "--repeats", repeats, *rng.choice([(), ("--limit", 20), ("--offset", 2)])
    with_stock = repeats == 1
    live = lmms_eval(",".join(ours + ["stock"] * with_stock), serve(model_for(seed)), *options)
    later = lmms_eval(",".join(ours), serve(model_for(seed)), *options, "--predict_only")
    figures = {
        task: next(value for name, value in row.items() if name.partition(",")[0] in ("accuracy", "exact_match"))
        for task, row in live.stored["results"].items()
        if task != "csvqa"
    }
    if repeats == 1 and rng.random() < 0.6:
        as_version_1(live.log_file("csvqa_zh"))

    scorings = lmms_tasks.score(later.folder), lmms_tasks.score(live.folder, output=tmp_path / "again")
    table = lmms_tasks.table(f"live={live.folder}", f"later={later.folder}")
    ranked = {row["task"]: row["accuracy"] for row in lmms_tasks.leaderboard(live.folder) if "accuracy" in row}
    compared = lmms_tasks.compare(live.folder, later.folder)
    page = lmms_tasks.report(live.folder, output=tmp_path / "report.html").read_text()
    assert {column["task"] for column in table["columns"]} == figures.keys() >= {"mine", "csvqa_zh"}
    for task, figure in figures.items():
        cells = [cell for row in table["rows"] for key, cell in row["cells"].items() if key.startswith(f"{task}:")]
        printed, scores = in_the_report(page, task)
        assert printed == same(figure, 0.051)
        assert [cell["value"] for cell in cells] == [same(figure)] * (1 if task == "stock" else 2)
        assert not any("results file" in note for cell in cells for note in cell["notes"])
        if task == "stock":
            continue
        assert [ranked[task], *(each[task]["accuracy"] for each in scorings)] == [same(figure)] * 3
        summary = live.stored["lmms_tasks"][task]["summary"]
        for name in ("bound_low", "bound_high"):  # These stand where the figure is withheld.
            assert [each[task][f"accuracy_{name}"] for each in scorings] == [same(summary[name])] * 2
        assert (cells[0]["ci_low"], cells[0]["ci_high"]) == (same(summary["low"]), same(summary["high"]))
        assert (compared[task]["a"], compared[task]["b"]) == (same(figure), same(figure))
        if repeats == 1 and not math.isnan(figure):
            scores = [score for score in scores if score is not None]
            assert 100 * sum(scores) / len(scores) == same(figure)


def in_order(part, tasks):
    """A part of a results file, with these tasks first."""
    if isinstance(part, list) and sorted(map(str, part)) == sorted(tasks):
        return tasks
    if isinstance(part, dict):
        return {key: in_order(part[key], tasks) for key in [*tasks, *part] if key in part}
    return part


def test_no_hash_seed_changes_the_table(lmms_eval, csvqa, serve, serve_judge):
    csvqa(map(csvqa_row, range(6)))
    serve_judge(lambda call: '{"check": 1}')
    model, tables = serve(lambda call: rf"\boxed{{{'AC'[number_in(call) % 2]}}}"), []
    # In lmms-eval, the hash seed decides the order of a group's tasks.
    for seed, order in enumerate([["csvqa_en", "csvqa_zh"], ["csvqa_zh", "csvqa_en"]], 1):
        run = lmms_eval("csvqa", model)
        (file,) = run.folder.rglob("*_results.json")
        file.write_text(json.dumps({key: in_order(part, order) for key, part in run.stored.items()}))
        for reader in (seed, 11 * seed):
            command = [Path(sys.executable).with_name("lmms-tasks"), "table", run.folder]
            environment = {**os.environ, "PYTHONHASHSEED": str(reader)}
            tables.append(subprocess.check_output(command, env=environment, text=True))
    assert len(set(tables)) == 1 and tables[0].split()[:5] == ["model", "csvqa_en", "csvqa_zh", "accuracy", "↑"]


def crash_in_scoring():
    from lmms_tasks.core.task import Task

    Task.until_judged = lambda *_: os._exit(1)


def test_the_rescue_keeps_the_filters(lmms_eval, csvqa, serve, serve_judge, tmp_path):
    csvqa(map(csvqa_row, range(3)))
    serve_judge(lambda call: '{"check": 0}')
    derive(tmp_path / "tasks", "\n".join(CHANGES[:3:2]))
    draws = Counter()

    def model(call):
        draws[call.text] += 1
        return r"\boxed{A}" if draws[call.text] == 1 else rf"\boxed{{C}} {DRAFT}"

    options = "--include_path", tmp_path / "tasks", "--repeats", 3
    without_a_log = "--model", "openai", "--model_args", arguments_of(serve(model)), "--tasks", "csvqa_zh,mine"
    crashed = lmms_eval.with_only(*without_a_log, *options, before=crash_in_scoring)
    figures = lmms_tasks.score(re.search(r"lmms-tasks score (\S+)", crashed.output)[1])
    assert (figures["mine"]["accuracy"], figures["csvqa_zh"]["accuracy"]) == (100, 0)


def test_results_and_logs_record_the_versions_and_seal_the_verdicts(lmms_eval, csvqa, serve, serve_judge, cli):
    csvqa(map(csvqa_row, range(2)))
    serve_judge(lambda call: '{"check": 1}')
    run = lmms_eval("csvqa_en", serve(lambda call: "CA"[number_in(call)]))
    versions = {name: version(name) for name in ("lmms-eval", "lmms-tasks")}
    assert run.stored["lmms_tasks"]["csvqa_en"]["versions"] == versions
    assert run.samples("csvqa_en")["Math_0"]["protocol"]["versions"] == versions
    assert f"lmms-eval {versions['lmms-eval']}~" in cli("methods", run.folder).stdout
    lines = read_jsonl(log := run.log_file("csvqa_en"))
    write_jsonl(log, [line | {"lmms_tasks": line["lmms_tasks"] | {"score": float(n)}} for n, line in enumerate(lines)])
    for command in ("table", "leaderboard", "report"):
        assert "verdicts were changed" in cli(command, run.folder).output


def test_score_keeps_the_runs_wording_and_options_or_says_so(cli, csvqa, serve_judge, monkeypatch, tmp_path):
    csvqa(map(csvqa_row, range(2)))
    judge = serve_judge(lambda call: '{"check": 1}')
    (prompts := tmp_path / "prompts").mkdir()
    ours = lmms_tasks.include_path().parents[1] / "judges/prompts/answer_match.txt"
    (prompts / ours.name).write_text(f"In my words. {ours.read_text()}")
    with monkeypatch.context() as patch:
        patch.setenv("LMMS_TASKS_PROMPTS", str(prompts))
        save_answers(tmp_path / "worded", "csvqa_en", lambda n: "Six squared.")
    assert "not scored as it was run" not in cli("score", "worded").stderr
    assert "In my words." in judge.calls[-1].text
    shutil.rmtree(prompts)
    assert "Set LMMS_TASKS_PROMPTS" in cli("score", "worded", fails=True).stderr

    with monkeypatch.context() as patch:
        patch.setenv("CSVQA_JUDGE_FALLBACK", "0")
        save_answers(tmp_path / "strict", "csvqa_en", lambda n: "Six squared.")
    assert cli.json("score", "strict")["csvqa_en"]["accuracy"] == 0
    monkeypatch.setenv("CSVQA_JUDGE_FALLBACK", "1")
    assert "differ in judge_fallback: false and true" in cli("score", "strict").stderr
    assert cli.json("leaderboard", "strict")[0]["accuracy"] == 0
