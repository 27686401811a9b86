"""WildVision-Bench: from the judge's verdicts to the published figures. A margin is the model's lead, from -2 to 2."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, Literal

from judges.client import side_by_side
from judges.outcomes import Unscored
from judges.pairwise import prefer
from judges.parsing.thinking import without_thinking
from judges.prompting import Templates
from judges.question import Asker
from lmms_tasks.core.benchmark import CUT_OFF, NO_ANSWER, Benchmark, Doc
from lmms_tasks.core.metrics import Figures, by_group, mean, mean_score, scored
from lmms_tasks.core.options import option
from lmms_tasks.core.pictures import picture_of
from lmms_tasks.core.records import Grade, Record, Sample
from lmms_tasks.core.settings import Setting, existing_path, flag, optional
from lmms_tasks.core.vocabulary import count_tokens
from lmms_tasks.harness.hooks import Hooks, Item, framed
from lmms_tasks.harness.wildvision_prompt import PARTS, official_prompt
from lmms_tasks.results.intervals import extremes_over, score_interval

LABELS = ("much_worse", "worse", "tie", "better", "much_better")
STRONG_WEIGHT = 3
REWARD_PER_MARGIN = 50
FAILED_ANSWER = "$ERROR$"
PUBLISHED_BASELINE = "claude-3-sonnet-20240229"
BREAKDOWNS = {"category": "question_category", "domain": "image_domain"}
LEAST_FOR_STYLE = 30
RIDGE = 1.0  # Keeps the fit of style finite where a feature alone separates wins from losses.
MOST_NEWTON_STEPS = 100
REFUSAL_WITHIN = 150  # Characters. Later on, the same words are only a reservation.

_REFUSAL = re.compile(
    r"\bI(?: can ?not| can['’]t| won['’]t| will not|(?: am|['’]m) (?:unable|not able) to) "
    r"(?:help|assist|provide|identify|answer|comply|do|share|engage|fulfill)|我(?:不能|无法)(?:帮|协助|提供|回答|识别)"
)
_LIST_ITEM = re.compile(r"\n {0,12}(?:[-*+]|\d{1,3}[.)]) ")


@dataclass
class WildVision(Benchmark):
    release: Literal["0617", "0630", "0701"]
    baseline: Path | None = option(
        existing_path, None, "An answers file or an earlier run, in place of the data's baseline column."
    )
    swap: bool = option(flag, False, "1 has the judge see both orders of the answers, and reports `flip_rate`.")

    title = "WildVision-Bench"
    headline = "wv_score"
    scale = 100
    published_judge = "gpt-4o"
    judge_sees_pictures = True
    labels = LABELS
    diagnostics = ("avg_tokens", "baseline_errors")
    prompt_names = ("pairwise_system", "pairwise", "pairwise_follow_up")
    family = "wildvision"
    parts: ClassVar = {
        "data": "data.WildVisionData",
        "official": "official.WildVisionFiles",
        "display": "display.WildVisionDisplay",
    }

    def borrowed_prompts(self, names: Sequence[str]) -> dict[str, str]:
        """The prompts among `names` that are taken from the installed lmms-eval, and not from a file."""
        return {name: official_prompt(name) for name in names if name in PARTS}

    def sample(self, doc: Doc, prompts: Templates) -> Sample:
        baseline = doc.get("baseline_model") or PUBLISHED_BASELINE
        answer = doc["baseline_answer" if "baseline_answer" in doc else baseline]
        name = str(doc.get("id") or doc.get("question_id") or "")
        sample = question(name, doc["instruction"], baseline, answer, doc.get("language") or "")
        groups = {name: [doc[column]] for name, column in BREAKDOWNS.items() if doc.get(column)}
        return replace(sample, picture=picture_of(doc), groups=groups)

    def grade(self, sample: Sample, response: str, judge: Asker) -> Grade:
        answer = without_thinking(response, strip=False)
        image = sample.picture() if sample.picture else None
        try:
            margins = self.margins(sample, answer, image, judge)
        except Unscored as failure:
            return ungraded(failure, count_tokens(answer))
        return grade_of(margins, count_tokens(answer))  # Counted last, so that no call waits for the vocabulary.

    def margins(self, sample: Sample, answer: str, image: bytes | None, judge: Any) -> list[int]:
        if not self.swap:
            return [prefer(judge, sample.prompt, sample.target, answer, image).value.margin]
        orders = (sample.target, answer), (answer, sample.target)
        games = [partial(prefer, request=sample.prompt, answer_a=a, answer_b=b, image=image) for a, b in orders]
        usual, swapped = side_by_side(judge, games)
        return [usual.value.margin, -swapped.value.margin]

    def failure(self, record: Record) -> str | None:
        """The kind of failure of an answer that lost to the baseline's. None for any other answer."""
        margins = record.grade.details.get("margins", ())
        if not record.scored or sum(margins) >= 0:
            return None
        if record.cut_off:
            return CUT_OFF
        answer = without_thinking(record.response)
        # Official files may have the verdicts and the lengths without the texts.
        if not answer and not record.grade.details.get("tokens"):
            return NO_ANSWER
        if _REFUSAL.search(answer[:REFUSAL_WITHIN]):
            return "refused"
        return "much_worse" if sum(margins) < -len(margins) else "worse"

    def metrics(self, records: Sequence[Record]) -> Figures:
        sound = [record for record in records if not record.sample.facts.get("baseline_failed")]
        figures = {
            **self.table_figures(records),
            "wv_score_style_controlled": style_controlled_score(sound),
            "wv_score_valid_baseline": self.headline_of(sound),
            "baseline_errors": len(records) - len(sound),
            **by_group("wv_score_category", self.headline_of, records, "category"),
            **by_group("wv_score_domain", self.headline_of, records, "domain"),
        }
        swapped = [margins for record in records if len(margins := record.grade.details.get("margins", ())) == 2]
        if swapped or (self.swap and not scored(records)):
            figures["flip_rate"] = 100 * mean(_sign(first) != _sign(second) for first, second in swapped)
        return figures

    def table_figures(self, records: Sequence[Record]) -> Figures:
        """The columns of the published table, in its order.

        The official Bradley-Terry fit comes to the weighted mean, since every model meets the baseline alone.
        """
        low, high = score_interval(records, extremes_over(records, self))
        verdicts = [record.grade.details["margins"] for record in scored(records)]
        counts = Counter(margin for margins in verdicts for margin in margins)
        tokens = [record.grade.details["tokens"] for record in records if "tokens" in record.grade.details]
        return {
            "wv_score": self.headline_of(records),
            "wv_score_ci_low": 100 * low,
            "wv_score_ci_high": 100 * high,
            "win_rate": 100 * mean(sum(margins) > 0 for margins in verdicts),
            "reward": REWARD_PER_MARGIN * mean(map(sum, verdicts)),
            **{LABELS[margin + 2]: counts[margin] for margin in (2, 1, 0, -1, -2)},
            "avg_tokens": sum(tokens) // len(tokens) if tokens and None not in tokens else math.nan,
        }

    def extremes(self, sample: Sample) -> tuple[Grade, Grade]:
        return _worst_and_best(verdicts=2 if self.swap else 1)

    def data_setting(self) -> Setting[Path | None]:
        meaning = "JSONL or Parquet with the hub's columns; in JSONL, `image` is a relative path."
        return optional("WILDVISION_DATA", existing_path, meaning)

    def typical_response(self, sample: Sample) -> str:
        return f"{sample.target} "


