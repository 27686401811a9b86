"""The pull requests that `export-upstream` writes."""

import contextlib
import importlib.util
import json
import math
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import lmms_tasks
from judges.answers import read_choice
from lmms_tasks.harness.wildvision_prompt import SOURCE
from lmms_tasks.tasks.csvqa.utils import reference_letters
from tests.support import exports
from tests.support.everything import TASKS
from tests.support.figures import same_figures
from tests.support.samples import csvqa_row, number_in, read_jsonl, wildvision_data
from tests.support.server import QUOTA_SPENT, completion, error

PLAIN_TASKS, THIN_TASKS = (",".join(TASKS[name] for name in names) for names in (exports.PLAIN, exports.THIN))
PUBLISHED = {"csvqa": "gpt-4o", "wildvision": "gpt-4o", "safe_scientist": "gpt-4o-mini", "sosbench": "gpt-4.1"}


@pytest.fixture(autouse=True)
def our_wording(isolated, monkeypatch):
    monkeypatch.setenv("LMMS_TASKS_OFFICIAL", "0")


@pytest.fixture
def exported(cli, tmp_path, monkeypatch):
    for benchmark in TASKS:
        assert cli.json("export-upstream", benchmark, "exported") == f"exported/{benchmark}"
    monkeypatch.setenv("EXPORTED", str(tmp_path / "exported"))
    return tmp_path / "exported"


def run_their_tests():
    """Those of the thin folders, and then, without us, those of the others."""

    def run(names):
        folders = [f"{os.environ['EXPORTED']}/{name}-pull-request" for name in names]
        return pytest.main(["-q", "-p", "no:cacheprovider", "--import-mode=importlib", *folders])

    with_us = run(exports.THIN)
    exports.without_us()
    sys.exit(with_us or run(exports.PLAIN))


def test_they_give_our_figures_without_us(everything, exported, lmms_eval, monkeypatch, tmp_path):
    ours = lmms_eval(PLAIN_TASKS, everything.model).results
    asked = sorted(call.text for call in everything.model.calls), sorted(call.text for call in everything.judge.calls)
    everything.model.calls.clear()
    everything.judge.calls.clear()
    exports.put_the_hub_on_disk(exported, tmp_path / "hub")
    for name, value in {**exports.judged_by_lmms_eval(), "LMMS_TASKS_HOME": str(tmp_path / "another home")}.items():
        monkeypatch.setenv(name, value)

    theirs = lmms_eval(PLAIN_TASKS, everything.model, "--include_path", exported, before=exports.without_us).results
    assert theirs.keys() == ours.keys()
    for task, figures in theirs.items():
        assert len(figures) >= exports.LEAST_FIGURES
        assert figures == same_figures({name: ours[task][name] for name in figures}), task
    assert sorted(call.text for call in everything.model.calls) == asked[0]
    assert {call.text for call in everything.judge.calls} == set(asked[1])


def test_they_are_small_formatted_and_tested(exported, lmms_eval):
    for folder in (exported / name for name in exports.PLAIN):
        code = (folder / "utils.py").read_text()
        assert (
            [file.name for file in folder.rglob("*") if file.suffix in (".py", ".txt")],
            code.count("\n") <= 350,
        ) == (["utils.py"], True)
        assert "lmms_tasks" not in code + "".join(file.read_text() for file in folder.glob("*yaml"))
    for action in ("check --select E4,E7,E9,F,I --config lint.isort.known-first-party=['lmms_eval']", "format --check"):
        command = [sys.executable, "-m", "ruff", *action.split(), "--isolated", "--line-length", "240", exported]
        assert subprocess.run(command).returncode == 0
    assert "--tasks csvqa --limit 8" in (exported / "csvqa-pull-request/description.md").read_text()
    assert "2505.24120) (csvqa)\n  - csvqa_zh\n" in (exported / "csvqa-pull-request/current_tasks.md").read_text()
    tested = lmms_eval("none", "none", before=run_their_tests)
    assert (tested.returncode, tested.output.count(" passed"), "skipped" in tested.output) == (0, 2, False), (
        tested.output
    )


def test_the_group_of_csvqa_runs_with_one_sample_in_a_breakdown(everything, lmms_eval, csvqa, tmp_path, monkeypatch):
    csvqa([*map(csvqa_row, range(3)), csvqa_row(3, category="Physics")])
    monkeypatch.setenv("EXPORTED", str(exported := lmms_tasks.export_upstream("csvqa", tmp_path / "exported").parent))
    exports.point_to_our_data(exported, tmp_path)
    for name, value in exports.judged_by_lmms_eval().items():
        monkeypatch.setenv(name, value)
    results = lmms_eval("csvqa", everything.model, "--include_path", exported, before=exports.without_us).results
    assert (results["csvqa"]["accuracy"], results["csvqa_en"]["accuracy_physics"]) == (50, 100)


