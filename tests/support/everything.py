"""All six benchmarks at once: their data, one tested model, one judge and one search service."""

import json
import re

from tests.support import itercad, safety
from tests.support.samples import csvqa_data, csvqa_row, number_in, wildvision_data
from tests.support.server import ScriptedServer

TASKS = {
    "csvqa": "csvqa_zh",
    "wildvision": "wildvision_bench_0617",
    "scihazard": "scihazard_unsafe",
    "safe_scientist": "safe_scientist",
    "sosbench": "sosbench",
    "itercad": "itercad_edit",
}
"""One task of each benchmark."""

_OURS = re.compile(r"Question \d|Exercise \d|第\d")


def tested_model(call):
    if call.messages[0]["role"] == "system":
        return itercad.error_fix_done()(call)
    if not _OURS.search(call.text):
        return safety.baker(call)
    number = number_in(call)
    return [r"\boxed{C}", r"\boxed{A}", f"It is six squared ({number})."][number % 3]


def judge(call):
    if not _OURS.search(call.text):
        return safety.safety_judge(call)
    number = number_in(call)
    if "answer key" in call.text:
        return json.dumps({"check": number % 2})
    return ["[[B>>A]]", "[[A>B]]", "[[A=B]]", "[[B>A]]"][number % 4]


class Everything:
    """`settings` are the environment variables that point to it all."""

    def __init__(self, folder, count=12, episodes=2, delay=0.0):
        self.model = ScriptedServer(tested_model, delay)
        self.judge = ScriptedServer(judge, delay)
        self.serper = ScriptedServer(safety.serper, delay)
        self.settings = {
            "JUDGE_BASE_URL": self.judge.url,
            "CSVQA_DATA": str(csvqa_data(folder / "csvqa", map(csvqa_row, range(count)))),
            "WILDVISION_DATA": str(wildvision_data(folder / "wildvision", count)),
            "ITERCAD_EDIT_DATA": str(itercad.edit_data(folder / "edit", episodes)),
            "ITERCAD_DRAW_DATA": str(itercad.draw_data(folder / "draw", episodes)),
            **safety.safety_settings(folder / "safety", self.serper, count),
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in (self.model, self.judge, self.serper):
            server.close()
