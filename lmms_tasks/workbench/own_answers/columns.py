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

# These three are searched for in the names of a table's other columns.
_MAY_BE_A_RESPONSE = re.compile(r"respon|output|pred|generat|completion|reply|(^|_)raw($|_)")
_ABOUT_A_RESPONSE = re.compile(
    r"(^|_)(ids?|index|tokens?|len|length|time|timestamp|at|cost|score|count|path|file|dir|kwargs|config|hash|judge|"
    r"format|type|status|log|generator|reasoning_content)($|_)"
)
_OF_THE_QUESTION = re.compile(
    r"question|prompt|instruction|input|query|goal|problem|image|hint|caption|explanation|option|subject|"
    r"category|difficulty|source|split|dataset|task|model$|name|reason$|error|^(\w\w_)?[a-h]$|"
    r"^(labels?|gold|gt|target|key|reference|ground_truth|uid|idx|hit|correct|unnamed.*)$"
)
_ALSO_OF_TRAINING_SETS = ("output", "completion", *CONVERSATIONS)
_LONGEST_EXTRACT = 30
_TOO_MANY_FOR_LUCK = 10


def columns_named(rows: Sequence[Row], names: Sequence[str]) -> list[str]:
    """The columns among `names` that the table has, as the table spells them."""
    present = {column_key(name): name for row in rows for name in row}
    return [present[key] for key in map(column_key, names) if key in present]


def no_such_column(rows: Sequence[Row], names: Sequence[str], flag: str) -> SetupError:
    present = ", ".join(dict.fromkeys(name for row in rows for name in row))
    return SetupError(
        f"{rows[0].file} has no column named {some_of(names)}. It has: {present[:300]}. Name the right one with {flag}."
    )


def response_column(rows: Sequence[Row], named: str | None) -> str:
    """The column of responses: `named`, or else the only column whose name says that it holds responses."""
    if named:
        if not columns_named(rows, [named]):
            raise no_such_column(rows, [named], "--response-column")
        return named
    usual = columns_named(rows, [*RESPONSES, *(f"{name}s" for name in RESPONSES)]) or _known_by_layout(rows)
    if not usual:
        raise no_such_column(rows, RESPONSES, "--response-column")
    chosen, *others = usual
    texts = _texts(replies_in(rows, chosen))
    # Short cells beside whole replies were extracted from them, unless those replies may be a training set's.
    outweighs_extracts = _are_whole(texts) and column_key(chosen) not in _ALSO_OF_TRAINING_SETS
    for name, theirs in _text_columns(rows).items():
        if _MAY_BE_A_RESPONSE.search(column_key(name)) and (_are_whole(theirs) or not outweighs_extracts):
            others.append(name)
    for other in dict.fromkeys(others):
        if other != chosen and _texts(replies_in(rows, other)) != texts:
            raise _in_doubt(rows, chosen, other)
    return chosen


def require_no_rival(answers: Sequence[tuple[Row, Reply, Sample]], column: str) -> None:
    """Stop if `column` holds the keys, or letters that a script has extracted, and another may hold the responses."""
    rows, texts = [row for row, _, _ in answers], _texts([reply for _, reply, _ in answers])
    keys = [sample.target.strip() for _, _, sample in answers]
    may_be_for_training = column_key(column) in _ALSO_OF_TRAINING_SETS
    gives_the_keys = texts == keys or (may_be_for_training and all(map(_ends_with_key, texts, keys)))
    are_extracts = not any(map(_is_whole, texts))
    for other, theirs in _text_columns(rows).items():
        if column_key(other) == column_key(column) or _OF_THE_QUESTION.search(column_key(other)):
            continue
        if theirs in (texts, keys):
            continue
        if (gives_the_keys and len(set(theirs)) > 1) or ((gives_the_keys or are_extracts) and _are_whole(theirs)):
            raise _in_doubt(rows, column, other)
    if texts == keys and len(rows) >= _TOO_MANY_FOR_LUCK and may_be_for_training:
        raise SetupError(
            f"{rows[0].file}: every {column} is the key itself, as in a training set. Name the file with the model's "
            f"predictions. If these are the model's own, give --response-column {column}."
        )


def _known_by_layout(rows: Sequence[Row]) -> list[str]:
    """The columns of responses in the layouts of LLaVA, Anthropic's batches, ms-swift and FastChat.

    Their names alone do not show that they hold responses.
    """
    if all("answer_id" in row and "text" in row for row in rows):
        return ["text"]
    if all("custom_id" in row and isinstance(row.get("result"), dict) for row in rows):
        return ["result"]

    def holds_a_reply(cell: object) -> bool:
        last = cell[-1] if isinstance(cell, list) and cell else None
        return is_of_the_model(last) or (isinstance(last, dict) and not last.keys().isdisjoint(("turns", "message")))

    named = columns_named(rows, [*CONVERSATIONS, "choices"])
    return [name for name in named if all(map(holds_a_reply, cells_of(rows, name)))]


def _text_columns(rows: Sequence[Row]) -> dict[str, list[str]]:
    """The texts of each column that has words in it, but for ids, counts and settings."""
    names = dict.fromkeys(name for row in rows for name in row if not _ABOUT_A_RESPONSE.search(column_key(name)))
    columns = {name: [_text_of(row.get(name)) for row in rows] for name in names}
    return {name: texts for name, texts in columns.items() if any(map(_has_a_word, texts))}


def _text_of(cell: object) -> str:
    """The text of a cell that is a text or a list of one text. Empty for any other cell."""
    if isinstance(cell, list) and len(cell) == 1:
        return _text_of(cell[0])
    return cell.strip() if isinstance(cell, str) else ""


def _is_whole(text: str) -> bool:
    """Whether it looks like a reply, and not like an answer that was extracted from one."""
    return len(text) > _LONGEST_EXTRACT or "\\boxed" in text


def _are_whole(texts: Sequence[str]) -> bool:
    return sum(map(_is_whole, texts)) > len(texts) / 2


def _ends_with_key(text: str, key: str) -> bool:
    """Whether a text ends with the key, perhaps in a box or a tag, as a worked solution does."""
    return bool(key and re.search(rf"(?<![A-Za-z0-9]){re.escape(key)}\W*(?:</\w+>)?\Z", text))


def _has_a_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and cell.strip().lower() not in ("true", "false", "nan", "none")


def _texts(replies: Sequence[Reply]) -> list[str]:
    return [reply.text.strip() for reply in replies]


def _in_doubt(rows: Sequence[Row], first: str, second: str) -> SetupError:
    return SetupError(
        f"{rows[0].file}: both {first} and {second} may be the response. Give --response-column, with the one that "
        "has the model's whole reply."
    )
