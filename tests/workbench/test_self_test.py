"""`doctor`'s run of the installed lmms-eval. One test starts it as users do; the others fork it, which is quicker."""

import json
import os
import sys
import tempfile
from functools import partial

import pytest

import lmms_tasks
from lmms_tasks.workbench import self_test
from tests.support.samples import csvqa_row


@pytest.fixture(autouse=True)
def all_else_in_order(isolated, csvqa, serve_judge, monkeypatch):
    monkeypatch.setenv("LMMS_TASKS_OFFICIAL", "0")
    csvqa([csvqa_row(0)])
    serve_judge(None)


def row_of(rows):
    (row,) = (row for row in rows if row["check"] == "self-test")
    return row["status"], row["detail"]


def test_it_passes_whatever_the_user_has_set_and_leaves_nothing(monkeypatch, tmp_path, dead_url):
    (user := tmp_path / "user").mkdir()
    monkeypatch.chdir(user)
    monkeypatch.setattr(tempfile, "tempdir", str(user))
    theirs = {"LMMS_TASKS_OFFICIAL": "1", "LMMS_TASKS_MIN_COVERAGE": "1", "CSVQA_JUDGE_FALLBACK": "0"}
    theirs |= {"LMMS_TASKS_DISABLE": "1", "http_proxy": dead_url, "LMMS_EVAL_PLUGINS": "absent"}
    for name, value in {**theirs, **dict.fromkeys(("HOME", "HF_HOME", "LMMS_TASKS_HOME", "TMPDIR"), str(user))}.items():
        monkeypatch.setenv(name, value)
    before = dict(os.environ)
    assert "11 scripted replies" in self_test.run_self_test()
    assert (list(user.iterdir()), dict(os.environ)) == ([], before)


def halving_each_figure():
    from lmms_eval.evaluator_utils import TaskOutput

    stock = TaskOutput.calculate_aggregate_metric

    def halved(self, *arguments, **options):
        stock(self, *arguments, **options)
        self.agg_metrics["accuracy,none"] /= 2

    TaskOutput.calculate_aggregate_metric = halved


def raising_for_a_blank_reply():
    from lmms_eval.models.chat.openai import OpenAICompatible

    stock = OpenAICompatible.generate_until

    def generate_until(self, requests):
        results = stock(self, requests)
        if not all(result.text for result in results):
            raise ValueError("The reply is blank.")
        return results

    OpenAICompatible.generate_until = generate_until


def dropping_the_pictures():
    from lmms_eval.protocol import ChatMessages

    stock = ChatMessages.to_openai_messages
    ChatMessages.to_openai_messages = lambda *arguments, **options: [
        {**message, "content": [part for part in message["content"] if part["type"] == "text"]}
        for message in stock(*arguments, **options)
    ]


def raising_at_the_end():
    from lmms_eval.evaluator_utils import TaskOutput

    TaskOutput.calculate_aggregate_metric = lambda *_, **__: {}["score"]


def dying():
    sys.exit("Illegal instruction")


def run_altered():
    from lmms_tasks.workbench.self_test import run

    alteration, folder, environment = json.loads(os.environ["SELF_TEST"])
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    globals()[alteration]()
    sys.exit(run.main())


@pytest.fixture
def alter(lmms_eval, monkeypatch):
    """`alter(function)` has the self-test call that first, in a forked process."""

    def forked(alteration, folder, environment):
        monkeypatch.setenv("SELF_TEST", json.dumps([alteration.__name__, str(folder), environment]))
        outcome = lmms_eval.with_only(before=run_altered)
        return outcome.returncode, outcome.output

    return lambda alteration: monkeypatch.setattr(self_test, "_run_in", partial(forked, alteration))


def test_blank_replies_are_scored_where_the_back_end_raises_for_them(alter):
    alter(raising_for_a_blank_reply)
    assert "got the right scores" in self_test.run_self_test()


@pytest.mark.parametrize(
    ("alteration", "cause"),
    [
        (halving_each_figure, "results give accuracy as 25, but it must be 50"),
        (dropping_the_pictures, "its picture did not reach the model"),
        (raising_at_the_end, "raised KeyError: 'score'"),
        (dying, "exit status 1: Illegal instruction"),
    ],
)
def test_it_fails_on_an_altered_lmms_eval(alteration, cause, alter, cli):
    alter(alteration)
    status, detail = row_of(cli.json("doctor", "csvqa_en", fails=True))
    assert (status, cause in detail, "lmms-eval==0.7.3" in detail) == ("failed", True, True), detail


def test_it_can_be_left_out(cli):
    rows = cli.json("doctor", "csvqa_en", "--no-self-test")
    assert rows == lmms_tasks.doctor(["csvqa_en"], self_test=False)
    assert "self-test" not in [row["check"] for row in rows]
