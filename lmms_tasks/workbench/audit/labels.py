"""Files of labels, as people save them, and the runs that they belong to."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from judges import SetupError
from lmms_tasks.core.catalog import table_of
from lmms_tasks.core.groups import collect
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.files.rows import read_rows
from lmms_tasks.workbench.audit.drawing import VERSION, Code, Pool

LEAST_TO_RECOGNISE = 10
"""The fewest ids from which a sheet is recognised as the start of the random order. Fewer could match by chance."""


@dataclass(frozen=True)
class Label:
    value: str
    code: Code | None
    """The code of the drawn row. None for an answer that was picked by hand."""
    row: Row = field(repr=False)


Labels = dict[str, Label]
"""Labels by the names of their answers."""


def read_labels(files: Sequence[Path], pools: Sequence[Pool]) -> dict[Pool, Labels]:
    """The labels in the files, by the run that they belong to. Two scorings of the same answers both get them.

    If any label matches no answer, `SetupError` is raised.
    """
    found: dict[Pool, Labels] = {}
    for file in files:
        if file.suffix.lower() in (".html", ".htm"):
            raise SetupError(f"{file} is the page. Open it, press Save, and give the CSV file that it saves.")
        rows = list(read_rows(file, ("id", "label")))
        if not any(row.text("label", "") for row in rows):
            raise SetupError(f"{file} has no labels yet. Fill in its column `label`.")
        for own in _by_task(rows):
            for pool in _owners(own, pools):
                for name, label in _labels(own, pool):
                    _add(found.setdefault(pool, {}), name, label)
    return found


def _by_task(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows grouped by task and model, less groups without a label. If there is one task, a row may omit it."""
    tasks = {row.text("task", "") for row in rows} - {""}
    sole = tasks.pop() if len(tasks) == 1 else ""
    groups = collect(((row.text("task", sole), row.text("model", "")), row) for row in rows)
    return [own for own in groups.values() if any(row.text("label", "") for row in own)]


def _owners(rows: Sequence[Row], pools: Sequence[Pool]) -> list[Pool]:
    task, model = (next(filter(None, (row.text(name, "") for row in rows)), "") for name in ("task", "model"))
    if not (fitting := [pool for pool in pools if not task or pool.result.table == table_of(task)]):
        raise rows[0].error(f"these labels are for {task or 'a judged task'}, and no run here has its verdicts")
    if coded := [(row, code) for row in rows if (code := _code(row))]:
        strays = {pool: [row for row, code in coded if code.fingerprint not in pool.by_fingerprint] for pool in fitting}
        if all(strays.values()):
            nearest = min(fitting, key=lambda pool: len(strays[pool]))
            raise strays[nearest][0].error(
                f"this row is for another answer than that of {nearest.result.label}, as are "
                f"{len(strays[nearest])} of the {len(coded)} rows in all. Give the run that the sample was drawn "
                "from, or draw a new one with `lmms-tasks audit RUN --sample N --output FILE`"
            )
        return [pool for pool in fitting if not strays[pool]]
    if drawn := [pool for pool in fitting if _is_the_usual_draw(rows, pool)]:
        return drawn
    if model and not (fitting := [pool for pool in fitting if pool.result.label == model]):
        raise rows[0].error(f"these labels are for the model {model}, and no run here has that name")
    if len(fitting) > 1:
        runs = ", ".join(f"{pool.result.label} on {pool.result.table}" for pool in fitting)
        raise rows[0].error(f"nothing says whose answers these are. Add the columns `model` and `task`: {runs}")
    return fitting


def _is_the_usual_draw(rows: Sequence[Row], pool: Pool) -> bool:
    """Whether the rows are the sample that seed 0 draws from `pool`. This identifies a sheet that lost its codes."""
    names = {row.text("id", "") for row in rows}
    is_telling = LEAST_TO_RECOGNISE <= len(names) <= len(pool.scored) - 3
    return is_telling and names == set(pool.order(0)[: len(names)])


def _labels(rows: Sequence[Row], pool: Pool) -> Iterator[tuple[str, Label]]:
    lost_its_codes = not any(map(_code, rows)) and _is_the_usual_draw(rows, pool)
    spellings = {_spelling(choice): choice for choice in pool.choices}
    for row in (row for row in rows if row.text("label", "")):
        name, code = row.text("id"), _code(row)
        if code:  # A spreadsheet may have made a date or a number of the id.
            if name in pool.records and name != pool.by_fingerprint[code.fingerprint]:
                raise row.error(f"the code is not that of the id {name}. Empty the code of a row that you add")
            name = pool.by_fingerprint[code.fingerprint]
        elif name not in pool.records:
            raise row.error(f"{pool.result.label} has no answer with the id {name} in {pool.result.table}. Correct it")
        if (value := spellings.get(_spelling(row.text("label")))) is None:
            raise row.error(
                f"{row.text('label')[:50]!r} is no label. Leave it empty, or write one of: {', '.join(pool.choices)}"
            )
        yield name, Label(value, pool.code(name, 0) if lost_its_codes else code, row)


def _add(labels: Labels, name: str, label: Label) -> None:
    earlier = labels.setdefault(name, label)
    if earlier.value != label.value:
        place = f"{earlier.row.file}, {earlier.row.place}"
        raise label.row.error(f"{name} is labelled {label.value} here, but {earlier.value} in {place}. Keep one")
    if label.code:
        labels[name] = label


def _code(row: Row) -> Code | None:
    if not (text := row.text("code", "")):
        return None
    if (version := re.match(r"v(\d{1,9})-", text)) and int(version[1]) > VERSION:
        raise row.error("a later release wrote this. Upgrade lmms-tasks")
    if (code := Code.parse(text)) is None:
        raise row.error(f"the code {text[:50]!r} is damaged. Copy it from the sheet as it was drawn")
    return code


def _spelling(label: str) -> str | float:
    """A label in a form for comparing: `Much better` equals `much_better`, and `3` and `3,0` equal `3.0`."""
    label = unicodedata.normalize("NFKC", label).rstrip(".。")
    if re.fullmatch(r"\d{1,9}(?:[.,]\d{1,9})?", label):
        return float(label.replace(",", "."))
    return column_key(label).replace("_", "")
