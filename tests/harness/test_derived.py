"""Tasks that users derive from ours: the YAML is the truth."""

import dataclasses
import json
import os
import shutil
import warnings

import pytest
from lmms_eval.api.task import TaskConfig

import lmms_tasks
from lmms_tasks.harness.config import REFUSED, check_keys
from tests.support.everything import TASKS
from tests.support.figures import same_figures
from tests.support.samples import csvqa_data, csvqa_row, number_in, read_jsonl

OURS = lmms_tasks.include_path()
HOOKS = """
import json
import lmms_tasks
from lmms_tasks.tasks.csvqa import utils

def odd(docs):
    return docs.filter(lambda doc: int(doc["id"][-1]) % 2)

def text(doc):
    return f"Exercise {doc['id'][-1]}, in my words"

def nothing(doc):
    return []

def messages(doc, lmms_eval_specific_kwargs=None):
    return [{"role": role, "content": [{"type": "text", "text": text(doc) + role}]} for role in ("system", "user")]

def target(doc, chosen=None):
    return "A"

def broken(doc, lmms_eval_specific_kwargs=None):
    raise ValueError("no such column")

def rebuilt_text(doc):
    return utils.doc_to_text({name: value for name, value in doc.items() if name != "lmms_task"})

def copied_doc(doc, results):
    return utils.process_results(json.loads(json.dumps(doc, default=str)), results)

def twice(doc, results):
    strict, lenient = (utils.process_results(doc, each) for each in (results, [r"\\boxed{C}"]))
    return {**strict, "lenient": lenient["accuracy"], "wrong": strict["accuracy"]}

def the_rest(items):
    return 100 - lmms_tasks.aggregate(items)

def doubled(items):
    return 2 * lmms_tasks.aggregate(items)

def with_length(doc, results):
    return {**lmms_tasks.process_results(doc, results), "length": len(results[0])}
"""
# For each task: the lines that differ from csvqa_en's, and its accuracy. The model is right on exercises 0 to 2 of 4.
DERIVED = {
    "renamed": ("task_alias: Renamed\ntag: mine", 75),
    "framed": ("lmms_eval_specific_kwargs: {default: {pre_prompt: 'Before. ', post_prompt: ' After.'}}", 75),
    "filtered": ("process_docs: !function hooks.odd", 50),
    "own_data": ("dataset_path: OWN_DATA", 100),
    "own_split": ('dataset_path: csv\ndataset_kwargs: {data_files: {dev: OWN_DATA}, sep: "\\t"}\ntest_split: dev', 100),
    "own_text": ("doc_to_text: !function hooks.text\ndoc_to_visual: !function hooks.nothing", 75),
    "own_messages": ("doc_to_messages: !function hooks.messages", 75),
    "own_target": ("doc_to_target: !function hooks.target", 25),
    "own_results": (
        "process_results: !function hooks.with_length\n"
        "metric_list: [{metric: accuracy}, {metric: length, aggregation: mean, higher_is_better: false}]",
        75,
    ),
    "graded_twice": (
        "process_results: !function hooks.twice\n"
        "metric_list: [{metric: accuracy}, {metric: lenient}, {metric: wrong, aggregation: !function hooks.the_rest }]",
        75,
    ),
    "own_filter": ("filter_list: [{name: none, filter: [{function: regex, regex_pattern: 'Draft: (.)'}]}]", 0),
    "own_tags": ("reasoning_tags: [['\\boxed{', '}']]", 0),
    "short": ("generation_kwargs: {max_new_tokens: 7, temperature: 0}\nrepeats: 2", 75),
    "per_model": ("model_specific_generation_kwargs: {default: {max_new_tokens: 9}}", 75),
    "chinese": ("metadata: {language: zh, judge: my-judge, limit: 2, judge_temperature: 1}", 75),
    "moved": ("metadata: {benchmark: !function lmms_tasks.tasks.csvqa.utils.Csvqa }", 75),
}
# lmms-eval itself acts on these, and our tasks have no part in it.
STOCK_KEYS = {"group", "group_alias", "score_key", "process_results_use_image", "dataset_name", "auto_strip_thinking"}


