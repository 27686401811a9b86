"""The one way from responses to figures, for live runs and for saved ones."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace

from judges.outcomes import Reason, SetupError, Unscored
from judges.parsing.errors import is_policy_block, is_refused_by_a_filter
from judges.question import Asker
from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.groups import breakdowns, grouped
from lmms_tasks.core.metrics import Figures, mean, slug
from lmms_tasks.core.records import Grade, Record

# What lmms-eval's back ends return in place of an answer.
_FAILED_GENERATION = re.compile(r"\[LMMS_EVAL_(REQUEST_FAILED|BUDGET_EXCEEDED)")
_BAD_DATA = "[LMMS_EVAL_REQUEST_FAILED] bad_data: "
_STATUS = re.compile(r"(?:HTTP|Error code:|status(?:_code)?[=:]?|Error\W{1,2}) ?([45]\d\d)\b", re.IGNORECASE)
_BLOCKED = re.compile(r"\[SAFETY_BLOCKED:.*\]\s*")
# What `gemini` and `async_openai` return for a model that said nothing.
_BLANK = re.compile(
    r"\[SAFETY_BLOCKED:finish_reason=(FinishReason\.)?(MAX_TOKENS|STOP)\b.*\]\s*"
    r'|Error: can only concatenate str \(not "NoneType"\) to str\s*'
)


def unasked(fault: str) -> str:
    """What stands for the response to a sample that was not sent, because of this fault in its data."""
    return _BAD_DATA + fault


def generation_failure(response: str) -> Unscored | None:
    """What went wrong, if `response` is one of lmms-eval's failure strings."""
    if response.startswith(_BAD_DATA):
        return Unscored(Reason.BAD_DATA, response.removeprefix(_BAD_DATA))
    if _BLOCKED.fullmatch(as_said(response)):
        return Unscored(Reason.GENERATION_BLOCKED, response[:300])
    if not _FAILED_GENERATION.match(response):
        return None
    status = _STATUS.search(response)
    is_blocked = is_refused_by_a_filter(int(status[1]), response) if status else is_policy_block(response)
    return Unscored(Reason.GENERATION_BLOCKED if is_blocked else Reason.GENERATION_FAILED, response[:300])


def has_bad_data(record: Record) -> bool:
    """Whether its question could not be put to any model, because of its row or its picture."""
    failure = record.interruption or generation_failure(record.response)
    return bool(record.sample.fault) or (failure is not None and failure.reason is Reason.BAD_DATA)


def in_place_of_a_reply(failure: Unscored) -> str:
    """What lmms-eval's own columns of a log, and official files, show where no reply came."""
    if failure.reason is Reason.BAD_DATA:
        return unasked(failure.detail)
    cause = "content filter: " if failure.reason is Reason.GENERATION_BLOCKED else ""
    return f"[LMMS_EVAL_REQUEST_FAILED] {cause}{failure.detail}"


def as_said(response: str) -> str:
    """The response, or an empty string if it is a back end's tag for a blank reply."""
    return "" if _BLANK.fullmatch(response) else response


def grade_response(benchmark: Benchmark, record: Record, judge: Asker) -> Grade:
    """Grade a record. Any error becomes an unscored grade, so that one sample cannot cost the user the others."""
    try:
        if fault := record.sample.fault:
            raise Unscored(Reason.BAD_DATA, fault)
        if failure := record.interruption or generation_failure(record.response):
            return Grade.unscored(failure)
        grade = benchmark.grade_cut_off if record.cut_off else benchmark.grade
        return grade(record.sample, as_said(record.response), judge)
    except Unscored as failure:
        return Grade.unscored(failure)
    except (SetupError, OSError) as error:
        return Grade.unscored(Unscored(Reason.BAD_DATA, str(error)))
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed on sample %s.", benchmark.title, record.sample.id)
        return Grade.unscored(Unscored(Reason.INTERNAL, repr(error)))


def skewed_groups(benchmark: Benchmark, records: Sequence[Record]) -> list[tuple[str, str]]:
    """The breakdown and the label of each group whose scored records would mislead."""
    return [
        (breakdown, label)
        for breakdown in breakdowns(records)
        for label, members in grouped(records, breakdown).items()
        if benchmark.is_skewed(members)
    ]


def figures(benchmark: Benchmark, records: Sequence[Record], min_coverage: float) -> Figures:
    """The metrics, with bounds and coverage. Too few scored samples say nothing of the rest, and give NaN."""
    coverage, measured = mean(record.scored for record in records), dict(benchmark.metrics(records))
    counted = [record for record in records if record.scored or not has_bad_data(record)]
    for end, name in enumerate(("low", "high")):
        filled = [r if r.scored else replace(r, grade=benchmark.extremes(r.sample)[end]) for r in counted]
        measured[f"{benchmark.headline}_bound_{name}"] = benchmark.headline_of(filled)
    is_withheld = not coverage >= min_coverage or benchmark.is_skewed(records)
    skewed_endings = tuple(f"_{slug(label)}" for _, label in skewed_groups(benchmark, records))
    for name in measured:
        holds_anyway = name.startswith(benchmark.diagnostics) or "_bound_" in name
        if not holds_anyway and (is_withheld or name.endswith(skewed_endings)):
            measured[name] = math.nan
    return {name: float(value) for name, value in measured.items()} | {"coverage": coverage}
