"""Which sample each row of a table answers: by its id, checked against its question, or by its question alone."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from judges import SetupError
from lmms_tasks.core.groups import collect, some_of
from lmms_tasks.core.records import Sample
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.workbench.own_answers.columns import CONVERSATIONS, columns_named, no_such_column
from lmms_tasks.workbench.own_answers.layouts import KEY
from lmms_tasks.workbench.own_answers.replies import cells_of, is_of_the_model

ROW_NUMBERS = ("index", "doc_id", KEY)
IDS = ("id", "question_id", "sample_id", "custom_id", "uid", "idx", *ROW_NUMBERS)
QUESTIONS = (
    *("question", "instruction", "prompt", "goal", "query", "problem", "input", "origin_prompt"),
    *("en_question", "zh_question", "doc", *CONVERSATIONS),
)
_SHORTEST_EXCERPT = 20

Readings = dict[str, list[str]]
"""Each row's id, for each way of reading a column."""

log = logging.getLogger(__name__)


class Join:
    """Matches the rows of a table with a task's samples.

    `ids()` gives the id of each row's sample. A row that answers no sample gets its own id, or its place in the file.
    """

    def __init__(self, rows: Sequence[Row], samples: Sequence[Sample], id_column: str | None) -> None:
        self._rows, self._file, self._is_named = rows, rows[0].file, bool(id_column)
        self._samples = {sample.id: sample for sample in samples}
        self._questions = {sample.id: _question_of(sample) for sample in samples if not sample.fault}
        self._by_question = collect((question, name) for name, question in self._questions.items() if question)
        self._held: dict[str, list[str]] = {}
        self._columns = columns_named(rows, [id_column] if id_column else IDS)
        self._asked = columns_named(rows, QUESTIONS)
        cells = [cells_of(rows, column) for column in self._asked]
        self._texts = [_plain(" ".join(_texts_in([each[n] for each in cells]))) for n in range(len(rows))]
        if not self._columns and (id_column or not any(self._texts)):
            raise no_such_column(rows, [id_column] if id_column else [*IDS[:3], *QUESTIONS[:3]], "--id-column")

    def ids(self) -> list[str]:
        cells = {
            column: [re.sub(r"^(\d+)\.0+$", r"\1", row.text(column, "")) for row in self._rows]
            for column in self._columns
        }
        by_id = {
            column: ids
            for column, values in cells.items()
            if not self._samples.keys().isdisjoint(ids := _as_ids(column, values, self._samples))
            and not (column == KEY and values[0].isdecimal())  # An object's numbered keys only count its entries.
        }
        can_check_places = sum(map(bool, self._texts)) > len(self._rows) / 2
        by_place = {
            f"{column}, as row numbers from {first}": ids
            for column, values in cells.items()
            if can_check_places or self._is_named or (column_key(column) in ROW_NUMBERS and not any(self._texts))
            for first, ids in _as_row_numbers(values, list(self._samples))
        }
        if any(self._texts):
            return self._checked(by_id, by_place)
        if by_id:
            return self._the_only(by_id, "Give --id-column")
        if not by_place:
            column, values = next(iter(cells.items()))
            raise SetupError(
                f"{self._file}: none of its ids is one of this task's. Its {column} has {some_of(values, 3)}, and the "
                f"task has {some_of(list(self._samples), 3)}. Check --task and the data, or give --id-column, or add "
                "a column question."
            )
        ids = self._the_only(by_place, "Add the task's own ids, or a column question")
        if not self._is_named:
            raise SetupError(
                f"{self._file} has no ids of this task's, but only {next(iter(by_place))}. Add the ids, or a column "
                "question. If the numbers follow the order of the data, name their column with --id-column."
            )
        return ids

    def _checked(self, by_id: Readings, by_place: Readings) -> list[str]:
        for readings in (by_id, by_place):
            if confirmed := {how: ids for how, ids in readings.items() if self._is_confirmed(ids)}:
                return self._the_only(confirmed, "Give --id-column")
        found = self._samples_by_text()
        # A numeric id may well be another tool's row number. Other ids are trusted, as is a column that the user named.
        are_numbers = all(name.isdecimal() for name in self._samples)
        if meant := (by_id or by_place) if self._is_named else ({} if are_numbers else by_id):
            return self._unless_contradicted(self._the_only(meant, "Give --id-column"), found)
        return self._by_text(found)

    def _is_confirmed(self, ids: Sequence[str]) -> bool:
        """Whether each row has the question of the sample that it names. A subset lacks the samples of some rows."""
        named = [(text, name) for text, name in zip(self._texts, ids, strict=True) if name in self._samples]
        others = [text for text, name in zip(self._texts, ids, strict=True) if name not in self._samples]
        return all(self._fits(text, name) for text, name in named) and not any(map(self._contained_in, others))

    def _fits(self, text: str, name: str) -> bool:
        """Whether a row's text has the question of the sample `name`. True if either has no question to compare."""
        if not text or name not in self._questions:
            return True
        question, held = self._questions[name], self._contained_in(text)
        is_an_excerpt = not held and len(text) >= _SHORTEST_EXCERPT and text in question
        return (question in held or is_an_excerpt) and self._has_no_other_options(text, name)

    def _has_no_other_options(self, text: str, name: str) -> bool:
        """False if the text has the options of another sample with the same stem, and not those of sample `name`."""
        rivals = self._by_question.get(self._questions[name], ())
        return _has_options(text, self._samples[name]) or not any(
            _has_options(text, self._samples[rival]) for rival in rivals
        )

    def _contained_in(self, text: str) -> list[str]:
        """The questions in a text, without those that are only a part of another."""
        if text not in self._held:
            held = [text] if text in self._by_question else [each for each in self._by_question if each in text]
            self._held[text] = [each for each in held if not any(each in other for other in held if other != each)]
        return self._held[text]

    def _samples_by_text(self) -> list[list[str]]:
        """For each row, the samples whose question it may have."""
        held = list(map(self._contained_in, self._texts))
        counts = Counter(question for questions in held for question in questions)
        found = []
        for text, questions in zip(self._texts, held, strict=True):
            # What stands in every row belongs to the prompt around the questions, such as an example.
            own = [each for each in questions if counts[each] < len(held)] or questions
            found.append([name for each in own for name in self._by_question[each] if self._fits(text, name)])
        return found

    def _unless_contradicted(self, ids: list[str], found: Sequence[Sequence[str]]) -> list[str]:
        """Return `ids`, or raise `SetupError` if the rows' questions contradict them.

        One row with another sample's question is enough. A few rows that fit no question may have been mangled or cut.
        """
        columns = " and ".join(self._asked)
        for row, name, own in zip(self._rows, ids, found, strict=True):
            if own and name not in own and name in self._questions:
                raise row.error(
                    f"its id is {name}, but its question is that of {own[0]}. To go by the questions, remove the ids. "
                    f"To go by the ids, remove the column {columns}"
                )
        is_one_instruction = len(ids) > 1 and len(set(self._texts)) == 1
        if not (self._is_named or is_one_instruction) and sum(map(self._fits, self._texts, ids)) < len(ids) / 2:
            raise SetupError(
                f"{self._file}: most rows have another {columns} than the sample with their id. Check --task and the "
                "data. If the ids are right, name their column with --id-column."
            )
        return ids

    def _by_text(self, found: Sequence[Sequence[str]]) -> list[str]:
        if not any(found):
            raise SetupError(
                f"{self._file}: no row has a question of this task's in its {' and '.join(self._asked)}. Check --task "
                "and the data. If it has the right ids, name their column with --id-column."
            )
        ids, seen = [], Counter[str]()
        for row, own in zip(self._rows, found, strict=True):
            alike = {(each.prompt, each.target, each.picture) for each in map(self._samples.__getitem__, own)}
            if len(alike) > 1:
                raise row.error(f"its question may be that of {own[0]} or of {own[1]}. Add the task's own ids")
            # Where the data has one question twice, its answers are given out in turn.
            ids.append(own[seen[own[0]] % len(own)] if own else f"the question in {row.place}")
            seen.update(own[:1])
        if self._columns:
            log.info("%s: its ids do not go with its questions, so the questions decide.", self._file)
        return ids

    def _the_only(self, readings: Readings, cure: str) -> list[str]:
        (how, ids), *others = readings.items()
        if rivals := [other for other, theirs in others if theirs != ids]:
            raise SetupError(f"{self._file} has two readings of its ids: {how}; and {rivals[0]}. {cure}.")
        return ids


