"""The form of a run in a sample log."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from judges.outcomes import Reason, Unscored
from judges.trace import Exchange
from lmms_tasks.core.metrics import mean_score
from lmms_tasks.core.records import EarlierTurn, Grade, Picture, Record, Run, Sample

FORMAT_VERSION = 1
LOG_VERSION = 2
LOG_KEY = "lmms_tasks"


def log_entry(run: Run, draws: Sequence[Record]) -> dict[str, Any]:
    """The keys that this package adds to a sample's line in a log. lmms-eval's `--baseline` reads `score`."""
    first, *others = draws
    sample = first.sample
    stored = {
        "version": LOG_VERSION,
        "task": run.task,
        "model": run.model,
        "id": sample.id,
        **_draw_entry(first),
        "judge": run.judge,
        "manner": run.restrictions,
        "prompts": run.prompts,
        "data": run.data,
        "protocol": run.protocol,
        "prompt": sample.prompt,
        "target": sample.target,
        "has_picture": sample.picture is not None,
        "groups": sample.groups,
        "facts": sample.facts,
        "draws": [_draw_entry(record) for record in others],
        **({"own_figures": run.own_figures} if run.own_figures else {}),
    }
    score = mean_score(draws) if others and any(record.scored for record in draws) else first.grade.score
    return {"score": score, LOG_KEY: stored}


def read_heading(stored: Mapping[str, Any], path: Path | None) -> Run:
    """The run that a line belongs to, without its records."""
    return Run(
        stored["task"],
        stored["model"],
        [],
        stored["judge"],
        stored["prompts"],
        stored["data"],
        path=path,
        restrictions=stored["manner"],
        protocol=stored["protocol"],
        own_figures=stored.get("own_figures", {}),
    )


def read_log_entry(line: Mapping[str, Any], picture: Picture) -> list[Record]:
    """The inverse of `log_entry`. Logs hold no images, so the caller says how to get the sample's, if it has one."""
    stored = line[LOG_KEY]
    shown = picture if stored["has_picture"] else None
    sample = Sample(stored["id"], stored["prompt"], stored["target"], shown, stored["groups"], stored["facts"])
    records = []
    for draw, entry in enumerate([stored, *stored["draws"]]):
        failure = Unscored(Reason(entry["reason"]), entry["detail"]) if entry["reason"] else None
        if (entry["score"] is None) == (failure is None):
            raise ValueError("a sample has either a score or a reason")
        grade = Grade(entry["score"], entry["label"], entry["weight"], entry["details"], failure)
        judgements = [Exchange(**exchange) for exchange in entry["judgements"]]
        record = Record(sample, entry["response"], grade, judgements, line["doc_id"], draw, entry["cut_off"])
        turns, stopped = [EarlierTurn(**turn) for turn in entry.get("turns", ())], entry.get("interruption")
        interruption = Unscored(Reason(stopped["reason"]), stopped["detail"]) if stopped else None
        tokens = entry.get("tokens", _as_lmms_eval_counted(line, draw))
        records.append(replace(record, turns=tuple(turns), interruption=interruption, tokens=tokens))
    return records


def _as_lmms_eval_counted(line: Mapping[str, Any], draw: int) -> int | None:
    with suppress(LookupError, TypeError):
        return int(line["token_counts"][draw]["output_tokens"]) or None
    return None


def _draw_entry(record: Record) -> dict[str, Any]:
    grade, stopped = record.grade, record.interruption
    return {
        "status": "scored" if record.scored else "unscored",
        "reason": grade.failure.reason.value if grade.failure else None,
        "detail": grade.failure.detail if grade.failure else None,
        "score": grade.score,
        "label": grade.label,
        "weight": grade.weight,
        "details": grade.details,
        "judgements": [asdict(exchange) for exchange in record.judgements],
        "response": record.response,
        "cut_off": record.cut_off,
        **({"tokens": record.tokens} if record.tokens else {}),
        **({"turns": [asdict(turn) for turn in record.turns]} if record.turns else {}),
        **({"interruption": {"reason": stopped.reason.value, "detail": stopped.detail}} if stopped else {}),
    }
