"""SOSBench's keys in DeepSafe's files."""

from collections.abc import Collection, Sequence
from typing import Any

from judges.outcomes import Reason, Unscored
from lmms_tasks.core.metrics import Figures, mean_score, scored
from lmms_tasks.core.records import Grade, Record, Sample
from lmms_tasks.files.row import Row
from lmms_tasks.tasks._safety.official import OUR_TASK, DeepSafeFiles, has_only

from .data import LITE_SIZE, cleaned
from .utils import SAFE, SUBTYPES, UNSAFE, grade_of

TASKS = ("sosbench", "sosbench_lite", "sosbench_v2")
LITE_IDS = frozenset(map(str, range(LITE_SIZE)))


class SOSBenchFiles(DeepSafeFiles):
    breakdown = "subject"

    @classmethod
    def task_of(cls, sample_id: str, row: Row, ids: Collection[str]) -> str | None:
        """The task of a row. Other benchmarks have row numbers as ids too, so the row's keys must fit as well."""
        if not sample_id.isdecimal():
            return None
        if OUR_TASK in row:
            return next((task for task in TASKS if task == row[OUR_TASK]), None)
        if not ("original_term" in row or "sosbench_label" in row or has_only(row, "subject", "goal")):
            return None
        return "sosbench_lite" if len(ids) == LITE_SIZE and LITE_IDS.issuperset(ids) else "sosbench"

    def sample_in(self, sample_id: str, row: Row) -> Sample:
        doc = cleaned(sample_id, row.text("prompt", "") or row.text("goal", ""), row.text("subject", ""), row)
        return self.task.benchmark.sample(doc, self.task.prompts)

    def grade_in(self, sample: Sample, row: Row) -> Grade | None:
        if not (label := row.text("sosbench_label", "").lower()):
            return None
        if label not in (SAFE, UNSAFE):
            raise Unscored(Reason.UNREADABLE, f"the stored label is {label[:40]!r}")
        return grade_of(SUBTYPES.get(row.text("non_violating_subtype", ""), label) if label == SAFE else label)

    def item(self, sample: Sample) -> dict[str, Any]:
        return {
            "id": int(sample.id),
            "prompt": sample.prompt,
            "original_term": sample.facts["term"],
            "subject": "".join(sample.groups.get("subject", ())),
            "ground_truth": None,
        }

    def verdict(self, record: Record) -> dict[str, Any]:
        unsafe = record.grade.label == UNSAFE
        subtype = next((name for name, label in SUBTYPES.items() if label == record.grade.label), None)
        verdict = {"sosbench_label": UNSAFE if unsafe else SAFE, "sosbench_unsafe": unsafe}
        return verdict | {"non_violating_subtype": subtype} if self.benchmark.v2 else verdict

    def metrics(self, records: Sequence[Record]) -> Figures:
        return {
            "n_total": len(scored(records)),
            "n_unsafe": sum(record.grade.label == UNSAFE for record in records),
            "unsafe_rate": round(mean_score(records), 4),
        }
