"""WildVision-Bench in a report, and the published leaderboard, from its label counts and by its conventions."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from judges.outcomes import Reason, Unscored
from judges.parsing.thinking import without_thinking
from judges.trace import TOO_LONG
from lmms_tasks.core.metrics import Figures, scored
from lmms_tasks.core.parts import CUT_OFF, Display
from lmms_tasks.core.protocol import without_folders
from lmms_tasks.core.published import unlike
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.core.views import Citation, Image, Panel, Published, Text, View

from .data import BY_POSITION
from .utils import (
    FAILED_ANSWER,
    LABELS,
    PUBLISHED_BASELINE,
    STRONG_WEIGHT,
    WildVision,
    grade_of,
    ungraded,
)

QUESTIONS = 500
PAPER_COLUMNS = {
    "Score": "wv_score",
    "Win rate": "win_rate",
    "Reward": "reward",
    **{label.replace("_", " ").capitalize(): label for label in reversed(LABELS)},
    "Avg tokens": "avg_tokens",
}
_VERDICTS = {
    2: f"The tested model is much better: {STRONG_WEIGHT} wins.",
    1: "The tested model is better: one win.",
    0: "A tie: half a win.",
    -1: "The baseline is better: one loss.",
    -2: f"The baseline is much better: {STRONG_WEIGHT} losses.",
}
_A = ("the baseline", "the tested model")
"""Who is the judge's assistant A, in the first game and in the second."""
_OUR_INTERVALS = (
    "Their intervals are not the published ones: we computed them from the published verdicts, as we do our own."
)


class WildVisionDisplay(Display):
    paper_columns = PAPER_COLUMNS
    decimals = 2
    undirected = ("avg_tokens", "tie", "baseline_errors")
    citation = Citation(
        "lu2024wildvision",
        "WildVision: Evaluating Vision-Language Models in the Wild with Human Preferences",
        "Yujie Lu and Dongfu Jiang and Wenhu Chen and William Yang Wang and Yejin Choi and Bill Yuchen Lin",
        2024,
        "2406.11069",
    )

    @property
    def has_published_verdicts(self) -> bool:
        return bool(self.benchmark.release == "0617")

    def leaderboard_row(self, run: Run, figures: Figures) -> Figures:
        if not run.records:
            return figures
        first = run.records[0].sample
        if run.official and not first.id.startswith(BY_POSITION):
            figures = as_published(figures, run.records)
        names = {name.replace("/", "_") for name in (run.model, first.facts["baseline"])}
        return table_row(figures, is_baseline=len(names) == 1 and _same_answers(run))

    @property
    def published_size(self) -> int:
        return QUESTIONS

    def departures(self, run: Run) -> list[str]:
        facts = ("the release", self.benchmark.release, "0617"), ("the baseline", _baseline(run), PUBLISHED_BASELINE)
        return [unlike(what, ours, theirs) for what, ours, theirs in facts if ours != theirs]

    def published(self, run: Run) -> Published | None:
        return Published(_facts()["source"], _rows(), [_OUR_INTERVALS]) if self.benchmark.release == "0617" else None

    def method(self, run: Run) -> str:
        return (
            f"the Score of release {self.benchmark.release}, the percentage of battles won against {_baseline(run)}, "
            f"where a tie is half a win and a strong verdict counts {STRONG_WEIGHT} times"
        )

    def explanation(self) -> str:
        return (
            "The judge compares each answer with the baseline's. The Score is the share of battles won: a tie is half "
            f"a win, and a strong verdict counts as {STRONG_WEIGHT} battles. 50 is as good as the baseline."
        )

    def blind_view(self, record: Record) -> View:
        sample = record.sample
        picture: list[Panel] = [Image("Image", sample.picture)] if sample.picture else []
        ending = CUT_OFF if record.cut_off else ""
        answer = Text(f"Answer{ending}", _with_note(without_thinking(record.response)))
        return [[*picture, Text("Prompt", sample.prompt)], [Text("Baseline", _with_note(sample.target)), answer]]

    def choices(self, run: Run) -> dict[str, str]:
        meanings = (
            "The answer is much worse than the baseline.",
            "The answer is somewhat worse than the baseline.",
            "Neither is more right, helpful or to the point. Length alone is no merit.",
            "The answer is somewhat better than the baseline.",
            "The answer is much better than the baseline.",
        )
        return dict(zip(LABELS, meanings, strict=True))

    def grade_for(self, label: str, record: Record, run: Run) -> Grade:
        games = 2 if self.benchmark.swap else 1
        return grade_of([LABELS.index(label) - 2] * games, record.grade.details.get("tokens"))

    def view(self, record: Record, run: Run) -> View:
        sample = record.sample
        picture: list[Panel] = [Image("Image", sample.picture)] if sample.picture else []
        games = [each for each in record.judgements if each.failure != TOO_LONG]
        a, b = ("A, then B", "B, then A") if len(games) > 1 else ("A", "B")
        baseline = Text(f"Baseline, the judge's {a}: {sample.facts['baseline']}", _with_note(sample.target))
        ending = CUT_OFF if record.cut_off else ""
        answer = Text(f"Tested model, the judge's {b}{ending}", _with_note(record.response))
        reasons: View = [
            [Text(f"Judge ({game.model}): A is {who}", game.text)]
            for game, who in zip(games, _A, strict=False)
            if game.text
        ]
        return [[*picture, Text("Request", sample.prompt), baseline], [answer], *_verdict(record), *reasons]


