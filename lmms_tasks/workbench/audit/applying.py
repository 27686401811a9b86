"""What a run's labels say: the corrected verdicts, the estimate, and how far the judge agrees."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from judges import SetupError
from lmms_tasks.core.groups import collect
from lmms_tasks.core.metrics import mean
from lmms_tasks.core.records import Grade, Record
from lmms_tasks.results.collection import Results
from lmms_tasks.results.figures import Result, result_of
from lmms_tasks.results.unscored import HIGHEST, LOWEST
from lmms_tasks.workbench.audit import LabelFiles
from lmms_tasks.workbench.audit.drawing import Pool, name_of, obstacle
from lmms_tasks.workbench.audit.estimate import Estimate, estimate, totals
from lmms_tasks.workbench.audit.labels import Labels, read_labels

LEAST_OF_THE_RUN = 0.85
"""The least share of a run's answers that a sample must have been drawn from. A judge may have failed on a few."""
BEYOND_CHANCE = 3.5
"""By how many standard errors the labelled rows' mean score may differ from that of all drawn rows."""
MOST_SKIPPED = 3
"""How many drawn rows may be skipped for each row that has a label."""


def with_audits(results: Results, files: LabelFiles) -> Results:
    done = {audit.pool.result: audit.result for audit in audits_of(results.all, files)}
    return replace(results, all=[done.get(result, result) for result in results.all])


def audits_of(results: Sequence[Result], files: LabelFiles) -> list["Audit"]:
    paths = [Path(files)] if isinstance(files, Path | str) else list(map(Path, files))
    pools = [Pool(result) for result in results if not obstacle(result)]
    return [Audit(pool, labels) for pool, labels in read_labels(paths, pools).items()]


class Audit:
    def __init__(self, pool: Pool, labels: Labels) -> None:
        self.pool, self.labels = pool, labels
        self._drawn = {name: label.code for name, label in labels.items() if label.code and pool.records[name].scored}
        self.sample = [] if self._not_random else sorted(self._drawn)
        self.picked = sorted(labels.keys() - self.sample)
        self.corrections = [name for name in self.picked if not self.agrees(name)]

    def verdict(self, name: str) -> str:
        record = self.pool.records[name]
        return self.pool.display.verdict(record) if record.scored else "unscored"

    def agrees(self, name: str) -> bool:
        return self.verdict(name) == self.labels[name].value

    @cached_property
    def result(self) -> Result:
        """The run's result with the corrections in place of their verdicts, and with the figure `<metric>_audited`."""
        result, figures = self._corrected, {}
        if found := self.estimate:
            ends = {"": found.value, "_ci_low": found.low, "_ci_high": found.high}
            figures = {result.audited + end: result.scale * value for end, value in ends.items()}
        return replace(
            result,
            figures=result.figures | figures,
            labelled=len(self.sample) if found else 0,
            corrected=len(self.corrections),
            audit_notes=list(self._notes()),
        )

    @cached_property
    def estimate(self) -> Estimate | None:
        if not self.sample or self._corrected.withheld:
            return None
        labelled = {name: self._grade(name) for name in self.sample}
        found = self._estimate_from(labelled)
        if not self._skipped:
            return found
        # People skip the rows that are hard to label, so those may have any grade at all.
        extremes = {name: self.pool.result.extremes_of(self.pool.records[name].sample) for name in self._skipped}
        at_least, at_most = (
            self._estimate_from(labelled | {name: ends[end] for name, ends in extremes.items()})
            for end in (LOWEST, HIGHEST)
        )
        return replace(found, low=min(found.low, at_least.low), high=max(found.high, at_most.high))

    def _estimate_from(self, people: Mapping[str, Grade]) -> Estimate:
        rest = {name_of(record): record for record in self._corrected.run.records if record.scored}
        records = [*(rest.pop(name) for name in people), *rest.values()]
        least, most = zip(*(self.pool.result.extremes_of(record.sample) for record in records), strict=True)
        judge = [record.grade for record in records]
        return estimate(totals(judge), totals(list(people.values())), totals(least), totals(most))

    def _grade(self, name: str) -> Grade:
        return self.pool.display.grade_for(self.labels[name].value, self.pool.records[name], self.pool.result.run)

    @cached_property
    def _corrected(self) -> Result:
        result = self.pool.result
        if not self.corrections:
            return result
        if result.run.own_figures:
            raise SetupError(
                f"Your own hooks made the figures of {result.table}, so single verdicts cannot be replaced. "
                "Label a random sample instead."
            )
        changed: dict[str, Record] = {
            name: replace(self.pool.records[name], grade=self._grade(name)) for name in self.corrections
        }
        protocol = {key: value for key, value in result.run.protocol.items() if key != "summary"}
        run = replace(result.run, records=list((self.pool.records | changed).values()), protocol=protocol)
        return replace(result, run=run, figures=result.figures | result_of(run).figures)

    @cached_property
    def _skipped(self) -> list[str]:
        """The answers without a label that were drawn before one that has a label."""
        skipped = set[str]()
        for seed, names in collect((code.seed, name) for name, code in self._drawn.items()).items():
            order = self.pool.order(seed)
            skipped.update(order[: max(map(order.index, names))])
        return sorted(skipped - self._drawn.keys())

    @cached_property
    def _not_random(self) -> str:
        """Why the labels on drawn rows are no random sample of this run, if they are not."""
        if any(code.population < LEAST_OF_THE_RUN * len(self.pool.scored) for code in self._drawn.values()):
            return "The sample was drawn from only a part of these answers"
        if not self._skipped:
            return ""
        if len(self._skipped) > MOST_SKIPPED * len(self._drawn):
            return "Most drawn rows were skipped"
        if not any(map(self.agrees, self._drawn)):
            return "Rows were skipped, and only disagreements have a label"
        scores = np.array([self.pool.records[name].grade.score for name in (*self._drawn, *self._skipped)])
        size = len(self._drawn)
        error = scores.std(ddof=1) * math.sqrt(1 / size - 1 / len(scores))
        is_tilted = size >= 5 and abs(scores[:size].mean() - scores.mean()) > BEYOND_CHANCE * error + 1e-9
        return "Which rows were skipped depends on the judge's verdicts" if is_tilted else ""

    def _notes(self) -> Iterator[str]:
        raw = self.pool.result
        if self.estimate:
            agreement = mean(map(self.agrees, self.sample))
            yield (
                f"{raw.audited} estimates what the labellers would have given all {len(self.pool.scored):,} scored "
                f"answers, from {len(self.sample):,} drawn at random. They agree with {agreement:.0%} "
                "of the verdicts. Its interval is for these answers, not for other questions."
            )
            if self._skipped:
                yield (
                    f"Drawn answers that were skipped: {len(self._skipped):,}. "
                    "The interval allows for any label that they could have got."
                )
        elif self.sample:
            yield f"There is no {raw.audited}, as the run's own figures are withheld."
        if self._not_random:
            yield f"{self._not_random}, so the labels count as picked by hand."
        if self.picked:
            before = f", without which {raw.metric} is {raw.value:.4g}" if self.corrections and not raw.withheld else ""
            consequence = "" if self.sample else f", so there is no {raw.audited}"
            yield (
                f"Hand-picked labels replace {len(self.corrections):,} of its verdicts{before}. They are no random "
                f"sample{consequence}."
            )
