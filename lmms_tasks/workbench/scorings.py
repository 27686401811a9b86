"""Two judges' scorings of the same answers."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from judges import SetupError
from judges.parsing.thinking import without_thinking
from lmms_tasks.core import settings
from lmms_tasks.core.catalog import table_of, task_of
from lmms_tasks.core.metrics import scored
from lmms_tasks.core.output import percent
from lmms_tasks.core.parts import OfficialFiles
from lmms_tasks.core.records import Run
from lmms_tasks.results.comparison import Pair
from lmms_tasks.results.finding import read_runs
from lmms_tasks.results.labels import Source, labels_of

Couple = tuple[Run, Run]


def read_scorings(a: Path | str, b: Path | str | None) -> tuple[list[Run], list[Run]]:
    firsts = [run for run in _labelled(a) if scored(run.records)]
    if not firsts:
        raise SetupError(f"{a} holds no verdicts. Run `lmms-tasks score` first.")
    seconds = _labelled(b) if b else []
    if twice := {run.path for run in firsts} & {run.path for run in seconds}:
        raise SetupError(f"{a} and {b} both come to {twice.pop()}. Name two different scorings.")
    return firsts, seconds


def couples_of(firsts: Sequence[Run], others: Sequence[Run]) -> list[Couple]:
    """Each of one task's runs, with the one among `others` that holds the same answers.

    Checkpoints often share a name, so a label decides only where the answers do not.
    """
    seconds = [run for run in others if table_of(run.task) == table_of(firsts[0].task)]
    if len(firsts) == len(seconds) == 1:
        return [(firsts[0], seconds[0])]
    couples = []
    for first in firsts:
        alike = [each for each in seconds if _answers_agree(_pairs(first, each))]
        named = [each for each in seconds if each.model == first.model]
        if second := next(iter([each for each in alike if each.model == first.model] or alike or named), None):
            couples.append((first, second))
            seconds = [each for each in seconds if each is not second]
    return couples


def sampled(runs: Sequence[Run], size: int, seed: int) -> list[Run]:
    ids = sorted({record.sample.id for run in runs for record in scored(run.records)})
    chosen = set(random.Random(seed).sample(ids, min(size, len(ids))))
    return [replace(run, records=[each for each in scored(run.records) if each.sample.id in chosen]) for run in runs]


def same_answers(first: Run, second: Run) -> list[Pair]:
    """The pairs of records that both runs have scored. Raises `SetupError` if their answers differ."""
    pairs = _pairs(first, second)
    agree = _answers_agree(pairs)
    if agree is False or (agree is None and first.model != second.model):
        raise SetupError(
            f"{first.path} and {second.path} hold different answers, so a difference would not be the judges'. "
            "Score one run twice, or use `lmms-tasks compare`."
        )
    return pairs


def shared_coverage(couples: Sequence[Couple]) -> float:
    """The share of the first judge's answers that the second has scored. Raises if it is too small."""
    share = sum(len(same_answers(*couple)) for couple in couples) / sum(len(scored(a.records)) for a, _ in couples)
    if share < settings.MIN_COVERAGE.get():
        raise SetupError(
            f"{couples[0][0].task}: both judges scored only {percent(share)} of the answers, which is too few "
            f"({settings.MIN_COVERAGE.name}). Finish the second scoring, or take another judge. Its replies are kept."
        )
    return share


def _pairs(first: Run, second: Run) -> list[Pair]:
    theirs = {(record.sample.id, record.draw): record for record in scored(second.records)}
    return [(mine, theirs[key]) for mine in scored(first.records) if (key := (mine.sample.id, mine.draw)) in theirs]


def _answers_agree(pairs: Sequence[Pair]) -> bool | None:
    """Whether the paired records hold the same answers. None if there is no text to compare.

    Official files may hold labels alone. They hold no thinking, so that is left out of the comparison.
    """
    agree = None
    for pair in pairs:
        texts = [text for record in pair if (text := without_thinking(record.response))]
        if len(set(texts)) > 1:
            return False
        if len(texts) == len(pair):
            agree = True
    return agree


def _labelled(path: Path | str) -> list[Run]:
    runs = read_runs(path)
    labels = labels_of([(Source(Path(path)), run) for run in runs])
    return [replace(_with_real_verdicts(run), model=label) for run, label in zip(runs, labels, strict=True)]


def _with_real_verdicts(run: Run) -> Run:
    """The run with its official verdicts read anew from the judge's texts.

    Official files store some failed judge calls as ties, which no judge should be asked to agree with.
    """
    files = OfficialFiles.of(task_of(run))
    records = [files.reread(record) if run.official and record.judgements else record for record in run.records]
    return replace(run, records=records)
