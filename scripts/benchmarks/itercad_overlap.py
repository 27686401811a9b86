"""How well IterCAD overlaps the model with the sandbox, on the real parts of CAD-Coder.

The run's time goes from its first request until lmms-eval has written its results. The model takes 0.5 s a call, 32 at
once, and its time is what its calls take if all 32 places are always full. The sandbox's time is the CPU time that this
very run spends on running, drawing and comparing, spread over all cores. Waiting is no part of it.

Each part gets five attempts: 300 episodes, where the real tasks have 400 and 2,000. In a much shorter run, the wait
for the first reply and the writing of the results would be a tenth of the time. The figure at the real two attempts
is printed too, with no limit.
"""

import itertools
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path

import psutil

from cad_sandbox import GroundTruth, Sandbox
from scripts.benchmarks.common import Targets, real_parts, workspace
from tests.support import itercad
from tests.support.evaluations import Evaluations
from tests.support.server import ScriptedServer

CALL_SECONDS, CALLS_AT_ONCE, ATTEMPTS, REAL_ATTEMPTS, TARGET = 0.5, 32, 5, 2, 1.3
WORKERS = len(os.sched_getaffinity(0))
RIGHT = "the part's own program"
CAD_SECONDS_FILE = "cad_seconds.txt"

CASES = {
    "Draw: an error, a fix, <DONE>": ("draw", [itercad.BROKEN, RIGHT]),
    "Edit: an error, a fix, <DONE>": ("edit", [itercad.BROKEN, RIGHT]),
    "Edit: five errors": ("edit", [itercad.BROKEN] * 5),
}
"""The task, and one program a turn. `<DONE>` follows, if there is a turn left."""


def count_cad_seconds() -> None:
    """In lmms-eval's process: add up the CPU time of its calls of `cad_sandbox`, and of the sandbox's processes."""
    from lmms_tasks.harness import asking

    in_calls, busy_threads, play = [], set(), asking.play

    def timed(method):
        def call(*arguments, **options):
            if (thread := threading.get_ident()) in busy_threads:  # `compare` calls `chamfer`.
                return method(*arguments, **options)
            busy_threads.add(thread)
            started = time.thread_time()
            try:
                return method(*arguments, **options)
            finally:
                in_calls.append(time.thread_time() - started)
                busy_threads.remove(thread)

        return call

    def so_far() -> float:
        processes = psutil.Process().children(recursive=True)
        return sum(in_calls) + sum(sum(process.cpu_times()[:4]) for process in processes)  # With ended children.

    def timed_play(*arguments) -> None:
        before = so_far()
        play(*arguments)
        time.sleep(0.05)  # Workers collect their last children, which would vanish while being counted.
        Path(CAD_SECONDS_FILE).write_text(str(so_far() - before))

    Sandbox.run, asking.play = timed(Sandbox.run), timed_play
    for name in ("__init__", "chamfer", "compare"):
        setattr(GroundTruth, name, timed(getattr(GroundTruth, name)))


def measure(runs: Evaluations, parts: list[dict], kind: str, programs: list[str]) -> tuple[float, float, float]:
    """The run's time, the model's and the sandbox's."""

    def reply(code: str, number: int) -> str:
        return itercad.answer(parts[number]["program"] if code == RIGHT else code)

    def script(call) -> str:
        text = itercad.following(*(partial(reply, code) for code in programs), itercad.DONE)(call)
        call.raw = call.body = None  # Keeping every picture would take CPU time from the run.
        return text

    model, task = ScriptedServer(script, CALL_SECONDS), f"itercad_{kind}"
    arguments = f"model=m,base_url={model.url},api_key=key,num_concurrent={CALLS_AT_ONCE}"
    outcome = runs(task, arguments, before=count_cad_seconds)
    seconds = time.monotonic() - min(call.arrived for call in model.calls)
    model.close()
    if outcome.results[task]["success_rate"] != (RIGHT in programs) or model.most_in_flight > CALLS_AT_ONCE:
        sys.exit(f"The run went wrong: {outcome.results}, {model.most_in_flight} calls at once")
    cad_seconds = float((outcome.folder.parent / CAD_SECONDS_FILE).read_text())
    return seconds, len(model.calls) * CALL_SECONDS / CALLS_AT_ONCE, cad_seconds / WORKERS


def main() -> None:
    parts, targets = real_parts(__doc__), Targets()
    with workspace() as folder:
        with Sandbox() as sandbox:
            draw, edit = itercad.real_data(folder, parts, sandbox, drawn=True)
        os.environ.update(ITERCAD_DRAW_DATA=str(draw), ITERCAD_EDIT_DATA=str(edit), ITERCAD_WORKERS=str(WORKERS))
        runs = Evaluations(folder)
        for attempts, (title, case) in itertools.product((ATTEMPTS, REAL_ATTEMPTS), CASES.items()):
            os.environ.update(ITERCAD_PASS_K=str(attempts), ITERCAD_MAX_TURNS="5")
            whole, model, cad = measure(runs, parts, *case)
            what = f"{title}, {attempts} attempts: run {whole:.1f} s, model {model:.1f} s, sandbox {cad:.1f} s"
            if attempts == ATTEMPTS:
                targets.at_most(what, whole / max(model, cad), TARGET, "x")
            else:
                print(f"       {what}: {whole / max(model, cad):.2f}x")
    targets.exit()


if __name__ == "__main__":
    main()
