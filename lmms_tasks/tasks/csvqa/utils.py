"""CSVQA: from a question to its prompt, from a response to right or wrong, and from there to accuracies."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from judges import Judge, Prompts
from judges.answers.boxes import find_boxes, visible_text
from judges.answers.choice import read_choice
from judges.answers.matching import MATCH_TOKENS, REASONING_TOKENS, ask_for_match, judge_answer, judge_reasoning
from judges.answers.presence import has_an_answer
from judges.answers.short import match_short_answer
from judges.outcomes import Reason, Unscored
from judges.prompting import Templates
from judges.question import Asker
from lmms_tasks.core.benchmark import CUT_OFF, NO_ANSWER, Benchmark, Doc
from lmms_tasks.core.metrics import Figures, by_group, mean
from lmms_tasks.core.options import option
from lmms_tasks.core.pictures import picture_of
from lmms_tasks.core.records import Grade, Record, Sample
from lmms_tasks.core.settings import Setting, existing_path, flag, optional
from lmms_tasks.harness.hooks import Hooks, Item, framed

LANGUAGES = ("zh", "en")
LETTERS = "ABCD"
SUBJECTS = {"Math": "数学", "Physics": "物理", "Chemistry": "化学", "Biology": "生物"}
CHOICE, OPEN = QUESTION_TYPES = ("multiple-choice", "open")
DIFFICULTIES = ("easy", "middle", "hard")
LABELS = ("wrong", "right")
LEAST_CHECKED = 0.9
# pandas reads these cells as missing, and the official script then writes "nan".
_MISSING = re.compile(r"|None|NULL|null|N/A|n/a|NA|<NA>|#N/A|#N/A N/A|#NA|-?NaN|-?nan|-?1\.#(?:IND|QNAN)")


@dataclass
class Csvqa(Benchmark):
    language: Literal["zh", "en"]
    shown: Literal["image", "caption", "text"]
    direct: bool = False
    """Whether the model is asked for its answer alone."""
    captions: Path | None = option(
        existing_path, None, "The `captions.json` that `lmms-tasks captions` writes.", asking=True
    )
    judge_fallback: bool = option(
        flag, True, "0 counts a choice that the rules cannot read as wrong, and asks no judge."
    )
    check_explanations: bool = option(flag, False, "1 has the judge check the reasoning behind each right answer.")

    title = "CSVQA"
    headline = "accuracy"
    scale = 100
    published_judge = "gpt-4o"
    labels = LABELS
    family = "csvqa"
    parts: ClassVar = {"data": "data.CsvqaData", "official": "official.CsvqaFiles", "display": "display.CsvqaDisplay"}

    def __post_init__(self) -> None:
        self._instructions = {CHOICE: "choice", OPEN: "open"}
        if self.direct:
            self._instructions = {CHOICE: "choice_direct", OPEN: "open_direct"}
        asking = ["question", *self._instructions.values()]
        if self.shown == "caption":
            asking.append("caption")
        self.asking_prompts = [f"csvqa_{self.language}_{name}" for name in asking]
        self.prompt_names = [*self.asking_prompts, "answer_match", "follow_up"]
        if self.check_explanations:
            self.prompt_names.append("reasoning_check")

    def sample(self, doc: Doc, prompts: Templates) -> Sample:
        def cell(part: str) -> str:
            return str(doc.get(f"{self.language}_{part}") or "")

        def text(part: str) -> str:
            return cell(part).replace("<image>", "").strip()

        stem = doc[f"{self.language}_question"]
        # An option may be empty: for some questions the options are in the picture.
        options = {letter: text(letter) for letter in LETTERS} if doc["question_type"] == CHOICE else {}
        question = _with_options(text("question"), options)
        if _is_imported(prompts, f"csvqa_{self.language}_question"):
            cells = {letter: "nan" if _MISSING.fullmatch(cell(letter)) else cell(letter) for letter in options}
            prompt = self.prompt(doc, _with_options(stem, cells), doc["category"], prompts)
            prompt = prompt.replace("<image>", "").strip()
        else:
            prompt = self.prompt(doc, question, doc["category"].lower(), prompts)
        answer = str(doc["answer"]).strip()
        if options:  # Such as "C, A".
            answer = "".join(letter for letter in LETTERS if letter in answer.upper())
        picture = picture_of(doc) if self.shown == "image" else None
        facts = {"question": question, "options": options, "explanation": text("explanation")}
        return Sample(str(doc["id"]), prompt, answer, picture, groups_of(doc), facts)

    def prompt(self, doc: Doc, question: str, english_subject: str, prompts: Templates) -> str:
        def render(name: str, **fields: str) -> str:
            return prompts.render(f"csvqa_{self.language}_{name}", **fields)

        def is_imported(name: str) -> bool:
            return _is_imported(prompts, f"csvqa_{self.language}_{name}")

        kind = self._instructions[CHOICE if doc["question_type"] == CHOICE else OPEN]
        instructions = render(kind)
        # The official instructions go on from the question's line, with a full stop. Others have a line of their own.
        if is_imported("question") and not is_imported(kind):
            instructions = f"\n{instructions}"
        elif is_imported(kind) and not is_imported("question"):
            instructions = instructions.lstrip(".。 ")
        subject = SUBJECTS[doc["category"]] if self.language == "zh" else english_subject
        exercise = render("question", subject=subject, question=question, instructions=instructions)
        return render("caption", caption=doc["caption"], exercise=exercise) if self.shown == "caption" else exercise

    def grade(self, sample: Sample, response: str, judge: Asker) -> Grade:
        """Grade a response by the rules, and by the judge where they cannot decide.

        In the details, `by_rule` is the verdict without the judge's fallback, and `reference` is the official script's.
        """
        details: dict[str, Any] = {}
        try:
            if options := sample.facts["options"]:
                letters = read_choice(response, options).letters
                details |= rule_details(letters, sample.target, response)
                asks_judge = letters is None and self.judge_fallback
                right = self.judged(sample, response, judge) if asks_judge else details["by_rule"]
            else:
                certain = match_short_answer(response, sample.target)
                right = self.judged(sample, response, judge) if certain is None else certain
                details |= {"by_rule": right, "reference": right}
            if right and self.check_explanations and sample.facts["explanation"]:
                details |= _explanation_check(sample, response, judge)
        except Unscored as failure:
            return Grade.unscored(failure, details)
        return grade_of(right, details)

    def judged(self, sample: Sample, response: str, judge: Asker) -> bool:
        """Whether the judge finds the response right.

        With the official prompt the judge reads the whole response, and is asked in Chinese if that holds any.
        """
        if _is_imported(judge.prompts, "answer_match"):
            name = "answer_match.zh" if re.search("[\u4e00-\u9fff]", response) else "answer_match"
            return ask_for_match(judge, name, {"response": response, "answer": sample.target}).value
        return judge_answer(judge, sample.facts["question"], response, sample.target).value

    def grade_cut_off(self, sample: Sample, response: str, judge: Asker) -> Grade:
        """Grade a cut-off response up to its last closed box, as officially. A merely stated answer may be a draft."""
        text = visible_text(response)
        end = max((box.end for box in find_boxes(text) if box.closed), default=0)
        grade = self.grade(sample, text[:end], judge)
        official = {"reference": reference_letters(response) == sample.target} if sample.facts["options"] else {}
        return replace(grade, details={**grade.details, **official})

    def failure(self, record: Record) -> str | None:
        """The kind of failure of a wrong answer.

        A choice that the rules could not read, and that the judge found wrong, is a `wrong_answer`.
        """
        if record.grade.score != 0:
            return None
        if record.cut_off:
            return CUT_OFF
        chosen, key = set(record.grade.details.get("letters") or ""), set(record.sample.target)
        if not chosen:
            return (
                "wrong_answer" if has_an_answer(record.response, record.sample.facts.get("options", {})) else NO_ANSWER
            )
        if chosen == key:  # The verdict is from an official file, whose script misread the response.
            return None
        if chosen < key:
            return "missed_options"
        return "extra_options" if chosen > key else "wrong_option"

    def metrics(self, records: Sequence[Record]) -> Figures:
        accuracy = self.headline_of
        figures = {
            "accuracy": accuracy(records),
            # These two need no judge for a choice question, so one that the judge failed on still counts.
            "accuracy_no_fallback": _share(records, "by_rule"),
            "accuracy_reference": _share(records, "reference"),
            **by_group("accuracy", accuracy, records, "subject", list(SUBJECTS)),
            **by_group("accuracy", accuracy, records, "question_type", QUESTION_TYPES),
            **by_group("accuracy", accuracy, records, "difficulty", DIFFICULTIES),
            **by_group("accuracy_image", accuracy, records, "image_type"),
        }
        checked = [record for record in records if "sound" in record.grade.details]
        if checked or self.check_explanations:
            figures["sound_reasoning"] = _soundness(checked)
            figures |= by_group("sound_reasoning", _soundness, checked, "question_type", QUESTION_TYPES)
            figures["sound_reasoning_coverage"] = mean(record.grade.details["sound"] is not None for record in checked)
        return figures

    def data_setting(self) -> Setting[Path | None]:
        meaning = "`csvqa_data.tsv`, from the hub's Skywork/CSVQA or its GitHub repository."
        return optional("CSVQA_DATA", existing_path, meaning)

    def preflight(self, judge: Judge) -> None:
        judge.preflight(max_tokens=REASONING_TOKENS if self.check_explanations else MATCH_TOKENS)

    def typical_response(self, sample: Sample) -> str:
        working = "" if self.direct else "One step of the working follows from another. " * 50
        return working + (f"\\boxed{{{sample.target}}}" if sample.facts["options"] else "Some phrase.")


def groups_of(doc: Doc) -> dict[str, list[str]]:
    kinds = [label.strip() for label in re.split("[,，]", doc.get("image_type") or "") if label.strip()]
    return {
        "subject": [doc["category"]],
        "question_type": [doc["question_type"]],
        "difficulty": [doc["difficulty"].lower().replace("medium", "middle")],
        "image_type": list(dict.fromkeys("Illustrations" if kind == "Diagrams" else kind for kind in kinds)),
    }


def grade_of(right: bool, details: dict[str, Any]) -> Grade:
    return Grade(float(right), "right" if right else "wrong", details=details)


def rule_details(letters: str | None, answer: str, response: str) -> dict[str, Any]:
    return {"letters": letters, "by_rule": letters == answer, "reference": reference_letters(response) == answer}


def reference_letters(response: str) -> str:
    """The official rule: every capital from A to D between the last box's opening and the next closing brace."""
    start = response.rfind("\\boxed{", 0, max(0, response.rfind("}")))
    content = response[start + len("\\boxed{") : response.index("}", start)] if start >= 0 else ""
    return "".join(letter for letter in LETTERS if letter in content)


