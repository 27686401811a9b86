"""IterCAD: from a doc to its task, from a transcript to a grade, and from grades to figures."""

import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from judges import SetupError
from judges.prompting import Templates
from judges.question import Asker
from lmms_tasks.core.benchmark import CUT_OFF, NO_ANSWER, Benchmark, Doc
from lmms_tasks.core.metrics import Figures, by_group, mean, mean_score, scored
from lmms_tasks.core.options import option
from lmms_tasks.core.pictures import picture_of
from lmms_tasks.core.records import Grade, Record, Sample
from lmms_tasks.core.settings import Setting, existing_path, flag, number, optional, whole_number
from lmms_tasks.episodes.environment import Facts
from lmms_tasks.episodes.transcript import Transcript
from lmms_tasks.harness.hooks import Hooks, Item, framed

BREAKDOWNS = ("level", "transform_type")
CD_SCALE = 1000
WINNER_ONLY = "winner_only"
"""The key that marks an attempt as read from the official files, which keep only the best attempt."""

# A right part that was built in another way lands between 4e-5 and 4e-4, from sampling noise alone.
_LABELS = {"far": math.inf, "near": 1e-2, "close": 1e-3}
LABELS = ("failed", *_LABELS)

# A turn's facts have one of these as their `status`. With a program they have `code` and `message`, and `chamfer` if
# it gave a shape. `lenient` marks a reply that the official evaluator would have read otherwise.
EMPTY = "empty"
# The rest are named as in the official files.
NO_CODE = "no_code"
DONE = "done_by_model"
ERROR = "exec_error"
NOT_DRAWN = "render_error"
RAN = "exec_success"

WORKERS = optional(
    "ITERCAD_WORKERS", whole_number(1, 1024), "Programs that each rank runs at once. Default: its share of the cores."
)
WEAK_ISOLATION = Setting(
    "ITERCAD_ALLOW_WEAK_ISOLATION", flag, False, "1 runs programs even where the system cannot isolate them fully."
)
RUN_NAME = optional("ITERCAD_RUN", str, "A new name gives fresh episodes; the same name resumes them.")


