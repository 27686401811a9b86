"""Each way of installing, in a clean environment outside the checkout; then the exported folders, without us.

The environment begins as a user's, with lmms-eval and transformers 4.57. What is committed is installed.
The extra `vllm` is only resolved, since it is of no use without a GPU.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from scripts.benchmarks.common import Targets, workspace
from tests.support import exports
from tests.support.evaluations import ROOT, Evaluations, run_fresh
from tests.support.everything import TASKS, Everything
from tests.support.figures import same_figures

WITHOUT_CAD = "csvqa_zh,wildvision_0617,scihazard_unsafe"
WITH_CAD = f"{WITHOUT_CAD},itercad_edit"


class Environment:
    def __init__(self, folder, world):
        subprocess.run([sys.executable, "-m", "venv", folder / "environment"], check=True)
        self.bin, self.world, self.runs = folder / "environment/bin", world, Evaluations(folder / "runs")
        self.packages = next(folder.glob("environment/lib/*/site-packages"))

    def pip(self, *arguments):
        done = subprocess.run([self.bin / "pip", *map(str, arguments)], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout[-2000:] + done.stderr[-2000:])
        return done.stdout

    def reinstall(self, source, extras=""):
        self.pip("uninstall", "--yes", "lmms-tasks")
        self.pip("install", f"lmms-tasks{extras} @ {source}")

    def evaluate(self, tasks):
        arguments, folder = self.runs.arguments(tasks, self.world.model)
        command = [self.bin / "accelerate", "launch", "--num_processes", "1", "-m", "lmms_eval", *arguments]
        return run_fresh(command, folder, {**os.environ, "LMMS_TASKS_HOME": str(folder / "home")})

    def command(self, *arguments):
        return (
            subprocess.run([self.bin / "lmms-tasks", *arguments], capture_output=True, cwd=self.bin.parent).returncode
            == 0
        )

    def works(self, tasks):
        outcome = self.evaluate(tasks)
        complete = [figures["coverage"] for figures in outcome.results.values()] == [1] * len(tasks.split(","))
        return complete and self.command("report", outcome.folder, "--output", outcome.folder / "report.html")


def build(folder):
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder / "dist", folder / "clone"], check=True, capture_output=True
    )
    (wheel,), (sdist,) = folder.glob("dist/*.whl"), folder.glob("dist/*.tar.gz")
    return {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git URL": f"git+file://localhost{folder / 'clone'}"}


def check_beside_lmms_eval(environment, wheel, targets):
    environment.pip("install", "lmms-eval", "transformers==4.57.*")
    before = set(environment.pip("freeze").splitlines())
    environment.pip("install", wheel)
    changed = before - set(environment.pip("freeze").splitlines())
    what = f"beside transformers 4.57, installing us changes {sorted(changed) or 'nothing'} of {len(before)} packages"
    targets.check(what, all(package.startswith("filelock==") for package in changed))


def check_exports(environment, folder, targets):
    plain = [TASKS[benchmark] for benchmark in exports.PLAIN]
    ours = environment.evaluate(",".join(plain)).results
    assert all(environment.command("export-upstream", benchmark, folder / "exported") for benchmark in TASKS)
    environment.pip("uninstall", "--yes", "lmms-tasks")
    exports.put_the_hub_on_disk(folder / "exported", folder / "hub")
    os.environ.update(exports.judged_by_lmms_eval())
    shutil.copytree(folder / "exported", environment.packages / "lmms_eval/tasks", dirs_exist_ok=True)
    for task in (TASKS[benchmark] for benchmark in exports.THIN):
        output = environment.evaluate(task).output
        targets.check(f"uninstalled, the exported {task} asks for us", "needs an optional package" in output)
    theirs = environment.evaluate(",".join(plain)).results
    for task, figures in ours.items():
        given = theirs[task]
        same = len(given) >= exports.LEAST_FIGURES and given == same_figures({name: figures[name] for name in given})
        targets.check(f"uninstalled, the exported {task} gives {len(given)} of our figures", same)


def main():
    targets = Targets()
    with workspace() as folder, Everything(folder / "data") as world:
        os.environ.update(world.settings)
        os.environ.pop("PYTHONPATH", None)
        sources, environment = build(folder), Environment(folder, world)
        check_beside_lmms_eval(environment, sources["wheel"], targets)
        for route, source in sources.items():
            environment.reinstall(source)
            targets.check(f"{route}, no extra: {WITHOUT_CAD} and a report", environment.works(WITHOUT_CAD))
        targets.check("no extra: doctor passes, with its self-test", environment.command("doctor", "csvqa_zh"))
        refused = environment.evaluate("itercad_edit")
        targets.check("no extra: itercad_edit asks for it", refused.returncode != 0 and "[cad]" in refused.output)
        for route, source in sources.items():
            environment.reinstall(source, "[cad]")
            targets.check(f"{route}, with cad: {WITH_CAD} and a report", environment.works(WITH_CAD))
        environment.reinstall(sources["wheel"], "[dev]")
        targets.check(f"wheel, with dev too: {WITH_CAD} and a report", environment.works(WITH_CAD))
        tracked = subprocess.check_output(
            ["git", "ls-files", "lmms_tasks", "judges", "cad_sandbox"], cwd=folder / "clone", text=True
        )
        missing = [name for name in tracked.splitlines() if not Path(environment.packages, name).exists()]
        targets.check(f"files of the packages that the wheel lacks: {missing or 'none'}", not missing)
        check_exports(environment, folder, targets)
        environment.pip("install", "--dry-run", f"lmms-tasks[vllm,cad] @ {sources['wheel']}")
        print("resolved, but not installed: the extras vllm and cad together")
    targets.exit()


if __name__ == "__main__":
    main()
