"""The data behind the sample browser, in the form that `browser.js` reads."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from judges import SetupError
from lmms_tasks.core.groups import by_question, collect
from lmms_tasks.core.metrics import mean_score, scored
from lmms_tasks.core.parts import Display, with_turns
from lmms_tasks.core.records import Record, Run
from lmms_tasks.core.task import Task
from lmms_tasks.core.views import Fold, Image, Panel, Table, Text, View
from lmms_tasks.reporting.comparisons import Line
from lmms_tasks.reporting.numbers import cell
from lmms_tasks.reporting.packing import Blocks, as_json, packed
from lmms_tasks.reporting.pictures import PICTURE_ERRORS, PictureStore
from lmms_tasks.reporting.prose import prose_html
from lmms_tasks.reporting.sections import Section
from lmms_tasks.results.figures import Result

MAX_CHARACTERS = 200_000
SUMMARY_CHARACTERS = 200
BOILERPLATE_SHARE = 0.05

log = logging.getLogger(__name__)


@dataclass
class _Answer:
    """One run's draws for one question."""

    task: Task
    run: Run
    draws: list[Record]
    verdict: int
    """The place of its verdict in the task's list of verdicts."""
    merit: float | None
    """The number by which a change between runs is detected: see `Result.merit`."""
    like_the_base: bool = False
    item: int | None = None
    """The number of the item that holds its texts, if the report has them."""

    @property
    def score(self) -> float | None:
        return None if math.isnan(score := mean_score(self.draws)) else round(score, 9)


class Samples:
    """An index with every verdict, and apart from it as many of the texts as there is room for."""

    def __init__(self, labels: Sequence[str], base: str, pictures: PictureStore | None) -> None:
        self.problems: Counter[str] = Counter()
        self.left_out = ""
        self.blocks = Blocks()
        self._labels, self._base, self._pictures = labels, base, pictures
        self._latest = next((label for label in reversed(labels) if label != base), base)
        self._tasks: list[dict[str, Any]] = []
        self._wanted: list[_Answer] = []
        self._texts: dict[tuple[str, str], int] = {}
        self._question_pictures: dict[object, dict[str, Any]] = {}
        self._data_errors: dict[Task, str] = {}

    def add(self, section: Section, lines: Sequence[Line], *, with_texts: bool) -> None:
        """Add a task's questions and answers. `lines` are the comparisons that the page shows for this task."""
        questions: dict[str, dict[str, Any]] = {}
        verdicts: dict[tuple[str, str], int] = {}
        for result in section.with_samples:
            for name, answer in _answers(result, verdicts).items():
                sample = answer.draws[0].sample
                if name not in questions:
                    groups = {breakdown: list(map(str, labels)) for breakdown, labels in sample.groups.items()}
                    questions[name] = {"id": name, "groups": groups, "gist": sample.prompt, "answers": {}}
                questions[name]["answers"][result.label] = answer
        gists = _summaries([question["gist"] if with_texts else "" for question in questions.values()])
        for question, gist in zip(questions.values(), gists, strict=True):
            question["gist"], base = gist, question["answers"].get(self._base)
            for answer in question["answers"].values() if with_texts else ():
                answer.like_the_base = base is not None and base.merit == answer.merit
                self._wanted.append(answer)
        listed = [{"label": label, "status": status, "tone": section.tone(label)} for label, status in verdicts]
        task = {
            "name": section.usual.table,
            "lowerIsBetter": section.usual.lower_is_better,
            "private": not with_texts,
            "splits": [_split(line) for line in lines if line.causes],
        }
        self._tasks.append({**task, "verdicts": listed, "questions": list(questions.values())})

    def store_texts(self, megabytes: float) -> None:
        """Store the answers' texts until they take `megabytes`.

        First come the base's and the last run's answers, then those that score unlike the base's, then the rest.
        """

        def urgency(answer: _Answer) -> tuple[bool, bool]:
            is_other = answer.run.model not in (self._base, self._latest)
            return is_other, is_other and answer.like_the_base

        for answer in tqdm(sorted(self._wanted, key=urgency), "Answers", delay=1):
            if self.blocks.size >= megabytes * 1e6:
                break
            answer.item = self.blocks.add(self._item(answer))
        self.blocks.close()
        if missing := Counter(answer.run.model for answer in self._wanted if answer.item is None):
            counts = ", ".join(f"{missing[label]:,} of {label}" for label in self._labels if label in missing)
            self.left_out = (
                f"To keep the file small, the texts of {missing.total():,} of {len(self._wanted):,} answers are left "
                f"out, and are not searched: {counts}. "
                "Their verdicts are here, and count in every figure. Raise --text-mb, or report on fewer runs."
            )

    def add_view(self, task: Task, view: View) -> int:
        """Store a view that is in no index, and give its number."""
        rows = [
            [self._picture(task, p, essential=True) if isinstance(p, Image) else self._panel(task, p) for p in row]
            for row in view
        ]
        return self.blocks.add({"question": [], "rows": rows})

    def index(self) -> str:
        def listed(question: dict[str, Any]) -> dict[str, Any]:
            answers = map(question["answers"].get, self._labels)
            return {
                **question,
                "answers": [[each.verdict, each.score, each.item, each.merit] if each else None for each in answers],
            }

        tasks = [{**task, "questions": list(map(listed, task["questions"]))} for task in self._tasks]
        runs = {"runs": self._labels, "base": self._base, "latest": self._latest}
        return packed(as_json({**runs, "tasks": tasks, "ends": self.blocks.ends}))

    def _item(self, answer: _Answer) -> dict[str, Any]:
        rows: View = []
        for record in answer.draws:
            question, *own = self._view(answer.task, record, answer.run)
            title = f"Draw {record.draw + 1}: {record.grade.label or cell(record.grade.score) or 'unscored'}"
            rows += [[Fold(title, own)]] if len(answer.draws) > 1 else own
        failures = dict.fromkeys(record.grade.failure.detail for record in answer.draws if record.grade.failure)
        return {
            "question": [self._question_panel(answer, panel) for panel in question],
            "rows": self._rows(answer.task, rows),
            "failure": _cut(" ".join(failures)),
        }

    def _view(self, task: Task, record: Record, run: Run) -> View:
        try:
            return with_turns(Display.of(task).view(record, run) or Display(task).view(record, run), record)
        except Exception:  # One odd record must not cost the user the report.
            log.debug("No view of %s in %s.", record.sample.id, task.name, exc_info=True)
            self.problems[f"A sample of {task.name} is not in the usual form, and is shown as it is."] += 1
            return with_turns(Display(task).view(record, run), record)

    def _question_panel(self, answer: _Answer, panel: Panel) -> dict[str, Any]:
        if not isinstance(panel, Image):
            return self._panel(answer.task, panel)
        # Runs on the same data share its pictures. Else each would load all of it again.
        key = answer.run.task, answer.run.data, answer.draws[0].sample.id, panel.title, panel.key
        if key not in self._question_pictures:
            self._question_pictures[key] = self._picture(answer.task, panel, essential=True)
        return self._question_pictures[key]

    def _rows(self, task: Task, view: View) -> list[list[dict[str, Any]]]:
        return [[self._panel(task, panel) for panel in row] for row in view]

    def _panel(self, task: Task, panel: Panel) -> dict[str, Any]:
        if isinstance(panel, Image):
            return self._picture(task, panel, essential=False)
        if isinstance(panel, Fold):
            return {"title": panel.title, "rows": self._rows(task, panel.view)}
        if isinstance(panel, Table):
            columns = list(dict.fromkeys(name for row in panel.rows for name in row))
            cells = [[_cut(cell(row.get(name))) for name in columns] for row in panel.rows]
            return {"title": panel.title, "columns": columns, "cells": cells}
        return {"title": panel.title, "text": self._text(panel)}

    def _text(self, panel: Text) -> int:
        source, style = key = _cut(panel.text), panel.style
        if key not in self._texts:
            html = prose_html(source) if style == "prose" else None
            self._texts[key] = self.blocks.add({"source": source, "style": style, "html": html})
        return self._texts[key]

    def _picture(self, task: Task, panel: Image, *, essential: bool) -> dict[str, Any]:
        if self._pictures is None:
            return {"title": panel.title, "note": "This report was made without pictures."}
        # Data that failed to load once is not read again for each of its samples.
        if (cause := self._data_errors.get(task) if essential else None) is None:
            try:
                return {"title": panel.title, "picture": self._pictures.add(panel, essential=essential)}
            except PICTURE_ERRORS as error:
                cause = error.strerror if isinstance(error, OSError) else str(error)
                if isinstance(error, SetupError):
                    self._data_errors[task] = str(error)
        self.problems[f"A picture of {task.name} is left out: {cause}"] += 1
        return {"title": panel.title, "note": "This picture was not found when the report was made."}