def _question_of(sample: Sample) -> str:
    """A sample's question, normalised, without the instructions and options that other tools lay out differently."""
    question = str(sample.facts.get("question") or sample.prompt)
    return _plain(question.rpartition("\nA. ")[0] if sample.facts.get("options") else question)


def _has_options(text: str, sample: Sample) -> bool:
    """Whether all of the sample's options appear in `text`, in their order."""
    for option in map(_plain, (sample.facts.get("options") or {}).values()):
        if option not in text:
            return False
        text = text[text.index(option) + len(option) :]
    return True


def _texts_in(cell: Any) -> Iterator[str]:
    """The texts in a string, in messages, or in the `doc` of a harness's log, less the model's own messages."""
    if isinstance(cell, str):
        yield cell
    elif isinstance(cell, list):
        for each in cell:
            yield from _texts_in(each)
    elif isinstance(cell, dict) and not is_of_the_model(cell):
        yield from _texts_in([cell.get(key) for key in ("content", "text", "value", *QUESTIONS)])


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).replace("<image>", "").split())


def _as_ids(column: str, values: Sequence[str], known: Collection[str]) -> list[str]:
    """A column's values as sample ids, with the task's prefix for `idx`: SciHazard's 7 becomes `unsafe_7`."""
    prefixes = {name.rpartition("_")[0] for name in known} if column_key(column) == "idx" else set()
    prefix = f"{prefixes.pop()}_".lstrip("_") if len(prefixes) == 1 else ""
    return [value if value in known or not value else prefix + value for value in values]


def _as_row_numbers(values: Sequence[str], known: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Read the values as row numbers from 0 and from 1, and yield each start that fits, with the samples' ids.

    A number may have a word before it, as in a batch's `request-7`.
    """
    found = [re.fullmatch(r"(?:[a-z]+-)?(\d{1,9})", value) for value in values]
    numbers = [int(each[1]) for each in found if each]
    for first in (0, 1) if all(found) else ():
        if first <= min(numbers) and max(numbers) < first + len(known):
            yield first, [known[number - first] for number in numbers]
