"""WildVision with a model that answers at once and a judge of 0.5 s: our task against lmms-eval's built-in one.

Ours has its default settings. The built-in one is given `--process_docs_parallel 64`, in place of its default of 4.
Times run from the model's first request to the last verdict, and to the end of the process. The two take turns, and
the median counts.
"""

import argparse
import os
import statistics
import tempfile
import time

from PIL import Image

from scripts.benchmarks.common import Targets, workspace
from tests.support.built_in_wildvision import use_built_in_task
from tests.support.evaluations import Evaluations
from tests.support.samples import tiktoken_vocabulary, wildvision_data
from tests.support.server import ScriptedServer

LATENCY = 0.5
CASES = {
    "500 pictures of 32 pixels": (500, (32, 32)),
    "500 small pictures": (500, (320, 240)),
    "100 photos of 2 megapixels": (100, (1600, 1200)),
}
ANSWER = "A sentence of the sort that an answer has. " * 15


def verdict(call):
    """Not always a win, or we would be spared the fit of the style-controlled Score."""
    call.raw = b""
    return f"{ANSWER} {'[[A>B]]' if '0?' in call.text else '[[B>A]]'}"


def seconds(run, questions, metric, *extra, **options):
    model, judge = ScriptedServer(lambda call: ANSWER), ScriptedServer(verdict, LATENCY)
    os.environ.update(JUDGE_BASE_URL=judge.url, OPENAI_API_URL=f"{judge.url}/chat/completions")
    with tempfile.TemporaryDirectory() as os.environ["LMMS_TASKS_HOME"]:
        outcome, ended = run("wildvision_0617", model, *extra, **options), time.monotonic()
    model.close(), judge.close()
    figures = outcome.results["wildvision_0617"]
    assert (round(figures[metric]), len(judge.calls)) == (90, questions), figures
    start = min(call.arrived for call in model.calls)
    return max(call.answered for call in judge.calls) - start, ended - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--case", choices=CASES, help="Run only this one.")
    arguments, targets = parser.parse_args(), Targets()
    for name in [arguments.case] if arguments.case else CASES:
        questions, size = CASES[name]
        with workspace() as folder:
            Image.effect_noise(size, 20).convert("RGB").save(folder / "photo.jpg")
            os.environ["WILDVISION_DATA"] = str(wildvision_data(folder, questions, image=lambda n: "photo.jpg"))
            os.environ["TIKTOKEN_CACHE_DIR"] = str(tiktoken_vocabulary(folder))
            run, tuned = Evaluations(folder), ("--process_docs_parallel", 64)
            rounds = [
                (
                    *seconds(run, questions, "win_rate"),
                    *seconds(run, questions, "win_rates", *tuned, before=use_built_in_task),
                )
                for _ in range(arguments.rounds)
            ]
        ours, our_end, theirs, their_end = map(statistics.median, zip(*rounds, strict=True))
        targets.at_least(f"{name}, to the last verdict: {ours:.1f} s against {theirs:.1f} s", theirs / ours, 1.25, "x")
        targets.at_least(f"{name}, to the end: {our_end:.1f} s against {their_end:.1f} s", their_end / our_end, 1, "x")
    targets.exit()


if __name__ == "__main__":
    main()