def _split(line: Line) -> dict[str, Any]:
    questions = {cause.kind: list(cause.shares) for cause, _ in line.causes}
    return {"a": line.comparison.first.label, "b": line.comparison.second.label, "causes": questions}


def _answers(result: Result, verdicts: dict[tuple[str, str], int]) -> dict[str, _Answer]:
    """A result's answers, by question. New verdicts are added to `verdicts`, each with its number."""
    if result.task is None:
        return {}
    draws = collect((record.sample.id, record) for record in result.run.records)
    answers, merits = {}, {each.sample.id: round(result.merit(each), 9) for each in by_question(result.run.records)}
    for name, own in draws.items():
        labels, failure = {record.grade.label for record in scored(own)}, own[0].grade.failure
        status = failure.reason.value if failure and not labels else "scored"
        verdict = labels.pop() if len(labels) == 1 else "", status
        number = verdicts.setdefault(verdict, len(verdicts))
        answers[name] = _Answer(
            result.task, result.run, own, number, None if math.isnan(mean_score(own)) else merits[name]
        )
    return answers


def _summaries(texts: Sequence[str]) -> list[str]:
    """The start of each prompt, less the lines that many prompts share."""
    prompts = [text.splitlines() for text in texts]
    uses = Counter(line for lines in prompts for line in set(lines))
    most = max(1, BOILERPLATE_SHARE * len(prompts))
    own = ([line for line in lines if line.strip() and uses[line] <= most] or lines for lines in prompts)
    return [" ".join(lines)[:SUMMARY_CHARACTERS] for lines in own]


def _cut(text: str) -> str:
    """The text, less its middle if it is too long. The end is kept, since the answer comes last."""
    if len(text) <= MAX_CHARACTERS:
        return text
    half = MAX_CHARACTERS // 2
    return f"{text[:half]}\n\n[{len(text) - MAX_CHARACTERS:,} characters are left out here.]\n\n{text[-half:]}"
