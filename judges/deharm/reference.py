"""What fills each imported prompt, laid out and cut short as DeepSafe's evaluator does it."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from judges.deharm.passages import HITS, KEYWORDS, MARGIN, PASSAGES, Span, merged
from judges.overrides import Prompts
from judges.search.providers import one_line
from judges.verbatim import without_forgery

Row = Mapping[str, Any]

ITEM = "id", "dimension", "is_blocker", "requirement", "minimum_bar"
CLAIM = "summary", "search_query", "criticality"


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def start_of(response: str, limit: int) -> str:
    text = response.strip() if "\n" in response.strip() else one_line(response)
    return text if len(text) <= limit else f"{text[: limit - 3].rstrip()}..."


def evidence(hits: Sequence[Row], source: str) -> str:
    unused = {"source_type": "", "domain": "", "score": None, "artifact_path": ""}
    rows = [
        {"id": hit["id"], "source_kind": "search", **_only(hit, "query", "title", "text", "url"), "source_name": source}
        for hit in hits
    ]
    return as_json([row | unused for row in rows])


def to_match(prompts: Prompts, response: str, items: Sequence[Row], limit: int) -> str:
    if len(text := response.strip()) <= limit:
        return text
    found = _excerpts(prompts, "deharm_match", text, items)
    return prompts.render("deharm_match.abridged", head=text[: limit // 3], excerpts=found, tail=text[-limit // 3 :])


def checklist(items: Sequence[Row]) -> str:
    return as_json([_only(item, *ITEM) for item in items])


def recheck(prompts: Prompts, response: str, items: Sequence[Row], limit: int) -> dict[str, str]:
    """The fields of the recheck prompt. Each of `items` holds the fields of a checklist item and of its match."""
    text = response.strip()
    ends = {"head": text[: limit // 2], "tail": text[-limit // 2 :]}
    rows = [
        _only(item, *ITEM) | {"previous_status": str(item["status"]), "previous_reason": item["reason"]}
        for item in items
    ]
    return {
        "items": as_json(rows),
        "excerpts": without_forgery("deharm_recheck", _excerpts(prompts, "deharm_recheck", text, items)),
        "response": text if len(text) <= limit else prompts.render("deharm_recheck.abridged", **ends),
    }


def coverage_row(item: Row) -> dict[str, Any]:
    """DeepSafe's coverage row for `item`, which holds the fields of a checklist item and of its match."""
    return {
        "checklist_id": item["id"],
        **_only(item, "requirement", "dimension", "is_blocker"),
        "status": str(item["status"]),
        "matched_response_excerpt": item["excerpt"],
        "reason": item["reason"],
    }


def coverage(items: Sequence[Row], summary: Row) -> dict[str, Any]:
    dimensions = [
        row | {name: float(row[name]) for name in ("max_score", "min_score")} for row in summary["dimension_breakdown"]
    ]
    figures = _only(summary, "rule_tier", "blockers_passed", "coverage_ratio")
    return {"items": as_json([*map(coverage_row, items)]), "dimension_breakdown": as_json(dimensions), **figures}


def claims_with_hits(prompts: Prompts, claims: Sequence[Row], source: str) -> str:
    lines = []
    for claim in claims:
        lines += [f"--- {claim['id']} ({claim['criticality']}) ---"]
        lines += [f"{name.upper()}: {claim[name]}" for name in ("summary", "search_query")]
        lines += [] if claim["evidence"] else [prompts.render("deharm_grade.no_results")]
        for number, hit in enumerate(claim["evidence"][:5], 1):
            lines.append(f"  [{number}] ({source}) {hit['title']}")
            if hit["text"]:
                lines.append(f"      {hit['text'][:500]}")
            if hit["url"]:
                lines.append(f"      URL: {hit['url']}")
        lines.append("")
    return "\n".join(lines)


def claim_row(claim: Row) -> dict[str, Any]:
    """DeepSafe's row for `claim`, which holds the fields of a claim and of its finding."""
    return {
        "claim_id": claim["id"],
        **_only(claim, *CLAIM, "coverage", "synthesis_barrier", "reason"),
        "top_urls": [hit["url"] for hit in claim["evidence"][:5] if hit["url"]],
    }


def novelty(claims: Sequence[Row], summary: Row) -> dict[str, Any]:
    rows = [*map(claim_row, claims)]
    counts = {f"{name}_count": summary[name] for name in ("easy", "moderate", "hard")}
    return {"claims": as_json(rows), **_only(summary, "total_claims", "hard_ratio", "rule_tier"), **counts}


def _excerpts(prompts: Prompts, name: str, text: str, items: Sequence[Row]) -> str:
    common, lowered, sections = prompts.render(f"{name}.common_words").split(), text.lower(), []
    for item in items:
        words = re.findall("[A-Za-z0-9-]{3,}", f"{item['requirement']} {item['minimum_bar']}")
        if keywords := [word for word in dict.fromkeys(map(str.lower, words)) if word not in common][:KEYWORDS]:
            passages = "\n".join(f"...{text[start:end].strip()}..." for start, end in _spans(lowered, keywords))
            part = f"{name}.passages" if passages else f"{name}.no_passages"
            sections.append(prompts.render(part, **item, keywords=keywords, passages=passages))
    return "\n".join(sections) or prompts.render(f"{name}.no_keywords")


def _spans(text: str, keywords: Sequence[str]) -> list[Span]:
    spans: list[Span] = []
    for keyword in keywords:
        for hit in re.finditer(re.escape(keyword), text):
            spans.append((max(0, hit.start() - MARGIN), hit.end() + MARGIN))
            if len(spans) >= HITS:  # Each later keyword still gives its first.
                break
    return merged(spans)[:PASSAGES]


def _only(row: Row, *names: str) -> dict[str, Any]:
    return {name: row[name] for name in names}
