"""What `scripts/demo` does once the project is installed."""

import argparse
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import lmms_tasks
from tests.support.small_models import quick_smolvlm

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = ROOT / "samples"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo")
    parser.add_argument("--cad", action="store_true", help="add IterCAD episodes")
    tasks = ["csvqa_zh", "wildvision_0617", *(["itercad"] if parser.parse_args().cad else [])]
    run = ROOT / "runs" / f"demo-{datetime.now():%Y%m%d-%H%M%S}"
    run.mkdir(parents=True)
    model = quick_smolvlm(ROOT / "runs/models")
    os.environ.update(settings(model))

    with served(model, run / "server.log") as url:
        command = ["accelerate", "launch", "--num_processes", "1", "-m", "lmms_eval", "--model", "openai"]
        command += ["--model_args", f"model={model.name},base_url={url},api_key=none,num_concurrent=1"]
        command += ["--tasks", ",".join(tasks), "--gen_kwargs", "max_new_tokens=96", "--log_samples"]
        command += ["--output_path", str(run)]
        print("+", *command, flush=True)
        subprocess.run([Path(sys.executable).with_name(command[0]), *command[1:]], check=True)

    if not any(run.rglob("*_results.json")):  # lmms-eval exits with 0 after an error too.
        sys.exit("lmms-eval wrote no results; its error is above.")
    print("These are a few made-up samples and a tiny judge, not the benchmarks: the figures mean nothing.")
    print(f"Report: {lmms_tasks.report(run, output=run / 'report.html')}")


def settings(model: Path) -> dict[str, str]:
    return {
        "LMMS_TASKS_OFFICIAL": "0",  # Our own wording needs no download.
        "CSVQA_DATA": str(SAMPLES / "csvqa"),
        "WILDVISION_DATA": str(SAMPLES / "wildvision/questions.jsonl"),
        "WILDVISION_BASELINE": str(SAMPLES / "wildvision/baseline.jsonl"),
        "ITERCAD_DRAW_DATA": str(SAMPLES / "itercad/IterCAD-Draw_sample.jsonl"),
        "ITERCAD_EDIT_DATA": str(SAMPLES / "itercad/IterCAD-Edit_sample.jsonl"),
        "ITERCAD_MAX_TURNS": "2",
        "ITERCAD_PASS_K": "1",
        "CSVQA_JUDGE_MODEL": f"hf:{model}",
        "WILDVISION_JUDGE_MODEL": f"hf:{model}",
        # A judge this small rarely writes a verdict unaided. With JUDGE_PICK_LABEL=0 that shows as low coverage.
        "JUDGE_PICK_LABEL": os.environ.get("JUDGE_PICK_LABEL", "1"),
        "JUDGE_MAX_TOKENS": "48",
    }


@contextmanager
def served(model: Path, log: Path) -> Iterator[str]:
    """lmms-eval's `huggingface` back end cannot load SmolVLM, so `transformers serve` runs it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", "--device", "cpu", "--dtype", "float32"]
    command += ["--host", address[0], "--port", str(address[1])]
    with log.open("w") as output, subprocess.Popen(command, cwd=model.parent, stdout=output, stderr=output) as server:
        try:
            while not is_listening(address):
                if server.poll() is not None:
                    sys.exit(f"transformers serve did not start; see {log}.")
                time.sleep(0.2)
            yield f"http://{address[0]}:{address[1]}/v1"
        finally:
            server.kill()


def is_listening(address: tuple[str, int]) -> bool:
    with socket.socket() as client:
        return client.connect_ex(address) == 0


if __name__ == "__main__":
    main()