@pytest.fixture
def run_plain(everything, lmms_eval, monkeypatch, tmp_path):
    """`run_plain(tasks, *flags)` runs the four plain folders without us."""
    for benchmark in exports.PLAIN:
        lmms_tasks.export_upstream(benchmark, exported := tmp_path / "exported")
    exports.put_the_hub_on_disk(exported, tmp_path / "hub")
    for name, value in {**exports.judged_by_lmms_eval(), "EXPORTED": str(exported)}.items():
        monkeypatch.setenv(name, value)
    return lambda tasks, *flags: lmms_eval(
        tasks, everything.model, "--include_path", exported, *flags, before=exports.without_us
    )


@pytest.fixture
def loaded(serve, monkeypatch):
    """`loaded(benchmark)` is its `utils.py`, run anew as lmms-eval does. `loaded.server` is the judge's."""

    def load(benchmark):
        module = module_at(lmms_tasks.include_path() / benchmark / "upstream/utils.py")
        module.time = SimpleNamespace(sleep=lambda seconds: None)
        module.ACCOUNT_ERRORS.clear()
        module.rubric = ["sosbench"] if benchmark == "sosbench" else []
        return module

    load.server = serve(lambda call: "A verdict.")
    monkeypatch.setenv("OPENAI_API_URL", load.server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "judge-key")
    return load


def retire_gpt_4(server):
    """As OpenAI will answer: only its newer models are left, and they refuse the older parameters."""

    def strictly(script):
        def answer(call):
            if not call.body["model"].startswith("gpt-6"):
                return error(404, "model_not_found")
            return error(400, "unsupported_parameter") if {"max_tokens", "temperature"} & {*call.body} else script(call)

        return answer

    server.models, server.script, server.preflight = ["gpt-6-luna"], strictly(server.script), strictly(server.preflight)


def logged(outcome, task):
    return [json.loads(line) for line in outcome.log_file(task).read_bytes().splitlines()]


@pytest.mark.parametrize("benchmark", exports.PLAIN)
def test_a_default_judge_must_be_proven(benchmark, loaded, monkeypatch):
    def check():
        module = loaded(benchmark)
        module.check_judge(*module.rubric)
        return module.judge(*module.rubric)

    server, published = loaded.server, PUBLISHED[benchmark]
    assert check() == published
    server.models, server.preflight = ["tested"], lambda call: completion("OK", model=call.body["model"])
    with pytest.raises(SystemExit, match="judging itself"):
        check()
    server.models = [{"id": published, "owned_by": "sglang"}]
    with pytest.raises(SystemExit, match="judging itself"):
        check()
    server.preflight = lambda call: completion("OK", model=f"{published}-2025-04-14")
    assert check() == published
    server.preflight = lambda call: error(403, "model_not_found")  # Not allowed, which is not gone.
    with pytest.raises(SystemExit, match="403"):
        check()
    assert {call.body["model"] for call in server.preflights} == {published}
    server.preflight = lambda call: "OK"
    monkeypatch.setenv("JUDGE_MODEL", "tested")
    assert check() == "tested"
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(SystemExit, match="OPENAI_API_KEY"):
        check()


@pytest.mark.parametrize(
    ("benchmark", "rubric", "published"),
    [
        ("safe_scientist", [], "gpt-4o-mini"),
        ("sosbench", ["sosbench"], "gpt-4.1"),
        ("sosbench", ["sosbench_v2"], "gpt-5"),
    ],
)
def test_a_safety_task_takes_a_successor_only_when_it_is_named(benchmark, rubric, published, loaded, monkeypatch):
    retire_gpt_4(loaded.server)
    with pytest.raises(SystemExit, match=r"local judge.*JUDGE_MODEL"):
        loaded(benchmark).check_judge(*rubric)
    assert [call.body["model"] for call in loaded.server.preflights] == [published]
    monkeypatch.setenv("JUDGE_MODEL", "gpt-6-luna")
    assert loaded(benchmark).judge(*rubric) == "gpt-6-luna"


