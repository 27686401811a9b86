"""Episodes, charts and the published results, for reports."""

import math
from collections.abc import Sequence

from lmms_tasks.core.metrics import scored
from lmms_tasks.core.parts import Display
from lmms_tasks.core.records import Record, Run
from lmms_tasks.core.views import Chart, Citation, Curve, Published, View
from lmms_tasks.episodes.transcript import Transcript

from .episode_view import EXPLANATION, episode_view
from .utils import CD_SCALE, IterCad, distances_of, scored_turn

_CURVE_POINTS = 81
_SIZES = {"draw": 1000, "edit": 200}
_PAPER_COLUMNS = {"AUC-TR": "auc_tr", "Success rate": "success_rate", "Mean CD": "mean_cd", "Turns": "avg_turns"}
_COLUMNS = ("model", *_PAPER_COLUMNS.values())
_PUBLISHED: dict[str, list[tuple[str | float | None, ...]]] = {
    "draw": [
        ("IterCAD (4B)", 0.61, 0.997, 5.09, 2.97),
        ("GPT-5", 0.51, 0.947, 8.68, 3.35),
        ("Qwen3.5-4B", 0.24, 0.354, 10.48, 4.56),
        ("IterCAD (4B) in one turn", None, 0.935, 9.75, None),
        ("Qwen3.5-4B in one turn", 0.03, 0.047, 9.22, 1.0),
    ],
    "edit": [
        ("GPT-5", 0.79, None, None, None),
        ("IterCAD (4B)", 0.54, 0.99, None, 2.34),
        ("Qwen3.5-4B", 0.18, 0.37, None, None),
    ],
}
_SECOND_HAND = "These figures come from readers' notes on the paper, whose versions differ: check them before quoting."
_OUR_TOOLS = "Our feedback drawings have their labels but another look, and our sampling of points is seeded."


class IterCadDisplay(Display):
    paper_columns = _PAPER_COLUMNS
    undirected = ("avg_turns",)
    citation = Citation(
        "hu2026itercad",
        "IterCAD: An Iterative Multimodal Agent for Visually-Grounded CAD Generation and Editing",
        "Tao Hu and Jiaxin Ai and Licheng Wen and Xueheng Li and Shu Zou and Siqi Li and Nianchen Deng and Xinyu Cai "
        "and Hongbin Zhou and Pinlong Cai and Daocheng Fu and Yu Yang and Hairong Zhang and Botian Shi and "
        "Xuemeng Yang",
        2026,
        "2606.13368",
    )

    def published(self, run: Run) -> Published:
        kind = self.benchmark.kind
        rows = [
            {name: value for name, value in zip(_COLUMNS, row, strict=True) if value is not None}
            for row in _PUBLISHED[kind]
        ]
        return Published("IterCAD (arXiv:2606.13368)", rows, [_SECOND_HAND, _OUR_TOOLS])

    @property
    def published_size(self) -> int:
        return _SIZES[self.benchmark.kind]

    def departures(self, run: Run) -> list[str]:
        """How a run that recorded no options departs from the published protocol. Empty for any other run."""
        if "pass_k" in run.protocol.get("options", {}):
            return []
        details = [record.grade.details for record in scored(run.records)]
        found = {
            "it is not the best of 2 attempts": any(
                len(each["attempts"]) != 2 for each in details if "attempts" in each
            ),
            "its AUC-TR has other thresholds": any(each["grid"] != IterCad("draw").grid for each in details),
        }
        return [text for text, holds in found.items() if holds]

    def method(self, run: Run) -> str:
        return f"the AUC-TR of the {'drawn' if self.benchmark.kind == 'draw' else 'edited'} parts"

    def grading(self) -> str:
        return (
            "AUC-TR is the area under the curve of recall against Chamfer tolerance, for the best of "
            f"{self.benchmark.pass_k} attempts with up to {self.benchmark.max_turns} turns each."
        )

    def explanation(self) -> str:
        return EXPLANATION

    def extracted(self, record: Record) -> str | None:
        """The program that was scored."""
        attempt = Transcript.from_json(record.response).attempts[record.grade.details["best_attempt"]]
        turn = scored_turn([each.facts for each in attempt.turns])
        return turn.get("code") if turn else None

    def view(self, record: Record, run: Run) -> View:
        return episode_view(record, run.path)

    def charts(self, records: Sequence[Record]) -> list[Chart]:
        return [*curves(records), *super().charts(records)]


def curves(records: Sequence[Record]) -> list[Chart]:
    if not (details := [record.grade.details for record in scored(records)]):
        return []
    distances, grid = distances_of(records), details[0]["grid"]
    low, high = math.log10(grid["min_cd"]), math.log10(grid["max_cd"])
    thresholds = [10 ** (low + (high - low) * step / (_CURVE_POINTS - 1)) for step in range(_CURVE_POINTS)]
    failed = [0.0] * (len(details) - len(distances))
    recall = {CD_SCALE * most: [float(each <= most) for each in distances] + failed for most in thresholds}
    by_turn = [each["by_turn"] or [0.0] for each in details]
    gain = {float(count): [own[:count][-1] for own in by_turn] for count in range(1, max(map(len, by_turn)) + 1)}
    within = "Share of samples within it, higher is better"
    return [
        Curve("Recall by tolerance", "Chamfer distance x 1000", within, recall, log_x=True),
        Curve("Gain by turn", "Turns allowed", "auc_tr, higher is better", gain),
    ]