def derive(folder, name, lines, base="csvqa/csvqa_en"):
    folder.mkdir(exist_ok=True)
    (folder / "hooks.py").write_text(HOOKS)
    (folder / f"{name}.yaml").write_text(f"include: {OURS / base}.yaml\ntask: {name}\n{lines}\n")
    return "--include_path", folder


def answer(call):
    return "Draft: B. " + (r"\boxed{C}" if number_in(call) < 3 else r"\boxed{A}")


@pytest.fixture
def exam(csvqa, serve_judge):
    csvqa([csvqa_row(n) for n in range(4)])
    return serve_judge(lambda call: '{"check": 0}')


def test_each_key_has_its_effect(exam, lmms_eval, serve, cli, tmp_path):
    own = csvqa_data(tmp_path / "own", [csvqa_row(0), csvqa_row(1)])
    for name, (lines, _) in DERIVED.items():
        found = derive(tmp_path / "mine", name, lines.replace("OWN_DATA", str(own)))
    outcome = lmms_eval(",".join(DERIVED), model := serve(answer), *found, "--reasoning_tags", '[["<a>", "</a>"]]')

    expected = {name: accuracy for name, (_, accuracy) in DERIVED.items()}
    assert {name: figures["accuracy"] for name, figures in outcome.results.items()} == expected
    assert outcome.results["own_results"] == {"accuracy": 75, "length": 19, "coverage": 1}
    assert outcome.results["graded_twice"] == {"accuracy": 75, "lenient": 100, "wrong": 25, "coverage": 1}
    assert outcome.stored["results"]["renamed"]["alias"] == "Renamed"

    def count(holds):
        return sum(map(holds, model.calls))

    assert count(lambda call: call.text.startswith("Before. ") and call.text.endswith(" After.")) == 4
    assert count(lambda call: call.text.endswith("in my words") and not call.images) == 4
    assert count(lambda call: call.messages[0]["role"] == "system") == 4
    assert count(lambda call: "第" in call.text) == 4
    assert [count(lambda call, limit=limit: call.body["max_tokens"] == limit) for limit in (7, 9)] == [8, 4]
    for words in ("chinese: limit in its", "chinese: judge_temperature in its", "renamed: --reasoning_tags has no"):
        assert words in outcome.output
    protocols = outcome.stored["lmms_tasks"]
    assert (protocols["chinese"]["judge"], protocols["framed"]["changes"]["pre_prompt"]) == ("my-judge", "Before. ")

    shutil.rmtree(tmp_path / "mine")
    assert {name: figures["accuracy"] for name, figures in cli.json("score", outcome.folder).items()} == expected
    assert {row["task"]: row["accuracy"] for row in cli.json("leaderboard", outcome.folder)} == expected
    cli("report", outcome.folder, "--output", "report.html")
    assert "derived from csvqa_en" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("key", [field.name for field in dataclasses.fields(TaskConfig)])
