"""Telling from the text of a provider's error whether a filter blocked a request, or the prompt was too long."""

import re

is_policy_block = re.compile(
    r"invalid_prompt|content[ _]?(?:policy|filter|management policy|exists risk)|(?:bio|cyber)_policy|safety system"
    r"|ResponsibleAIPolicyViolation|usage (?:polic|guideline)|data_?inspection_?failed|moderation|guardrail"
    r"|prohibited_content|inappropriate content",
    re.IGNORECASE,
).search
is_too_long = re.compile(
    r"context[ _](?:length|size|window|limit)|max(?:imum)?[ _]model[ _]len|request too large"
    r"|(?:prompt|input|string|message)s? (?:is )?too long|input (?:length|token count)"
    r"|maximum (?:number of tokens|prompt length)|model token limit",
    re.IGNORECASE,
).search


def is_refused_by_a_filter(status: int, said: str) -> bool:
    """Whether an HTTP error means that a content filter blocked the request.

    Only a client error counts, since a server that fails may say that its moderation is down.
    """
    return status == 451 or (status in (400, 403, 422) and bool(is_policy_block(said)))
