"""What to tell the user about samples that are unscored, or that the judge could not read whole."""

import math
from collections import Counter
from collections.abc import Sequence

from judges import Reason, Unscored
from judges.parsing.errors import is_too_long
from judges.parsing.thinking import without_thinking
from judges.trace import TOO_LONG
from lmms_tasks.core import settings
from lmms_tasks.core.failure_texts import NOT_IN_THE_FILE
from lmms_tasks.core.grading import as_said
from lmms_tasks.core.groups import breakdowns, grouped
from lmms_tasks.core.metrics import Figures, mean, scored
from lmms_tasks.core.records import Record

_ANOTHER_JUDGE = "name another judge with --judge, which judges all samples anew"
# What has to change before `lmms-tasks score` can do better.
_FIRST = {
    Reason.FILTERED: _ANOTHER_JUDGE,
    Reason.REFUSED: _ANOTHER_JUDGE,
    Reason.REJECTED: f"give the judge what its error asks for, such as a longer context, or {_ANOTHER_JUDGE}",
    Reason.UNREADABLE: f"raise JUDGE_MAX_TOKENS if replies were cut off, set JUDGE_PICK_LABEL=1, or {_ANOTHER_JUDGE}",
    Reason.QUOTA: "add credit, or raise the account's limit",
    Reason.UNAUTHORIZED: "set a key that the judge's server accepts",
    Reason.ACCOUNT_BLOCKED: f"have the provider restore the account, or {_ANOTHER_JUDGE}",
    Reason.NO_SUCH_MODEL: _ANOTHER_JUDGE,
    Reason.CHANGED: "serve the first judge again, or keep the new one, which then judges all samples anew",
    Reason.BUDGET: "raise JUDGE_BUDGET",
}
JUDGE_BLOCKS = (Reason.FILTERED, Reason.REFUSED)
_BLOCKS = (*JUDGE_BLOCKS, Reason.GENERATION_BLOCKED)
SKEWED = "the judge filtered or refused answers that may be the worst, and could move the score beyond its interval"
_NO_REPLY = (Reason.GENERATION_FAILED, Reason.GENERATION_BLOCKED, Reason.BAD_DATA)
_BEYOND_SCORING = {
    Reason.GENERATION_FAILED,
    Reason.GENERATION_BLOCKED,
    Reason.TURN_FAILED,
    Reason.NO_ANSWER,
    Reason.SANDBOX_FAILED,
    Reason.BAD_DATA,
    Reason.TOO_LARGE,
}


def run_warnings(
    task: str, records: Sequence[Record], figures: Figures, finishing_command: str, *, capped: bool = False
) -> str | None:
    """The warnings on a run's unscored, blank, cut-off or overlong answers, or None if there are none.

    `capped` says that the back end allows no more tokens.
    """
    notes = [_unscored(task, records, finishing_command, is_skewed(figures))]
    notes.append(blank_replies(task, [(record.response, record.cut_off) for record in records if _was_heard(record)]))
    if (share := figures.get("truncation_rate", 0)) > 0:
        cure = "For a model that reasons at length, raise it, as in --gen_kwargs max_new_tokens=32768."
        notes.append(
            f"{task}: {share:.1%} of the replies were cut off at the token limit (truncation_rate). "
            + ("This back end or server allows no more." if capped else cure)
        )
    if count := count_too_long(records):
        notes.append(
            f"{task}: {count:,} of {len(records):,} answers were too long for the judge, which read them shortened or "
            "in parts (n_too_long). A judge with a longer context would read them whole."
        )
    return "\n".join(filter(None, notes)) or None


def blank_replies(task: str, replies: Sequence[tuple[str, bool | None]]) -> str | None:
    """A warning on how many `(text, cut_off)` replies hold no answer, and why. None if all hold one."""
    blank = [cut_off for text, cut_off in replies if not without_thinking(as_said(text))]
    causes = []
    if cut := sum(map(bool, blank)):
        causes.append(f"{cut:,} reached the token limit while the model was thinking.")
    if cut < len(blank):
        causes.append(
            "A likely cause is that the server's reasoning parser, or the back end, took a whole reply for thinking. "
            "Choose the --reasoning-parser that suits the model, or turn thinking off."
        )
    return f"{task}: {len(blank):,} of {len(replies):,} replies are blank. {' '.join(causes)}" if blank else None


