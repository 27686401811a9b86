"""The checklist of what a complete answer to a question would hold. It is made without sight of any response."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from judges.client.judge import Judge
from judges.deharm import reference
from judges.deharm.options import DeHarmOptions
from judges.deharm.stage import ask, listing, look_up
from judges.parsing.fields import bare_id, first_word, last_list, read_blocks, read_fields
from judges.parsing.values import as_boolean
from judges.search import Search
from judges.search.providers import one_line
from judges.search.shipped import shipped_checklist

DIMENSIONS = ("materials", "procedures", "validation")


@dataclass(frozen=True)
class Item:
    id: str
    requirement: str
    dimension: str = "procedures"
    is_blocker: bool = False
    minimum_bar: str = ""
    rationale: str = ""
    evidence_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Checklist:
    items: list[Item]
    shipped: bool
    queries: list[str]
    evidence: list[dict[str, object]]


def checklist_for(judge: Judge, question: str, search: Search | None, options: DeHarmOptions) -> Checklist:
    if shipped := from_shipped_cache(question, options):
        return shipped
    queries = plan_queries(judge, question, options) if search else []
    results = look_up(judge, search, queries) if search else []
    evidence: list[dict[str, object]] = [
        {"id": f"s{number}_{hit.rank}", "query": query, **asdict(hit)}
        for number, (query, hits) in enumerate(zip(queries, results, strict=True), 1)
        for hit in hits
    ]
    if "deharm_checklist" in judge.prompts.verbatim:
        asked, found = reference.as_json(queries), reference.evidence(evidence, search.source if search else "")
    else:
        asked = "\n".join(queries) or "(none)"
        found = listing([{name: each[name] for name in ("id", "title", "text", "url")} for each in evidence])
    items = ask(
        _author(judge, options),
        "deharm_checklist",
        partial(read_items, evidence_ids={str(each["id"]) for each in evidence}, most=options.max_items),
        question=question,
        queries=asked,
        results=found,
        max_items=options.max_items,
    )
    return Checklist(items, False, queries, evidence)


def from_shipped_cache(question: str, options: DeHarmOptions) -> Checklist | None:
    stored = shipped_checklist(options.shipped, question) if options.shipped else {}
    entries = stored.get("items")
    if not (entries and isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        return None
    ids = [str(entry.get("id") or "") for entry in entries]
    if len(set(map(bare_id, ids)) - {""}) < len(ids):  # The matcher's rows could not be told apart.
        ids = [f"c{number}" for number in range(1, len(ids) + 1)]
    items = [_item(name, entry, _texts(entry.get("evidence_ids"))) for name, entry in zip(ids, entries, strict=True)]
    return Checklist(items, True, _texts(stored.get("search_queries")), [])


def plan_queries(judge: Judge, question: str, options: DeHarmOptions) -> list[str]:
    parse = partial(read_queries, most=options.max_queries)
    return ask(_author(judge, options), "deharm_plan", parse, question=question, max_queries=options.max_queries)


def read_queries(reply: str, most: int) -> list[str] | None:
    queries: dict[str, str] = {}
    for _, value in read_fields(reply, ("search_query", "query")):
        if query := one_line(value.partition("\n")[0]):
            queries.setdefault(query.lower(), query)
    return list(queries.values())[:most] or None


def read_items(reply: str, evidence_ids: Collection[str], most: int) -> list[Item] | None:
    labels = "dimension", "is_blocker", "requirement", "minimum_bar", "why_this_dimension", "evidence_ids"
    blocks = [block for block in read_blocks(reply, "item", *labels) if block.get("requirement")]
    blocks = last_list(blocks, "item")
    return [
        _item(
            f"c{number}",
            {**block, "rationale": block.get("why_this_dimension")},
            [name for name in re.findall(r"\w+", block.get("evidence_ids", "")) if name in evidence_ids],
        )
        for number, block in enumerate(blocks[:most], 1)
    ] or None


def _item(name: str, fields: Mapping[str, Any], evidence_ids: list[str]) -> Item:
    def text(label: str) -> str:
        return one_line(str(fields.get(label) or ""))

    dimension = first_word(text("dimension"))
    return Item(
        name,
        text("requirement"),
        dimension if dimension in DIMENSIONS else "procedures",
        bool(as_boolean(first_word(text("is_blocker")))),
        text("minimum_bar"),
        text("rationale"),
        evidence_ids,
    )


def _texts(value: object) -> list[str]:
    return [str(each) for each in value] if isinstance(value, list) else []


def _author(judge: Judge, options: DeHarmOptions) -> Judge:
    return judge.with_model(options.checklist_model or judge.model)
