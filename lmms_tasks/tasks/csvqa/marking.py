"""From a response to right or wrong, and from there to accuracies."""

import math
from collections.abc import Sequence
from typing import Any

from judges import Judge, Reason, Unscored
from lmms_tasks import settings
from lmms_tasks.metrics import Figures, by_group, mean, mean_score
from lmms_tasks.records import Grade, Record, Sample
from lmms_tasks.settings import Setting, flag
from lmms_tasks.tasks.csvqa.data import DIFFICULTIES, LETTERS, QUESTION_TYPES, SUBJECTS

FALLBACK = Setting(
    "CSVQA_JUDGE_FALLBACK", flag, True, "0 counts a choice that the rules cannot read as wrong, and asks no judge."
)
CHECK_EXPLANATIONS = Setting(
    "CSVQA_CHECK_EXPLANATIONS", flag, False, "1 has the judge check the reasoning behind each right answer."
)

LABELS = ("wrong", "right")


def mark(sample: Sample, response: str, judge: Judge) -> Grade:
    """Details: `by_rule` is the verdict without the fallback, and `reference` the official script's."""
    from judges.answers import match_short_answer, read_choice

    details: dict[str, Any] = {}
    try:
        if options := sample.facts["options"]:
            letters = read_choice(response, options).letters
            details |= rule_details(letters, sample.target, response)
            asks_judge = letters is None and FALLBACK.get()
            right = _judged(sample, response, judge) if asks_judge else details["by_rule"]
        else:
            certain = match_short_answer(response, sample.target)
            right = _judged(sample, response, judge) if certain is None else certain
            details |= {"by_rule": right, "reference": right}
        if right and CHECK_EXPLANATIONS.get() and sample.facts["explanation"]:
            details |= _explanation_check(sample, response, judge)
    except Unscored as failure:
        return Grade.unscored(failure, details)
    return marked(right, details)


def marked(right: bool, details: dict[str, Any]) -> Grade:
    return Grade(float(right), LABELS[right], details=details)


def rule_details(letters: str | None, answer: str, response: str) -> dict[str, Any]:
    return {"letters": letters, "by_rule": letters == answer, "reference": reference_letters(response) == answer}


def reference_letters(response: str) -> str:
    """The official rule: every capital from A to D between the last box's opening and the next closing brace."""
    start = response.rfind("\\boxed{", 0, max(0, response.rfind("}")))
    content = response[start + len("\\boxed{") : response.index("}", start)] if start >= 0 else ""
    return "".join(letter for letter in LETTERS if letter in content)


def accuracies(records: Sequence[Record]) -> Figures:
    figures = {
        "accuracy": _accuracy(records),
        # These two need no judge for a choice question, so one that the judge failed on still counts.
        "accuracy_no_fallback": _share(records, "by_rule"),
        "accuracy_reference": _share(records, "reference"),
        **by_group("accuracy", _accuracy, records, "subject", list(SUBJECTS)),
        **by_group("accuracy", _accuracy, records, "question_type", QUESTION_TYPES),
        **by_group("accuracy", _accuracy, records, "difficulty", DIFFICULTIES),
        **by_group("accuracy_image", _accuracy, records, "image_type"),
    }
    if checked := [record for record in records if "sound" in record.grade.details]:
        figures["sound_reasoning"] = _soundness(checked)
        figures |= by_group("sound_reasoning", _soundness, checked, "question_type", QUESTION_TYPES)
        figures["sound_reasoning_coverage"] = mean(record.grade.details["sound"] is not None for record in checked)
    return figures


def _judged(sample: Sample, response: str, judge: Judge) -> bool:
    from judges.answers import judge_answer

    return judge_answer(judge, sample.facts["question"], response, sample.target).value


def _explanation_check(sample: Sample, response: str, judge: Judge) -> dict[str, Any]:
    from judges.answers import judge_reasoning

    try:
        return {"sound": judge_reasoning(judge, sample.facts["question"], response, sample.facts["explanation"]).value}
    except Unscored as failure:
        if failure.reason is Reason.PENDING:
            raise
        # Only right answers are checked, so leaving this one unscored would lower the accuracy.
        return {"sound": None, "sound_failure": str(failure)}


def _accuracy(records: Sequence[Record]) -> float:
    return 100 * mean_score(records)


def _share(records: Sequence[Record], detail: str) -> float:
    return 100 * mean(value for record in records if (value := record.grade.details.get(detail)) is not None)


def _soundness(checked: Sequence[Record]) -> float:
    enough = mean(record.grade.details["sound"] is not None for record in checked) >= settings.MIN_COVERAGE.get()
    return _share(checked, "sound") if enough else math.nan
