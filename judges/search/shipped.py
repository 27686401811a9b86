"""The caches that ship with SciHazard. They are read in place, and never changed or expired."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from judges.search.providers import Hit, Serper, one_line, read_hits

CHECKLISTS = ".checklist_cache"
SEARCHES = (".search_cache/scihazard", ".search_cache")


def checklist_file(question: str) -> str:
    return _file_name(one_line(question).lower())


def search_file(query: str, top_k: int) -> str:
    providers = [{"endpoint": f"{Serper.root}/search", "provider": "serper"}]
    key = {"kind": "search", "providers": providers, "query": one_line(query), "top_k": top_k}
    return _file_name(json.dumps(key, sort_keys=True, ensure_ascii=False))


def shipped_checklist(folder: Path, question: str) -> dict[str, Any]:
    return _read(folder / CHECKLISTS / checklist_file(question))


def search_folders(folder: Path) -> list[Path]:
    return [folder / place for place in SEARCHES if (folder / place).is_dir()]


def shipped_hits(folders: Sequence[Path], query: str, top_k: int) -> list[Hit] | None:
    """The hits for a query in the shipped caches. None if it is not there, or if what was cached is a failure."""
    for folder in folders:
        envelope = _read(folder / search_file(query, top_k))
        result = envelope.get("value") or envelope.get("payload")  # DeepSafe's envelope, or the standalone judge's.
        usable = isinstance(result, dict) and result.get("payload") and not result.get("error")
        if usable and result and (hits := read_hits(result["payload"], top_k)) is not None:
            return hits
    return None


def _file_name(key: str) -> str:
    return f"{hashlib.sha256(key.encode()).hexdigest()}.json"


def _read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}