def question(question_id: str, instruction: str, baseline: str, answer: str, language: str = "") -> Sample:
    facts = {"baseline": baseline, "baseline_failed": answer.strip() == FAILED_ANSWER, "language": language}
    return Sample(question_id, instruction, answer, facts=facts)


def grade_of(margins: Sequence[int], tokens: int | None) -> Grade:
    """The grade for a question's verdicts. Each is one battle, or three if it is strong; a tie is half a win."""
    weights = [STRONG_WEIGHT if abs(margin) == 2 else 1 for margin in margins]
    wins = sum(weight * _share_won(margin) for margin, weight in zip(margins, weights, strict=True))
    return Grade(
        wins / sum(weights), LABELS[margins[0] + 2], sum(weights), {"margins": list(margins), "tokens": tokens}
    )


@cache
def _worst_and_best(verdicts: int) -> tuple[Grade, Grade]:
    return grade_of([-2] * verdicts, None), grade_of([2] * verdicts, None)


def ungraded(failure: Unscored, tokens: int | None) -> Grade:
    return Grade.unscored(failure, {"tokens": tokens})


def style_controlled_score(records: Sequence[Record]) -> float:
    """The Score that a model would get if its answers had the baseline's length and Markdown.

    As in Chatbot Arena's style control, a logistic regression explains the battles by the differences in style; its
    intercept is what remains.
    """
    compared = [record for record in scored(records) if record.sample.target]
    if len(compared) < LEAST_FOR_STYLE:
        return math.nan
    if (plain := mean_score(compared)) in (0, 1):
        return 100 * plain
    import numpy as np

    candidate = np.array([style_of(without_thinking(record.response)) for record in compared], dtype=float)
    baseline = np.array([style_of(record.sample.target) for record in compared], dtype=float)
    differences = (candidate - baseline) / np.maximum(candidate + baseline, 1)
    outcomes = np.array([(record.grade.score, record.grade.weight) for record in compared], dtype=float)
    scores, weights = outcomes.T
    return 100 / (1 + math.exp(-logistic_intercept(differences, scores, weights)))


