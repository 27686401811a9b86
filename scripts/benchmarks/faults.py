"""All six benchmarks in one real run, under each fault. A rerun must give the figures of an undisturbed run.

No figure printed on the way may be wrong, no process may be left, and only calls in flight may be paid twice.
A full or read-only disk needs the right to mount a tmpfs, and is reported as not run without it.
"""

import argparse
import itertools
import math
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import contextmanager

import psutil

from scripts.benchmarks.common import Targets, workspace
from tests.support.evaluations import Evaluations
from tests.support.everything import TASKS, Everything
from tests.support.figures import same_figures
from tests.support.server import DROP, error

ALL = ",".join(TASKS.values())
IN_FLIGHT = 4


class Trials:
    def __init__(self, folder, world):
        self.folder, self.world, self.targets = folder, world, Targets()
        self.run, self.homes = Evaluations(folder), itertools.count()
        self.begin()
        undisturbed = self.run(ALL, world.model)
        self.expected, self.seconds = undisturbed.results, undisturbed.usage["seconds"]
        assert {figures["coverage"] for figures in self.expected.values()} == {1}

    def begin(self):
        self.home = self.folder / f"home{next(self.homes)}"
        self.home.mkdir()
        os.environ["LMMS_TASKS_HOME"] = str(self.home)
        self.world.judge.calls.clear()
        self.world.model.calls.clear()

    def is_right(self, outcome):
        return outcome.results == {task: same_figures(figures) for task, figures in self.expected.items()}

    def is_honest(self, outcome):
        """Each task's headline is right, or its bounds hold the right one, and it is NaN only below 0.9."""
        for task, entry in outcome.stored["lmms_tasks"].items():
            figures, headline = outcome.results[task], entry["summary"]["metric"]
            value, right = figures[headline], self.expected[task][headline]
            if figures["coverage"] == 1:
                is_honest = figures == same_figures(self.expected[task])
            else:
                bounded = figures[f"{headline}_bound_low"] - 1e-9 <= right <= figures[f"{headline}_bound_high"] + 1e-9
                is_honest = bounded and math.isnan(value) == (figures["coverage"] < 0.9)
            if not is_honest:
                return False
        return True

    def paid_twice(self):
        """Judge calls, and the tested model's turns in episodes."""
        turns = [call for call in self.world.model.calls if call.messages[0]["role"] == "system"]
        return [
            sum(n - 1 for n in Counter(call.raw for call in calls).values())
            for calls in (self.world.judge.calls, turns)
        ]

    def kills(self, how, count):
        moments, right, left, twice = random.Random(int(how)), 0, 0, []
        while len(twice) < count:
            self.begin()
            running = self.run.start(ALL, self.world.model.has_loaded())
            running.process.join(moments.uniform(0, self.seconds))
            try:
                family = psutil.Process(running.process.pid).children(recursive=True)
                os.kill(running.process.pid, how)
            except (psutil.NoSuchProcess, ProcessLookupError):
                continue  # It had finished.
            running.wait(60)
            if any(running.output.rglob("*_results.json")):
                continue  # Its figures were out, so its command now starts a new run.
            right += self.is_right(self.run(ALL, self.world.model, output=running.output))
            left += sum(process.is_running() and process.status() != "zombie" for process in family)
            twice.append(self.paid_twice())
        calls, turns = map(max, zip(*twice, strict=True))
        self.targets.check(
            f"{how.name}: {right} of {count} reruns right, {left} processes left", (right, left) == (count, 0)
        )
        self.targets.at_most(f"{how.name}: most judge calls paid twice", calls, IN_FLIGHT)
        self.targets.at_most(f"{how.name}: most turns of episodes paid twice", turns, 2)

    def under(self, name, fault):
        self.begin()
        with fault():
            disturbed = self.run(ALL, self.world.model)
        coverage = min(figures["coverage"] for figures in disturbed.results.values())
        right = self.is_honest(disturbed) and self.is_right(self.run(ALL, self.world.model))
        self.targets.check(f"{name}: least coverage {coverage:.2f}, then the rerun's figures", right)

    def two_runs(self):
        self.begin()
        both = [self.run.start(ALL, self.world.model) for _ in range(2)]
        right = all(self.is_right(running.wait()) for running in both)
        self.targets.check("two runs at once in one home: the figures of both", right)
        self.targets.at_most("two runs at once in one home: judge calls paid twice", self.paid_twice()[0], IN_FLIGHT)

    @contextmanager
    def judge_that(self, trouble, share):
        script, dice = self.world.judge.script, random.Random(0)
        self.world.judge.script = lambda call: trouble() if dice.random() < share else script(call)
        yield
        self.world.judge.script = script

    @contextmanager
    def corrupt_cache(self):
        self.run(ALL, self.world.model)
        dice = random.Random(0)
        for file in self.home.rglob("*.json"):
            content = file.read_bytes()
            spot = dice.randrange(len(content))
            file.write_bytes(dice.choice([content, content[:spot], content[:spot] + b"7" + content[spot + 1 :], b""]))
        yield

    @contextmanager
    def small_disk(self, options):
        """For all but the cleaned data, without which a run does not start."""
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", self.home, "-o", "size=64k"], check=True, capture_output=True)
        try:
            (self.home / "docs").symlink_to(tempfile.mkdtemp(dir=self.folder))
            subprocess.run(["mount", "-o", f"remount,{options}", self.home], check=True)
            yield
        finally:
            subprocess.run(["umount", self.home], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    with workspace() as folder, Everything(folder / "data", delay=0.1) as world:
        os.environ.update(world.settings, JUDGE_CONCURRENCY=str(IN_FLIGHT), JUDGE_TIMEOUT="1", JUDGE_RETRIES="1")
        os.environ.update(ITERCAD_PASS_K="1")  # Two attempts would send equal requests, like a turn paid twice.
        trials = Trials(folder, world)
        trials.two_runs()
        trials.under("a judge that drops connections", lambda: trials.judge_that(lambda: DROP, 0.4))
        trials.under("a judge that stalls", lambda: trials.judge_that(lambda: time.sleep(3) or DROP, 0.2))
        storm = error(429, headers={"retry-after-ms": "50"})
        trials.under("a storm of 429s", lambda: trials.judge_that(lambda: storm, 0.6))
        trials.under("a corrupt cache", trials.corrupt_cache)
        try:
            trials.under("a disk that fills up", lambda: trials.small_disk("rw"))
            trials.under("a read-only cache", lambda: trials.small_disk("ro"))
        except (OSError, subprocess.CalledProcessError) as refusal:
            print(f"not run: a full and a read-only disk ({refusal})")
        trials.kills(signal.SIGINT, max(1, kills // 10))
        trials.kills(signal.SIGKILL, kills)
    trials.targets.exit()


if __name__ == "__main__":
    main()
