"""Whether the reward ranks answers rightly, on CAD-Coder's 60 parts and on 20 generated ones, built and edited.

The steps are: the right part, moved elsewhere; all features, slightly off; some features missing; the bounding box, or
an edit's unchanged input; and the part's faces without a solid. Each answer is compared with each of the next step's,
and a tie is wrong. A change that leaves the right part or its box, or that makes the part fall to pieces, belongs to
neither middle step and is left out.

The real parts are also given as files, written from their programs: STEP, and STL with the settings in `MESHES`.
"""

import itertools
import math
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import cadquery as cq
import numpy as np

from cad_sandbox import Reward, Sandbox
from cad_sandbox.geometry.solid import Solid, block
from cad_sandbox.geometry.volume import volume_iou
from scripts.benchmarks.common import Targets, real_parts
from tests.support.cad_ladders import box, generated_ladders, measure, real_ladder, reply

GENERATED = 20
MESHES = {
    "default STL": {"tolerance": 0.1, "angularTolerance": 0.1, "relative": True},  # CadQuery's exporter.
    "coarse STL": {"tolerance": 0.001, "angularTolerance": 0.5, "relative": False, "ascii": True},
    "coarsest STL": {"tolerance": 0.9, "angularTolerance": 0.5, "relative": False},  # Circles become octagons.
}


def write_targets(programs, form, folder):
    """A file for each program, in the form "STEP" or one of `MESHES`."""
    paths = [Path(folder, f"{form} {number}.{'stl' if form in MESHES else 'step'}") for number in range(len(programs))]
    for program, path in zip(programs, paths, strict=True):
        exec(program, names := {})
        shape = cq.Compound.makeCompound(names["r"].vals())
        if form in MESHES:
            shape.exportStl(str(path), parallel=False, **MESHES[form])
        else:
            shape.exportStep(str(path))
    return paths


def steps_of(ladder, sandbox):
    """The programs at each step, and the share of its box that the part fills."""
    right = sandbox.run(ladder.right, solid=True).mesh
    size, volume = measure(right)
    ends = [Solid(right).triangles, block(np.array(size))]

    def differs(program):
        if not (mesh := sandbox.run(program, solid=True).mesh) or Solid(mesh).pieces > Solid(right).pieces:
            return False
        return all(volume_iou(end, Solid(mesh).triangles) < 0.9999 for end in ends)

    fill = volume / math.prod(size)
    steps = {
        "right": [f"{ladder.right}\nr = r.translate((3, 2, 1))"],
        "slightly off": list(filter(differs, ladder.slightly_off)),
        "incomplete": list(filter(differs, ladder.incomplete)),
        "bare": [ladder.before or box(size)] * (fill < 0.9999),
        "no solid": [f"{ladder.right}\nr = r.faces()"],
    }
    return {name: programs for name, programs in steps.items() if programs}, fill


def climb(reward, ladder, steps, target):
    programs = [*itertools.chain(*steps.values())]
    count = len(programs)
    rewards = iter(reward(list(map(reply, programs)), [target] * count, program=[ladder.before] * count))
    return {name: [next(rewards) for _ in step] for name, step in steps.items()}


def report(name, climbs):
    """Print each step's mean, and return how often neighbours are in order."""
    orders, rewards = defaultdict(list), defaultdict(list)
    for steps in climbs:
        for step, values in steps.items():
            rewards[step] += values
        for upper, lower in itertools.pairwise(steps):
            orders[f"{upper} > {lower}"] += [a > b for a, b in itertools.product(steps[upper], steps[lower])]
    print(f"{name}: " + ", ".join(f"{step} {fmean(values):.2f}" for step, values in rewards.items()))
    print("    " + ", ".join(f"{pair} {sum(right)}/{len(right)}" for pair, right in orders.items()))
    return 100 * fmean(itertools.chain(*orders.values())), 100 * min(map(fmean, orders.values()))


def check_files(targets, ladders, steps):
    for form in ("STEP", *MESHES):
        with tempfile.TemporaryDirectory() as folder:
            files = write_targets([ladder.right for ladder in ladders], form, folder)
            climbs = [*map(climb, itertools.repeat(Reward()), ladders, steps, files)]
        overall, _ = report(form, climbs)
        rights = [each["right"][0] for each in climbs]
        print(f"    {rights.count(1)} of {len(rights)} right parts get 1, and the least is {min(rights):.2f}")
        targets.at_least(f"Neighbouring steps in order, {form}", overall, 98, "%")


def main():
    targets = Targets()
    built, edited = zip(*map(generated_ladders, range(GENERATED)), strict=True)
    sets = {"real": [real_ladder(part["program"]) for part in real_parts(__doc__)], "generated": built, "edits": edited}
    rights, blocks = [], []
    for name, ladders in sets.items():
        with Sandbox() as sandbox:
            steps, fills = zip(*(steps_of(ladder, sandbox) for ladder in ladders), strict=True)
        programs = [ladder.right for ladder in ladders]
        climbs = [*map(climb, itertools.repeat(Reward()), ladders, steps, programs)]
        overall, worst = report(name, climbs)
        targets.at_least(f"Neighbouring steps in order, {name}", overall, 95, "%")
        targets.at_least("The same, for the worst pair of steps", worst, 95, "%")
        rights += [each["right"][0] for each in climbs]
        blocks += [each["bare"][0] for each, fill in zip(climbs, fills, strict=True) if fill <= 0.97]
        if name == "real":
            check_files(targets, ladders, steps)
    targets.check(f"Right parts that get 1: {rights.count(1)} of {len(rights)}", set(rights) == {1})
    targets.at_most(f"The best of {len(blocks)} bare answers, where features take 3% or more", max(blocks), 0.7)
    targets.exit()


if __name__ == "__main__":
    main()
