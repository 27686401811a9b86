"""An episode in a report: what counted and why, and every attempt turn by turn."""

from functools import partial
from pathlib import Path

from judges import Reason, Unscored
from lmms_tasks.core.records import Record, Sample
from lmms_tasks.core.views import Fold, Image, Panel, Table, Text, View
from lmms_tasks.episodes.environment import PICTURE
from lmms_tasks.episodes.transcript import Attempt, LoggedTurn, Transcript

from .utils import CD_SCALE, DONE, EMPTY, ERROR, NO_CODE, NOT_DRAWN, RAN, scored_turn

EXPLANATION = (
    "The attempt with the least Chamfer distance (CD) counts, by its last program. Its score is the share of "
    "tolerances that this distance is within, on a log scale: by default from 0.01 to 100, as CD × 1000.\n\n"
    "The distance is measured between points drawn at random on both meshes. If the two have the same triangles in "
    "the same order, as when the same program made both, the points coincide and the score is 1. Any other mesh of "
    "the same shape gets other points, so its distance is about 0.1 and it scores about 0.76 (0.61 to 0.84). The IoU "
    "of the volumes has no such noise: both get 1."
)
_STATUS_WORDS = {
    EMPTY: "empty reply",
    NO_CODE: "no program",
    DONE: "done",
    ERROR: "error",
    NOT_DRAWN: "could not be drawn",
    RAN: "ran",
}


def episode_view(record: Record, log: Path | None) -> View:
    transcript, sample = Transcript.from_json(record.response), record.sample
    if not transcript.attempts:
        return [_task(sample), [Text("Response", record.response, "code")]]
    best = record.grade.details.get("best_attempt", 0)
    counted = _scored_turn(transcript.attempts[best]) if record.scored else None
    view: View = [_task(sample), [Text("Score", _worked_score(record, best, counted))] if record.scored else []]
    if counted is not None:
        title, turn = "The part that counts", transcript.attempts[best].turns[counted]
        view.append(_drawing(title, transcript, turn, log) if sample.picture else _drawn(title, turn.facts["code"]))
    attempts = [
        {
            "attempt": a + 1,
            "turn": t + 1,
            "outcome": _outcome(turn),
            "counts": "yes" if (a, t) == (best, counted) else "",
        }
        for a, attempt in enumerate(transcript.attempts)
        for t, turn in enumerate(attempt.turns)
    ]
    view.append([Table("All attempts", attempts)])
    for number, attempt in enumerate(transcript.attempts):
        title = f"Attempt {number + 1}"
        if number == best and record.scored:
            title += ", which counts"
        view.append([Fold(title, _turn_by_turn(transcript, attempt, log))])
    return [row for row in view if row]


def _scored_turn(attempt: Attempt) -> int | None:
    facts = scored_turn([turn.facts for turn in attempt.turns])
    return next((number for number, turn in enumerate(attempt.turns) if turn.facts is facts), None)


def _worked_score(record: Record, best: int, counted: int | None) -> str:
    details = record.grade.details
    if counted is None:
        return "No attempt ended with a shape, so the score is **0**."
    lines = [
        f"Attempt {best + 1}, turn {counted + 1} counts. "
        f"CD × 1000 = {CD_SCALE * details['chamfer']:.3f} gives **{record.grade.score:.3f}**."
    ]
    if (iou := details.get("iou")) is not None:
        lines.append(f"The IoU is **{iou:.3f}**.")
    if record.grade.label == "close":
        lines.append(
            "The distance is taken between random points, so a perfect part scores about 0.76. "
            "It gets 1 only if its mesh is the target's, triangle for triangle, so that the points coincide."
        )
    if details.get("stale"):
        lines.append("The model's last program gave no shape, so an earlier one counts.")
    return " ".join(lines)


def _turn_by_turn(transcript: Transcript, attempt: Attempt, log: Path | None) -> View:
    view: View = []
    for number, turn in enumerate(attempt.turns, 1):
        code, message = turn.facts.get("code"), turn.facts.get("message")
        reply = turn.reply.replace(code, "# The program is shown separately.") if code else turn.reply
        view.append(
            [Text(f"Turn {number}: {_outcome(turn)}", reply), *([Text("Program", code, "code")] if code else [])]
        )
        after = _drawing(f"Drawing of turn {number}", transcript, turn, log)
        if message and message not in (turn.feedback or ""):
            after.append(Text("From the sandbox", message, "code"))
        view.append([*after, Text("Feedback sent", turn.feedback)] if turn.feedback else after)
    return [row for row in view if row]


def _drawing(title: str, transcript: Transcript, turn: LoggedTurn, log: Path | None) -> list[Panel]:
    if file := transcript.find(turn, PICTURE, log):
        return [Image(title, file.read_bytes, key=str(file))]
    return [Image(title, _lost_drawing)] if PICTURE in turn.files else []


def _lost_drawing() -> bytes:
    raise Unscored(Reason.BAD_DATA, "a turn's drawing is missing. Keep the run's folder episodes/ beside its logs")


def _drawn(title: str, program: str) -> list[Panel]:
    """A panel that draws a program's part for the report, since Edit makes no drawings as it runs."""
    return [Image(title, partial(_draw, program), key=program)] if program else []


def _draw(program: str) -> bytes:
    from .sandbox import usual_runner

    result = usual_runner().run(program, draw=True)
    if not result.drawing:
        raise Unscored(Reason.BAD_DATA, "a part of IterCAD-Edit cannot be drawn")
    return result.drawing


def _task(sample: Sample) -> list[Panel]:
    if sample.picture:
        return [Image("Target", sample.picture)]
    texts = [
        Text("Instruction", sample.facts.get("instruction", "")),
        Text("Input program", sample.facts.get("program", ""), "code"),
        Text("Target program", sample.target, "code"),
    ]
    return [*_drawn("Target", sample.target), *(text for text in texts if text.text)] or [Text("Task", sample.prompt)]


def _outcome(turn: LoggedTurn) -> str:
    words = _STATUS_WORDS[turn.facts["status"]]
    return f"{words}, CD × 1000 = {CD_SCALE * turn.facts['chamfer']:.3f}" if "chamfer" in turn.facts else words
