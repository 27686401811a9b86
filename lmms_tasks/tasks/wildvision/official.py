"""The files of WildVision-Bench's own evaluator, and the logs of lmms-eval's built-in task."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from judges.images import encode, peek
from judges.outcomes import Reason, SetupError, Unscored
from judges.pairwise import Preference, read_preference
from judges.parsing.thinking import without_thinking
from judges.prompting import fill
from judges.trace import TOO_LONG, Exchange
from lmms_tasks.core import settings
from lmms_tasks.core.failure_texts import failure_written_as
from lmms_tasks.core.grading import generation_failure
from lmms_tasks.core.parts import Data, OfficialFiles
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.core.vocabulary import count_tokens
from lmms_tasks.files.finding import files_at, find_logs
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import first_row, read_rows
from lmms_tasks.files.writing import safe_name, write_jsonl
from lmms_tasks.harness.wildvision_prompt import official_prompt
from lmms_tasks.results.log_format import LOG_KEY

from .data import BY_POSITION, WildVisionData
from .display import failed_baseline_questions
from .utils import PUBLISHED_BASELINE, grade_of, question, ungraded

ANSWERS, JUDGEMENTS = "model_answers", "model_judgements"
_MARGINS = {preference.value: preference.margin for preference in Preference}
_NO_VERDICT = Unscored(Reason.UNREADABLE, "the official file has no verdict")
_NOT_JUDGED = Unscored(Reason.PENDING)

Rows = dict[str, Row]

log = logging.getLogger(__name__)


class WildVisionFiles(OfficialFiles):
    @classmethod
    def read(cls, path: Path) -> list[Run]:
        """A run for each judgements file, each answers file that has none, and each log of the built-in task."""
        kinds = {file: _kind(file) for file in files_at(path, "*.jsonl")}
        runs, judged = [], set()
        for file in (file for file, kind in kinds.items() if kind == JUDGEMENTS):
            folder = file.absolute().parent.parent.parent / ANSWERS
            baseline = file.absolute().parent.name.partition("_reference_")[2] or PUBLISHED_BASELINE
            judged |= {folder / file.name, folder / f"{baseline}.jsonl"}
            runs.append(_run(file, _by_id(file), folder, baseline))
        for file in (file for file, kind in kinds.items() if kind == ANSWERS and file.absolute() not in judged):
            runs.append(_run(file, {}, file.parent, PUBLISHED_BASELINE))
        logs = [(task, file) for task, file in find_logs(path) if task in ("wildvision_0617", "wildvision_0630")]
        return runs + [_built_in_run(task, file) for task, file in logs if _is_built_in(file)]

    def write(self, runs: Sequence[Run], folder: Path) -> list[Path]:
        return [file for run in runs for file in _write(self._with_ids(run), self.benchmark.release, folder)]

    def reread(self, record: Record) -> Record:
        if record.scored and not record.judgements:
            raise SetupError(f"The judge's text for question {record.sample.id} is not in the file. Omit --reread.")
        texts = _judgements(record)
        return replace(record, grade=grade_texts(texts, record.grade.details.get("tokens"))) if texts else record

    def _with_ids(self, run: Run) -> Run:
        if not run.records[0].sample.id.startswith(BY_POSITION):
            return run
        data = cast(WildVisionData, Data.of(self.task))
        records = [
            replace(each, sample=replace(each.sample, id=data.as_in_the_data(each.sample).id)) for each in run.records
        ]
        return replace(run, records=records)


def grade_texts(texts: Sequence[str], tokens: int | None) -> Grade:
    """The grade that the judge's texts give, one text a game."""
    try:
        verdicts = [read_preference(without_thinking(text)) for text in texts]
    except Unscored as failure:
        return ungraded(failure, tokens)
    return _grade([verdict.margin if verdict else None for verdict in verdicts], tokens)


