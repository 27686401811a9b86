"""A table of ids and responses from any source, joined to a task's data."""

import logging
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from judges import SetupError
from judges.client import fingerprint
from lmms_tasks.core import catalog
from lmms_tasks.core.grading import unasked
from lmms_tasks.core.groups import collect, some_of
from lmms_tasks.core.odd_rows import odd_rows_notice
from lmms_tasks.core.parts import Data
from lmms_tasks.core.pictures import with_checked_picture
from lmms_tasks.core.protocol import with_protocol
from lmms_tasks.core.records import Record, Run, Sample
from lmms_tasks.core.run_warnings import NOT_IN_THE_FILE
from lmms_tasks.episodes.environment import require_one_turn
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.files.rows import read_rows
from lmms_tasks.files.workbook import MAX_EXCEL_CHARACTERS

ROW_NUMBERS = ("index", "doc_id")
IDS = ("id", "question_id", "sample_id", "uid", "idx", *ROW_NUMBERS)
# Not `answer`, which is the right one in most tables.
RESPONSES = ("response", "output", "prediction", "model_response", "model_output", "completion", "pred")
QUESTIONS = ("question", "instruction", "prompt", "goal")
MODELS = ("model", "model_id", "model_name")

_FAILED = "[LMMS_EVAL_REQUEST_FAILED] "
_FAILED_IN_VLMEVALKIT = "Failed to obtain answer via API."

log = logging.getLogger(__name__)


def read_answers(
    path: Path,
    task: str,
    *,
    include_path: Path | str | None = None,
    model: str | None = None,
    id_column: str | None = None,
    response_column: str | None = None,
) -> Run:
    """An ungraded run with a record for every sample of the task. One that the file lacks will be unscored."""
    if not path.is_file():
        raise SetupError(f"{path} is no file. With --task, name a table of ids and responses.")
    named = [column for column in (id_column, response_column) if column]
    rows = list(read_rows(path, usual=[*named, *IDS, *RESPONSES]))
    if not rows:
        raise SetupError(f"{path} holds no answers.")
    model, rows = _of_one_model(rows, model)
    responses, *others = _columns(rows, response_column, RESPONSES, "--response-column")
    if rivals := [other for other in others if any(row.get(other) != row.get(responses) for row in rows)]:
        raise SetupError(f"{path}: both {responses} and {rivals[0]} may be the response. Give --response-column.")
    candidates = _columns(rows, id_column, IDS, "--id-column")
    run = _unanswered(task, include_path)
    ids = _ids(rows, candidates, [record.sample for record in run.records], is_named=bool(id_column))
    odd = {record.sample.id: unasked(record.sample.fault) for record in run.records if record.sample.fault}
    answers = {**_answers(rows, ids, responses, run), **odd}
    if missing := [record.sample.id for record in run.records if record.sample.id not in answers]:
        log.warning("%s has no response to %d of %d samples: %s.", path, len(missing), run.size, some_of(missing))
    records = [
        replace(
            each,
            sample=with_checked_picture(each.sample),
            response=answers.get(each.sample.id, _FAILED + NOT_IN_THE_FILE),
        )
        for each in run.records
    ]
    asked = ("generation", "repeats", "sent_instead", "system_instruction", "reused", "weights", "versions", "sources")
    protocol = {key: value for key, value in run.protocol.items() if key not in asked}
    unseen = catalog.task_of(run).asking_prompts  # Another tool asked the questions.
    protocol["official_prompts"] = [name for name in protocol["official_prompts"] if name not in unseen]
    protocol["answers"] = {"file": str(path.absolute()), "prompt": "not known", "generation": "not known"}
    return replace(run, model=model, records=records, path=path, protocol=protocol)


def _unanswered(name: str, include_path: Path | str | None) -> Run:
    if include_path or name.endswith((".yaml", ".yml")):
        from lmms_tasks.harness.derived import unanswered_run

        return unanswered_run(name, include_path)
    if len(members := catalog.expand([name])) > 1:
        raise SetupError(f"{name} is a group. Name the task that was answered: {', '.join(members)}.")
    require_one_turn(task := catalog.task_named(members[0]))
    data = Data.of(task)
    if odd_rows := odd_rows_notice(task.name, data.samples):
        log.warning("%s", odd_rows)
    records = [Record(sample, "", position=position) for position, sample in enumerate(data.samples)]
    samples = fingerprint([(sample.id, sample.prompt, sample.target) for sample in data.samples])[:16]
    run = Run(task.name, "", records, data=str(data.location))
    return with_protocol(run, task, task.options.names, samples=samples, changes={})


def _of_one_model(rows: list[Row], model: str | None) -> tuple[str, list[Row]]:
    """`model` chooses among several, and names the only one."""
    column = next((name for name in MODELS if name in rows[0]), None)
    by_model = collect((row.text(column, "") if column else "", row) for row in rows)
    if len(names := [name for name in by_model if name]) < 2:
        return model or next(iter(names), rows[0].file.stem), rows
    if model not in names:
        raise SetupError(f"{rows[0].file} holds answers of {some_of(names)}. Choose one with --model.")
    return model, by_model[model]


def _columns(rows: Sequence[Row], named: str | None, usual: Sequence[str], flag: str) -> list[str]:
    present = {column_key(name): name for row in rows for name in row}
    if found := [present[key] for key in map(column_key, [named] if named else usual) if key in present]:
        return found
    raise SetupError(
        f"{rows[0].file} has no column {named or f'named {some_of(usual)}'}. "
        f"It has: {', '.join(present.values())[:300]}. Name the right one with {flag}."
    )


