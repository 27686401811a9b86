"""Long and repetitive input takes our parsers linear time, and input past a limit is refused under a cap."""

import base64
import itertools
import json
import os
import resource
import subprocess
import sys
import time

from scripts.benchmarks.common import COMMAND, Targets, workspace
from tests.support.parsers import BLANKS, PARSERS
from tests.support.samples import csvqa_data, csvqa_row, picture

SHORT, FACTOR = 10_000, 10
MOST_GROWTH = 30  # Quadratic time would be 100.
LEAST_SECONDS = 0.002  # Shorter times are mostly noise.
CAP_SECONDS, CAP_BYTES = 5, 1_500_000_000


def seconds(parse, text):
    start = time.process_time()
    parse(text)
    return max(LEAST_SECONDS, time.process_time() - start)


def growth(parse, start, unit, rounds):
    texts = (start + unit * (size // len(unit)) for size in (SHORT, SHORT * FACTOR))
    short, long = (min(seconds(parse, text) for _ in range(rounds)) for text in texts)
    return long / short, long, start + unit


def worst_growth(parse, pieces):
    """Over each piece repeated, each pair of pieces repeated, and each piece before a run of blanks.

    Among so many timings a few meet a pause, so the ten worst shapes are timed again.
    """
    shapes = [("", first + second) for first, second in itertools.combinations_with_replacement(pieces + BLANKS, 2)]
    shapes += itertools.product(pieces, BLANKS)
    shapes.sort(key=lambda shape: growth(parse, *shape, rounds=1))
    return max(growth(parse, *shape, rounds=5) for shape in shapes[-10:])


def oversized_files(folder):
    def table(name, **changes):
        return csvqa_data(folder / name, [csvqa_row(0, **changes)])

    yield "pixels", table("pixels", image=base64.b64encode(picture(0, size=(30_000, 30_000), mode="1")).decode())
    yield "characters", table("cell", zh_question="x " * 3_000_000)
    with (folder / "line.tsv").open("w") as file:
        file.write("id\t")
        file.truncate(3_000_000_000)
    yield "longer than", folder / "line.tsv"
    (folder / "nested.json").write_text('{"id": ' + "[" * 5_000_000)
    yield "nested too deeply", folder / "nested.json"


def main():
    targets = Targets()
    for name, (parse, pieces) in PARSERS.items():
        factor, longest, unit = worst_growth(parse, pieces)
        targets.at_most(
            f"{name}, 10 times the text (worst: {unit!r}, {1000 * longest:.0f} ms)", factor, MOST_GROWTH, "x"
        )
    with workspace() as folder:
        for words, file in oversized_files(folder):
            start = time.monotonic()
            done = subprocess.run(
                [COMMAND, "doctor", "csvqa_zh", "--no-self-test", "--format", "json"],
                env={**os.environ, "CSVQA_DATA": str(file), "JUDGE_RETRIES": "0", "OPENBLAS_NUM_THREADS": "1"},
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES)),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                check=False,
            )
            (detail,) = [row["detail"] for row in json.loads(done.stdout) if row["check"] == "csvqa_zh data"]
            if words not in detail:
                sys.exit(f"Expected a refusal that says {words!r}, but got: {detail}")
            targets.at_most(
                f"refused within 1.5 GB ({detail.split(': ', 1)[1]})", time.monotonic() - start, CAP_SECONDS, " s"
            )
    targets.exit()


if __name__ == "__main__":
    main()
