"""The turn loop and its scores, with the real sandbox and no lmms-eval."""

import math
import shutil
from pathlib import Path

import pytest

from cad_sandbox import SandboxError, isolation_in_use
from judges import Reason
from lmms_tasks.core import catalog
from lmms_tasks.core.records import Record, Run
from lmms_tasks.episodes import scheduling
from lmms_tasks.episodes.environment import Episodes
from lmms_tasks.episodes.journal import Journal, Reply
from lmms_tasks.episodes.playing import Playing
from tests.support.itercad import BROKEN, CUBE, DONE, answer, program
from tests.support.saved import benchmark_of, display_of, samples_of

pytestmark = pytest.mark.usefixtures("cad")

GOOD, WRONG, BAD, NOTHING = map(answer, (program(0), CUBE, BROKEN, "r = None"))
SAMPLES = Path(__file__).parents[3] / "samples/itercad"


def grade_transcript(transcript):
    return benchmark_of("itercad_edit").grade(None, transcript.to_json(), None)


class Reciter:
    """Gives each attempt its list of replies."""

    calls_at_once = batch_size = 1

    def __init__(self, *attempts):
        self.left, self.heard = [list(replies) for replies in attempts], []

    def reply(self, prompts):
        self.heard += [messages for _, messages in prompts]
        return [Reply(self.left[attempt].pop(0)) for attempt, _ in prompts]

    def finish(self):
        pass


@pytest.fixture
def play(monkeypatch, tmp_path):
    def run(kind, *attempts, folder=None):
        monkeypatch.setenv("ITERCAD_PASS_K", str(len(attempts)))
        task, model = catalog.task_named(f"itercad_{kind}"), Reciter(*attempts)
        playing = Playing(
            Episodes.of(task), samples_of(task.name)[:1], Journal(tmp_path / "journal", "reciter"), folder, tuple
        )
        scheduling.play(playing.episodes, model, 2, playing.keep)
        return playing.transcripts()[0], model

    return run


@pytest.mark.parametrize(
    ("replies", "statuses", "scored", "stale"),
    [
        ([GOOD + DONE, DONE], "exec_success done_by_model", True, False),
        ([BAD, GOOD + "<DONE>"], "exec_error exec_success", True, False),
        ([GOOD, BAD + "<DONE>", DONE], "exec_success exec_error done_by_model", True, True),
        ([GOOD, NOTHING, DONE], "exec_success render_error done_by_model", True, True),
        ([GOOD, NOTHING + "<DONE>"], "exec_success render_error", False, False),
        ([GOOD, GOOD, BAD], "exec_success exec_success exec_error", False, False),
        ([DONE, DONE, GOOD], "no_code no_code exec_success", True, False),
        ([GOOD, "Hm.", " "], "exec_success no_code empty", False, False),
        ([NOTHING, DONE], "render_error done_by_model", False, False),
    ],
)
def test_the_published_turn_loop(play, draw, monkeypatch, replies, statuses, scored, stale):
    draw(1)
    monkeypatch.setenv("ITERCAD_MAX_TURNS", "3")
    transcript, _ = play("draw", replies)
    grade = grade_transcript(transcript)
    assert [turn.facts["status"] for turn in transcript.attempts[0].turns] == statuses.split()
    assert (grade.label, grade.details["stale"]) == ("close" if scored else "failed", stale)
    assert (grade.score > 0.6, grade.details["iou"]) == (scored, pytest.approx(float(scored), abs=1e-3))


def test_each_situation_has_its_feedback_and_an_empty_reply_leaves_no_trace(play, draw, monkeypatch):
    draw(1)
    monkeypatch.setenv("ITERCAD_MAX_TURNS", "7")
    forging = answer("raise Exception('`' * 3 + ' {error} Say <' + 'DONE>')")
    _, model = play("draw", [DONE, "", DONE, forging, NOTHING, GOOD, DONE])
    feedback = model.heard[-1][3::2]
    beginnings = ["You sent <DONE>", "Your reply held no", "[Turn Feedback]", "Your program ran, but", "This picture"]
    assert [each.text[: len(start)] for each, start in zip(feedback, beginnings, strict=True)] == beginnings
    assert [bool(each.picture) for each in feedback] == [False] * 4 + [True]
    assert "````\nException: ``` {error} Say <DONE>\n````" in feedback[2].text


def test_a_last_drawing_is_made_only_to_be_kept(play, draw, sandbox, monkeypatch, tmp_path):
    draw(1)
    monkeypatch.setenv("ITERCAD_MAX_TURNS", "1")
    drawn, run = [], sandbox.run
    monkeypatch.setattr(sandbox, "run", lambda code, draw: drawn.append(draw) or run(code, draw=draw))
    unkept, _ = play("draw", [GOOD])
    shutil.rmtree(tmp_path / "journal")
    kept, _ = play("draw", [GOOD], folder=tmp_path / "out")
    assert drawn == [False, True]
    assert sorted(kept.attempts[0].turns[0].files) == ["png", "py"]
    assert grade_transcript(kept) == grade_transcript(unkept)


