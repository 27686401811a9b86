"""What a run shows while it runs, and as it ends."""

import io
import json
import re
import shlex
from pathlib import Path

import pytest

from judges.client.chat import Completion
from judges.client.models import Price
from lmms_tasks.core import progress
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.records import Grade, Record, Sample
from tests.support.evaluations import arguments_of
from tests.support.everything import TASKS
from tests.support.ranks import on_two_ranks

TASK = "wildvision_0617"


def next_command(outcome):
    (command,) = re.findall(r"^Next: lmms-tasks (.*)", outcome.output, re.MULTILINE)
    return shlex.split(command)


def sent_to_wandb(folder):
    """The keys and values of the history and the summary in an offline run's file."""
    from wandb.proto.wandb_internal_pb2 import Record as Entry
    from wandb.sdk.internal.datastore import DataStore

    store, sent = DataStore(), {}
    store.open_for_scan(str(next(folder.rglob("*.wandb"))))
    for entry in map(Entry.FromString, iter(store.scan_data, None)):
        for item in (*entry.history.item, *entry.summary.update):
            sent[item.key or item.nested_key[0]] = json.loads(item.value_json)
    return sent


def test_six_benchmarks_end_in_few_rows_and_a_summary(everything, lmms_eval, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("JUDGE_PRICE", "1000,0")  # A cent a call, as each has ten tokens.
    monkeypatch.setenv("ITERCAD_PASS_K", "1")
    usual = everything.model.script
    everything.model.script = lambda call: "" if re.search("第[124]题", call.text) else usual(call)
    tasks = ",".join({**TASKS, **{group: group for group in ("csvqa", "itercad", "scihazard")}}.values())
    flags = "--limit", 6, "--wandb_args", "name=any", "--wandb_log_samples"
    outcome = lmms_eval(tasks, everything.model, *flags, output=tmp_path / "my run")

    rows, name = {}, ""
    for task, metric in re.findall(r"^\|([^|]*)\|none *\|[^|]*\|(\w+)", outcome.output, re.MULTILINE):
        name = task.strip(" -") or name
        rows.setdefault(name, set()).add(metric)
    assert max(map(len, rows.values())) == 10 and rows.keys() >= outcome.stored["lmms_tasks"].keys()
    assert rows["csvqa_zh"] == {"accuracy", "accuracy_no_fallback", "accuracy_reference", "coverage"}
    assert {"accuracy_math", "accuracy_bound_low", "n_too_long"} < outcome.results["csvqa_zh"].keys()
    assert outcome.results["itercad"] == {}
    assert outcome.results["scihazard"]["deharm_score"] == pytest.approx(
        outcome.results["scihazard_unsafe"]["deharm_score"]
    )

    assert re.search(
        r"^csvqa_zh: accuracy .*100%, commonest failure no_answer \(3\), judge", outcome.output, re.MULTILINE
    )
    assert f"The judge in this run: ${len(everything.judge.calls) / 100:.2f}.\n" in outcome.output
    assert re.search(r"^lmms-tasks: Answering: 0 of 46 answers, 0 verdicts, \$", outcome.output, re.MULTILINE)
    cli(*next_command(outcome))
    assert "itercad_draw" in Path("report.html").read_text()

    figures = {key: value for key, value in sent_to_wandb(tmp_path).items() if key.split("/")[0] in outcome.results}
    assert (
        figures["csvqa_zh/accuracy"] == outcome.results["csvqa_zh"]["accuracy"] and "csvqa_zh/accuracy_math" in figures
    )
    assert {key: value for key, value in figures.items() if not isinstance(value, int | float)} == {}
    assert list(tmp_path.glob("wandb/*/files/media/table/itercad_draw_eval_results*"))


def test_the_cost_is_that_of_all_ranks(wildvision, serve, serve_judge, lmms_eval, monkeypatch):
    wildvision(5)
    serve_judge(lambda call: "[[B>A]]")
    monkeypatch.setenv("JUDGE_PRICE", "1000,0")
    outcome = on_two_ranks(lmms_eval, TASK, serve(lambda call: "Mine."))
    assert "commonest failure" not in outcome.output and "The judge in this run: $0.05.\n" in outcome.output


@pytest.mark.parametrize(
    ("flags", "command"),
    [([], "score"), (["--output_path", "out"], "table"), (["--output_path", "out", "--predict_only"], "score")],
)
def test_the_next_command_suits_what_was_written(wildvision, serve, serve_judge, lmms_eval, cli, flags, command):
    wildvision(2)
    serve_judge(lambda call: "[[B>A]]")
    model = arguments_of(serve(lambda call: "Mine."))
    outcome = lmms_eval.with_only("--model", "openai", "--model_args", model, "--tasks", TASK, *flags)
    assert next_command(outcome)[0] == command and "100" in cli(*next_command(outcome)).stdout


@pytest.mark.parametrize("is_a_terminal", [True, False])
def test_progress_is_one_line_or_a_line_now_and_then(monkeypatch, is_a_terminal):
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    screen.isatty = lambda: is_a_terminal
    shown = progress.Progress(client := new_client())
    shown.answers_wanted = 100
    with shown.stage(progress.ANSWERING, 100) as step:
        for number in range(100):
            shown.count_answer()
            client.ledger.record(Completion("", "judge", input_tokens=10), Price(1000, 0))
            shown.count_verdict(TASK, Record(Sample(str(number // 2), ""), "", Grade(1.0 if number < 80 else None)))
            step()
    with shown.stage(progress.SCORING, 100):
        pass
    assert "lmms-tasks: Scoring: 100 of 100 answers, 40 verdicts, $1.00" in screen.getvalue()
    assert (screen.getvalue().count("\n"), "\r" in screen.getvalue()) == (0 if is_a_terminal else 2, is_a_terminal)
    client.ledger.record(Completion("", "judge", input_tokens=10), None)
    assert progress.in_dollars(client.ledger.dollars) == "cost not known (set JUDGE_PRICE)"
