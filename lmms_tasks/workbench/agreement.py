"""How far two judges agree on the same answers."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.catalog import table_of, task_of
from lmms_tasks.core.groups import by_question
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.metrics import mean, mean_score
from lmms_tasks.results.comparison import Pair
from lmms_tasks.results.differences import Difference
from lmms_tasks.results.finding import by_table
from lmms_tasks.results.intervals import extremes_over
from lmms_tasks.workbench.score import rescore
from lmms_tasks.workbench.scorings import Couple, couples_of, read_scorings, same_answers, sampled, shared_coverage

DEFAULT_SAMPLE = 50


def agreement(
    a: Path | str, b: Path | str | None = None, *, judge: str | None = None, sample: int = DEFAULT_SAMPLE, seed: int = 0
) -> dict[str, dict[str, Any]]:
    """For each task: `agreement`, `weighted_kappa`, `confusion`, `rank_correlation`, and the `models`' shifts.

    Args:
        a: Scored runs, or official files with recorded verdicts.
        b: Another scoring of the same answers. Without it, a sample of `a` is judged again.
        judge: The judge for that, in place of the one in the settings.
        sample: How many questions to judge again. Every model is judged on the same ones.
        seed: For drawing them.
    """
    firsts, seconds = read_scorings(a, b)
    client = new_client()
    results = {}
    for runs in by_table(firsts):
        benchmark, table = task_of(runs[0]).benchmark, table_of(runs[0].task)
        if b:
            couples = couples_of(runs, seconds)
        else:
            couples = [(run, rescore(run, client, judge)) for run in sampled(runs, sample, seed)]
        if couples:
            results[table] = _measure(benchmark, couples)
    if not results:
        raise SetupError(f"{a} and {b} share no task and model. Give two scorings of the same answers.")
    return results


def _measure(benchmark: Benchmark, couples: Sequence[Couple]) -> dict[str, Any]:
    from scipy.stats import spearmanr

    models, verdicts = [], []
    for first, second in couples:
        pairs = same_answers(first, second)
        before, after = (benchmark.scale * mean_score(pair[side] for pair in pairs) for side in (0, 1))
        shift = {"shift": after - before, **_shift_interval(benchmark, pairs)}
        models.append({"model": first.model, "pairs": len(pairs), "a": before, "b": after, **shift})
        # Samples that the rules decided would agree under any judge.
        verdicts += [pair for pair in pairs if first.official or pair[0].judgements or pair[1].judgements]
    coverage = shared_coverage(couples)
    scores = [[row[side] for row in models if row["pairs"]] for side in "ab"]
    rankable = all(len(set(side)) > 1 for side in scores)
    return {
        "judge_a": couples[0][0].judged_by,
        "judge_b": couples[0][1].judged_by,
        "pairs": len(verdicts),
        "coverage": coverage,
        **_label_agreement(benchmark, verdicts),
        "rank_correlation": float(spearmanr(*scores).statistic) if rankable else math.nan,
        "models": models,
    }


def _shift_interval(benchmark: Benchmark, pairs: Sequence[Pair]) -> dict[str, float]:
    """The 95% interval, over questions, of the second judge's score less the first's."""
    firsts, seconds = (by_question(pair[side] for pair in pairs) for side in (0, 1))
    grades = [(a.grade, b.grade) for a, b in zip(firsts, seconds, strict=True)]
    low, high = Difference(grades, benchmark.scale, extremes_over(firsts, benchmark)).interval
    return {"shift_ci_low": low, "shift_ci_high": high}


def weighted_kappa(pairs: Sequence[tuple[str, str]], labels: Sequence[str]) -> float:
    """Cohen's kappa, with quadratic weights on the ordered `labels`."""
    places = Counter((labels.index(a), labels.index(b)) for a, b in pairs)
    seen = sum(count * (a - b) ** 2 for (a, b), count in places.items())
    by_chance = sum(m * n * (a - b) ** 2 for (a, _), m in places.items() for (_, b), n in places.items())
    return 1 - len(pairs) * seen / by_chance if by_chance else math.nan


def _label_agreement(benchmark: Benchmark, pairs: Sequence[Pair]) -> dict[str, Any]:
    seen = sorted((record.grade.score, record.grade.label) for pair in pairs for record in pair)
    labels = list(dict.fromkeys([*benchmark.labels, *(label for _, label in seen)]))
    given = [(a.grade.label, b.grade.label) for a, b in pairs]
    counts = Counter(given)
    return {
        "agreement": mean(a == b for a, b in given),
        "weighted_kappa": weighted_kappa(given, labels),
        "confusion": {a: {b: counts[a, b] for b in labels} for a in labels},
    }