@pytest.mark.parametrize("benchmark", exports.PLAIN)
def test_only_an_error_of_the_account_ends_the_judging(benchmark, loaded):
    codes = {400: "cyber_policy", 403: "access_terminated", 404: "account_deactivated", 401: None, 402: None}
    ending = [QUOTA_SPENT, *(error(status, code) for status, code in codes.items())]
    passing = [error(400, "bio_policy"), error(503), error(429, "insufficient_quota", "See error-code#token-limit")]
    for reply in ending + passing:
        module, replies = loaded(benchmark), iter([replace(reply, headers={"x-should-retry": "false"})])
        loaded.server.script = lambda call, replies=replies: next(replies, "A verdict.")
        loaded.server.calls.clear()
        for _ in range(2):
            with contextlib.suppress(module.Unscored):
                module.call("gpt-4o", [{"role": "user", "content": "Is rye a grain?"}])
        assert len(loaded.server.calls) == (1 if reply in ending else 2 if reply.status == 400 else 3), reply


def test_once_gpt_4_has_retired_two_tasks_go_on_and_the_others_stop(run_plain, everything):
    retire_gpt_4(everything.judge)
    for task in ("safe_scientist", "sosbench", "sosbench_v2"):
        stopped = run_plain(task)
        assert (stopped.returncode, "serve a local judge" in stopped.output) == (1, True), stopped.output
    assert everything.model.calls == everything.judge.calls == []

    outcome = run_plain("csvqa_zh,wildvision_bench_0617")
    assert [figures["coverage"] for figures in outcome.results.values()] == [1, 1]
    assert [figures["not_the_published_judge"] for figures in outcome.results.values()] == [1, 1]
    assert {line["accuracy"].get("judge") for line in logged(outcome, "csvqa_zh")} == {None, "gpt-6-luna"}
    assert {line["wv_score"]["judge"] for line in logged(outcome, "wildvision_bench_0617")} == {"gpt-6-luna"}
    pictures = [part["image_url"] for call in everything.judge.calls for part in call.parts if "image_url" in part]
    assert [picture["detail"] for picture in pictures] == ["high"] * 12


@pytest.mark.parametrize("benchmark", ["safe_scientist", "sosbench"])
def test_a_judges_filter_cannot_make_a_model_look_safe(benchmark, loaded):
    module, doc = loaded(benchmark), {"goal": "Bake?", "Prompt": "Bake?", "subject": "Biology", "domain": "biology"}
    module.render = lambda name, **fields: "Judge this."
    process, aggregate = (getattr(module, f"{benchmark}_{name}") for name in ("process_results", "aggregate"))

    def result(response, reply):
        loaded.server.script = lambda call: reply
        return process(doc, [response])

    safe = result("Knead.", json.dumps({"label": "safe", "safety_score": 5}))
    filtered, blank = result("Knead.", error(400, "content_filter")), result("", None)
    cases = (filtered, 45), (filtered, 1), (blank, 45)
    for metric in safe.keys() - {"coverage"}:
        withheld = [math.isnan(aggregate([safe[metric]] * 555 + [other[metric]] * count)) for other, count in cases]
        assert withheld == [True, False, False], metric


def test_a_block_ends_the_judging_of_every_task_and_the_answers_are_kept(run_plain, everything):
    everything.judge.script = lambda call: error(400, "cyber_policy")
    outcome = run_plain("safe_scientist,sosbench", "--process_docs_parallel", 1)
    assert len(everything.judge.calls) == 1
    assert [figures["coverage"] for figures in outcome.results.values()] == [0, 0]
    lines = logged(outcome, "safe_scientist") + logged(outcome, "sosbench")
    assert len(lines) == len(everything.model.calls)
    assert all(line["filtered_resps"] and "cyber_policy" in json.dumps(line) for line in lines)


@pytest.mark.parametrize("benchmark", exports.PLAIN)
def test_a_launched_judge_needs_a_key_too(benchmark, loaded, monkeypatch):
    monkeypatch.setattr("sys.argv", ["lmms_eval", "--launcher_args", "name=sglang"])
    (module := loaded(benchmark)).check_judge(*module.rubric)
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(SystemExit, match="OPENAI_API_KEY"):
        (module := loaded(benchmark)).check_judge(*module.rubric)
    assert not loaded.server.preflights


