"""Which column of a table holds the responses."""

import re
from collections.abc import Sequence

from judges import SetupError
from lmms_tasks.core.groups import some_of
from lmms_tasks.core.records import Sample
from lmms_tasks.files.row import Row, column_key
from lmms_tasks.workbench.own_answers.replies import Reply, cells_of, is_of_the_model, replies_in

# Not `answer`, which is the right one in most tables.
RESPONSES = (
    *("response", "output", "prediction", "predict", "pred", "completion", "generation", "generated_text", "reply"),
    *("model_response", "model_output", "model_answer", "resps", "filtered_resps"),
)
CONVERSATIONS = ("messages", "conversations")

_MAY_BE_A_RESPONSE = re.compile(r"respon|output|pred|generat|completion|reply|(^|_)raw($|_)")
_ABOUT_A_RESPONSE = re.compile(
    r"(^|_)(ids?|index|tokens?|len|length|time|cost|score|count|path|file|kwargs|config|hash|judge|format|type)($|_)"
)
_OF_THE_QUESTION = re.compile(
    r"question|prompt|instruction|input|query|goal|problem|image|hint|caption|explanation|solution|option|subject|"
    r"category|difficulty|source|split|dataset|task|model$|name|reason$|error|^(\w\w_)?[a-h]$|"
    r"^(answer|labels?|gold|gt|target|key|reference|ground_truth|uid|idx|hit|correct|unnamed.*)$"
)
_ALSO_OF_TRAINING_SETS = ("output", "completion", *CONVERSATIONS)
_LONGEST_EXTRACT = 30
_TOO_MANY_FOR_LUCK = 10


def columns_named(rows: Sequence[Row], names: Sequence[str]) -> list[str]:
    """Those of `names` that the table has, as it spells them."""
    present = {column_key(name): name for row in rows for name in row}
    return [present[key] for key in map(column_key, names) if key in present]


def no_such_column(rows: Sequence[Row], names: Sequence[str], flag: str) -> SetupError:
    present = ", ".join(dict.fromkeys(name for row in rows for name in row))
    return SetupError(
        f"{rows[0].file} has no column named {some_of(names)}. It has: {present[:300]}. Name the right one with {flag}."
    )


def response_column(rows: Sequence[Row], named: str | None) -> str:
    """The one that is `named`, or the only one whose name says that it holds responses."""
    if named:
        if not columns_named(rows, [named]):
            raise no_such_column(rows, [named], "--response-column")
        return named
    usual = columns_named(rows, [*RESPONSES, *(f"{name}s" for name in RESPONSES)]) or _with_the_models_turns(rows)
    if not usual:
        raise no_such_column(rows, RESPONSES, "--response-column")
    chosen = usual[0]
    alike = [name for name in _text_columns(rows) if _MAY_BE_A_RESPONSE.search(column_key(name))]
    for other in dict.fromkeys([*usual[1:], *alike]):
        if other != chosen and _texts(replies_in(rows, other)) != _texts(replies_in(rows, chosen)):
            raise _in_doubt(rows, chosen, other)
    return chosen


def require_no_rival(answers: Sequence[tuple[Row, Reply, Sample]], column: str) -> None:
    """Stop if `column` holds the keys, or letters that a script has extracted, and another may hold the responses."""
    rows, texts = [row for row, _, _ in answers], [reply.text.strip() for _, reply, _ in answers]
    are_keys = texts == [sample.target.strip() for _, _, sample in answers]
    are_extracts = all(len(text) <= _LONGEST_EXTRACT and "\\boxed" not in text for text in texts)
    for other in _text_columns(rows):
        if column_key(other) == column_key(column) or _OF_THE_QUESTION.search(column_key(other)):
            continue
        theirs = [str(row.get(other) or "").strip() for row in rows]
        is_whole = sum(len(text) > _LONGEST_EXTRACT or "\\boxed" in text for text in theirs) > len(rows) / 2
        if theirs != texts and (are_keys or (are_extracts and is_whole)):
            raise _in_doubt(rows, column, other)
    if are_keys and len(rows) >= _TOO_MANY_FOR_LUCK and column_key(column) in _ALSO_OF_TRAINING_SETS:
        raise SetupError(
            f"{rows[0].file}: every {column} is the key itself, as in a training set. Name the file with the model's "
            f"predictions. If these are the model's own, give --response-column {column}."
        )


def _with_the_models_turns(rows: Sequence[Row]) -> list[str]:
    """A conversation that ends with the model's turn, as ms-swift samples it, or FastChat's `choices`."""

    def holds_a_reply(cell: object) -> bool:
        last = cell[-1] if isinstance(cell, list) and cell else None
        return is_of_the_model(last) or (isinstance(last, dict) and not last.keys().isdisjoint(("turns", "message")))

    named = columns_named(rows, [*CONVERSATIONS, "choices"])
    return [name for name in named if all(map(holds_a_reply, cells_of(rows, name)))]


def _text_columns(rows: Sequence[Row]) -> list[str]:
    """Those with words in them, but for ids, counts and settings."""
    names = (name for row in rows for name, cell in row.items() if isinstance(cell, str) and _has_a_word(cell))
    return [name for name in dict.fromkeys(names) if not _ABOUT_A_RESPONSE.search(column_key(name))]


def _has_a_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and cell.strip().lower() not in ("true", "false", "nan", "none")


def _texts(replies: Sequence[Reply]) -> list[str]:
    return [reply.text.strip() for reply in replies]


def _in_doubt(rows: Sequence[Row], first: str, second: str) -> SetupError:
    return SetupError(
        f"{rows[0].file}: both {first} and {second} may be the response. Give --response-column, with the one that "
        "has the model's whole reply."
    )