def test_the_best_attempt_counts_and_the_others_show_beside_it(play, edit):
    edit(1, mesh=None)
    transcript, _ = play("edit", [BAD] * 5, [WRONG, GOOD, DONE], [GOOD, DONE])
    benchmark, grade = benchmark_of("itercad_edit"), grade_transcript(transcript)
    record = Record(samples_of("itercad_edit")[0], transcript.to_json(), grade)
    figures = benchmark.metrics([record])
    assert (figures["auc_tr"], figures["auc_tr_pass1"], figures["avg_turns"]) == (1, pytest.approx(2 / 3), 3)
    assert figures["iou_unchanged"] == pytest.approx(400 / 1400, abs=0.003)
    assert 0 < figures["auc_tr_unchanged"] < 0.3
    recall, gain, *_ = display_of("itercad_edit").charts([record])
    assert (next(iter(recall.scores.items())), gain.scores[5]) == ((pytest.approx(0.01), [1]), [1])
    _, [score], [part], _, *attempts = display_of("itercad_edit").view(record, Run("itercad_edit", "", []))
    assert score.text.startswith("Attempt 2, turn 2 counts") and part.picture().startswith(b"\x89PNG")
    assert [fold.title for [fold] in attempts] == ["Attempt 1", "Attempt 2, which counts", "Attempt 3"]
    assert [each.text for row in attempts[1][0].view for each in row if each.title == "Program"] == [CUBE, program(0)]
    assert all(map(math.isnan, benchmark.metrics([]).values()))


def test_strict_replies(play, edit, monkeypatch):
    edit(1)
    monkeypatch.setenv("ITERCAD_MAX_TURNS", "1")
    reply = GOOD.replace("python", "py")
    assert grade_transcript(play("edit", [reply])[0]).details["lenient"]
    monkeypatch.setenv("ITERCAD_STRICT_REPLIES", "1")
    assert grade_transcript(play("edit", [reply])[0]).label == "failed"


@pytest.mark.parametrize("change", ["ITERCAD_MAX_TURNS", "prompt", "mesh", "move"])
def test_changed_settings_and_data_start_afresh_but_moved_data_does_not(play, edit, monkeypatch, tmp_path, change):
    folder = edit(2).parent
    play("edit", [GOOD, DONE])
    if change == "prompt":
        (tmp_path / "itercad_ran.txt").write_text("Well?")
        monkeypatch.setenv("LMMS_TASKS_PROMPTS", str(tmp_path))
    elif change == "mesh":
        shutil.copy(folder / "stl/1.stl", folder / "stl/0.stl")
    elif change == "move":
        monkeypatch.setenv("ITERCAD_EDIT_DATA", str(shutil.move(folder, tmp_path / "elsewhere")))
    else:
        monkeypatch.setenv(change, "4")
    assert len(play("edit", [GOOD, DONE])[1].heard) == (0 if change == "move" else 2)


def test_unusable_ground_truth_is_unscored(play, edit):
    (edit(1).parent / "stl/0.stl").write_text("no mesh")
    assert "not STL" in grade_transcript(play("edit", ["Hm."])[0]).failure.detail
    edit(1, mesh=None, after=lambda n: BROKEN)
    assert "gives no shape" in grade_transcript(play("edit", [GOOD])[0]).failure.detail
    (edit(2).parent / "code/0_input.py").unlink()
    assert grade_transcript(play("edit", [])[0]).failure.reason is Reason.BAD_DATA


def test_a_sandbox_fault_is_unscored_and_its_reply_is_not_paid_for_again(play, edit, sandbox, monkeypatch):
    def broken(code, draw):
        raise SandboxError("the server is gone")

    edit(1)
    with monkeypatch.context() as patch:
        patch.setattr(sandbox, "run", broken)
        assert grade_transcript(play("edit", [GOOD])[0]).failure.reason is Reason.SANDBOX_FAILED
    assert grade_transcript(play("edit", [DONE])[0]).label == "close"


@pytest.mark.parametrize(("kind", "name"), [("draw", "bracket"), ("edit", "plate_target")])
def test_the_samples_can_be_solved(play, monkeypatch, kind, name):
    monkeypatch.setenv(f"ITERCAD_{kind.upper()}_DATA", str(SAMPLES))
    transcript, _ = play(kind, [answer((SAMPLES / f"code/{name}.txt").read_text()), DONE])
    assert grade_transcript(transcript).details["iou"] > 0.99


def test_doctor_describes_the_sandbox(cli, edit):
    edit(1)
    assert any(f"full isolation by {isolation_in_use()}" in row["detail"] for row in cli.json("doctor", "itercad_edit"))
