"""The turn loop of both tasks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from cad_sandbox import Mesh
from judges import Prompts
from lmms_tasks.episodes.environment import PICTURE, Facts, Message, Outcome

from .replies import read_reply, read_strictly
from .utils import DONE, EMPTY, ERROR, NO_CODE, NOT_DRAWN, RAN, fenced, has_run, scored_turn
from .workpiece import Workpiece

PROGRAM = "py"


@dataclass(frozen=True)
class Rules:
    """All settings that can change the course of an attempt."""

    kind: str
    max_turns: int
    strict_replies: bool
    timeout: float
    memory_mb: int
    cadquery: str
    prompts: str


class CadEnvironment:
    """One attempt at a part: runs each reply's program and gives feedback, but never a distance or the true mesh."""

    def __init__(self, part: Workpiece, rules: Rules, prompts: Prompts, *, keeps_files: bool) -> None:
        self._part, self._rules, self._prompts = part, rules, prompts
        self._keeps_files = keeps_files
        self._latest_mesh: dict[str, Mesh] = {}  # By its program.

    def identity(self) -> object:
        return [asdict(self._rules), self._part.identity()]

    def opening(self) -> list[Message]:
        task = Message("user", self._part.sample.prompt, self._part.drawing())
        return [Message("system", self._prompts.render("itercad_system")), task]

    def step(self, earlier: Sequence[Facts], reply: str) -> Outcome:
        self._part.truth()  # Without it no further reply is worth paying for.
        is_last = len(earlier) + 1 >= self._rules.max_turns
        if not reply.strip():
            return Outcome({"status": EMPTY}, finished=is_last)
        strict = read_strictly(reply)
        code, done = strict if self._rules.strict_replies else read_reply(reply)
        marks = {} if (code, done) == (strict.code or None, strict.done) or not code else {"lenient": True}
        if code:
            return self._run(code, marks, is_last=is_last, stop_if_it_runs=done and bool(earlier))
        if done and has_run(earlier):
            return Outcome({"status": DONE}, finished=True)
        prompt = f"itercad_{self._rules.kind}_early_done" if done and not earlier else "itercad_no_code"
        return Outcome({"status": NO_CODE}, None if is_last else self._prompts.render(prompt), is_last)

    def conclude(self, played: Sequence[Facts], /) -> Facts:
        mesh = None
        if scored := scored_turn(played):
            mesh = self._latest_mesh.get(scored["code"]) or self._part.runner.run(scored["code"]).mesh
        unchanged = {"unchanged": self._part.unchanged()} if self._rules.kind == "edit" else {}
        return {**self._part.measure(mesh), **unchanged}

    def _run(self, code: str, marks: Facts, *, is_last: bool, stop_if_it_runs: bool) -> Outcome:
        is_seen = not (is_last or stop_if_it_runs)
        draw = self._rules.kind == "draw" and (is_seen or self._keeps_files)
        result = self._part.runner.run(code, draw=draw)
        if not result.ran:
            status, prompt = ERROR, "itercad_error"
        elif self._rules.kind == "edit":
            status, prompt = RAN, "itercad_ran"
        elif result.drawing if draw else result.mesh:
            status, prompt = RAN, "itercad_views"
        else:
            status, prompt = NOT_DRAWN, "itercad_no_render"
        facts = {"status": status, "code": code, "message": result.message, **marks}
        if result.mesh:
            self._latest_mesh = {code: result.mesh}
            facts["chamfer"] = self._part.truth().chamfer(result.mesh)
        files = {PROGRAM: f"{code}\n".encode(errors="replace"), **({PICTURE: result.drawing} if result.drawing else {})}
        finished = is_last or (stop_if_it_runs and result.ran)
        feedback = None if finished else self._prompts.render(prompt, error=fenced(result.message))
        return Outcome(facts, feedback, finished, files)