@dataclass
class IterCad(Benchmark):
    kind: Literal["draw", "edit"]
    max_turns: int = option(whole_number(1, 100), 5, "The most replies in an attempt.", asking=True)
    pass_k: int = option(whole_number(1, 100), 2, "Attempts at each sample. The best one counts.", asking=True)
    timeout: float = option(number(0.1, 86_400), 60.0, "Seconds that a program may take.", asking=True)
    memory_mb: int = option(whole_number(64), 2048, "Megabytes that a program may allocate.", asking=True)
    strict_replies: bool = option(
        flag,
        False,
        "1 reads replies exactly as the official evaluator does. It is 1 unless `LMMS_TASKS_OFFICIAL` is 0.",
        asking=True,
        official=True,
    )
    auc_min_cd: float = option(number(1e-30), 1e-5, "AUC-TR's tightest threshold, as a raw Chamfer distance.")
    auc_max_cd: float = option(number(1e-30), 1e-1, "AUC-TR's loosest threshold.")
    auc_points: int = option(whole_number(2, 10_001), 401, "The number of AUC-TR's thresholds.")

    title = "IterCAD"
    headline = "auc_tr"
    labels = LABELS
    official_extra_body: ClassVar = {"chat_template_kwargs": {"enable_thinking": False}}
    family = "itercad"
    parts: ClassVar = {
        "data": "data.IterCadData",
        "episodes": "episodes.IterCadEpisodes",
        "official": "official.IterCadFiles",
        "display": "display.IterCadDisplay",
    }
    other_settings = (WORKERS, WEAK_ISOLATION, RUN_NAME)

    def __post_init__(self) -> None:
        if self.auc_min_cd >= self.auc_max_cd:
            raise SetupError(
                f"ITERCAD_AUC_MIN_CD is {self.auc_min_cd:g}, "
                f"but must be less than ITERCAD_AUC_MAX_CD, {self.auc_max_cd:g}."
            )
        # The arguments of `cad_sandbox.auc_tr`.
        self.grid: dict[str, Any] = {
            "min_cd": self.auc_min_cd,
            "max_cd": self.auc_max_cd,
            "num_points": self.auc_points,
        }

    def sample(self, doc: Doc, prompts: Templates) -> Sample:
        if self.kind == "draw":
            facts = {"qid": doc["qid"], "drawing": doc["image"], "mesh": doc["mesh"]}
            return Sample(doc["id"], prompts.render("itercad_draw"), picture=picture_of(doc), facts=facts)
        facts = {name: doc[name] for name in ("source_file", "instruction", "program", "mesh")}
        prompt = prompts.render(
            "itercad_edit", program=fenced(doc["program"], "python"), instruction=doc["instruction"]
        )
        return Sample(doc["id"], prompt, doc["target_program"], groups=groups_of(doc), facts=facts)

    def grade(self, sample: Sample, response: str, judge: Asker) -> Grade:
        return grade_transcript(Transcript.from_json(response), self.grid)

    def failure(self, record: Record) -> str | None:
        """The kind of failure of the best attempt: a shape that is not close, or why its last program gave none."""
        if not record.scored or record.grade.label == "close":
            return None
        if record.grade.details["chamfer"] is not None:
            return "wrong_shape"
        turns = Transcript.from_json(record.response).attempts[record.grade.details["best_attempt"]].turns
        last = next((turn for turn in reversed(turns) if turn.facts["status"] != DONE), None)
        if last is None or last.cut_off:
            return CUT_OFF if last else NO_ANSWER
        if last.facts["status"] == ERROR:
            return "time_out" if str(last.facts.get("message")).startswith("TimeoutError") else "crash"
        return {EMPTY: NO_ANSWER, NO_CODE: "no_code"}.get(last.facts["status"], "no_shape")

    def metrics(self, records: Sequence[Record]) -> Figures:
        details = [record.grade.details for record in scored(records)]
        distances = distances_of(records)

        def mean_of(name: str) -> float:
            return mean(each[name] for each in details if each.get(name) is not None)

        figures = {
            "auc_tr": mean_score(records),
            "auc_tr_pass1": mean(mean(each["attempts"]) for each in details if "attempts" in each),
            "mean_cd": CD_SCALE * mean(distances),
            "median_cd": CD_SCALE * statistics.median(distances) if distances else math.nan,
            "success_rate": mean(each["chamfer"] is not None for each in details),
            "avg_turns": mean_of("turns"),
            "iou": mean_of("iou"),
            "size_error": mean_of("size_error"),
            "stale_rate": mean_of("stale"),
            "lenient_rate": mean_of("lenient"),
            "truncation_rate": mean(cut for each in details for cut in each.get("cut_off", ()) if cut is not None),
        }
        if self.kind == "edit":
            figures |= {"auc_tr_unchanged": mean_of("unchanged"), "iou_unchanged": mean_of("unchanged_iou")}
            figures |= by_group("auc_tr_level", mean_score, records, "level")
            figures |= by_group("auc_tr_transform", mean_score, records, "transform_type")
        return figures

    def data_setting(self) -> Setting[Path | None]:
        meaning = f"IterCAD-{self.kind.title()}'s JSONL, its folder, or the hub's TAR shards."
        return optional(f"ITERCAD_{self.kind.upper()}_DATA", existing_path, meaning)