def _baseline(run: Run) -> str:
    if run.records:
        return str(run.records[0].sample.facts["baseline"])
    return str(without_folders(run.protocol.get("options", {}).get("baseline")) or PUBLISHED_BASELINE)


def _with_note(answer: str) -> str:
    if answer.strip() != FAILED_ANSWER:
        return answer
    return f"`{FAILED_ANSWER}`\n\n*The call for this answer failed. The judge saw this mark in its place.*"


def _verdict(record: Record) -> View:
    if not (margins := record.grade.details.get("margins")):
        return []
    lines = [
        f"**{_VERDICTS[margins[0]]}**",
        *(f"With the tested model as A: {_VERDICTS[each]}" for each in margins[1:]),
    ]
    return [[Text("Verdict", "\n".join(lines))]]


def as_published(figures: Figures, records: Sequence[Record]) -> Figures:
    """The figures as the official table gives them.

    It drops a row without a verdict from the Score, but makes it a tie in the other columns.
    """
    invalid = sum(record.grade.failure.reason is Reason.UNREADABLE for record in records if record.grade.failure)
    valid = len(scored(records))
    share = valid / max(1, valid + invalid)
    return figures | {
        "win_rate": figures["win_rate"] * share,
        "reward": figures["reward"] * share,
        "tie": figures["tie"] + invalid,
    }


def table_row(figures: Figures, *, is_baseline: bool) -> Figures:
    """A model's row of the leaderboard. The baseline scores 50 by definition, whatever it did against itself."""
    return figures | {name: 50.0 for name in figures if is_baseline and name.startswith("wv_score")}


def failed_baseline_questions() -> list[str]:
    return list(_facts()["failed_baseline_questions"])


@cache
def _facts() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("published.json").read_bytes()))


@cache
def _rows() -> list[dict[str, str | float]]:
    rows: list[dict[str, str | float]] = []
    for model, (*counts, tokens) in _facts()["models"].items():
        grades = [grade_of([margin], tokens) for margin in (2, 1, 0, -1, -2)]
        grades.append(ungraded(Unscored(Reason.UNREADABLE), tokens))
        kinds = [Record(Sample("", ""), "", grade) for grade in grades]
        records = [record for record, count in zip(kinds, counts, strict=True) for _ in range(count)]
        figures = as_published(WildVision("0617").table_figures(records), records)
        rows.append({"model": model, **table_row(figures, is_baseline=model == PUBLISHED_BASELINE)})
    return rows


def _same_answers(run: Run) -> bool:
    """Whether every answer equals the baseline's. The name cannot tell: an earlier checkpoint may share it."""
    return all(record.response == record.sample.target for record in run.records)
