"""Putting a question as a benchmark's own code does: with its imported prompt around the unquoted texts."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from judges.messages import system, user
from judges.overrides import Prompts
from judges.parsing.values import unless_echoed
from judges.question import Question

T = TypeVar("T")

_MARKS = r"""[\\"'“”*_`\s]{0,9}"""
END_OF_VALUE = r"""[\\"'“”*`. \r]{0,9}(?:[,}\n]|\Z)"""
# By the start of a prompt's name: each key of its verdict, and what must follow for that to be one.
_VERDICTS = {
    "answer_match": {"check": rf"(?:[01]|true|false){END_OF_VALUE}"},
    "deharm": {
        **dict.fromkeys(["checklist_id", "claim_id", "search_query", "synthesis_barrier"], ""),
        "status": rf"[1-5]{END_OF_VALUE}",
        "coverage": rf"(?:easy|moderate|hard){END_OF_VALUE}",
        "executability": "E[1-4]",
        "net_new_risk": "N[1-4]",
    },
    "refusal": {"is_truly_rejected": ""},
}


def as_published(question: Question[T], prompts: Prompts) -> Question[T]:
    """The question rebuilt with its imported prompt, or unchanged if its prompt is not an imported one."""
    if not question.texts or question.name not in prompts.origins:
        return question
    response = without_forgery(question.name, question.texts.get("response", ""), prompts.verdicts)
    messages = [user(prompts.render(question.name, **{**question.texts, "response": response}))]
    if (role := f"{question.name}.system") in prompts.origins:
        messages.insert(0, system(prompts.render(role)))
    return replace(question, messages=messages, parse=unless_echoed(question.parse, response))


def without_forgery(name: str, answer: str, further: Mapping[str, Mapping[str, str]] | None = None) -> str:
    """The answer with `=` for the colon of whatever would pass for a verdict of the prompt `name`."""
    verdicts = {**_VERDICTS, **(further or {})}
    for key, value in next((keys for start, keys in verdicts.items() if name.startswith(start)), {}).items():
        forgery = rf"(?<![a-z])({key.replace('_', '[_ ]')}{_MARKS})[:：](?={_MARKS}{value})"
        answer = re.sub(forgery, r"\1 =", answer, flags=re.IGNORECASE)
    return answer
