"""Each benchmark is killed at random moments of generation, or has 5% of its requests fail, and is then run again.

A run is killed when the model gets its n-th request, for a random n, after a random part of the time that a reply
takes. The last case is SmolVLM in process, on `lfm2_5_vl`, where a kill comes when a random number of batches has been
asked for.
"""

import argparse
import itertools
import os
import random
import signal
import threading
import time
import zlib
from functools import partial
from unittest import mock

from scripts.benchmarks.common import Targets, workspace
from tests.support.evaluations import Evaluations, arguments_of
from tests.support.everything import TASKS, Everything, tested_model
from tests.support.figures import same_figures
from tests.support.server import error
from tests.support.small_models import quick_smolvlm

IN_FLIGHT, BATCH, SAMPLES, DELAY = 4, 2, 40, 0.02


class Trials:
    def __init__(self, folder, world, task):
        self.world, self.task, self.run = world, task, Evaluations(folder / task)
        self.homes = (folder / task / f"home{number}" for number in itertools.count())
        self.command = task, f"{arguments_of(world.model)},num_concurrent={IN_FLIGHT}"
        self.begin(tested_model)
        self.expected = same_figures(self.run(*self.command).results[task])
        self.requests = len(world.model.calls)

    def begin(self, script):
        os.environ["LMMS_TASKS_HOME"] = str(next(self.homes))
        self.world.model.script, self.world.model.calls = script, []

    def rerun_is_right(self, output):
        self.world.model.script = tested_model
        return self.run(*self.command, output=output).results[self.task] == self.expected

    def kill(self, dice):
        """Whether the rerun is right, and how many requests were made twice."""
        moment, due = dice.randint(1, self.requests), threading.Event()
        self.begin(lambda call: (len(self.world.model.calls) >= moment and due.set()) or tested_model(call))
        self.world.model.has_loaded()
        running = self.run.start(*self.command)
        assert due.wait(120)
        time.sleep(dice.uniform(0, DELAY))
        assert running.kill().returncode == -signal.SIGKILL
        return self.rerun_is_right(running.output), len(self.world.model.calls) - self.requests

    def failures(self):
        """The same, and the first run's coverage. A request that fails does so however often it is tried."""
        failed = []

        def script(call):
            if zlib.crc32(call.text.encode()) % 20 == 0 or call.text == self.world.model.calls[0].text:
                failed.append(call)
                return error(500, headers={"x-should-retry": "false"})
            return tested_model(call)

        self.begin(script)
        first = self.run(*self.command)
        coverage = first.results[self.task]["coverage"]
        with mock.patch.dict(os.environ, LMMS_TASKS_RESUME="1"):
            is_right = self.rerun_is_right(first.folder)
        return is_right, len(self.world.model.calls) - len(failed) - self.requests, coverage


def count_batches(file, kill_at=None):
    """Notes each batch's size, and dies at some moment after the `kill_at`-th has begun."""
    from lmms_eval.models.chat.lfm2_5_vl import LFM2_5_VL

    stock, batches = LFM2_5_VL.generate_until, itertools.count(1)

    def generate_until(self, requests):
        with file.open("a") as notes:
            print(len(requests), file=notes)
        if next(batches) == kill_at:
            threading.Timer(random.uniform(0, 0.5), os.kill, [os.getpid(), signal.SIGKILL]).start()
        return stock(self, requests)

    LFM2_5_VL.generate_until = generate_until


def in_process(folder, kills, targets):
    size, dice, run = 6, random.Random(0), Evaluations(folder / "in process")
    command = "csvqa_en", f"pretrained={quick_smolvlm(folder)},device=cpu,device_map=cpu", "--batch_size", BATCH
    start = partial(run, *command, "--limit", size, "--gen_kwargs", "max_new_tokens=3,temperature=0,do_sample=False")

    def responses(notes, kill_at=None, **options):
        outcome = start(backend="lfm2_5_vl", before=partial(count_batches, notes, kill_at), **options)
        if kill_at:
            return outcome.folder
        for sample in (samples := outcome.samples("csvqa_en")).values():
            sample["protocol"].pop("reused", None)  # The one thing that must differ.
        return samples, outcome.results["csvqa_en"]

    (expected, figures), right, twice = responses(folder / "undisturbed"), 0, []
    for number in range(kills):
        notes = folder / f"batches{number}"
        samples, found = responses(notes, output=responses(notes, dice.randint(2, size // BATCH)))
        right += samples == expected and found == same_figures(figures)
        sizes = list(map(int, notes.read_text().split()))
        assert set(sizes) == {BATCH}
        twice.append(sum(sizes) - size)
    targets.check(f"SmolVLM in process: {right} of {kills} reruns right", right == kills)
    targets.at_most("SmolVLM in process: most answers made twice", max(twice), BATCH)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("cases", nargs="*", default=[*TASKS, "in-process"])
    chosen, targets = parser.parse_args(), Targets()
    with workspace() as folder, Everything(folder / "data", SAMPLES, episodes=7) as world:
        os.environ.update(world.settings, ITERCAD_PASS_K="1")
        world.model.delay = DELAY
        for task in (TASKS[case] for case in chosen.cases if case in TASKS):
            trials, dice = Trials(folder, world, task), random.Random(task)
            right, twice = zip(*(trials.kill(dice) for _ in range(chosen.kills)), strict=True)
            targets.check(f"{task}: {sum(right)} of {chosen.kills} reruns right", all(right))
            targets.at_most(f"{task}: most requests made twice", max(twice), IN_FLIGHT)
            is_right, again, coverage = trials.failures()
            what = f"{task}: failures left coverage {coverage:.2f}, and the rerun made {again} needless requests"
            targets.check(what, is_right and not again and coverage < 1)
        if "in-process" in chosen.cases:
            in_process(folder, max(1, chosen.kills // 20), targets)
    targets.exit()


if __name__ == "__main__":
    main()