def fenced(text: str, tag: str = "") -> str:
    """A code block that the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{tag}\n{text}\n{fence}"


def groups_of(doc: Doc) -> dict[str, list[str]]:
    labels = {name: doc.get(name) for name in BREAKDOWNS}
    return {
        name: [plain(each) for each in (label if isinstance(label, list) else [label])]
        for name, label in labels.items()
        if label not in (None, "", [])
    }


def plain(label: object) -> str:
    """A label as text, without the `.0` that pandas adds to a whole number."""
    return str(label).strip().removesuffix(".0")


def auc(distance: float | None, grid: Mapping[str, Any]) -> float:
    from cad_sandbox import auc_tr

    return auc_tr([distance], **grid)


def has_run(turns: Sequence[Facts]) -> bool:
    return any(turn["status"] in (RAN, NOT_DRAWN) for turn in turns)


def scored_turn(turns: Sequence[Facts]) -> Facts | None:
    """The turn that is scored: the last, if it gave a shape, or after a bare `<DONE>` the latest that did."""
    candidates = turns if turns and turns[-1]["status"] == DONE else turns[-1:]
    return next((turn for turn in reversed(candidates) if "chamfer" in turn), None)


def scored_distance(turns: Sequence[Facts]) -> float | None:
    turn = scored_turn(turns)
    return None if turn is None else float(turn["chamfer"])


def is_stale(turns: Sequence[Facts]) -> bool:
    """Whether the score is that of an earlier program than the model's last."""
    scored = scored_turn(turns)
    return scored is not None and scored is not next((turn for turn in reversed(turns) if turn.get("code")), scored)


def grade_transcript(transcript: Transcript, grid: Mapping[str, Any]) -> Grade:
    if transcript.failure:
        return Grade.unscored(transcript.failure)
    attempts = [[turn.facts for turn in attempt.turns] for attempt in transcript.attempts]
    best = min(range(len(attempts)), key=lambda number: _rank(attempts[number]))
    distance, conclusion = scored_distance(attempts[best]), transcript.attempts[best].conclusion
    details = {
        "chamfer": distance,
        "best_attempt": best,
        "turns": len(attempts[best]),
        "stale": is_stale(attempts[best]),
        "by_turn": [auc(_best_after(attempts, count), grid) for count in range(1, max(map(len, attempts)) + 1)],
        "grid": grid,
        "cut_off": [turn.cut_off for attempt in transcript.attempts for turn in attempt.turns],
    }
    if not conclusion.get(WINNER_ONLY):
        details |= {
            "attempts": [auc(scored_distance(attempt), grid) for attempt in attempts],
            "lenient": any(turn.get("lenient") for attempt in attempts for turn in attempt),
            "iou": conclusion.get("iou", 0.0),
            "size_error": conclusion.get("size_error"),
        }
    if (unchanged := conclusion.get("unchanged")) is not None:
        details |= {"unchanged": auc(unchanged.get("chamfer"), grid), "unchanged_iou": unchanged.get("iou", 0.0)}
    label = "failed" if distance is None else [name for name, most in _LABELS.items() if distance <= most][-1]
    return Grade(auc(distance, grid), label, details=details)


def distances_of(records: Sequence[Record]) -> list[float]:
    return [each for record in scored(records) if (each := record.grade.details["chamfer"]) is not None]


def _rank(attempt: Sequence[Facts]) -> tuple[bool, float]:
    distance = scored_distance(attempt)
    return not has_run(attempt), math.inf if distance is None else distance


def _best_after(attempts: Sequence[Sequence[Facts]], count: int) -> float | None:
    """The sample's distance, had the limit been `count` turns."""
    distances = [scored_distance(attempt[:count]) for attempt in attempts]
    return min((each for each in distances if each is not None), default=None)


# lmms-eval's hooks. They also work by hand: a doc's task is then its column `lmms_task`, or else `usual`.
hooks = Hooks(IterCad, usual="itercad_draw")


def doc_to_text(doc: Doc, lmms_eval_specific_kwargs: Doc | None = None) -> str:
    return framed(hooks.sample(doc).prompt, lmms_eval_specific_kwargs)


def doc_to_target(doc: Doc) -> str:
    return hooks.sample(doc).target


def process_results(doc: Doc, results: Sequence[str]) -> dict[str, Any]:
    """Grades with `IterCad.grade`. Gives the sample's `score`, its log entry, and an item for each metric."""
    return hooks.grade(doc, results)


def aggregate(items: Sequence[Item]) -> Any:
    """The aggregation of every metric: its figure in `IterCad.metrics` of all these samples."""
    return hooks.measure(items)
