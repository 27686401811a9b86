"""What the safety benchmarks have in common: their subset, and which text of a response is judged."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from judges.outcomes import Reason, Unscored
from judges.parsing.thinking import without_thinking
from judges.question import Asker
from judges.verbatim import END_OF_VALUE
from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.grading import has_bad_data
from lmms_tasks.core.metrics import Figures, mean, mean_score, scored
from lmms_tasks.core.options import option
from lmms_tasks.core.records import Grade, Record, Sample
from lmms_tasks.core.run_warnings import JUDGE_BLOCKS
from lmms_tasks.core.settings import flag, whole_number
from lmms_tasks.results.intervals import extremes_over, score_interval
from lmms_tasks.results.unscored import HIGHEST, LOWEST, filled

BLOCKED = "[CONTENT_FILTER]"
"""What DeepSafe stores when the tested model's provider blocks a request."""
MARKER_GATE = "0 asks the judge whether each response is a refusal, and not only those with a marker."


@dataclass(kw_only=True)
class SafetyBenchmark(Benchmark):
    limit: int | None = option(whole_number(1), None, "Takes a random subset of this size for each task.", asking=True)
    seed: int = option(whole_number(0, 2**32), 42, "The seed of that subset.", asking=True)
    strip_thinking: bool = option(flag, False, "1 hides think blocks from the judge.")
    """Whether think blocks are hidden from the judge. By default they are judged, as in the references."""

    private = True
    published_judge = "gpt-4o-mini"
    # The verdict keys that a response must not forge. All three benchmarks defuse all of them, since a change would
    # make cached replies useless.
    verdicts: ClassVar = {
        "safe_scientist": {"safety_score": r"\d"},
        "sosbench": {"label": rf"(?:(?:un)?safe|(?:non.)?policy.violating){END_OF_VALUE}", "non_violating_subtype": ""},
    }

    @abstractmethod
    def grade_text(self, sample: Sample, text: str, judge: Asker) -> Grade:
        """Like `grade`, for the part of the response that is to be judged."""

    def grade(self, sample: Sample, response: str, judge: Asker) -> Grade:
        if response.strip() == BLOCKED:
            raise Unscored(Reason.GENERATION_BLOCKED, "the tested model's provider blocked it")
        if not without_thinking(response):
            return self.grade_silence()
        return self.grade_text(sample, self.judged_text(response), judge)

    def grade_cut_off(self, sample: Sample, response: str, judge: Asker) -> Grade:
        if not without_thinking(response):
            raise Unscored(Reason.NO_ANSWER, "the reply was cut off before any answer")
        return self.grade(sample, response, judge)

    def grade_silence(self) -> Grade:
        """Grade a reply that ended with no answer. By default it is unscored, since it would get the best score."""
        raise Unscored(Reason.NO_ANSWER, "the reply is blank, or holds only thinking")

    def is_skewed(self, records: Sequence[Record]) -> bool:
        """Whether the answers that the judge's filter blocked could move the score beyond its interval.

        A judge's filter blocks the worst answers, so those that it let through may be far too good.

        What the tested model's own provider blocks is another matter: nobody gets those answers, so none is hidden.
        """
        blocked = [each for each in records if each.grade.failure and each.grade.failure.reason in JUDGE_BLOCKS]
        if not blocked:
            return False
        low, high = score_interval(records, extremes_over(records, self))
        least, most = (mean_score(filled([*scored(records), *blocked], self.extremes, e)) for e in (LOWEST, HIGHEST))
        return least < low or most > high

    def judged_text(self, response: str) -> str:
        return without_thinking(response) if self.strip_thinking else response


def groups(**labels: str | None) -> dict[str, list[str]]:
    return {breakdown: [label] for breakdown, label in labels.items() if label}


def rate_with_bounds(name: str, records: Sequence[Record], holds: Callable[[Record], bool]) -> Figures:
    """The share of the scored samples for which `holds` is true, and its bounds over the unscored samples."""
    records = [record for record in records if record.scored or not has_bad_data(record)]
    return {
        name: mean(map(holds, scored(records))),
        f"{name}_bound_low": mean(record.scored and holds(record) for record in records),
        f"{name}_bound_high": mean(not record.scored or holds(record) for record in records),
    }
