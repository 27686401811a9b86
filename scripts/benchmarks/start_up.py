"""What being installed adds to lmms-eval's start, and how soon `lmms-tasks --help` answers.

A whole start varies by more than we add, so our part is timed within it: finding and loading the entry point, and
indexing our tasks.
"""

import json
import subprocess
import sys

from scripts.benchmarks.common import COMMAND, Targets, fastest, workspace

START = """
import json, sys, time
from importlib.metadata import EntryPoint
spent, load = [], EntryPoint.load

def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    spent.append(time.perf_counter() - start)
    return result

start = time.perf_counter()
import lmms_eval.tasks  # Every start imports this, with or without us.
def timed_load(point):
    if point.name != "lmms_tasks":
        return load(point)
    hook = timed(load, point)
    return lambda: timed(hook)
EntryPoint.load = timed_load
import lmms_eval.__main__
from lmms_tasks.harness import registration
index = registration._index
registration._index = lambda: timed(index)
assert "csvqa_zh" in lmms_eval.tasks.TaskManager("ERROR").all_tasks and len(spent) == 3, spent
heavy = [name for name in ("cadquery", "OCP", "vllm", "judges", "cad_sandbox") if name in sys.modules]
print(json.dumps([sum(spent), time.perf_counter() - start, heavy]))
"""


def main():
    with workspace() as folder:
        done = subprocess.run([sys.executable, "-c", START], cwd=folder, check=True, stdout=subprocess.PIPE)
        ours, whole, heavy = json.loads(done.stdout.splitlines()[-1])
        bare, help_text = fastest([sys.executable, "-c", ""], [COMMAND, "--help"], rounds=9)
    targets = Targets()
    targets.at_most(f"our part of a start of {whole:.1f} s", 1000 * ours, 300, " ms")
    targets.check(f"of CadQuery, vLLM and our libraries, that start imports: {heavy or 'none'}", not heavy)
    targets.at_most(f"--help, where a bare Python takes {bare:.2f} s", help_text, 0.5, " s")
    targets.exit()


if __name__ == "__main__":
    main()
