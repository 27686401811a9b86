"""The facts of a turn, and which turn an attempt is scored on.

Every turn has a `status`. One with a program has `code` and `message`, and `chamfer` if the program gave a shape.
`lenient` marks a reply that the official evaluator would have read otherwise.
"""

from collections.abc import Sequence

from lmms_tasks.episodes.environment import Facts

EMPTY = "empty"
# The rest are named as in the official files.
NO_CODE = "no_code"
DONE = "done_by_model"
ERROR = "exec_error"
NOT_DRAWN = "render_error"
RAN = "exec_success"


def has_run(turns: Sequence[Facts]) -> bool:
    return any(turn["status"] in (RAN, NOT_DRAWN) for turn in turns)


def scored_turn(turns: Sequence[Facts]) -> Facts | None:
    """The last turn, if it gave a shape. After a bare `<DONE>`, the latest that did."""
    candidates = turns if turns and turns[-1]["status"] == DONE else turns[-1:]
    return next((turn for turn in reversed(candidates) if "chamfer" in turn), None)


def scored_distance(turns: Sequence[Facts]) -> float | None:
    turn = scored_turn(turns)
    return None if turn is None else float(turn["chamfer"])


def is_stale(turns: Sequence[Facts]) -> bool:
    """Whether the score is that of an earlier program than the model's last."""
    scored = scored_turn(turns)
    return scored is not None and scored is not next((turn for turn in reversed(turns) if turn.get("code")), scored)