def _write(run: Run, release: str, folder: Path) -> Iterator[Path]:
    folder /= f"vision_bench_{release}"
    answered = [record for record in run.records if not (record.sample.fault or generation_failure(record.response))]
    if len(answered) < max(1, settings.MIN_COVERAGE.get() * len(run.records)):
        raise SetupError(f"{run.path} lacks too many answers, which official files cannot show. Run the task again.")
    if len(answered) < len(run.records):
        log.warning("%s: %d failed answers are left out.", run.path, len(run.records) - len(answered))
    baseline = answered[0].sample.facts["baseline"]
    if baseline == run.model and any(record.response != record.sample.target for record in answered):
        baseline += "-baseline"  # An earlier checkpoint under the same name.
    yield _write_answers(folder, run.model, answered, lambda record: without_thinking(record.response, strip=False))
    if baseline != run.model and all(record.sample.target for record in answered):
        yield _write_answers(folder, baseline, answered, lambda record: record.sample.target)
    # Officially a row with no verdict is a tie, and is never judged again. So ours stay out.
    if judged := [record for record in answered if record.scored or (run.official and record.judgements)]:
        file = (
            folder / JUDGEMENTS / safe_name(f"judge_{run.judge}_reference_{baseline}") / f"{safe_name(run.model)}.jsonl"
        )
        rows = (
            {"question_id": r.sample.id, "model": run.model, "judge": run.judge, "games": _games(r)} for r in judged
        )
        write_jsonl(file, rows)
        yield file


def _is_built_in(log_file: Path) -> bool:
    return LOG_KEY not in (first_row(log_file) or [LOG_KEY])


def _kind(file: Path) -> str | None:
    """Whether a file holds `ANSWERS`, `JUDGEMENTS` or neither.

    Its folder decides, so that a damaged file is reported. Failing that, its first row does.
    """
    place = file.absolute().parent
    if place.name == ANSWERS or place.parent.name == JUDGEMENTS:
        return ANSWERS if place.name == ANSWERS else JUDGEMENTS
    row = first_row(file)
    if row is None or "question_id" not in row:
        return None
    return JUDGEMENTS if "games" in row else ANSWERS if row.get("output") is not None else None


def _by_id(file: Path) -> Rows:
    """A file's rows by question id. As in the official scripts, the last row with an id counts."""
    return {row.text("question_id"): row for row in read_rows(file)} if file.exists() else {}


def _sample(question_id: str, answer: Row, baseline: str, baselines_answers: Rows) -> Sample:
    theirs = baselines_answers.get(question_id) or Row({}, answer.file, "")
    instruction, output = answer.text("instruction", "", strip=False), theirs.text("output", "", strip=False)
    sample = question(question_id, instruction, baseline, output, answer.text("language", ""))
    if "output" in theirs:
        return sample
    failed = baseline == PUBLISHED_BASELINE and question_id in failed_baseline_questions()
    return replace(sample, facts={**sample.facts, "baseline_failed": failed, "baseline_tokens": _token_length(theirs)})


def _run(file: Path, judgements: Rows, folder: Path, baseline: str) -> Run:
    answers, baselines_answers = _by_id(folder / file.name), _by_id(folder / f"{baseline}.jsonl")
    if not (judgements or answers):
        raise SetupError(f"{file} is empty. Remove it.")
    first = next(iter((judgements or answers).values()))
    release = (re.findall(r"bench_(0617|0630|0701)", str(file.absolute())) or ["0617"])[-1]
    judge, nothing = first.text("judge", ""), Row({}, file, "")
    records = []
    for position, question_id in enumerate(sorted(answers.keys() | judgements.keys())):
        answer, verdict = answers.get(question_id, nothing), judgements.get(question_id)
        sample = _sample(question_id, answer, baseline, baselines_answers)
        tokens = _token_length(answer)
        grade, texts = (ungraded(_NOT_JUDGED, tokens), []) if verdict is None else _read_games(verdict, judge, tokens)
        output = answer.text("output", "", strip=False)
        records.append(Record(sample, output, grade, texts, position, interruption=failure_written_as(output)))
    return Run(f"wildvision_{release}", first.text("model", file.stem), records, judge, path=file)


def _token_length(answer: Row) -> int | None:
    stored = answer.get("token_len")
    if stored is None:
        return count_tokens(answer.text("output", "", strip=False)) if "output" in answer else None
    try:
        return int(float(stored))
    except (TypeError, ValueError, OverflowError):
        raise answer.error(f"token_len must be a number, not {stored!r}") from None


