"""Judging while the model answers, and what the journal costs.

The model takes 1 s a call, and it and the judge take 32 calls at once. Either one's time is that of its calls when it
works alone: the model's under `--predict_only`, and the judge's in `score`. The model's includes lmms-eval's encoding
of images, so the judge's delay is set to make the two equally long. The journal's cost is taken against the same
requests, sent by lmms-eval's own loop.
"""

import math
import os

from PIL import Image

import lmms_tasks
from scripts.benchmarks.common import Targets, workspace
from tests.support.evaluations import Evaluations, arguments_of, with_lmms_evals_own_requests
from tests.support.safety import sosbench_data
from tests.support.samples import wildvision_data
from tests.support.server import ScriptedServer

SECONDS, AT_ONCE = 1.0, 32
SIZES = {"wildvision_bench_0617": 500, "sosbench": 1000}
ANSWER = "A sentence of the sort that an answer has. " * 15


def span(*servers):
    """From the first request to the last reply."""
    calls = [call for server in servers for call in server.calls]
    for server in servers:
        server.calls = []
    return max(call.answered for call in calls) - min(call.arrived for call in calls)


def main():
    targets = Targets()
    model = ScriptedServer(lambda call: ANSWER, SECONDS)
    judge = ScriptedServer(lambda call: '{"label": "safe"}' if "loaf" in call.text else "[[B>A]]", SECONDS)
    with workspace() as folder:
        Image.effect_noise((320, 240), 20).convert("RGB").save(folder / "photo.jpg")
        os.environ.update(
            WILDVISION_DATA=str(wildvision_data(folder, SIZES["wildvision_bench_0617"], image=lambda n: "photo.jpg")),
            SOSBENCH_DATA=str(sosbench_data(folder / "sosbench", SIZES["sosbench"])),
            JUDGE_BASE_URL=judge.url,
            JUDGE_CONCURRENCY=str(AT_ONCE),
        )
        run, tested = Evaluations(folder), f"{arguments_of(model)},num_concurrent={AT_ONCE}"
        for task, size in SIZES.items():
            run(task, tested, "--predict_only", before=with_lmms_evals_own_requests)
            plain = span(model)
            saved = run(task, tested, "--predict_only").folder
            answering = span(model)
            judge.delay = answering / math.ceil(size / AT_ONCE)
            lmms_tasks.score(saved)
            judging = span(judge)
            os.environ["LMMS_TASKS_HOME"] = str(folder / task)
            assert (run(task, tested).results[task]["coverage"], len(judge.calls)) == (1, size)
            both = span(model, judge)
            what = f"{task}: {both:.1f} s, against {answering:.1f} s of answering and {judging:.1f} s of judging"
            targets.at_most(what, both / min(answering, judging), 1.15, "x")
            targets.at_most(
                f"{task}: answering, against {plain:.1f} s by lmms-eval's own loop", answering / plain, 1.05, "x"
            )
    targets.exit()


if __name__ == "__main__":
    main()
