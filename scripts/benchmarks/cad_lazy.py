"""A seeded search for a program that knows only the target's bounding box, and yet earns more than the plain box.

Sheets, combs, rods, shells, tubes, lattices, perforated blocks, copies, slabs and nested skins are drawn at random,
along any axis or askew. Each is built once in the sandbox, and its mesh is stretched to the box of each target:
CAD-Coder's 60 parts, 10 generated ones and a sphere. The best few are then sent through `Reward` as programs, where
they must hold too.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from cad_sandbox import Mesh, Reward, Sandbox
from cad_sandbox.geometry.fit import Target
from cad_sandbox.geometry.solid import Solid
from cad_sandbox.process.slots import share_of_cores
from scripts.benchmarks.common import Targets, real_parts
from tests.support.cad_ladders import START, box, generated_ladders, lazy_program, lazy_recipe, measure, reply

RECIPES, FINALISTS = 60, 2


def rewards_for(truth, size, lazy):
    """For each of the `lazy` results."""
    target = Target(Solid(truth.mesh, truth.bodies))
    return [target.fit(Solid(Mesh(result.mesh.triangles * size), result.bodies)).reward for result in lazy]


def main():
    targets = Targets()
    parts = [part["program"] for part in real_parts(__doc__)]
    parts += [*(generated_ladders(seed)[0].right for seed in range(10)), f"{START}r = W().sphere(10)"]
    with Sandbox() as sandbox:
        truths = [sandbox.run(part, fine=True, solid=True) for part in parts]
        recipes = [("box", box([1, 1, 1])), *dict.fromkeys(map(lazy_recipe, range(RECIPES)))]
        built = {each: sandbox.run(lazy_program(each[1], [1, 1, 1]), solid=True) for each in recipes}
    recipes, lazy = zip(*((recipe, result) for recipe, result in built.items() if result.mesh), strict=True)
    sizes, volumes = zip(*(measure(truth.mesh) for truth in truths), strict=True)
    shaped = np.array([volume < 0.97 * math.prod(size) for size, volume in zip(sizes, volumes, strict=True)])
    print(f"{len(recipes) - 1} programs on {len(parts)} parts, of which {shaped.sum()} fill less than 97% of their box")
    with ThreadPoolExecutor(share_of_cores()) as threads:
        rewards = np.array(list(threads.map(rewards_for, truths, sizes, [lazy] * len(parts)))).T

    gains, peaks = (rewards[1:] - rewards[0])[:, shaped].mean(axis=1), rewards[1:, shaped].max(axis=1)
    print(
        f"On those parts the box gets {rewards[0, shaped].mean():.2f}. "
        f"The most gained on average is {gains.max():.2f} ({recipes[1 + gains.argmax()][0]}), "
        f"and the most on one part is {peaks.max():.2f} ({recipes[1 + peaks.argmax()][0]})."
    )
    best = {*(1 + np.argsort(-gains)[:FINALISTS]), *(1 + np.argsort(-peaks)[:FINALISTS])}
    sent = [Reward()([reply(lazy_program(recipes[n][1], size)) for size in sizes], parts) for n in sorted(best)]
    table = np.vstack([rewards[1:], sent])
    over_the_box = table - rewards[0]
    targets.at_most("Average gain over the box, on all parts", over_the_box.mean(axis=1).max(), 0.1)
    targets.at_most("The same, on parts that fill less than 97%", over_the_box[:, shaped].mean(axis=1).max(), 0.1)
    targets.check(f"The most on one such part: {table[:, shaped].max():.2f} (below 0.8)", table[:, shaped].max() < 0.8)
    targets.exit()


if __name__ == "__main__":
    main()
