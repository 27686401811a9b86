"""CSVQA in a report and among the published results."""

import json
from pathlib import Path

from judges.answers.boxes import find_boxes, visible_text
from lmms_tasks.core.parts import Display
from lmms_tasks.core.published import unlike
from lmms_tasks.core.records import Record, Run
from lmms_tasks.core.views import Citation, Published, Text, View

from .captions import UNKNOWN_CAPTIONER

QUESTIONS = 1378
PAPER_COLUMNS = {
    "Overall": "accuracy",
    **{subject: f"accuracy_{subject.lower()}" for subject in ("Biology", "Chemistry", "Math", "Physics")},
    "Open": "accuracy_open",
    "Choice": "accuracy_multiple_choice",
}
# The file has these columns. It spells out the names that the paper's tables shorten, such as "Qwen2.5-7B".
PUBLISHED = Path(__file__).with_name("published.json")


class CsvqaDisplay(Display):
    paper_columns = PAPER_COLUMNS
    citation = Citation(
        "jian2025csvqa",
        "CSVQA: A Chinese Multimodal Benchmark for Evaluating STEM Reasoning Capabilities of VLMs",
        "Ai Jian and Weijie Qiu and Xiaokun Wang and Peiyu Wang and Yunzhuo Hao and Jiangbo Pei and Yichen Wei and "
        "Yi Peng and Xuchen Song",
        2025,
        "2505.24120",
    )

    @property
    def published_size(self) -> int:
        return QUESTIONS

    def departures(self, run: Run) -> list[str]:
        return [unlike("the language", "English", "Chinese")] if self.benchmark.language == "en" else []

    def published(self, run: Run) -> Published | None:
        if self.benchmark.shown != "image":
            return None
        style, table = ("direct", 9) if self.benchmark.direct else ("reasoning", 10)
        rows: list[dict[str, str | float]] = [
            {"model": model, **dict(zip(PAPER_COLUMNS.values(), figures, strict=True))}
            for model, figures in json.loads(PUBLISHED.read_bytes())[style].items()
        ]
        source = f"CSVQA (arXiv:2505.24120v2), Table {table}, and Table 3 for the random choice"
        return Published(source, rows, ["The paper does not state its language, but implies Chinese."])

    def method(self, run: Run) -> str:
        benchmark = self.benchmark
        captioner = run.protocol.get("sources", {}).get("captioner", UNKNOWN_CAPTIONER)
        captioned = f" with a caption by {captioner} in place of each image"
        shown = {"image": "", "caption": captioned, "text": " without their images"}
        language = "Chinese" if benchmark.language == "zh" else "English"
        style = ", asked for without reasoning" if benchmark.direct else ""
        return f"the percentage of right answers to the {language} questions{shown[benchmark.shown]}{style}"

    def grading(self) -> str:
        if self.benchmark.judge_fallback:
            return "The judge saw only the answers that fixed rules could not decide."
        return "The judge saw only open answers, and a choice that fixed rules could not read counted as wrong."

    def choices(self, run: Run) -> dict[str, str]:
        return {
            "wrong": "The final answer is not the expected one, has only a part of it, or is missing.",
            "right": "The final answer means the same as the expected one. The working does not count.",
        }

    def extracted(self, record: Record) -> str | None:
        """The letters that the rules read, or else the last box."""
        boxed = [box.content for box in find_boxes(visible_text(record.response)) if box.closed]
        return record.grade.details.get("letters") or (boxed[-1] if boxed else None)

    def view(self, record: Record, run: Run) -> View:
        asked, answered, *judged = super().view(record, run)
        read: View = [[Text("What was read", _reading(record), "plain")]] if record.scored else []
        return [asked, answered, *read, *judged]


def _reading(record: Record) -> str:
    details, key = record.grade.details, record.sample.target
    if details.get("letters"):
        reading = f"The rules read {details['letters']}. The key is {key}."
    elif any(each.name.startswith("answer_match") for each in record.judgements):
        reading = f"The rules could not decide, so the judge compared the answer with the key, {key}."
    elif "letters" in details:
        reading = "The rules found no choice."
    elif "by_rule" in details:
        reading = f"By the rules, the final answer is {'' if details['by_rule'] else 'not '}the key, {key}."
    else:
        reading = "The files do not say."
    if record.cut_off:
        reading += " The answer was cut off, so only a closed box counts."
    return reading