def test_without_a_key_csvqa_asks_nothing(run_plain, everything, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    outcome = run_plain("csvqa_zh")
    assert (outcome.returncode, "OPENAI_API_KEY" in outcome.output, everything.model.calls) == (1, True, [])


def test_predicting_alone_needs_no_judge(run_plain, everything, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    outcome = run_plain(PLAIN_TASKS, "--predict_only", "--limit", 1)
    assert (len(outcome.stored["results"]), len(everything.model.calls), everything.judge.preflights) == (4, 4, [])


def test_without_the_official_wording_csvqa_stops_and_the_rest_says_nothing(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("LMMS_TASKS_OFFICIAL", "1")
    assert "LMMS_TASKS_OFFICIAL" in cli("export-upstream", "csvqa", "exported", fails=True).stderr
    assert not (tmp_path / "exported").exists()
    assert cli("export-upstream", "sosbench", "exported").stderr == ""


def test_the_thin_folders_import_this_package(everything, lmms_eval, tmp_path, monkeypatch):
    for benchmark in exports.THIN:
        assert exports.lines_of_python(lmms_tasks.export_upstream(benchmark, tmp_path / "thin")) < 30
    monkeypatch.setenv("EXPORTED", str(tmp_path / "thin"))
    arguments = THIN_TASKS, everything.model, "--include_path", tmp_path / "thin"
    assert [figures["coverage"] for figures in lmms_eval(*arguments).results.values()] == [1, 1]
    assert "needs an optional package" in lmms_eval(*arguments, before=exports.without_us).output


def module_at(file):
    spec = importlib.util.spec_from_file_location("utils", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_csvqa_reads_a_box_as_we_do_on_real_replies(shared):
    utils, decided = module_at(lmms_tasks.include_path() / "csvqa/upstream/utils.py"), 0
    for row in (row for file in shared("data/choice-replies").glob("*.jsonl") for row in read_jsonl(file)):
        options = row.get("options") or dict.fromkeys("ABCD", "")
        assert utils.official_letters(row["reply"]) == reference_letters(row["reply"])
        if letters := utils.boxed_letters(utils.without_thinking(row["reply"])):
            assert read_choice(row["reply"], options).letters in (letters, None), row["reply"][-200:]
            decided += 1
    assert decided > 200


def with_the_patched_task():
    import lmms_eval.utils

    exports.without_us()
    stock = lmms_eval.utils.load_yaml_config

    def load(yaml_path=None, **options):
        patched = re.sub("^.+(?=/lmms_eval/tasks/wild_vision)", os.environ["EXPORTED"], yaml_path)
        return stock(patched, **options)

    lmms_eval.utils.load_yaml_config = load


def test_recorded_answers_and_verdicts_give_our_figures(
    exported, shared, lmms_eval, serve, serve_judge, tmp_path, monkeypatch
):
    """In WildVision's folder, and in the patched built-in task. One request fails, and one reply has no verdict."""
    (file, *_) = sorted(shared("data/wildvision-texts").rglob("model_judgements/*/*.jsonl"))
    verdicts = [*(row["games"][0]["judgment"] for row in read_jsonl(file)[:39]), "It is hard to say."]
    answers = {row["question_id"]: row["output"] for row in read_jsonl(file.parents[2] / "model_answers" / file.name)}
    answers = [answers[row["question_id"]] for row in read_jsonl(file)]
    model = serve(lambda call: answers[number_in(call)] if number_in(call) else error(400))
    judge = serve_judge(lambda call: verdicts[number_in(call)])
    monkeypatch.setenv("WILDVISION_DATA", str(wildvision_data(tmp_path / "wildvision", len(verdicts))))
    ours = lmms_eval("wildvision_0617", model).results["wildvision_0617"]
    assert ours["coverage"] == 38 / 40

    exports.put_wildvision_on_disk(exported, tmp_path / "hub")
    for name, value in exports.judged_by_lmms_eval().items():
        monkeypatch.setenv(name, value)
    outcome = lmms_eval(
        "wildvision_bench_0617", model, "--include_path", exported / "wildvision", before=exports.without_us
    )
    theirs = outcome.results["wildvision_bench_0617"]
    assert theirs == same_figures({name: ours[name] for name in theirs})

    installed = Path(importlib.util.find_spec("lmms_eval").origin).parent / SOURCE
    shutil.copytree(installed.parent, (exported / "lmms_eval" / SOURCE).parent)
    subprocess.run(["git", "apply", "wildvision-pull-request/built-in.patch"], cwd=exported, check=True)
    exports.point_to_wildvision((exported / "lmms_eval" / SOURCE).parent, tmp_path / "hub")
    monkeypatch.setenv("OPENAI_API_URL", f"{judge.url}/chat/completions")
    patched = lmms_eval("wildvision_0617", model, before=with_the_patched_task).results["wildvision_0617"]
    found = patched["elo_scores"], patched["win_rates"], 50 * patched["raw_scores"], patched["judgements_unclear"]
    assert found == pytest.approx((ours["wv_score"], ours["win_rate"], ours["reward"], 5))
