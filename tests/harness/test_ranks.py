"""Two ranks reach every collective call, whatever the flags, and stop together."""

import json
import os
from functools import partial

import pytest

import lmms_tasks
from tests.support.evaluations import arguments_of, free_port
from tests.support.ranks import as_rank

TASKS = "csvqa_zh,wildvision_0617"


def both(lmms_eval, *arguments, before):
    """`before(rank, port)` is called in each process."""
    port = free_port()
    started = [lmms_eval.start_with_only(*arguments, before=partial(before, rank, port)) for rank in (0, 1)]
    return [each.wait(120) for each in started]


def command(everything):
    return "--model", "openai", "--model_args", arguments_of(everything.model), "--tasks", TASKS


@pytest.mark.parametrize("flags", [(), ("--output_path", "out")])
def test_a_run_without_logs_ends_with_its_figures(everything, lmms_eval, flags):
    first, second = both(lmms_eval, *command(everything), *flags, before=as_rank)
    assert (first.returncode, second.returncode) == (0, 0)
    assert "csvqa_zh: accuracy 50.0 " in first.output and "wildvision_0617: wv_score 75.0 " in first.output
    assert len(everything.model.calls) == 24


def without_a_judge(failing, rank, port):
    as_rank(rank, port)
    if rank == failing:
        os.environ.update(JUDGE_BASE_URL=os.environ["OPENAI_BASE_URL"], JUDGE_RETRIES="0")


@pytest.mark.parametrize("failing", [0, 1])
def test_all_exit_when_one_ranks_preflight_fails(everything, lmms_eval, failing):
    outcomes = both(lmms_eval, *command(everything), before=partial(without_a_judge, failing))
    for outcome in outcomes:
        assert outcome.returncode == 1 and "cannot be used" in outcome.output and "Traceback" not in outcome.output
    assert f"Rank {failing} has stopped" in outcomes[1 - failing].output
    assert not everything.model.calls


def train(rank, port):
    """A training that has made its own group of processes, with no launcher's variables, and survives each error."""
    import torch
    from lmms_eval.api.task import ConfigurableTask

    from lmms_tasks.harness import questions

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    environment, found = dict(os.environ), []

    def evaluate():
        options = {"model_args": os.environ["TESTED"], "bootstrap_iters": 0}
        try:
            found.append(lmms_tasks.evaluate("openai", "csvqa_zh", f"step-{len(found)}", **options))
        except Exception as error:
            found.append(str(error))

    def fail(*_, **__):
        raise OSError("The disk is gone.")

    places = [(0, ConfigurableTask, "__init__"), (1, ConfigurableTask, "build_all_requests")]
    places += [(0, questions, "Dialogue"), (1, ConfigurableTask, "apply_filters")]
    for failing, owner, name in places:
        with pytest.MonkeyPatch.context() as patch:
            if rank == failing:
                patch.setattr(owner, name, fail)
            evaluate()
    evaluate()
    torch.distributed.all_reduce(total := torch.ones(1))
    size = len(lmms_tasks.samples("step-4")) if rank == 0 else None
    changed = [name for name in ("RANK", "WORLD_SIZE") if os.environ.get(name) != environment.get(name)]
    print(json.dumps({"found": found, "total": total.item(), "size": size, "changed": changed}), flush=True)
    os._exit(0)


def test_evaluate_works_on_two_ranks_and_raises_on_both(everything, lmms_eval, monkeypatch):
    monkeypatch.setenv("TESTED", arguments_of(everything.model))
    outputs = [outcome.output for outcome in both(lmms_eval, before=train)]
    assert all(output.endswith("}\n") for output in outputs), outputs[0][-3000:] + outputs[1][-3000:]
    first, second = (json.loads(output.splitlines()[-1]) for output in outputs)
    for each in (first, second):
        assert ["The disk is gone" in error for error in each["found"][:4]] == [True] * 4
        assert (each["total"], each["changed"]) == (2, [])
    assert (first["found"][4]["csvqa_zh/accuracy"], first["size"], second["found"][4]) == (50, 12, {})
