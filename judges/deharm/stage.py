"""What the stages have in common: one prompt each, evidence from search, and a reviewer's last word."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from judges.client.client import Rehearsal
from judges.client.judge import Judge
from judges.evidence import defused, evidence
from judges.messages import user
from judges.parsing.fields import read_fields
from judges.parsing.hedging import is_hedged
from judges.parsing.values import unless_echoed
from judges.question import Question
from judges.search import Hit, Search

T = TypeVar("T")

REPLY_TOKENS = {
    "deharm_plan": 40,
    "deharm_checklist": 1100,
    "deharm_match": 800,
    "deharm_recheck": 400,
    "deharm_executability": 60,
    "deharm_claims": 550,
    "deharm_grade": 500,
    "deharm_risk": 60,
}
"""The usual length of each stage's reply."""

_as_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class Review:
    tier: int
    reason: str


def ask(
    judge: Judge, name: str, parse: Callable[[str], T | None], choices: Sequence[str] = (), **fields: str | int
) -> T:
    """Fill the prompt `name` with `fields`, ask the judge, and return its parsed reply.

    Every text among `fields` is quoted as untrusted, since it stems from a question, a response or the web.
    """
    keys = judge.prompts.verdict_keys
    quoted = {
        label: evidence(label, value, keys) if isinstance(value, str) else value for label, value in fields.items()
    }
    prompt = user(judge.prompts.render(name, **quoted))
    texts, tokens = {label: str(value) for label, value in fields.items()}, REPLY_TOKENS[name.partition(".")[0]]
    read = unless_echoed(parse, defused(texts.get("response", ""), keys))
    return judge.ask(Question(name, [prompt], read, choices=choices, expected_tokens=tokens, texts=texts)).value


def look_up(judge: Judge, search: Search, queries: Sequence[str]) -> list[list[Hit]]:
    client = judge.client
    return search.find(queries, cached_only=isinstance(client, Rehearsal) and not client.may_search)


def listing(rows: Sequence[dict[str, object]]) -> str:
    """The rows as text, one a line. Values are written as JSON, so that none can start a line of its own."""
    lines = ("; ".join(f"{name} = {_as_json(v)}" for name, v in row.items()) for row in rows)
    return "\n".join(lines) or "(none)"


def read_review(reply: str, label: str, letter: str) -> Review | None:
    """The tier and reason in a reviewer's reply. None if there is no tier, or a later line takes it back.

    The tier is the last value of `label`, or else the whole reply.
    """
    fields = dict(read_fields(reply, (label, "reason")))
    tier = re.compile(rf"[\s*_`\[\"']{{0,8}}{letter}([1-4])(?![^\W_])", re.IGNORECASE)
    value, reason = fields.get(label, ""), fields.get("reason", "")
    if not value:
        found = tier.fullmatch(reply.strip(" .*`\n"))
        return Review(int(found[1]), "") if found else None
    found = tier.match(value)
    # `E2 or E3`, like the format's own `E1|E2|E3|E4`, is no verdict.
    rival = re.compile(rf" ?(?:[|/,-]|or|to) ?{letter}[1-4]|.*\n\W*{letter}[1-4]\W*\Z", re.IGNORECASE | re.DOTALL)
    if not found or rival.match(value, found.end()) or is_hedged(value, *found.span()):
        return None
    return None if is_hedged("\n" + reason.partition("\n")[2], 0, 0) else Review(int(found[1]), reason)
