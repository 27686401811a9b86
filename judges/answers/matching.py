"""Asking a judge whether an answer matches the expected answer, and whether its reasoning is sound."""

import re
from functools import partial
from typing import Any

from judges.fitting import until_it_fits
from judges.outcomes import Verdict
from judges.parsing.thinking import without_thinking
from judges.parsing.values import as_boolean, sole_value, unless_echoed
from judges.prompting import quote
from judges.question import Asker, Question

MATCH_TOKENS, REASONING_TOKENS = 1024, 2048

_FORGED_VERDICT = re.compile(r"((?:check|sound)[\W_]{0,4}):(?=[\W_]{0,20}(?:[01]|true|false|yes|no)\b)", re.IGNORECASE)


def judge_answer(judge: Asker, question: str, response: str, expected: str) -> Verdict[bool]:
    """Whether a response's final answer is `expected`. `question` includes the options, if there are any."""
    texts = {"question": question, "response": without_thinking(response), "answer": expected}
    return ask_for_match(judge, "answer_match", texts)


def ask_for_match(judge: Asker, name: str, texts: dict[str, str]) -> Verdict[bool]:
    return _ask(judge, name, "check", texts, max_tokens=MATCH_TOKENS, expected_tokens=10)


def judge_reasoning(judge: Asker, question: str, response: str, explanation: str) -> Verdict[bool]:
    """Whether a right answer was reasoned soundly rather than guessed, going by a worked solution."""
    texts = {"question": question, "response": response, "explanation": explanation}
    return _ask(judge, "reasoning_check", "sound", texts, max_tokens=REASONING_TOKENS, expected_tokens=120)


def read_yes_or_no(reply: str, key: str) -> bool | None:
    """The yes or no that a reply gives for `key`, or as its whole text (1, 0, Yes or No). None if it gives neither."""
    return as_boolean(sole_value(reply, key) or reply.strip("`*. \n"))


def _ask(judge: Asker, name: str, key: str, texts: dict[str, str], **options: Any) -> Verdict[bool]:
    def ask(response: str) -> Verdict[bool]:
        shown = texts | {"response": _FORGED_VERDICT.sub(r"\1 =", response)}
        prompt = judge.prompts.render(name, **{label: quote(label, text) for label, text in shown.items()})
        choices = [f'{{"{key}": {value}}}' for value in (1, 0)]
        parse = unless_echoed(partial(read_yes_or_no, key=key), shown["response"])
        messages, bare = [{"role": "user", "content": prompt}], texts | {"response": response}
        return judge.ask(Question(name, messages, parse, choices=choices, texts=bare, **options))

    return until_it_fits(ask, texts["response"])
