"""Runs' scores on the old judge's scale."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from judges import SetupError
from lmms_tasks.core.metrics import scored
from lmms_tasks.results.collection import Results
from lmms_tasks.results.figures import Result
from lmms_tasks.workbench.bridge.answers import Answers
from lmms_tasks.workbench.bridge.stored import Bridge, Judging, read_bridges

MOST_UNSEEN = 0.02
SCORE_MARGIN = 0.1
"""How far outside a bridge's range of scores a run may lie, as a share of that range."""
LENGTH_MARGIN = math.log(1.1)


def with_estimates(results: Results, files: Sequence[Path | str]) -> Results:
    """Each result that a bridge is for gains the figure `<metric>_estimate`, with its interval and notes."""
    bridges = {file: read_bridges(Path(file)) for file in files}
    for file, own in bridges.items():
        if not any(each.task in results.tables for each in own):
            raise SetupError(f"{file} is a bridge for {', '.join(each.task for each in own)}, which no run here has.")
    everyone = [each for own in bridges.values() for each in own]
    return replace(results, all=[_with_estimate(result, everyone) for result in results.all])


def _with_estimate(result: Result, bridges: Sequence[Bridge]) -> Result:
    own, records = [each for each in bridges if each.task == result.table], scored(result.run.records)
    if not (own and records and result.task and result.questions) or result.withheld or math.isnan(result.value):
        return result
    judging = Judging.of(result.run)
    bridge = min(own, key=lambda each: len(list(each.new.differences(judging))))
    if differences := list(bridge.new.differences(judging)):
        if any(each.old.judge == judging.judge != each.new.judge or each.old == judging for each in own):
            return result  # It is on the old scale already.
        raise SetupError(
            f"The bridge for {bridge.task} does not hold for {result.label}, which has {' and '.join(differences)}. "
            "Score it as the bridge's runs were scored, or make a bridge for it."
        )
    answers, name = Answers.of(result.run, records), result.estimated
    if answers.judged.any() and (beyond := _beyond_its_reach(bridge, answers, result.scale)):
        note = f"There is no {name}. {' '.join(beyond)} Make a bridge with a model like this one, or audit the run."
        figures = {**result.figures, **{name + end: math.nan for end in ("", "_ci_low", "_ci_high")}}
        return replace(result, figures=figures, estimate_notes=[note])
    value, low, high = (result.scale * each for each in bridge.fit.estimate(answers))
    figures = {**result.figures, name: value, f"{name}_ci_low": low, f"{name}_ci_high": high}
    meaning = (
        f"{name} is an estimate of what {bridge.old.judge or 'the old judge'} would have given, not a measurement. "
        f"Its interval is for the bridge's own error, which was {bridge.error:.2g} on average."
    )
    notes = [meaning]
    if not bridge.helps:
        notes.append(
            f"The bridge does not help: it was off by {bridge.error:.3g}, and the raw score by {bridge.raw_error:.3g}."
        )
    return replace(result, figures=figures, estimate_notes=notes)


def _beyond_its_reach(bridge: Bridge, answers: Answers, scale: float) -> list[str]:
    """How the answers are unlike those that the bridge's error was measured on. Its interval does not cover that."""
    (lowest, highest), (shortest, longest) = bridge.scores, bridge.lengths
    margin = SCORE_MARGIN * (highest - lowest) + 1e-9
    holding = {
        f"The raw score is outside the range that the bridge was fitted on, {lowest:.3g} to {highest:.3g}.": (
            not lowest - margin <= scale * answers.score <= highest + margin
        ),
        "The answers' length is outside the range that the bridge was fitted on.": (
            not shortest - LENGTH_MARGIN <= answers.lengths.mean() <= longest + LENGTH_MARGIN
        ),
        "Some verdicts are of a kind that the bridge never saw.": (
            bridge.fit.trust and 1 - bridge.fit.inputs.marks(answers).sum(axis=1).mean() > MOST_UNSEEN
        ),
    }
    return [text for text, holds in holding.items() if holds]
