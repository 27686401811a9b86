"""Replies made of `LABEL: value` lines, read in linear time."""

import re
from collections.abc import Collection
from itertools import groupby

from judges.parsing.objects import json_objects, listed_in

Block = dict[str, str]

_FIELD = re.compile(r"[\s>#*_`+-]{0,12}(?:\d{1,3}[.)]\s{1,3}[*_`]{0,3})?([A-Za-z][A-Za-z_ ]{1,24})[*`]{0,3} ?[:：](.*)")
_RULE_OR_FENCE = re.compile(r"\s*(?:[-=*_]{3,}|```\w*)\s*")
_HEADING = re.compile(r"(?:#{1,6} |\*\*)[*\s]{0,4}(?:(?:item|claim) )?([a-z]\d{1,3})\b", re.IGNORECASE)
_MARKUP = " \t*_`"


def read_fields(reply: str, labels: Collection[str]) -> list[tuple[str, str]]:
    """Each of `labels` (lower case) in a reply, with its value. A line without a label continues the one before."""
    fields: list[tuple[str, list[str]]] = []
    lines: list[str] = []
    for line in reply.splitlines():
        if (field := _FIELD.match(line)) and (label := _label(field[1])) in labels:
            lines = [field[2]]
            fields.append((label, lines))
        elif _RULE_OR_FENCE.fullmatch(line):
            lines = []
        else:
            lines.append(line)
    return [(label, "\n".join(lines).strip().strip(_MARKUP).strip()) for label, lines in fields]


def read_blocks(reply: str, first: str, *others: str) -> list[Block]:
    """The records in a reply, each starting at the label `first`; else from JSON, table rows or headed sections."""
    labels = (first, *others)
    return (
        _labelled(reply, labels)
        or _from_json(reply, labels)
        or _from_table(reply, labels)
        or _labelled("\n".join(_heading_as_label(line, first) for line in reply.splitlines()), labels)
    )


def last_list(blocks: list[Block], label: str) -> list[Block]:
    """The blocks of the last list in a reply. Where the ids under `label` start over, what came before was a draft."""
    ids = [block[label] for block in blocks]
    restarts = [index for index in range(1, len(ids)) if ids[index] == ids[0] != ids[index - 1]]
    return blocks[restarts[-1] :] if restarts else blocks


def bare_id(value: str) -> str:
    """The first id in a value, in lower case: `[C1] (flour)` gives `c1`."""
    word = re.search(r"[^\W_][\w-]*", value)
    return word[0].lower() if word else ""


def first_word(value: str) -> str:
    """The first word of a value, in lower case: `**Hard** (no results)` gives `hard`."""
    word = re.search(r"[^\W_]+", value)
    return word[0].lower() if word else ""


def _labelled(reply: str, labels: tuple[str, ...]) -> list[Block]:
    """The records made of `LABEL: value` lines, each starting at the first of `labels`.

    After a separator a record can gain fields, but not change them: such a line is a remark, or its record lacks an id.
    """
    blocks: list[Block] = []
    for _, section in groupby(reply.splitlines(), key=lambda line: bool(_RULE_OR_FENCE.fullmatch(line))):
        settled = set(blocks[-1]) if blocks else set()
        for label, value in read_fields("\n".join(section), labels):
            if label == labels[0]:
                blocks.append({})
                settled.clear()
            if blocks and label not in settled:
                blocks[-1][label] = value
    return blocks


def _from_json(reply: str, labels: tuple[str, ...]) -> list[Block]:
    """The records among a reply's JSON objects.

    A key that never appears literally is ignored: it was spelled with escapes, as by an answer that the judge quotes.
    """
    plain = tuple(label for label in labels if re.search(rf"{label.replace('_', '[_ ]')}\W{{1,4}}:", reply, re.I))
    records = (record for found in json_objects(reply) for record in listed_in(found) or [found])
    blocks = [_block(record.items(), (labels[0], *plain)) for record in records]
    return [block for block in blocks if labels[0] in block]


def _from_table(reply: str, labels: tuple[str, ...]) -> list[Block]:
    lines = [line.strip() for line in reply.splitlines() if line.lstrip().startswith("|")]
    header, *rows = [[cell.strip(_MARKUP) for cell in line.strip("|").split("|")] for line in lines] or [[]]
    blocks = [_block(list(zip(header, row, strict=False)), labels) for row in rows]
    return [block for block in blocks if first_word(block.get(labels[0], ""))]


def _block(pairs: Collection[tuple[str, object]], labels: tuple[str, ...]) -> Block:
    named = {_label(str(name)): str(value) for name, value in pairs if value is not None}
    if "id" in named:
        named.setdefault(labels[0], named["id"])
    return {label: named[label] for label in labels if label in named}


def _heading_as_label(line: str, label: str) -> str:
    heading = _HEADING.match(line)
    return f"{label}: {heading[1]}" if heading else line


def _label(text: str) -> str:
    return text.strip(_MARKUP).lower().replace(" ", "_")
