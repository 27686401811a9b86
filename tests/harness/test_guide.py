"""Follows docs/add-a-benchmark.md: its files and its commands, as printed."""

import os
import re
import shlex
import threading

import pytest

from tests.support.browser import chromium, load
from tests.support.evaluations import ROOT
from tests.support.figures import same_figures
from tests.support.server import error

GUIDE = (ROOT / "docs/add-a-benchmark.md").read_text()
FILES = dict(re.findall(r"(?ms)^`(\w+/[^`]+)`[^\n]*:\n\n```\w+\n(.*?)^```", GUIDE))


def in_the_users_folder():
    os.chdir(os.environ["USERS_FOLDER"])


@pytest.fixture
def follow(lmms_eval, tmp_path, monkeypatch):
    """Starts the command that the guide prints for a task."""
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setenv("USERS_FOLDER", str(tmp_path))

    def start(task, model, *more):
        for name, value in {"OPENAI_API_BASE": model.url, "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "k"}.items():
            monkeypatch.setenv(name, value)
        printed = re.search(rf"python -m lmms_eval (.* --tasks {task} )\\\n(.*)", GUIDE)
        running = lmms_eval.start_with_only(*shlex.split("".join(printed.groups())), *more, before=in_the_users_folder)
        running.output = tmp_path / "runs" / task
        return running

    return start


def test_a_folder_anywhere_is_all_that_it_takes(follow, serve, serve_judge, cli, tmp_path, monkeypatch):
    judge = serve_judge(lambda call: '{"verdict": "missed"}' if "A door" in call.text else '{"verdict": "solved"}', 0.2)
    outcome = follow("riddles", serve(lambda call: "A piano" if "keys" in call.text else "A door")).wait()

    figures = outcome.results["riddles"]
    assert {"solved": 0.5, "solved_home": 0, "solved_music": 1, "coverage": 1}.items() <= figures.items()
    assert (len(judge.preflights), judge.most_in_flight > 1) == (1, True)
    assert cli.json("score", outcome.folder) == {"riddles": same_figures(figures)}
    cli("report", outcome.folder, "--output", "report.html")
    assert all(words in (tmp_path / "report.html").read_text() for words in ("Riddles", "solved by topic", "0.5"))
    assert cli.json("agreement", outcome.folder, "--judge", "other")["riddles"]["agreement"] == 1

    monkeypatch.setenv("LMMS_TASKS_HOME", str(tmp_path / "another machine"))
    assert "set LMMS_TASKS_TRUST" in cli("leaderboard", outcome.folder, fails=True).stderr
    monkeypatch.setenv("LMMS_TASKS_TRUST", str(tmp_path / "riddles"))
    assert cli.json("leaderboard", outcome.folder)[0]["solved"] == 0.5


def in_steps_of_25(call):
    """It finds 25 and 75 with its second guess, and never 42."""
    return str(50 + 25 * (call.text.count("Higher.") - call.text.count("Lower.")))


TURNS = 2 + 2 + 7


def edit_the_game(tmp_path, old, new):
    assert old in FILES["guess/guess.py"]
    (tmp_path / "guess/guess.py").write_text(FILES["guess/guess.py"].replace(old, new))


def test_a_game_of_several_turns_survives_a_kill_and_has_one_figure(follow, serve, cli, tmp_path):
    stuck, released = threading.Event(), threading.Event()

    def stalling_in_the_fifth_turn(call):
        if len(call.messages) == 9 and not released.is_set():
            stuck.set()
            released.wait(120)
        return in_steps_of_25(call)

    running = follow("guess", model := serve(stalling_in_the_fifth_turn).has_loaded(name="my-model"))
    assert stuck.wait(120), running.kill().output
    while len(list(tmp_path.glob("home/runs/unfinished/*/*/??/*.json"))) < 2 + 2 + 4:
        assert running.process.is_alive()
    running.kill()
    released.set()
    outcome = follow("guess", model).wait()

    assert (outcome.results["guess"]["found"], len(model.calls)) == (2 / 3, TURNS + 1)
    assert [message["role"] for message in model.calls[-1].messages] == ["user", "assistant"] * 6 + ["user"]
    logged = outcome.samples("guess")["g1"]
    assert (logged["turns"], logged["response"]) == ([{"reply": "50", "follow_up": "Lower.", "cut_off": False}], "25")
    assert cli.json("score", outcome.folder)["guess"] == same_figures(outcome.results["guess"])
    assert cli.json("leaderboard", outcome.folder)[0]["found"] == 2 / 3
    cli("report", outcome.folder, "--output", "report.html")
    with chromium() as browser:
        load(page := browser.new_page(), tmp_path / "report.html")
        assert "0.667" in page.inner_text("body")
        assert re.search(r"(?is)Reply 1.*50.*Message 2.*Lower\..*Answer.*25", page.text_content(".sample .body"))
    assert (
        "several turns"
        in cli(
            "score", "guess/numbers.csv", "--task", "guess/guess.yaml", "--response-column", "secret", fails=True
        ).stderr
    )


def test_a_game_that_never_ends_meets_the_limit(follow, serve, tmp_path):
    edit_the_game(tmp_path, " or len(replies) == 7", "")
    outcome = follow("guess", model := serve(in_steps_of_25), "--repeats", 2).wait()
    assert (outcome.results["guess"]["found"], len(model.calls)) == (2 / 3, 2 * (2 + 2 + 20))
    assert "next_turn had not ended 2 of 6 conversations after 20 replies" in outcome.output


@pytest.mark.parametrize(
    ("fault", "words"),
    [("1 / 0", "ZeroDivisionError"), ("__import__('sys').exit(3)", "SystemExit(3)"), ("['Higher.']", "not a text")],
)
def test_a_turn_that_fails_leaves_its_sample_unscored_and_its_replies_kept(
    fault, words, follow, serve, cli, tmp_path, monkeypatch
):
    edit_the_game(tmp_path, 'return "Higher."', f'return {fault} if len(replies) == 3 else "Higher."')
    first = follow("guess", model := serve(in_steps_of_25)).wait()
    failed = first.samples("guess")["g3"]
    assert (failed["reason"], words in failed["detail"], len(failed["turns"])) == ("turn_failed", True, 2)
    assert (first.results["guess"]["coverage"], words in cli("score", first.folder, fails=True).stderr) == (2 / 3, True)

    edit_the_game(tmp_path, "", "")
    monkeypatch.setenv(*re.search(r"mend next_turn, and repeat your command with (\w+)=(1)", first.output).groups())
    for file in first.folder.glob("*/*.json*"):  # They are named by the second.
        file.unlink()
    assert (follow("guess", model).wait().results["guess"]["coverage"], len(model.calls)) == (1, TURNS)


def test_a_reply_that_never_comes_ends_the_game_with_its_turns_so_far(follow, serve):
    outcome = follow(
        "guess",
        serve(lambda call: error(400, message="Half: \ud83d") if len(call.messages) > 4 else in_steps_of_25(call)),
    ).wait()
    failed = outcome.samples("guess")["g3"]
    assert (failed["reason"], [turn["reply"] for turn in failed["turns"]]) == ("generation_failed", ["50", "25"])


@pytest.mark.parametrize(("padding", "reason"), [("", "generation_failed"), ("Hmm. " * 9, None)])
def test_a_full_context_ends_the_game_and_counts_against_whoever_filled_it(padding, reason, follow, serve):
    too_long = error(400, 400, "Input length exceeds model's maximum context length (64).")
    model = serve(lambda call: too_long if len(call.messages) > 4 else f"{padding}{in_steps_of_25(call)}")
    sample = follow("guess", model).wait().samples("guess")["g3"]
    assert (sample["reason"], len(model.calls), all(turn["reply"] for turn in sample["turns"])) == (reason, 7, True)


def test_a_simple_back_end_gets_the_game_as_one_text(follow, serve):
    outcome = follow("guess", model := serve(in_steps_of_25), "--force_simple").wait()
    assert (outcome.results["guess"]["found"], "had no roles" in outcome.output) == (2 / 3, True)
    assert "User:\nGuess my number, from 1 to 100.\n\nAssistant:\n50\n\nUser:\nLower." in [
        call.text for call in model.calls
    ]
