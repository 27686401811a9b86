"""Evaluating from Python, as a training loop does."""

import json
import os
import random
from pathlib import Path

import lmms_tasks
from tests.support.evaluations import arguments_of

TASK, SMOLLM = "csvqa_en_text", "HuggingFaceTB/SmolLM2-135M-Instruct"


def report(**found):
    print(json.dumps(found), flush=True)
    os._exit(0)


def found_by(lmms_eval, program):
    output = lmms_eval("none", "none", before=program).output
    assert output.endswith("}\n"), output[-4000:]
    return json.loads(output.splitlines()[-1])


def train():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    network = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32).train()
    optimizer = torch.optim.SGD(network.parameters(), lr=0.05)
    batch = AutoTokenizer.from_pretrained(SMOLLM)("Rye rye rye rye rye rye", return_tensors="pt").input_ids
    losses, figures, draws = [], [], []
    for step in range(4):
        losses.append((loss := network(batch, labels=batch).loss).item())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step < 3:
            options = {"limit": 1, "gen_kwargs": {"max_new_tokens": 4}}
            figures.append(lmms_tasks.evaluate(network, TASK, output=f"runs/step-{step}", **options))
            draws.append((random.random(), torch.rand(1).item()))
    frame = lmms_tasks.samples("runs")
    is_intact = network.training and len({*sum(draws, ())}) == 6
    report(losses=losses, figures=figures, steps=list(frame.step), answers=list(frame.response), is_intact=is_intact)


def test_a_real_training_goes_on_and_each_checkpoint_answers_for_itself(everything, lmms_eval, monkeypatch):
    monkeypatch.setenv("LMMS_TASKS_RUN", "left-set")
    found = found_by(lmms_eval, train)
    assert found["is_intact"] and found["steps"] == [0, 1, 2]
    assert len(set(found["losses"])) == 4 and len(set(found["answers"])) > 1
    assert [figures[f"{TASK}/coverage"] for figures in found["figures"]] == [1, 1, 1]


def call_by_hand():
    import torch
    from lmms_eval.evaluator import simple_evaluate
    from lmms_eval.loggers import EvaluationTracker
    from lmms_eval.models import get_model

    def files(folder):
        return sorted(file.name.rpartition("_")[2] for file in Path(folder).rglob("*.json*"))

    lm = get_model("openai").create_from_arg_string(os.environ["TESTED"])
    options = {"tasks": [TASK], "limit": 2, "bootstrap_iters": 0, "use_cache": "cache"}
    simple_evaluate(lm, **options)
    results = simple_evaluate(lm, evaluation_tracker=(tracker := EvaluationTracker(output_path="kept")), **options)
    unsaved = len(lmms_tasks.samples("kept").dropna(subset="score"))
    tracker.save_results_aggregated(results, results["samples"], results["date"])
    tracker.save_results_samples(TASK, results["samples"][TASK])
    lm.network = torch.nn.Linear(1, 1)
    lmms_tasks.evaluate(lm, [TASK], limit=2)
    assert lm.network.training
    named = {"model_args": os.environ["TESTED"], "limit": 2, "include_path": os.environ["STOCK"], "bootstrap_iters": 0}
    figures = [lmms_tasks.evaluate("openai", f"{TASK},stock", f"named/{n}", **named) for n in range(2)][-1]
    left = files(Path(os.environ["LMMS_TASKS_HOME"], "answers"))
    report(unsaved=unsaved, saved=files("kept"), left=left, figures=figures, named=files("named/1"))


def test_calls_from_python_keep_their_runs_and_nothing_else(everything, lmms_eval, monkeypatch, stock_task):
    monkeypatch.setenv("TESTED", arguments_of(everything.model))
    monkeypatch.setenv("STOCK", str(stock_task[1]))
    monkeypatch.setenv("LMMS_TASKS_RUN", "left-set")
    found = found_by(lmms_eval, call_by_hand)
    assert (found["unsaved"], found["saved"], found["left"]) == (2, ["results.json", "text.jsonl"], [])
    assert found["named"] == ["results.json", "stock.jsonl", "text.jsonl"]
    assert (found["figures"][f"{TASK}/accuracy"], found["figures"]["stock/exact_match"]) == (50, 0)
    assert sum("Exercise" in call.text for call in everything.model.calls) == 10


GENERATION = {"until": ["\n", "a, b"], "logit_bias": {"7": -100, "8": 1}, "user": "007", "top_p": 0.5}


def call_with_values_that_no_text_can_hold():
    given = {"model": "a=b,c", "base_url": os.environ["TESTED_URL"], "api_key": "key"}
    report(**lmms_tasks.evaluate("openai", TASK, "out", model_args=given, gen_kwargs=GENERATION, limit=1))


def test_arguments_reach_the_server_as_they_were_given(everything, lmms_eval, monkeypatch):
    monkeypatch.setenv("TESTED_URL", everything.model.url)
    assert found_by(lmms_eval, call_with_values_that_no_text_can_hold)[f"{TASK}/coverage"] == 1
    (call,) = everything.model.calls
    assert {name: call.body["stop" if name == "until" else name] for name in GENERATION} == GENERATION
    assert call.body["model"] == "a=b,c"