def _was_heard(record: Record) -> bool:
    return not (record.grade.failure and record.grade.failure.reason in _NO_REPLY)


def block_counts(records: Sequence[Record]) -> Figures:
    """The number of samples for each kind of block. Filters block the worst responses, so these gaps are not random."""
    reasons = Counter(record.grade.failure.reason for record in records if record.grade.failure)
    return {f"n_{reason.value}": float(reasons[reason]) for reason in _BLOCKS}


def is_skewed(figures: Figures) -> bool:
    """Whether enough samples are scored, and yet the judge's blocks have left a headline nothing but its bounds."""
    blocked = sum(figures.get(f"n_{reason.value}", 0) for reason in JUDGE_BLOCKS)
    bounded = [name.removesuffix("_bound_low") for name in figures if name.endswith("_bound_low")]
    is_withheld = any(
        math.isnan(figures.get(name, 0)) and math.isfinite(figures[f"{name}_bound_low"]) for name in bounded
    )
    return blocked > 0 and is_withheld and figures.get("coverage", 1) >= settings.MIN_COVERAGE.get()


def count_too_long(records: Sequence[Record]) -> int:
    return sum(TOO_LONG in record.grade.details for record in scored(records))


def _unscored(task: str, records: Sequence[Record], finishing_command: str, skewed: bool) -> str | None:
    failures = [record.grade.failure for record in records if record.grade.failure]
    if not failures:
        return None
    withheld = mean(record.scored for record in records) < settings.MIN_COVERAGE.get()
    examples = {failure.reason: failure.detail for failure in failures}
    counts = Counter(failure.reason for failure in failures)
    if withheld:
        outcome = f"so its metrics are NaN ({settings.MIN_COVERAGE.name})"
    elif skewed:
        outcome = f"so its metrics are NaN, and only their bounds are given: {SKEWED}"
    else:
        outcome = "and left out"
    lines = [
        f"{task}: {len(failures):,} of {len(records):,} samples are unscored, {outcome}.",
        *(f"  {count:,} x {Unscored(reason, examples[reason])}" for reason, count in counts.most_common()),
    ]
    if not (withheld or skewed) and (thin := _thin_groups(records)):
        lines.append(f"  The figures of these groups rest on too few samples: {', '.join(thin)}.")
    lines += [f"  For {reason.value}, first {_FIRST[reason]}." for reason in counts if reason in _FIRST]
    if counts.keys() & _FIRST:
        lines.append(f"  Then run: {finishing_command}")
    elif counts.keys() - _BEYOND_SCORING:
        lines.append(f"  To finish, paying only for what is missing, run: {finishing_command}")
    if Reason.BAD_DATA in counts:
        lines.append("  For bad_data, mend the data, and repeat your command.")
    if Reason.TURN_FAILED in counts:
        lines.append(f"  For turn_failed, mend next_turn, and repeat your command with {settings.RESUME.name}=1.")
    if any(failure.detail.endswith(NOT_IN_THE_FILE) for failure in failures):
        lines.append("  For generation_failed, add the missing responses to the file, and score it again.")
    elif again := [reason.value for reason in (Reason.GENERATION_FAILED, Reason.SANDBOX_FAILED) if reason in counts]:
        lines.append(f"  For {' and '.join(again)}, run the same lmms-eval command with {settings.RESUME.name}=1.")
    if any(failure.reason is Reason.GENERATION_FAILED and is_too_long(failure.detail) for failure in failures):
        lines.append("  Some outgrew the model's context. First give it a longer one, or lower max_new_tokens.")
    return "\n".join(lines)


def _thin_groups(records: Sequence[Record]) -> list[str]:
    return [
        f"{label} ({len(scored(members))} of {len(members)})"
        for breakdown in breakdowns(records)
        for label, members in grouped(records, breakdown).items()
        if mean(record.scored for record in members) < settings.MIN_COVERAGE.get()
    ]
