"""What `process_results` returns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lmms_tasks.records import Record


class SampleResult:
    """lmms-eval logs a sample's result through `keys` and aggregates it through `items`.

    Keeping the two apart spares each line of the log an entry for every metric.
    """

    def __init__(self, logged: dict[str, Any], per_metric: Mapping[str, object]) -> None:
        self._logged = logged
        self.keys = logged.keys
        self.items = per_metric.items

    def __getitem__(self, key: str) -> Any:
        return self._logged[key]


def portable(record: Record) -> Record:
    """What metrics need of a record, for sending to another rank."""
    return replace(record, sample=replace(record.sample, picture=None), judgements=())
