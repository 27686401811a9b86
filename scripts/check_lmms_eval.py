"""All six benchmarks on other releases of lmms-eval, which must give the figures of the installed one."""

import os
import subprocess
import sys

from scripts.benchmarks.common import Targets, workspace
from tests.support.evaluations import Evaluations, run_fresh
from tests.support.everything import TASKS, Everything
from tests.support.figures import same_figures

ALL = ",".join(TASKS.values())


def main():
    targets = Targets()
    with workspace() as folder, Everything(folder / "data") as world:
        os.environ.update(world.settings)
        runs = Evaluations(folder)
        expected = {task: same_figures(figures) for task, figures in runs(ALL, world.model).results.items()}
        for version in sys.argv[1:] or ("0.7.1", "0.7.2"):
            install = "install", "--quiet", "--no-deps", "--target", folder / version, f"lmms-eval=={version}"
            subprocess.run([sys.executable, "-m", "pip", *install], check=True)
            # 0.7.1's wheel lacks files that its own tasks include, and so cannot start at all. A checkout has them.
            for task in (folder / version).glob("lmms_eval/tasks/**/*.yaml"):
                task.unlink()
            arguments, place = runs.arguments(ALL, world.model)
            environment = {**os.environ, "PYTHONPATH": str(folder / version)}
            outcome = run_fresh([sys.executable, "-m", "lmms_eval", *arguments], place, environment)
            targets.check(f"lmms-eval {version} gives the figures", outcome.results == expected)
    targets.exit()


if __name__ == "__main__":
    main()
