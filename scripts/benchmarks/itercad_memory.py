"""The memory of a full-size IterCAD-Draw run, against lmms-eval's own on a stock task of one sample.

Every attempt uses all five turns, with 4 KB of reasoning and a new full-size drawing each. The sandbox's processes
count too.
"""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from cad_sandbox import Sandbox
from scripts.benchmarks.common import Targets, workspace
from tests.support import itercad
from tests.support.evaluations import Evaluations, Outcome
from tests.support.samples import write_jsonl
from tests.support.server import ScriptedServer

LIMIT_MB = 2000
REASONING = f"<thinking>{'The sizes do not match the drawing yet. ' * 100}</thinking>"
STOCK_TASK = """
task: stock
dataset_path: json
dataset_kwargs: {data_files: {test: %s}}
test_split: test
output_type: generate_until
doc_to_text: question
doc_to_visual: !function hooks.no_pictures
doc_to_target: question
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
"""


def peak_megabytes(arguments: list[str], folder: Path) -> tuple[float, float, Outcome]:
    """Of lmms-eval's process, exactly; and of its descendants, whose shared pages count once, twice a second."""
    with (folder / "output.txt").open("w") as output:
        command = [sys.executable, "-m", "lmms_eval", *arguments]
        process = psutil.Popen(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
    own = below = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, IndexError):  # Processes come and go.
            own = 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        with contextlib.suppress(psutil.Error):
            below = max(below, sum(map(proportional_bytes, process.children(recursive=True))))
        time.sleep(0.5)
    return own / 1e6, below / 1e6, Outcome(process.returncode, (folder / "output.txt").read_text(), folder / "out")


def proportional_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.Error:
        return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    count = parser.parse_args().samples
    numbers = itertools.count()

    def script(call):
        model.calls.clear()  # They would fill this process with pictures.
        return REASONING + itercad.answer(itercad.program(next(numbers)))

    model = ScriptedServer(script)
    with workspace() as folder:
        with Sandbox(workers=1) as sandbox:
            drawing = itercad.numbered(sandbox.run(itercad.CUBE, draw=True).drawing, 0)
        data = itercad.draw_data(folder / "data", count, drawing=lambda n: drawing)
        questions = write_jsonl(folder / "stock/questions.jsonl", [{"question": "Ready?"}])
        (folder / "stock/stock.yaml").write_text(STOCK_TASK % questions)
        (folder / "stock/hooks.py").write_text("def no_pictures(doc):\n    return []\n")
        os.environ.update(ITERCAD_DRAW_DATA=str(data), ITERCAD_PASS_K="2", ITERCAD_MAX_TURNS="5")
        os.environ.update(HF_HOME=str(folder / "hf"), HF_HUB_OFFLINE="1")
        runs = Evaluations(folder)
        stock, _, outcome = peak_megabytes(*runs.arguments("stock", model, ["--include_path", folder / "stock"]))
        assert "exact_match" in outcome.results["stock"]
        own, sandboxes, outcome = peak_megabytes(*runs.arguments("itercad_draw", model))
        figures = outcome.results["itercad_draw"]
    if (figures["coverage"], figures["avg_turns"]) != (1, 5):
        sys.exit(f"The run was not played in full: {figures}")
    print(f"{count} samples x 2 attempts x 5 turns: {own:.0f} MB, and {sandboxes:.0f} MB in the sandbox")
    targets = Targets()
    targets.at_most(f"Above lmms-eval's own {stock:.0f} MB", own + sandboxes - stock, LIMIT_MB, " MB")
    targets.exit()


if __name__ == "__main__":
    main()
