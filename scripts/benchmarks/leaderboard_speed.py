"""The leaderboard of 22 models on official files of the real size, against a bare process that only parses them.

The published labels are padded with the recorded texts, to 9 MB of answers and 37 MB of judgements.
"""

import itertools
import sys

from scripts.benchmarks.common import COMMAND, Targets, fastest, workspace
from tests.support.evaluations import SHARED
from tests.support.samples import read_jsonl, write_jsonl

BARE = """
import json, pathlib, sys
for file in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    rows = [json.loads(line) for line in file.open(encoding="utf-8")]
"""


def pad(labels, texts, folder):
    answers = itertools.cycle(row for file in sorted(texts.glob("model_answers/*")) for row in read_jsonl(file))
    games = [row["games"][0] for file in sorted(texts.glob("model_judgements/*/*")) for row in read_jsonl(file)]
    games = itertools.cycle(game for game in games if game["user_prompt"])
    instructions = {}  # A question is the same for all models, or they would not be ranked together.
    for file in sorted(labels.rglob("*.jsonl")):
        rows = read_jsonl(file)
        for row in rows:
            if "games" in row:
                row["games"] = [next(games) | row["games"][0]]
            else:
                row.update(next(answers) | row)
                row["instruction"] = instructions.setdefault(row["question_id"], row["instruction"])
                row["output"] += row["output"][: len(row["output"]) // 4]
        write_jsonl(folder / file.relative_to(labels), rows)
    return sum(file.stat().st_size for file in folder.rglob("*.jsonl")) / 1e6


def main():
    if not (SHARED / "data/wildvision-texts").exists():
        sys.exit("This needs the published WildVision files in ../shared/data.")
    with workspace() as folder:
        megabytes = pad(SHARED / "data/wildvision-labels", SHARED / "data/wildvision-texts", folder)
        commands = [sys.executable, "-c", BARE, folder], [COMMAND, "leaderboard", folder, "--format", "json"]
        bare, ours = fastest(*commands, rounds=3)
    targets = Targets()
    targets.at_most(f"{megabytes:.0f} MB in {ours:.2f} s against {bare:.2f} s", ours / bare, 10, "x")
    targets.exit()


if __name__ == "__main__":
    main()