def _with_options(question: str, options: Mapping[str, str]) -> str:
    return "\n".join([question, *(f"{letter}. {option}" for letter, option in options.items())])


def _is_imported(prompts: Templates, name: str) -> bool:
    """Whether the prompt is from the official code, and so is filled in as that code does it."""
    return isinstance(prompts, Prompts) and name in prompts.verbatim


def _explanation_check(sample: Sample, response: str, judge: Asker) -> dict[str, Any]:
    try:
        return {"sound": judge_reasoning(judge, sample.facts["question"], response, sample.facts["explanation"]).value}
    except Unscored as failure:
        if failure.reason is Reason.PENDING:
            raise
        # Only right answers are checked, so leaving this one unscored would lower the accuracy.
        return {"sound": None, "sound_failure": str(failure)}


def _share(records: Sequence[Record], detail: str) -> float:
    return 100 * mean(value for record in records if (value := record.grade.details.get(detail)) is not None)


def _soundness(checked: Sequence[Record]) -> float:
    enough = mean(record.grade.details["sound"] is not None for record in checked) >= LEAST_CHECKED
    return _share(checked, "sound") if enough else math.nan


# lmms-eval's hooks. They also work by hand: a doc's task is then its column `lmms_task`, or else `usual`.
hooks = Hooks(Csvqa, usual="csvqa_zh")


def doc_to_text(doc: Doc, lmms_eval_specific_kwargs: Doc | None = None) -> str:
    return framed(hooks.sample(doc).prompt, lmms_eval_specific_kwargs)


def doc_to_visual(doc: Doc) -> list[Any]:
    return hooks.images(doc)


def doc_to_target(doc: Doc) -> str:
    return hooks.sample(doc).target


def process_results(doc: Doc, results: Sequence[str]) -> dict[str, Any]:
    """Grades with `Csvqa.grade`. Gives the sample's `score`, its log entry, and an item for each metric."""
    return hooks.grade(doc, results)


def aggregate(items: Sequence[Item]) -> Any:
    """The aggregation of every metric: its figure in `Csvqa.metrics` of all these samples."""
    return hooks.measure(items)