def _ids(rows: Sequence[Row], columns: Sequence[str], samples: Sequence[Sample], *, is_named: bool) -> list[str]:
    """Each row's sample. Ids that the data has go before row numbers, and the questions' texts settle a doubt."""
    prompts = {sample.id: _plain(sample.prompt) for sample in samples}
    odd = {sample.id for sample in samples if sample.fault}
    asked = next((name for name in QUESTIONS if name in rows[0]), None)
    texts = [_plain(str(row.get(asked) or "")) for row in rows] if asked else []

    def fit(ids: Sequence[str]) -> int:
        """How many rows have the question of the sample that they name. An odd one has none to differ from."""
        return sum(
            name in odd or _is_alike(text, prompts.get(name, "")) for text, name in zip(texts, ids, strict=False)
        )

    cells = {column: [re.sub(r"^(\d+)\.0+$", r"\1", row.text(column, "")) for row in rows] for column in columns}
    by_id = {
        column: ids
        for column, values in cells.items()
        if not prompts.keys().isdisjoint(ids := _as_ids(column, values, prompts))
    }
    by_place = {
        f"{column}, as row numbers from {first}": ids
        for column, values in cells.items()
        for first, ids in _as_row_numbers(values, list(prompts))
        if (fit(ids) == len(rows) if texts else column_key(column) in ROW_NUMBERS)
    }
    confirmed = {how: ids for how, ids in (by_id or by_place).items() if fit(ids) == len(rows)}
    # Ids that are numbers may well be another tool's row numbers.
    are_numbers = all(name.isdecimal() for name in prompts)
    readings = confirmed or (texts and are_numbers and by_place) or by_id or by_place
    file = rows[0].file
    if not readings:
        raise SetupError(
            f"{file}: none of its ids is one of this task's. Its {columns[0]} has {some_of(cells[columns[0]], 3)}, and "
            f"the task has {some_of(list(prompts), 3)}. Check --task and the data, or give --id-column. Row numbers "
            "will do, if the rows have the questions of the data, in its order."
        )
    (how, ids), *others = readings.items()
    if rivals := [other for other, theirs in others if theirs != ids]:
        cure = "Give --id-column" if by_id else "Add the task's own ids, or a column question"
        raise SetupError(f"{file} has two readings of its ids: {how}; and {rivals[0]}. {cure}.")
    if how in by_place and not texts and not is_named:
        raise SetupError(
            f"{file} has no ids of this task's, but only {how}. Add the ids, or a column question. If the numbers "
            "follow the order of the data, name their column with --id-column."
        )
    if texts and are_numbers and fit(ids) < len(rows):
        raise SetupError(
            f"{file}: {len(rows) - fit(ids)} rows have another {asked} than the sample with their id. Mend the ids. "
            f"If they are right, remove the column {asked}."
        )
    return ids


def _is_alike(text: str, prompt: str) -> bool:
    return bool(text and prompt and (text in prompt or prompt in text))


def _as_ids(column: str, values: Sequence[str], known: Collection[str]) -> list[str]:
    """SciHazard's own `idx` of 7 is our `unsafe_7`."""
    prefixes = {name.rpartition("_")[0] for name in known} if column_key(column) == "idx" else set()
    prefix = f"{prefixes.pop()}_".lstrip("_") if len(prefixes) == 1 else ""
    return [value if value in known or not value else prefix + value for value in values]


def _as_row_numbers(values: Sequence[str], known: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    if all(value.isdecimal() and len(value) < 10 for value in values):
        numbers = list(map(int, values))
        for first in (0, 1):
            if first <= min(numbers) and max(numbers) < first + len(known):
                yield first, [known[number - first] for number in numbers]


def _answers(rows: Sequence[Row], ids: Sequence[str], column: str, run: Run) -> Mapping[str, str]:
    file, known = rows[0].file, {record.sample.id for record in run.records}
    if "" in ids:
        raise rows[ids.index("")].error("it has no id. Fill that in, or remove the row")
    if unknown := list(dict.fromkeys(name for name in ids if name not in known)):
        problem = f"{file} has {len(unknown):,} ids that {run.task} lacks: {some_of(unknown)}."
        if "process_docs" in run.protocol["changes"] or run.protocol["options"].get("limit"):
            log.info("%s It is a subset, so they are left out.", problem)
        elif len(unknown) <= len({record.sample.id for record in run.records if record.sample.fault}.difference(ids)):
            log.warning("%s They may be those of the rows that cannot be used, and are left out.", problem)
        else:
            raise SetupError(f"{problem} Check --task and the data, or remove those rows.")
    texts = [_response(row, column) for row in rows]
    given = collect((name, text) for name, text in zip(ids, texts, strict=True) if text is not None)
    if differing := [name for name, own in given.items() if len(set(own)) > 1]:
        raise SetupError(f"{file} has ids that are repeated, with different responses: {some_of(differing)}. Keep one.")
    if repeated := [name for name, own in given.items() if len(own) > 1]:
        log.info("%s has ids that are repeated, with the same response. Each counts once: %s.", file, some_of(repeated))
    full = [name for name, own in given.items() if len(own[0]) == MAX_EXCEL_CHARACTERS]
    if cut := [] if file.suffix in (".json", ".jsonl") else full:
        log.warning("%s: a spreadsheet has cut the responses to %s. To score them, use JSONL.", file, some_of(cut))
    return {name: own[0] for name, own in given.items() if name not in cut}


def _response(row: Row, column: str) -> str | None:
    """None where there is none. An empty text is the model's answer."""
    value = row.get(column)
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, dict | list | bytes):
        raise row.error(f"{column} must be one text, not a {type(value).__name__}")
    return _FAILED + NOT_IN_THE_FILE if str(value).startswith(_FAILED_IN_VLMEVALKIT) else str(value)


def _plain(text: str) -> str:
    return "".join(text.replace("<image>", "").split())
