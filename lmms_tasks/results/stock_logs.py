"""The logs of `--predict_only` on stock lmms-eval, which runs none of our scoring hooks and so logs no sample."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmms_tasks.core import catalog
from lmms_tasks.core.parts import Data
from lmms_tasks.core.records import Record, Run, Sample
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_json, read_rows
from lmms_tasks.results.log_format import LOG_KEY


def read_stock_log(path: Path) -> Run | None:
    """None unless the results file beside the log says that the task is ours."""
    date, _, name = path.stem.partition("_samples_")
    if not (file := path.with_name(f"{date}_results.json")).exists():
        return None
    results = read_json(file)
    config = results.get("configs", {}).get(name, {}) if isinstance(results, dict) else {}
    if not isinstance(metadata := config.get("metadata"), dict) or LOG_KEY not in metadata:
        return None
    heading = metadata[LOG_KEY]  # What our hooks knew of the run when the task loaded.
    protocol = {**heading["protocol"], "generation": config["generation_kwargs"], "repeats": config["repeats"]}
    run = Run(name, results.get("model_name", ""), [], "", heading["prompts"], heading["data"], path, protocol=protocol)
    samples = Data.of(catalog.task_of(run, as_recorded=False)).samples
    rows = read_rows(path, ["doc_id", "filtered_resps", "input"])
    records = [record for row in rows for record in _records(row, _sample(row, samples, heading), protocol)]
    return replace(run, records=sorted(records, key=lambda record: (record.position, record.draw)))


def _sample(row: Row, samples: Sequence[Sample], heading: Mapping[str, Any]) -> Sample:
    """`ids` are noted only where `process_docs` may have moved the docs."""
    if "ids" in heading:
        found = [sample for sample in samples if sample.id == heading["ids"][row["doc_id"]]]
    else:
        found = list(samples[row["doc_id"] :][:1])
    if not found or ("doc_to_text" not in heading["protocol"]["changes"] and found[0].prompt not in row["input"]):
        raise row.error("the data lacks this sample as it was asked. Use the run's own data, prompts and settings")
    return found[0]


def _records(row: Row, sample: Sample, protocol: Mapping[str, Any]) -> list[Record]:
    responses = row["filtered_resps"] if isinstance(row["filtered_resps"], list) else [row["filtered_resps"]]
    # Only the first response's length is logged.
    tokens = ((row.get("token_counts") or [None])[0] or {}).get("output_tokens")
    limit = protocol["generation"].get("max_new_tokens")
    cut_off = tokens >= limit if tokens and limit else None
    return [
        Record(sample, str(text or ""), position=row["doc_id"], draw=draw, cut_off=None if draw else cut_off)
        for draw, text in enumerate(responses)
    ]
