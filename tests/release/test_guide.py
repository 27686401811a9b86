"""Follows docs/add-a-benchmark.md."""

import os
import re
import sys

import pytest

import lmms_tasks.tasks
from tests.support.evaluations import ROOT
from tests.support.figures import same_figures
from tests.support.samples import number_in

FILE = re.compile(r"^`lmms_tasks/tasks/([^`]+)`[^\n]*:\n\n```\w+\n(.*?)^```", re.MULTILINE | re.DOTALL)


def add_the_folder():
    """Beside the checkout's benchmarks, which other tests are reading."""
    lmms_tasks.tasks.__path__.append(os.environ["NEW_BENCHMARKS"])


@pytest.fixture
def riddles(tmp_path, monkeypatch):
    files = dict(FILE.findall((ROOT / "docs/add-a-benchmark.md").read_text()))
    for name, content in files.items():
        (tmp_path / "new" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "new" / name).write_text(content)
    monkeypatch.setenv("NEW_BENCHMARKS", str(tmp_path / "new"))
    monkeypatch.setattr(lmms_tasks.tasks, "__path__", list(lmms_tasks.tasks.__path__))
    add_the_folder()
    yield files
    for name in [name for name in sys.modules if ".riddles" in name]:
        del sys.modules[name]


def test_a_new_folder_is_all_that_a_benchmark_takes(riddles, lmms_eval, serve, serve_judge, cli, tmp_path, monkeypatch):
    assert (len(riddles), sum(content.count("\n") for content in riddles.values()) < 100) == (4, True)
    rows = [f"r{n},Question {n}: what has keys?,A piano,{'music' if n else 'home'}" for n in range(4)]
    (tmp_path / "riddles.csv").write_text("\n".join(["id,riddle,solution,topic", *rows]))
    monkeypatch.setenv("RIDDLES_DATA", str(tmp_path / "riddles.csv"))
    serve_judge(lambda call: '{"verdict": "missed"}' if "A door" in call.text else '{"verdict": "solved"}')
    outcome = lmms_eval(
        "riddles", serve(lambda call: "A piano" if number_in(call) else "A door"), before=add_the_folder
    )

    expected = {"solved": 0.75, "solved_home": 0, "solved_music": 1, "coverage": 1}
    assert outcome.results == {"riddles": expected}
    assert cli.json("score", outcome.folder) == {"riddles": same_figures(expected)}
    cli("report", outcome.folder, "--output", "report.html")
    assert all(words in (tmp_path / "report.html").read_text() for words in ("Riddles", "solved by topic", "0.75"))
    assert cli.json("estimate", "--tasks", "riddles")["riddles"]["calls"] == 4
    assert cli.json("agreement", outcome.folder, "--judge", "other")["riddles"]["agreement"] == 1
    cli("export-upstream", "riddles", "exported")
    assert (tmp_path / "exported/riddles/prompts/riddles.txt").exists()
