"""What a release stored must keep opening. The files beside this one may grow, but never change."""

import json
import re
import shutil
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from judges import Client, Endpoint, Judge, Options, Question, user
from judges.client import Rehearsal
from judges.client.batch import Batches
from judges.search import Search, Serper
from lmms_tasks.core import catalog
from lmms_tasks.core.layout import benchmark_folders
from lmms_tasks.core.output import render
from lmms_tasks.episodes.journal import Journal
from lmms_tasks.results.finding import read_runs
from lmms_tasks.tasks.csvqa.captions import captioner_of
from lmms_tasks.workbench.list import setting_list
from tests.support import second_release
from tests.support.evaluations import ROOT
from tests.support.everything import TASKS, Everything
from tests.support.figures import changed_since
from tests.support.safety import queries_of
from tests.support.samples import csvqa_row

STORED, SECOND = (Path(__file__).with_name("stored") / name for name in ("v1", "v2"))
NEVER_CALLED = "http://service.invalid"


def test_the_page_on_settings_is_current():
    table = render(
        [{name: row[name] for name in ("setting", "default", "meaning")} for row in setting_list()], "markdown"
    )
    page = (ROOT / "docs/settings.md").read_text()
    shown, listed = (
        sorted(re.findall(r"^\| [A-Z].*", re.sub(" +", " ", text), re.MULTILINE)) for text in (page, table)
    )
    assert shown == listed != []


def test_the_pages_name_no_setting_that_does_not_exist():
    known = {setting.name for setting in catalog.all_settings()}
    prefixes = "|".join(
        ["JUDGE", "LMMS_TASKS", "DEHARM", "SERPER", *(each.name.upper() for each in benchmark_folders())]
    )
    ours = rf"\b(?:{prefixes})_[A-Z_0-9]*[A-Z0-9]\b"
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("lmms_tasks/tasks/*/README.md")):
        assert set(re.findall(ours, page.read_text())) <= known, page


@pytest.mark.parametrize("logs", [STORED / "logs", SECOND / "run"])
def test_stored_sample_logs_give_their_figures(logs, cli):
    expected = json.loads(logs.with_name("figures.json").read_text())
    rows = {row["task"].replace("_bench_", "_"): row for row in cli.json("leaderboard", logs)}
    assert len(rows) == len(expected) == 6
    for task, figures in expected.items():
        if "wv_score" in figures:  # Its leaderboard is rounded as the published one is.
            figures = {name: value and round(value, 2) for name, value in figures.items()}
        assert changed_since(figures, rows[task.replace("_bench_", "_")]) == []
    cli("report", logs, "--output", "report.html")


def test_a_stored_judgement_and_search_are_found():
    client = Client(Options(Endpoint(f"{NEVER_CALLED}/v1"), cache=STORED / "judgements"))
    verdict = Judge("gpt-4o", Rehearsal(client)).ask(Question("any", [user("Is it baked?")], str.upper))
    assert (verdict.value, verdict.model) == ("YES.", "gpt-4o-2024-08-06")
    search = Search(Serper("key", NEVER_CALLED), cache=STORED / "searches")
    assert [hit.title for hit in search.find(["rye bread"], cached_only=True)[0]] == ["Rye"]


def test_a_stored_batch_job_is_found():
    client = Client(Options(Endpoint(f"{NEVER_CALLED}/v1")))
    (job,) = Batches(client, STORED / "batches")._earlier_jobs()
    assert (job.batch_id, job.file_id, job.keys) == ("batch_1", "file_1", ["request"])


def test_a_stored_episode_is_found_turn_by_turn():
    journal = Journal(STORED / "episodes", ["a model"])
    first = journal.first_key(["a part"], 0)
    turn = journal.read_turn(first, journal.read_reply(first).text)
    assert (turn.reply, turn.feedback, journal.files(turn)) == ("First.", "Go on.", {"py": b"r = None"})
    assert journal.read_reply(journal.next_key(turn)).text == "Second."


def test_a_stored_named_run_is_not_paid_for_again(lmms_eval, tmp_path):
    """That release keyed a picture by its path, so scripts/check-upgrade shows this for answers on pictures."""
    shutil.copytree(SECOND / "home", tmp_path / "home")
    world = Everything(tmp_path / "data", second_release.COUNT, episodes=1)
    with world, closing(second_release.behind_fixed_addresses(world)) as proxy:
        results = lmms_eval(",".join(TASKS.values()), second_release.MODEL).results
    for task, figures in json.loads((SECOND / "figures.json").read_text()).items():
        assert changed_since(figures, results[task]) == []
    assert queries_of(*(call for call in proxy.calls if "serper." in call.path)) == []
    asked = [call for call in proxy.calls if "judge." in call.path or ("tested." in call.path and not call.images)]
    if version("cadquery") != second_release.CADQUERY:  # It is part of a turn's key.
        asked = [call for call in asked if call.messages[0]["role"] != "system"]
    assert asked == []


def test_stored_imported_prompts_are_still_official(monkeypatch):
    monkeypatch.setenv("LMMS_TASKS_PROMPTS", str(SECOND / "prompts"))
    assert {"csvqa_en_question", "answer_match"} <= set(catalog.task_named("csvqa_en").official_prompts)


def test_a_stored_note_names_its_captioner():
    assert captioner_of(STORED.with_name("captions-v1")) == "painter"


def test_a_stored_log_of_the_plain_hooks_is_scored(csvqa, serve_judge, cli):
    csvqa([csvqa_row(0), csvqa_row(1)])
    serve_judge(None)
    assert cli.json("score", STORED.with_name("plain-hooks"), "--output", "scored")["csvqa_en_text"]["accuracy"] == 50


def test_a_stored_log_of_several_turns_is_scored_with_its_turns(serve_judge, cli, monkeypatch):
    serve_judge(None)
    monkeypatch.setenv("LMMS_TASKS_MIN_COVERAGE", "0.5")
    figures = cli.json("score", STORED.with_name("turns"), "--output", "scored")["csvqa_en_text"]
    assert (figures["accuracy"], figures["coverage"]) == (100, 0.5)
    (run,) = read_runs(Path("scored"))
    assert [turn.follow_up for record in run.records for turn in record.turns] == ["Check that again."] * 2
    assert run.records[1].grade.failure.reason.value == "turn_failed"