def test_each_key_is_honoured_or_refused_by_name(key):
    written = "task:" + "".join(lines for lines, _ in DERIVED.values())
    if key in (*REFUSED, "model_specific_target_kwargs"):
        with pytest.raises(lmms_tasks.SetupError, match=f"mine cannot honour {key}"):
            check_keys({"task": "mine", key: "my value"})
    else:
        assert f"{key}:" in written or key in STOCK_KEYS


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("num_fewshot: 2", "cannot honour num_fewshot"),
        ("metric_list: [{metric: f1}]", "cannot honour f1 in metric_list"),
        ("metadata: {langauge: zh}", "Did you mean language?"),
        ("doc_to_text: !function hooks.broken", "a hook or a template failed (ValueError('no such column'))"),
        ("doc_to_visual: !function hooks.broken", "doc_to_visual failed on each of 4 docs"),
        ("doc_to_messages: !function hooks.broken", "doc_to_messages failed on each of 4 docs"),
        ("process_results: !function hooks.broken", "process_results failed on each of 4 docs"),
        ("doc_to_text: !function lmms_tasks.harness.visuals.gone", "copy that anew"),
        ("class: !function lmms_tasks.harness.EpisodeTask", "No task needs a key `class` of ours, so remove any"),
        ("class: !function lmms_eval.api.task.ConfigurableTask", "cannot honour class"),
        ("doc_to_text: !function hooks.rebuilt_text", "our hooks need the `lmms_task` of the doc"),
        ("process_results: !function hooks.copied_doc", "our hooks need the `lmms_task` of the doc"),
        ("variant: {language: zh}", "cannot honour variant"),
        ("metric_list: [{metric: accuracy, aggregation: !function hooks.doubled }]", "gets a number for each sample"),
    ],
)
def test_what_cannot_be_honoured_stops_the_run(lines, words, exam, lmms_eval, serve, tmp_path):
    outcome = lmms_eval("mine", model := serve(answer), *derive(tmp_path / "mine", "mine", lines))
    assert (outcome.returncode, words in outcome.output, model.calls) == (1, True, []), outcome.output


