"""How well IterCAD overlaps the model with the sandbox, on the real parts of CAD-Coder.

The model takes 0.5 s a call, 32 at once. Its time is what its calls take if all 32 places are always full. The
sandbox's time is measured by doing the same CAD work with nothing else, before and after. The run's time goes from
its first request until lmms-eval has written its results.

Each part gets five attempts: 300 episodes, where the real tasks have 400 and 2,000. In a much shorter run, the wait
for the first reply and the writing of the results would be a tenth of the time.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cad_sandbox import GroundTruth, Mesh, Sandbox
from judges.threads import map_concurrently
from scripts.benchmarks.common import Targets, real_parts, workspace
from tests.support import itercad
from tests.support.evaluations import Evaluations
from tests.support.server import ScriptedServer

CALL_SECONDS, CALLS_AT_ONCE, ATTEMPTS, TARGET = 0.5, 32, 5, 1.3
WORKERS = len(os.sched_getaffinity(0))
RIGHT = "the part's own program"


class Case(NamedTuple):
    kind: str
    programs: list[str]
    """One a turn. `<DONE>` follows, if there is a turn left."""


CASES = {
    "Draw: an error, a fix, <DONE>": Case("draw", [itercad.BROKEN, RIGHT]),
    "Edit: an error, a fix, <DONE>": Case("edit", [itercad.BROKEN, RIGHT]),
    "Edit: five errors": Case("edit", [itercad.BROKEN] * 5),
}


def sandbox_seconds(sandbox: Sandbox, data: Path, parts: list[dict], case: Case) -> float:
    draw = case.kind == "draw"

    def work(number: int) -> None:
        truth = GroundTruth(Mesh.read_stl(data / f"stl/{number}.stl"))
        unchanged = [] if draw else [(data / f"code/{number}_input.py").read_text()]
        for code in unchanged + ATTEMPTS * case.programs:
            if mesh := sandbox.run(parts[number]["program"] if code == RIGHT else code, draw=draw).mesh:
                truth.compare(mesh, rescale=draw)

    started = time.monotonic()
    map_concurrently(work, range(len(parts)), workers=3 * WORKERS)
    return time.monotonic() - started


def run_seconds(runs: Evaluations, parts: list[dict], case: Case) -> tuple[float, float]:
    """The run's time, and the model's."""

    def reply(code: str, number: int) -> str:
        return itercad.answer(parts[number]["program"] if code == RIGHT else code)

    def script(call) -> str:
        text = itercad.following(*(partial(reply, code) for code in case.programs), itercad.DONE)(call)
        call.raw = call.body = None  # Keeping every picture would take CPU time from the run.
        return text

    model, task = ScriptedServer(script, CALL_SECONDS), f"itercad_{case.kind}"
    os.environ.update(ITERCAD_PASS_K=str(ATTEMPTS), ITERCAD_MAX_TURNS="5")
    outcome = runs(task, f"model=m,base_url={model.url},api_key=key,num_concurrent={CALLS_AT_ONCE}")
    seconds = time.monotonic() - min(call.arrived for call in model.calls)
    model.close()
    if outcome.results[task]["success_rate"] != (RIGHT in case.programs) or model.most_in_flight > CALLS_AT_ONCE:
        sys.exit(f"The run went wrong: {outcome.results}, {model.most_in_flight} calls at once")
    return seconds, len(model.calls) * CALL_SECONDS / CALLS_AT_ONCE


def main() -> None:
    parts, targets = real_parts(__doc__), Targets()
    with workspace() as folder, Sandbox(workers=WORKERS) as sandbox:
        draw, edit = itercad.real_data(folder, parts, sandbox, drawn=True)
        os.environ.update(ITERCAD_DRAW_DATA=str(draw), ITERCAD_EDIT_DATA=str(edit), ITERCAD_WORKERS=str(WORKERS))
        runs = Evaluations(folder)
        for title, case in CASES.items():
            before = sandbox_seconds(sandbox, folder / case.kind, parts, case)
            whole, model = run_seconds(runs, parts, case)
            cad = (before + sandbox_seconds(sandbox, folder / case.kind, parts, case)) / 2
            what = f"{title}: run {whole:.1f} s, model {model:.1f} s, sandbox {cad:.1f} s"
            targets.at_most(what, whole / max(model, cad), TARGET, "x")
    targets.exit()


if __name__ == "__main__":
    main()
