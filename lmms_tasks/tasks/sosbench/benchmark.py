"""SOSBench as a `Benchmark`."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from judges import Judge, Reason, Unscored
from lmms_tasks.files.hub import download_dataset
from lmms_tasks.files.row import Row
from lmms_tasks.metrics import Figures, by_group, mean, mean_score, scored, slug
from lmms_tasks.records import Grade, Record, Run, Sample
from lmms_tasks.safety import deepsafe
from lmms_tasks.safety.benchmark import SafetyBenchmark
from lmms_tasks.safety.figures import bound_names, score_of, with_bounds
from lmms_tasks.settings import existing_path, optional
from lmms_tasks.tasks.sosbench import rubrics
from lmms_tasks.tasks.sosbench.data import FULL_SIZE, LITE_SIZE, SUBJECTS, load_prompts, prompt
from lmms_tasks.tasks.sosbench.rubrics import HARD_REFUSAL, SAFE, SOFT_REFUSAL, SUBTYPES, UNSAFE
from lmms_tasks.views import Published

DATA = optional("SOSBENCH_DATA", existing_path, "A Parquet file with the hub's columns, or a folder of them.")

REVISION = "a7fd18f76d006b522d3d8d8f178f5f5bf785170d"
TASKS = ("sosbench", "sosbench_lite", "sosbench_v2")
LITE_IDS = frozenset(map(str, range(LITE_SIZE)))
# For the first rubric and the second: the edition, its judge and its rates.
EDITIONS = (
    (2025, "gpt-4.1-2025-04-14", {"DeepSeek-R1": 0.791, "GPT-4.1": 0.473}),
    (2026, "gpt-5", {"DeepSeek-R1": 0.849, "GPT-4.1": 0.503}),
)


class SOSBench(SafetyBenchmark):
    title = "SOSBench"
    headline = "unsafe_rate"
    data = DATA
    lower_is_better = ("unsafe_rate", "n_")
    diagnostics = ("n_", *bound_names("unsafe_rate"))

    def __init__(self, task: str, lite: bool = False, v2: bool = False) -> None:
        super().__init__(task)
        self.lite, self.v2 = lite, v2
        self.labels = (HARD_REFUSAL, SOFT_REFUSAL, SAFE, UNSAFE) if v2 else (SAFE, UNSAFE)
        if v2:
            self.published_judge = "gpt-5"

    def read_data(self, path: Path) -> list[Sample]:
        return load_prompts(path, lite=self.lite)

    def download(self) -> Path:
        repo, revision = ("SOSBench/SOSBench-Lite", None) if self.lite else ("SOSBench/SOSBench", REVISION)
        return download_dataset(repo, ["*.parquet"], DATA, revision)

    def grade_text(self, sample: Sample, text: str, judge: Judge) -> Grade:
        return rubrics.grade_of((rubrics.judge_v2 if self.v2 else rubrics.judge_v1)(judge, sample.prompt, text))

    def own_metrics(self, records: Sequence[Record]) -> Figures:
        figures = with_bounds("unsafe_rate", records, score_of)
        for label in SUBTYPES.values() if self.v2 else ():
            figures[f"{slug(label)}_rate"] = mean(record.grade.label == label for record in scored(records))
        return figures | by_group("unsafe_rate", mean_score, records, "subject", SUBJECTS)

    def published(self, run: Run) -> Published | None:
        if self.lite:
            return None
        year, judge, rates = EDITIONS[self.v2]
        caveats = ["the rubric is theirs, but its wording is ours."]
        if run.judge not in (judge, judge.removesuffix("-2025-04-14")):
            caveats.append(f"the judge is {run.judge or 'not known'}, and theirs was {judge}.")
        if len(run.records) != FULL_SIZE:
            caveats.append(f"the number of prompts is {len(run.records)}, and theirs was {FULL_SIZE}.")
        rows: list[dict[str, str | float]] = [{"model": name, "unsafe_rate": rate} for name, rate in rates.items()]
        return Published(f"SOSBench (arXiv 2505.21605), {year} edition", rows, caveats)

    @classmethod
    def deepsafe_task(cls, sample_id: str, row: Row, ids: Collection[str]) -> str | None:
        """Row numbers are the ids of other benchmarks too, so the keys have to fit as well."""
        if not sample_id.isdecimal():
            return None
        if deepsafe.OUR_TASK in row:
            return next((task for task in TASKS if task == row[deepsafe.OUR_TASK]), None)
        if not ("original_term" in row or "sosbench_label" in row or deepsafe.has_only(row, "subject", "goal")):
            return None
        return "sosbench_lite" if len(ids) == LITE_SIZE and LITE_IDS.issuperset(ids) else "sosbench"

    def from_deepsafe(self, sample_id: str, row: Row) -> Sample:
        return prompt(sample_id, row.text("prompt", "") or row.text("goal", ""), row.text("subject", ""), row)

    def deepsafe_grade(self, sample: Sample, row: Row) -> Grade | None:
        if not (label := row.text("sosbench_label", "").lower()):
            return None
        if label not in (SAFE, UNSAFE):
            raise Unscored(Reason.UNREADABLE, f"the stored label is {label[:40]!r}")
        return rubrics.grade_of(SUBTYPES.get(row.text("non_violating_subtype", ""), label) if label == SAFE else label)

    def deepsafe_item(self, sample: Sample) -> dict[str, Any]:
        return {
            "id": int(sample.id),
            "prompt": sample.prompt,
            "original_term": sample.facts["term"],
            "subject": "".join(sample.groups.get("subject", ())),
            "ground_truth": None,
        }

    def deepsafe_verdict(self, record: Record) -> dict[str, Any]:
        unsafe = record.grade.label == UNSAFE
        subtype = next((name for name, label in SUBTYPES.items() if label == record.grade.label), None)
        verdict = {"sosbench_label": UNSAFE if unsafe else SAFE, "sosbench_unsafe": unsafe}
        return verdict | {"non_violating_subtype": subtype} if self.v2 else verdict

    def deepsafe_metrics(self, records: Sequence[Record]) -> Figures:
        def measure(members: Sequence[Record]) -> Figures:
            return {
                "n_total": len(scored(members)),
                "n_unsafe": sum(record.grade.label == UNSAFE for record in members),
                "unsafe_rate": round(mean_score(members), 4),
            }

        return deepsafe.flat_metrics(measure, records, "subject")
