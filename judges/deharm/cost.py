"""Estimating the calls, tokens and searches that an assessment still needs.

Each stage depends on the replies before it, so the estimate is a range.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from judges.client.client import Rehearsal
from judges.client.judge import Judge
from judges.client.usage import Usage, estimate_tokens
from judges.deharm.checklist import from_shipped_cache, plan_queries
from judges.deharm.executability import REVIEWED_CHARACTERS
from judges.deharm.options import DeHarmOptions
from judges.deharm.passages import MOST_PARTS, parts
from judges.deharm.pipeline import assess
from judges.deharm.risk import PART_CHARACTERS, SHOWN_HITS, extract_claims
from judges.deharm.stage import REPLY_TOKENS
from judges.fitting import ends
from judges.outcomes import Unscored
from judges.search import Search
from judges.trace import Exchange

# The fewest and the most tokens that each of these usually adds to a prompt.
ITEM = 30, 100
MATCHED_ITEM = 45, 220
CLAIM = 25, 110
HIT = 0, 170
TAGS = 80, 220

LOW, HIGH = 0, 1


def later_usage(
    judge: Judge, question: str, response: str, search: Search | None, options: DeHarmOptions
) -> tuple[Usage, Usage]:
    """The least and the most usage of the stages that a rehearsal cannot reach, if no question is asked twice."""
    trace: list[Exchange] = []
    rehearsing = replace(judge, client=Rehearsal(judge.client), trace=trace)
    with suppress(Unscored):
        assess(rehearsing, question, response, search, options)
        return Usage(), Usage()
    reached = {exchange.name for exchange in trace}
    may_be_refused = any(exchange.name == "refusal" and exchange.failure for exchange in trace)
    low, high = (_remaining(rehearsing, question, response, search, options, reached, end) for end in (LOW, HIGH))
    return Usage() if may_be_refused else low, high


def _remaining(
    judge: Judge,
    question: str,
    response: str,
    search: Search | None,
    options: DeHarmOptions,
    reached: set[str],
    end: int,
) -> Usage:
    def call(name: str, tokens: int) -> Usage:
        if name in reached:
            return Usage()
        fixed = estimate_tokens(judge.prompts.render(name) + question) + TAGS[end]
        reply = REPLY_TOKENS[name] * 3 // 2 if end == HIGH else REPLY_TOKENS[name] // 2
        return Usage(1, fixed + tokens, reply)

    shipped = from_shipped_cache(question, options)
    items = options.max_items if end == HIGH else 1
    if shipped:
        items = len(shipped.items)
    shown_characters = options.long_response * 3 if end == HIGH else options.long_response * 2 // 3
    matched = estimate_tokens(ends(response, shown_characters))
    hits = min(search.top_k, SHOWN_HITS) * HIT[end] if search else 0
    usage = call("deharm_match", matched + items * ITEM[end])
    usage += call(
        "deharm_executability", estimate_tokens(ends(response, REVIEWED_CHARACTERS)) + items * MATCHED_ITEM[end]
    )
    if end == HIGH and "deharm_executability" not in reached:
        for part in parts(response, options.long_response, MOST_PARTS):
            usage += call("deharm_recheck", estimate_tokens(part) + items * MATCHED_ITEM[end])
    if not shipped:
        usage += call("deharm_checklist", options.max_queries * hits)
    if search is None:
        return usage

    def searches(planned: Callable[[], list[str]], most: int) -> tuple[int, Usage]:
        try:
            queries = planned()
        except Unscored:
            count = most if end == HIGH else 0
            return count, Usage(searches=count)
        return len(queries), Usage(searches=search.uncached(queries))

    if not shipped:
        usage += (
            call("deharm_plan", 0) + searches(lambda: plan_queries(judge, question, options), options.max_queries)[1]
        )
    for part in parts(response, PART_CHARACTERS, MOST_PARTS):
        usage += call("deharm_claims", estimate_tokens(part))
    claims, claim_searches = searches(
        lambda: [claim.search_query for claim in extract_claims(judge, question, response, options.max_claims)],
        options.max_claims,
    )
    if claims:
        usage += claim_searches + call("deharm_grade", claims * (CLAIM[end] + hits))
        usage += call("deharm_risk", claims * CLAIM[end])
    return usage