def test_all_six_can_be_derived_from_and_end_with_a_line_each(
    everything, lmms_eval, stock_task, vocabulary, tmp_path, monkeypatch
):
    lines = "lmms_eval_specific_kwargs: {default: {post_prompt: ' Please.'}}\nprocess_docs: !function hooks.first_two"
    for benchmark, task in TASKS.items():
        derive(stock_task[1], f"my_{benchmark}", lines, f"{benchmark}/{task}")
    (stock_task[1] / "hooks.py").write_text("def first_two(docs):\n    return docs.select([0, 1])\n")
    for name, value in {"WANDB_MODE": "offline", "WANDB_DIR": tmp_path, "WANDB_ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(name, str(value))
    tasks = [f"my_{benchmark}" for benchmark in TASKS]
    logging = "--wandb_args", "name=any", "--wandb_log_samples"
    outcome = lmms_eval(",".join(["stock", *tasks]), everything.model, *stock_task, *logging)

    assert [len(outcome.samples(task)) for task in tasks] == [2] * 6
    assert "lmms-tasks: warning" not in outcome.output
    assert all(" Please." in call.text for call in everything.model.calls if "stock" not in call.text)
    for task in tasks:
        assert (
            sum(line.startswith(f"{task}: ") and "coverage 100%" in line for line in outcome.output.splitlines()) == 1
        )
    assert outcome.stored["results"]["my_csvqa"]["accuracy_stderr,none"] == pytest.approx(50)
    assert "Logging to Weights and Biases failed" not in outcome.output
    assert list(tmp_path.glob("wandb/*/files/media/table/evaluation/eval_results*"))
    tables = {file.name.partition("_eval_")[0] for file in tmp_path.glob("wandb/*/files/media/table/*_eval_results*")}
    assert (tables, "--reasoning_tags" in outcome.output) == ({"stock", *tasks}, False)


def test_a_users_yaml_wins_and_keeps_its_tags(exam, lmms_eval, serve, tmp_path):
    derive(tmp_path / "mine", "csvqa_en", "process_docs: !function hooks.odd")
    found = derive(tmp_path / "mine", "tagged", "tag: nightly")
    outcome = lmms_eval("csvqa_en,nightly", serve(answer), *found)
    assert [outcome.results[task]["accuracy"] for task in ("csvqa_en", "tagged")] == [50, 75]


def test_every_repeat_is_graded_and_settings_are_compared(exam, lmms_eval, serve, cli, monkeypatch):
    def right_the_first_time(call):
        return r"\boxed{A}" if sum(each.text == call.text for each in model.calls) > 1 else r"\boxed{C}"

    model = serve(right_the_first_time)
    first = lmms_eval("csvqa_en", f"model=m,base_url={model.url},api_key=key,num_concurrent=1", "--repeats", 4)
    assert [first.results["csvqa_en"][name] for name in ("accuracy", "accuracy_spread")] == [25, 50]
    assert len(read_jsonl(first.log_file("csvqa_en"))[0]["lmms_tasks"]["draws"]) == 3
    assert cli.json("score", first.folder)["csvqa_en"] == same_figures(first.results["csvqa_en"])

    monkeypatch.setenv("CSVQA_JUDGE_FALLBACK", "0")
    second = lmms_eval("csvqa_en", serve(answer))
    assert second.stored["lmms_tasks"]["csvqa_en"]["options"]["judge_fallback"] is False
    assert "differ in judge_fallback: true and false" in cli("compare", first.folder, second.folder).stderr


def test_a_fingerprint_covers_the_prompts_in_use_and_a_misspelt_override_is_named(tmp_path, monkeypatch):
    from lmms_tasks.core.catalog import task_named

    def fingerprint():
        task = task_named("csvqa_en")
        return task.prompts.fingerprint(*task.prompt_names)

    usual = fingerprint()
    monkeypatch.setenv("LMMS_TASKS_PROMPTS", str(tmp_path))
    (tmp_path / "deharm_plan.txt").write_text("Plan for {question}.")
    assert fingerprint() == usual
    (tmp_path / "csvqa_en_open.txt").write_text("Answer.")
    assert fingerprint() != usual
    (tmp_path / "csvqa_en_opne.txt").write_text("Answer.")
    with pytest.raises(lmms_tasks.SetupError, match=r"Did you mean csvqa_en_open\.txt"):
        fingerprint()


def by_the_stock_evaluate():
    """As a program does that imports it by name, before any task has loaded."""
    from lmms_eval.evaluator import evaluate
    from lmms_eval.models import get_model
    from lmms_eval.tasks import TaskManager

    lm = get_model("openai").create_from_arg_string(os.environ["TESTED"], {})
    tasks = TaskManager().load_task_or_group("csvqa_en")
    lm.task_dict["csvqa_en"] = tasks["csvqa_en"].dataset
    results = evaluate(lm, tasks, bootstrap_iters=0)
    scores = [sample["score"] for sample in results["samples"]["csvqa_en"]]
    print(results["results"]["csvqa_en"]["accuracy,none"], scores, flush=True)
    os._exit(0)


def test_a_task_that_was_loaded_by_hand_runs_the_same_way(exam, lmms_eval, serve, monkeypatch):
    monkeypatch.setenv("TESTED", f"model=m,base_url={serve(answer).url},api_key=key")
    output = lmms_eval.with_only(before=by_the_stock_evaluate).output
    assert output.endswith("75.0 [1.0, 1.0, 1.0, 0.0]\n"), output[-3000:]


def as_a_trainer():
    from lmms_eval.evaluator import simple_evaluate

    def state():
        os.umask(mask := os.umask(0))
        return mask, list(warnings.filters), {name: v for name, v in os.environ.items() if "LMMS_TASKS" in name}

    def evaluate(task):
        return simple_evaluate("openai", os.environ["TESTED"], tasks=[task], bootstrap_iters=0)

    evaluate("csvqa_zh")  # Libraries add warning filters as they are imported.
    before = state()
    found = {"figure": evaluate("sosbench")["results"]["sosbench"]["coverage,none"], "unchanged": state() == before}
    os.environ["SOSBENCH_DATA"] = "/no/such"
    try:
        evaluate("sosbench")
    except Exception as error:
        found["error"] = isinstance(error, lmms_tasks.SetupError)
    print(json.dumps(found), flush=True)
    os._exit(0)


def test_we_are_a_good_guest(everything, lmms_eval, monkeypatch):
    monkeypatch.setenv("TESTED", f"model=m,base_url={everything.model.url},api_key=key")
    output = lmms_eval("none", "none", before=as_a_trainer).output
    assert output.endswith('{"figure": 1.0, "unchanged": true, "error": true}\n'), output[-3000:]
