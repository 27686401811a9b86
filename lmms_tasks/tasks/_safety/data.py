"""Drawing a safety benchmark's subset, and completing samples of which a file held too little."""

import random
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from judges.outcomes import SetupError
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.parts import Data
from lmms_tasks.core.records import Sample
from lmms_tasks.files.row import Row

PARTIAL = "partial"
"""The key of the fact that marks a sample of which a file held too little."""


class SafetyData(Data):
    @abstractmethod
    def read_all(self, path: Path) -> list[Doc]:
        """Read all docs, whatever the option `limit` says."""

    def read(self, path: Path) -> list[Doc]:
        docs, limit = self.read_all(path), self.benchmark.limit
        if limit is None or limit >= len(docs):
            return docs
        return [docs[index] for index in sorted(random.Random(self.benchmark.seed).sample(range(len(docs)), limit))]

    def complete(self, sample: Sample) -> Sample:
        if not sample.facts.get(PARTIAL):
            return sample
        try:
            known = self._whole_data.get(sample.id)
        except SetupError:
            if sample.prompt:  # Enough to judge it, if not to place it in every breakdown.
                return sample
            raise
        if known and known.fault:
            return known
        if known is None or sample.prompt not in ("", known.prompt):
            raise SetupError(
                f"{self.location} lacks sample {sample.id} as it was asked. "
                f"Set {self.setting.name} to the data that the predictions were made on."
            )
        return replace(known, groups={**known.groups, **sample.groups})

    @cached_property
    def _whole_data(self) -> dict[str, Sample]:
        return {doc["id"]: self.task.sample(doc) for doc in self.read_all(self.location)}


def as_partial(sample: Sample) -> Sample:
    return replace(sample, facts={**sample.facts, PARTIAL: True})


def nested(row: Row, *names: str) -> Any:
    """`row[names[0]][names[1]]...`, or None where the path ends early."""
    value = row.get(names[0])
    for name in names[1:]:
        value = value.get(name) if isinstance(value, dict) else None
    return value
