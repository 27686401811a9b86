"""What the benchmarks share."""

import argparse
import compileall
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support import itercad
from tests.support.evaluations import ROOT, SHARED
from tests.support.isolation import isolated_settings, refusing_url

COMMAND = str(Path(sys.executable).with_name("lmms-tasks"))


@contextmanager
def workspace():
    """An empty folder, with settings that point into it and to no real service."""
    with tempfile.TemporaryDirectory() as name, refusing_url() as dead, isolated_settings(Path(name), dead):
        yield Path(name)


def real_parts(description):
    """CAD-Coder's parts, from the folder that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=SHARED / "data/cad-coder")
    source = parser.parse_args().data
    if not (source / "parts.jsonl").is_file():
        parser.error(f"{source} has no parts.jsonl. Give --data a folder with it and the STEP files that it names.")
    return itercad.real_parts(source)


def fastest(*commands, rounds):
    """Each command's least wall time. They take turns, so that other load falls on all alike."""
    for package in ("lmms_tasks", "judges", "cad_sandbox"):  # As pip does on installing.
        compileall.compile_dir(ROOT / package, quiet=2)
    times = [[] for _ in commands]
    for _ in range(rounds):
        for command, own in zip(commands, times, strict=True):
            start = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            own.append(time.perf_counter() - start)
    return [min(own) for own in times]


class Targets:
    """Prints each figure beside its limit. A benchmark ends with `exit`, which fails after a miss."""

    def __init__(self):
        self._missed = False

    def check(self, what, met):
        self._missed |= not met
        print(f"{'met   ' if met else 'MISSED'} {what}", flush=True)

    def at_most(self, what, value, limit, unit=""):
        self.check(f"{what}: {value:,.2f}{unit} (at most {limit:g}{unit})", value <= limit)

    def at_least(self, what, value, limit, unit=""):
        self.check(f"{what}: {value:,.2f}{unit} (at least {limit:g}{unit})", value >= limit)

    def exit(self):
        sys.exit(int(self._missed))
