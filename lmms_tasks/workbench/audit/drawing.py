"""A run's answers as things to label: their names, their random order, and the codes that tie labels to them."""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from functools import cached_property

from lmms_tasks.core.metrics import scored
from lmms_tasks.core.parts import Display
from lmms_tasks.core.records import Record
from lmms_tasks.results.figures import Result

VERSION = 1
"""The version of the codes. It covers how fingerprints are made and how answers are ordered."""

_CODE = re.compile(r"v(\d{1,9})-(\d{1,20})-(\d{1,12})-([0-9a-f]{12})")


@dataclass(frozen=True)
class Code:
    """The code on a drawn row, which says that the answer was drawn at random, and how."""

    version: int
    seed: int
    population: int
    fingerprint: str

    @classmethod
    def parse(cls, text: str) -> "Code | None":
        found = _CODE.fullmatch(text.lower())
        return cls(int(found[1]), int(found[2]), int(found[3]), found[4]) if found else None

    def __str__(self) -> str:
        return f"v{self.version}-{self.seed}-{self.population}-{self.fingerprint}"


class Pool:
    """One run's answers. Nothing that the judge said enters a fingerprint, so labels serve under any judge."""

    def __init__(self, result: Result) -> None:
        assert result.task
        self.result, self.task, self.display = result, result.task, Display.of(result.task)
        self.records = {name_of(record): record for record in result.run.records}
        self.scored = [name_of(record) for record in scored(result.run.records)]

    @cached_property
    def choices(self) -> dict[str, str]:
        return self.display.choices(self.result.run)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {
            name: _digest(self.result.table, name, each.sample.target, each.response)
            for name, each in self.records.items()
        }

    @cached_property
    def by_fingerprint(self) -> dict[str, str]:
        return {fingerprint: name for name, fingerprint in self.fingerprints.items()}

    def order(self, seed: int) -> list[str]:
        """The names of the scored answers in a seeded random order. A sample of any size is the start of this list."""
        return sorted(self.scored, key=lambda name: _digest(seed, self.fingerprints[name]))

    def code(self, name: str, seed: int) -> Code:
        return Code(VERSION, seed, len(self.scored), self.fingerprints[name])


def name_of(record: Record) -> str:
    """An answer's name: its question's id. Under `--repeats`, the second answer to question 7 is `7#2`."""
    return f"{record.sample.id}#{record.draw + 1}" if record.draw else record.sample.id


def obstacle(result: Result) -> str:
    """Why a run cannot be audited, if it cannot."""
    if not (result.task and (result.run.judge or result.task.benchmark.published_judge)):
        return "no judge scores it"
    if not result.run.records:
        return "it has no sample log. Run it with --log_samples"
    if not (records := scored(result.run.records)):
        return "it has no verdicts. Run `lmms-tasks score` first"
    if any(math.isnan(record.grade.score or 0) for record in records):
        return f"it has no {result.metric}. Score it in full"
    if not any(record.response for record in records):
        return "its files hold no answers to read"
    return "" if result.questions else f"its {result.metric} is not the mean of its samples' scores"


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
