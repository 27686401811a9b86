"""The reply in each row of a table: its text and how it ended, or why there is none."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from judges import Reason, Unscored
from judges.client import read_completion
from judges.messages import encodable
from lmms_tasks.core.failure_texts import failed_call, failure_written_as, is_no_value, no_response
from lmms_tasks.files.row import Row
from lmms_tasks.files.workbook import MAX_EXCEL_CHARACTERS

_ENDINGS = ("finish_reason", "stop_reason", "done_reason", "finishReason")
# The keys that lead to the text in a batch's line, or in a completion of OpenAI, Anthropic, vLLM, FastChat or Inspect.
_TOWARDS_THE_TEXT = ("body", "choices", "outputs", "message", "turns", "content", "text", "value", "generated_text")
_OF_THE_MODEL = ("assistant", "gpt", "bot", "model")
_PRINTED_LIST_OR_MESSAGE = re.compile(r"""\[\s*["'\[{].*\]|\{(?=.*["']role["']: ?["']assistant).*\}""", re.DOTALL)
_USUAL_ENDING = re.compile(r"stop|end|eos|complete|tool|function", re.IGNORECASE)
_FAILED_IN_A_BATCH = ("errored", "expired", "canceled")  # Anthropic's types of result.


@dataclass(frozen=True)
class Reply:
    text: str = ""
    cut_off: bool | None = None
    failure: Unscored | None = None


def replies_in(rows: Sequence[Row], column: str) -> list[Reply]:
    return [_reply(row, column, cell) for row, cell in zip(rows, cells_of(rows, column), strict=True)]


def cells_of(rows: Sequence[Row], column: str) -> list[Any]:
    """A column's values. Where most are lists or messages that were printed, as in a CSV file, they are parsed."""
    cells = [row.get(column) for row in rows]
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip() and not failure_written_as(cell)]
    printed = list(filter(_PRINTED_LIST_OR_MESSAGE.fullmatch, texts))
    if len(printed) <= len(texts) / 2:
        return cells
    values = {text: _parsed(text) for text in printed}
    return [values.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]


def is_of_the_model(message: object) -> bool:
    return isinstance(message, dict) and str(message.get("role") or message.get("from")).lower() in _OF_THE_MODEL


def _parsed(text: str) -> object:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text


def _reply(row: Row, column: str, cell: Any) -> Reply:
    said: dict[str, Any] = {name: row.get(name) for name in (*_ENDINGS, "error")}
    text = encodable(_text_in(cell, said, row, column))
    ending = next((value for name in _ENDINGS if not is_no_value(str(value := said[name]))), None)
    if row.file.suffix not in (".json", ".jsonl", ".parquet") and _fills_a_cell(text):
        return Reply(failure=no_response(f"a spreadsheet cut it at {MAX_EXCEL_CHARACTERS:,} characters"))
    if ending is not None:
        reply = _ended(text, str(ending), said.get("refusal"))
        # An ending that is known shows that the model replied, so a blank text, or the word None, is its answer.
        if reply.failure or reply.cut_off or _USUAL_ENDING.search(str(ending)):
            return reply
    if failure := failure_written_as(text):
        return Reply(failure=failure)
    if text.strip():
        return Reply(text, cut_off=None if ending is None else False)
    has_an_error = not is_no_value(str(said["error"]))
    return Reply(failure=failed_call(str(said["error"])) if has_an_error else no_response("it is empty"))


def _text_in(value: Any, said: dict[str, Any], row: Row, column: str) -> str:
    """The reply's text in a cell. Any finish reason, error or refusal that it meets is noted in `said`."""
    if isinstance(value, Mapping):
        said |= {name: value[name] for name in (*_ENDINGS, "error", "refusal") if value.get(name)}
        if key := next((key for key in _TOWARDS_THE_TEXT if key in value), None):
            return _text_in(value[key], said, row, column)
        if value.get("error") or "status_code" in value or value.get("type") in _FAILED_IN_A_BATCH:
            return ""
    elif isinstance(value, list):
        if len(value) > 1 and is_of_the_model(value[-1]) and not is_of_the_model(value[0]):  # A conversation.
            return _text_in(value[-1], said, row, column)
        if value and all(isinstance(part, dict) and "type" in part for part in value):
            return "".join(str(part.get("text") or "") for part in value if part["type"] in ("text", "output_text"))
        if len(value) <= 1:
            return _text_in(next(iter(value), None), said, row, column)
        raise row.error(f"{column} holds {len(value)} texts. Give one response a row")
    elif not isinstance(value, bytes):
        return "" if value is None else str(value)
    raise row.error(f"{column} must be one text, not a {type(value).__name__}. Name another with --response-column")


def _ended(text: str, ending: str, refusal: object) -> Reply:
    """The reply for a text with the finish reason `ending`, read as a live run reads it."""
    try:
        completion = read_completion({"choices": [{"finish_reason": ending}]}, "")
    except Unscored as trouble:
        if trouble.reason in (Reason.FILTERED, Reason.REFUSED):
            return Reply(failure=Unscored(Reason.GENERATION_BLOCKED, "the provider's filter stopped the reply"))
        return Reply(failure=no_response("the server broke off the reply"))
    return Reply(str(refusal or text), completion.cut_off)


def _fills_a_cell(text: str) -> bool:
    """Whether a text is exactly as long as Excel's limit for a cell, and so was probably cut.

    Excel counts an emoji as two characters, and a line break may have been two when the cell was written.
    """
    lengths = len(text), len(text.encode("utf-16-le")) // 2, len(text) + text.count("\n")
    return MAX_EXCEL_CHARACTERS in lengths
