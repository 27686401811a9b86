"""How often `compare --fail-if-worse` raises a false alarm, and how often it catches a loss, in seeded simulation.

A night has five tasks with the sizes of ours, and a loss is planted in the first. Two checkpoints differ on about a
fifth of the questions, as they do when both are sampled at temperature 1.
"""

import numpy as np

from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.results import intervals
from lmms_tasks.results.comparison import WORSE, Comparison
from lmms_tasks.results.figures import Result
from lmms_tasks.results.gate import gates_of
from lmms_tasks.results.pairs import RunPair
from scripts.benchmarks.common import Targets

NIGHTS = 400
OTHER_SIZES = (500, 240, 300, 200)
GRADES = (Grade(0.0), Grade(1.0))
SAMPLES = [Sample(str(n), "") for n in range(1378)]


def result(rng, ease):
    rights = rng.random(len(ease)) < ease
    records = [Record(SAMPLES[n], "", GRADES[int(right)], position=n) for n, right in enumerate(rights)]
    return Result(Run("task", "model", records), None, "score", {"score": rights.mean()})


def comparison(rng, size, loss):
    ease = rng.beta(0.4, 0.27, size)  # A mean of 0.6, with most questions nearly always right or nearly always wrong.
    return Comparison(result(rng, ease), result(rng, ease * (1 - loss / 0.6)))


def alarms(size, loss):
    """In percent of the nights."""
    rng, raised = np.random.default_rng([size, round(100 * loss)]), 0
    for _ in range(NIGHTS):
        tasks = {"first": comparison(rng, size, loss)}
        tasks |= {f"other {n}": comparison(rng, other, 0) for n, other in enumerate(OTHER_SIZES)}
        gates = gates_of(RunPair(tasks))
        raised += any(gate.outcome == WORSE for gate in ([gates["first"]] if loss else gates.values()))
    return 100 * raised / NIGHTS


def main():
    intervals.MOST_ROUNDS, targets = intervals.LEAST_ROUNDS, Targets()
    for size in (1378, 300):
        targets.at_most(f"{size} questions: false alarms", alarms(size, 0), 5, "%")
        for points in (2, 5, 10):
            print(f"{size} questions: a loss of {points} points is caught: {alarms(size, points / 100):.1f}%")
    targets.exit()


if __name__ == "__main__":
    main()
