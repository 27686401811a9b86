"""Each earlier release runs all six benchmarks, and this version goes on from what it stored."""

import io
import os
import subprocess
import sys
import tarfile
import threading
import time
from unittest import mock

import lmms_tasks
from scripts.benchmarks.common import Targets, workspace
from tests.support.evaluations import ROOT, Evaluations, run_fresh
from tests.support.everything import TASKS, Everything, tested_model
from tests.support.figures import changed_since
from tests.support.server import DROP

FIRST, SECOND, THIRD = "1596acd", "7997666", "5813e22"
ALL = ",".join(TASKS.values())


def turns(world):
    return sum(call.messages[0]["role"] == "system" for call in world.model.calls)


def has_all(figures, released):
    changed = {task: names for task, own in released.items() if (names := changed_since(own, figures[task]))}
    if changed:
        print(f"changed: {changed}")
    return not changed


class Release:
    def __init__(self, commit, folder, world, targets):
        self.name, self.folder, self.world, self.runs = commit, folder, world, Evaluations(folder)
        self._targets = targets
        os.environ.update(world.settings)
        with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["git", "archive", commit], cwd=ROOT))) as files:
            files.extractall(folder / "release", filter="data")

    def command(self, tasks, *extra):
        arguments, place = self.runs.arguments(tasks, self.world.model, extra)
        return (
            [sys.executable, "-m", "lmms_eval", *arguments],
            place,
            {**os.environ, "PYTHONPATH": str(self.folder / "release")},
        )

    def check(self, what, met):
        self._targets.check(f"{self.name}: {what}", met)

    def check_a_whole_run(self, paid_for):
        """`paid_for` counts what must not be paid for again."""
        released, paid = run_fresh(*self.command(ALL)), paid_for()
        self.figures = released.results
        assert {sample["version"] for sample in released.samples("csvqa_zh").values()} == {1 + (self.name != FIRST)}
        self.check("its logs give its figures", has_all(lmms_tasks.score(released.folder), self.figures))
        self.check("a live run gives its figures", has_all(self.runs(ALL, self.world.model).results, self.figures))
        self.check(f"of {paid} calls, {paid_for() - paid} are paid for again", paid_for() == paid)

    def check_a_kill(self, task, requests):
        model, midway = self.world.model, threading.Event()
        calls = model.calls = []

        def stalling(call):
            if len(calls) > requests // 2 and not midway.is_set():
                time.sleep(2)  # So that the earlier replies are stored.
                midway.set()
            return DROP if calls.index(call) >= requests // 2 and midway.wait(60) else tested_model(call)

        model.script = stalling
        command, place, environment = self.command(task)
        with subprocess.Popen(
            command, cwd=place, env=environment, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        ) as process:
            assert midway.wait(300)
            process.kill()
        model.script, model.calls = tested_model, []
        with mock.patch.dict(os.environ, LMMS_TASKS_RESUME="1"):  # No earlier release noted which model it was.
            resumed = self.runs(task, model, output=place / "out").results
        is_right = has_all(resumed, {task: self.figures[task]})
        self.check(
            f"killed halfway, {task} resumes with {len(model.calls)} of {requests} requests",
            is_right and len(model.calls) < requests,
        )


def check_the_first(release, world):
    with mock.patch.dict(os.environ, LMMS_TASKS_RESUME="1"):
        release.check_a_whole_run(lambda: len(world.judge.calls) + turns(world))
    played = turns(world)
    with mock.patch.dict(os.environ, LMMS_TASKS_RESUME="1"):
        release.runs("itercad_edit", world.model)
    release.check("once finished with, its turns are not reused", turns(world) == 2 * played)
    os.environ["ITERCAD_RUN"] = "mine"
    release.check_a_kill("itercad_edit", played)


def check_a_later_one(release, world):
    os.environ["LMMS_TASKS_RUN"] = "mine"
    release.check_a_whole_run(lambda: len(world.judge.calls) + len(world.model.calls))
    played = turns(world)
    del os.environ["LMMS_TASKS_RUN"]
    release.check_a_kill("csvqa_zh", 12)
    if release.name == THIRD:
        release.check_a_kill("itercad_edit", played)


def main():
    targets = Targets()
    for commit, check in ((FIRST, check_the_first), (SECOND, check_a_later_one), (THIRD, check_a_later_one)):
        with workspace() as folder, Everything(folder / "data") as world:
            check(Release(commit, folder, world, targets), world)
    targets.exit()


if __name__ == "__main__":
    main()
