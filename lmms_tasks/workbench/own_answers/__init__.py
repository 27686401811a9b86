"""A table of answers from any source, joined to a task's data."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from judges import Reason, SetupError, Unscored
from judges.client import fingerprint
from lmms_tasks.core import catalog
from lmms_tasks.core.failure_texts import NOT_IN_THE_FILE
from lmms_tasks.core.grading import unasked
from lmms_tasks.core.groups import collect, some_of
from lmms_tasks.core.odd_rows import odd_rows_notice
from lmms_tasks.core.parts import Data
from lmms_tasks.core.pictures import with_checked_picture
from lmms_tasks.core.protocol import with_protocol
from lmms_tasks.core.records import Record, Run
from lmms_tasks.episodes.dialogue import interrupted
from lmms_tasks.episodes.environment import require_one_turn
from lmms_tasks.files.row import Row
from lmms_tasks.workbench.own_answers import columns
from lmms_tasks.workbench.own_answers.joining import IDS, QUESTIONS, Join
from lmms_tasks.workbench.own_answers.layouts import rows_of
from lmms_tasks.workbench.own_answers.replies import Reply, replies_in

MODELS = ("model", "model_id", "model_name")

_ABSENT = Reply(failure=Unscored(Reason.GENERATION_FAILED, NOT_IN_THE_FILE))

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
    named = [column for column in (id_column, response_column) if column]
    model, rows = _of_one_model(rows_of(path, [*named, *IDS, *QUESTIONS, *columns.RESPONSES]), model)
    column = columns.response_column(rows, response_column)
    replies, run = replies_in(rows, column), _unanswered(task, include_path)
    samples = {record.sample.id: record.sample for record in run.records}
    ids = Join(rows, list(samples.values()), id_column).ids()
    _require_known_ids(rows, ids, run)
    if not response_column:
        answered = [n for n, name in enumerate(ids) if name in samples and not replies[n].failure]
        columns.require_no_rival([(rows[n], replies[n], samples[ids[n]]) for n in answered], column)
    answers = _one_for_each_id(path, ids, replies)
    if missing := [name for name, sample in samples.items() if name not in answers and not sample.fault]:
        log.warning("%s has no response to %d of %d samples: %s.", path, len(missing), run.size, some_of(missing))
    records = [_answered(each, answers.get(each.sample.id, _ABSENT)) for each in run.records]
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
    """A model's name and its rows. `model` chooses among several models, or names the only one."""
    column = next((name for name in MODELS if name in rows[0]), None)
    by_model = collect((row.text(column, "") if column else "", row) for row in rows)
    if len(names := [name for name in by_model if name]) < 2:
        return model or next(iter(names), rows[0].file.stem), rows
    if model not in names:
        raise SetupError(f"{rows[0].file} holds answers of {some_of(names)}. Choose one with --model.")
    return model, by_model[model]


def _require_known_ids(rows: Sequence[Row], ids: Sequence[str], run: Run) -> None:
    file, known = rows[0].file, {record.sample.id for record in run.records}
    if "" in ids:
        raise rows[ids.index("")].error("it has no id. Fill that in, or remove the row")
    if unknown := list(dict.fromkeys(name for name in ids if name not in known)):
        problem = f"{file} has {len(unknown):,} rows that {run.task} lacks: {some_of(unknown)}."
        if "process_docs" in run.protocol["changes"] or run.protocol["options"].get("limit"):
            log.info("%s It is a subset, so they are left out.", problem)
        elif len(unknown) <= len({record.sample.id for record in run.records if record.sample.fault}.difference(ids)):
            log.warning("%s They may be those of the rows that cannot be used, and are left out.", problem)
        else:
            raise SetupError(f"{problem} Check --task and the data, or remove those rows.")


def _one_for_each_id(file: Path, ids: Sequence[str], replies: Sequence[Reply]) -> dict[str, Reply]:
    """One reply for each id. A script that retries adds a row, so a response replaces a failure."""
    pairs = list(zip(ids, replies, strict=True))
    given = collect((name, reply) for name, reply in pairs if not reply.failure)
    if differing := [name for name, own in given.items() if len(set(own)) > 1]:
        raise SetupError(f"{file} has ids that are repeated, with different responses: {some_of(differing)}. Keep one.")
    if repeated := [name for name, own in given.items() if len(own) > 1]:
        log.info("%s has ids that are repeated, with the same response. Each counts once: %s.", file, some_of(repeated))
    return dict(pairs) | {name: own[0] for name, own in given.items()}


def _answered(record: Record, reply: Reply) -> Record:
    record = replace(record, sample=with_checked_picture(record.sample))
    if fault := record.sample.fault:
        return replace(record, response=unasked(fault))
    if reply.failure:
        return interrupted(record, reply.failure)
    return replace(record, response=reply.text, cut_off=reply.cut_off)