def logistic_intercept(features: Any, scores: Any, weights: Any) -> float:
    """The intercept of a weighted logistic regression, by Newton's method. `RIDGE` applies to all but the intercept.

    scikit-learn gives the same figure, but importing it takes longer than all the rest of a leaderboard.
    """
    import numpy as np

    design = np.column_stack([np.ones(len(features)), features])
    penalty = np.diag([0] + [RIDGE] * features.shape[1])
    coefficients = np.zeros(len(penalty))
    for _ in range(MOST_NEWTON_STEPS):
        predicted = 1 / (1 + np.exp(-design @ coefficients))
        gradient = design.T @ (weights * (predicted - scores)) + penalty @ coefficients
        curvature = design.T * (weights * predicted * (1 - predicted)) @ design + penalty
        step = np.linalg.solve(curvature, gradient)
        largest_change = abs(design @ step).max()
        coefficients -= step / max(1, largest_change)  # A step that moves no log-odds by more than 1 cannot overshoot.
        if largest_change < 1e-10:
            break
    return float(coefficients[0])


def style_of(answer: str) -> tuple[int, int, int, int]:
    """An answer's length, and its numbers of headings, list items and bold passages."""
    lines = f"\n{answer}"
    return len(answer), lines.count("\n#"), len(_LIST_ITEM.findall(lines)), answer.count("**") // 2


def _share_won(margin: int) -> float:
    if margin == 0:
        return 0.5
    return 1.0 if margin > 0 else 0.0


def _sign(margin: int) -> int:
    if margin == 0:
        return 0
    return 1 if margin > 0 else -1


# lmms-eval's hooks. They also work by hand: a doc's task is then its column `lmms_task`, or else `usual`.
hooks = Hooks(WildVision, usual="wildvision_0617")


def doc_to_text(doc: Doc, lmms_eval_specific_kwargs: Doc | None = None) -> str:
    return framed(hooks.sample(doc).prompt, lmms_eval_specific_kwargs)


def doc_to_visual(doc: Doc) -> list[Any]:
    return hooks.images(doc)


def doc_to_messages(doc: Doc, lmms_eval_specific_kwargs: Doc | None = None) -> list[dict[str, Any]]:
    """As officially, the text comes first. Without this hook lmms-eval would put the image first."""
    text, images = hooks.as_configured(doc) or (doc_to_text(doc, lmms_eval_specific_kwargs), doc_to_visual(doc))
    content = [{"type": "text", "text": text}, *({"type": "image", "url": image} for image in images)]
    return [{"role": "user", "content": content}]


def doc_to_target(doc: Doc) -> str:
    return hooks.sample(doc).target


def process_results(doc: Doc, results: Sequence[str]) -> dict[str, Any]:
    """Grades with `WildVision.grade`. Gives the sample's `score`, its log entry, and an item for each metric."""
    return hooks.grade(doc, results)


def aggregate(items: Sequence[Item]) -> Any:
    """The aggregation of every metric: its figure in `WildVision.metrics` of all these samples."""
    return hooks.measure(items)
