"""Each benchmark at its real size and at ten times that, in real lmms-eval runs against scripted servers.

Images are tiny, and IterCAD plays one quick turn. Memory is the growth of the peak over a run of a dozen samples.
Give task names to run only those, and `--size` for another size than the real one.
"""

import argparse
import os

from scripts.benchmarks.common import Targets, workspace
from tests.support import itercad
from tests.support.evaluations import Evaluations
from tests.support.everything import Everything

REAL_SIZES = {
    "csvqa_zh": 1378,
    "wildvision_0617": 500,
    "safe_scientist": 240,
    "sosbench": 3000,
    "scihazard_unsafe": 2400,
    "itercad_edit": 200,
    "itercad_draw": 1000,
}
MOST_GROWTH = dict.fromkeys(REAL_SIZES, 12) | {"scihazard_unsafe": 11}
MOST_MEGABYTES = {"csvqa_zh": 250}
MEMORY_NOISE_MB = 20  # Thread stacks and the allocator move the peak by this much between equal runs.


class Forgetful(list):
    """In place of a server's list of calls, which would fill this process."""

    def append(self, call):
        pass


def measure(task, count):
    episodes = task.startswith("itercad")
    with workspace() as folder, Everything(folder, *((1, count) if episodes else (count, 1))) as world:
        os.environ.update(world.settings, ITERCAD_MAX_TURNS="1", ITERCAD_PASS_K="1")
        world.model.script = itercad.right_at_once() if episodes else world.model.script
        world.model.calls = world.judge.calls = world.serper.calls = Forgetful()
        outcome = Evaluations(folder).start(task, world.model).wait(timeout=3600)
        assert (outcome.results[task]["coverage"], len(outcome.samples(task))) == (1, count)
        return outcome.usage["seconds"], outcome.usage["megabytes"], outcome.log_file(task).stat().st_size / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(REAL_SIZES))
    parser.add_argument("--size", type=int)
    arguments, targets = parser.parse_args(), Targets()
    for task in arguments.tasks:
        size = arguments.size or REAL_SIZES[task]
        (_, floor, _), (seconds, peak, text), (seconds10, peak10, text10) = (
            measure(task, n) for n in (12, size, 10 * size)
        )
        what = f"{task}, {size:,} samples: {seconds:.1f} s to {seconds10:.1f} s"
        targets.at_most(what, seconds10 / seconds, MOST_GROWTH[task], "x")
        memory, memory10 = peak - floor, peak10 - floor
        what = f"{task}: memory {memory:.0f} to {memory10:.0f} MB, stored text {text:.1f} to {text10:.1f} MB"
        targets.check(what, memory10 <= max(memory, MEMORY_NOISE_MB) * text10 / text)
        if task in MOST_MEGABYTES:
            targets.at_most(f"{task}: memory at {10 * size:,} samples", memory10, MOST_MEGABYTES[task], " MB")
    targets.exit()


if __name__ == "__main__":
    main()