def _read_games(row: Row, judge: str, tokens: int | None) -> tuple[Grade, list[Exchange]]:
    games = row.get("games")
    if not isinstance(games, list):
        raise row.error("games must be a list. Restore the file")
    labels, exchanges = [], []
    for game in games:
        if not isinstance(game, dict):
            raise row.error("each of the games must be an object. Restore the file")
        fields = Row(game, row.file, row.place)
        labels.append(_MARGINS.get(str(fields.get("score")).strip()))
        if isinstance(text := fields.get("judgment") or fields.get("judgement"), str):
            exchanges.append(Exchange("pairwise", judge, "", text))
    return _grade(labels, tokens), exchanges


def _grade(margins_of_b: Sequence[int | None], tokens: int | None) -> Grade:
    """The grade for assistant B's margin in each game. The tested model is B in the first, and A in a second."""
    margins = [side * margin for side, margin in zip((1, -1), margins_of_b, strict=False) if margin is not None]
    return grade_of(margins, tokens) if margins else ungraded(_NO_VERDICT, tokens)


def _built_in_run(task: str, file: Path) -> Run:
    records = []
    for row in read_rows(file, ["doc_id", "filtered_resps", "target"]):
        verdict, response = row.get("elo_scores") or {}, row["filtered_resps"]
        response = str(response[0] if isinstance(response, list) else response)
        instruction = verdict.get("question") or row.text("input", "")
        sample = question(f"{BY_POSITION}{row['doc_id']}", instruction, PUBLISHED_BASELINE, str(row["target"]))
        texts = [Exchange("pairwise", "gpt-4o", "", str(verdict["gpt_resps"]))] if "gpt_resps" in verdict else []
        tokens = count_tokens(response)
        grade = grade_texts([texts[0].text], tokens) if texts else ungraded(_NOT_JUDGED, tokens)
        failure = generation_failure(response)
        records.append(Record(sample, response, Grade.unscored(failure) if failure else grade, texts, row["doc_id"]))
    return Run(task, file.absolute().parent.name.replace("__", "/"), records, "gpt-4o", path=file)


def _write_answers(folder: Path, model: str, records: Sequence[Record], answer_in: Callable[[Record], str]) -> Path:
    file = folder / ANSWERS / f"{safe_name(model)}.jsonl"
    rows = _by_id(file)  # Several runs bring the same baseline, and may cover different questions.
    merged: dict[str, Any] = {question_id: dict(row) for question_id, row in rows.items()}
    for record in records:
        sample, output = record.sample, answer_in(record)
        stored = record.grade.details.get("tokens") if output == record.response else None
        merged[sample.id] = {
            "question_id": sample.id,
            "instruction": sample.prompt,
            "output": output,
            "model": model,
            "language": sample.facts["language"],
            "token_len": count_tokens(output) if stored is None else stored,
        }
    write_jsonl(file, merged.values())
    return file


def _judgements(record: Record) -> list[str]:
    """The judge's text of each game. That of a failed call is blank, or its draft would be read as a verdict."""
    return ["" if each.failure else each.text for each in record.judgements if each.failure != TOO_LONG]


def _games(record: Record) -> list[dict[str, Any]]:
    sample, margins = record.sample, record.grade.details.get("margins", [None])
    sides = [sample.target, without_thinking(record.response, strip=False)]
    image = []
    with suppress(SetupError, Unscored, OSError, ValueError):  # The hash is a courtesy; the data may be elsewhere.
        png = encode(peek(sample.picture()), "PNG") if sample.picture else None
        image = [{"type": "image", "image": hashlib.sha256(png).hexdigest()}] if png else []
    games, texts = [], _judgements(record)
    for game, margin in enumerate(margins):
        first, second = sides[::-1] if game else sides
        text = fill(official_prompt("pairwise"), question_1=sample.prompt, answer_1=first, answer_2=second)
        games.append(
            {
                "user_prompt": [{"type": "text", "text": text}, *image],
                "judgement": texts[game] if game < len(texts) else "",
                "score": None if margin is None else Preference.of_margin(-margin if game else margin).value,
            }
        )
    return games
