"""The arithmetic of a bridge.

A bridge adds a constant to the new judge's scores. Real judges differ by little else, and few models show little else.
Only where it is clearly better on models that were left out does a ridge regression take the constant's place. That
predicts, for each answer, how the old judge's grade differs from the new one's. Its inputs are the new verdict and the
answer's length, and the same for the whole model: a harsh judge's "worse" means something else for a strong model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, stats

from lmms_tasks.workbench.bridge.answers import BY_RULE, Answers, Array, ratio

LEAST_MODELS = 3
RIDGE = 1.0
CLEAR_GAIN = 0.8
"""The regression may leave at most this share of the offset's error."""
CONFIDENCE = 0.9


@dataclass(frozen=True)
class Inputs:
    """Turns answers into the regression's rows. Stored coefficients depend on it: a change needs a new version."""

    kinds: list[str]
    lowest: float
    highest: float
    """The ends of the benchmark's scale."""
    usual_length: float

    def rows(self, answers: Answers) -> Array:
        kinds = self.marks(answers)
        length = np.tanh(answers.lengths - self.usual_length)
        level, mean_length = self._centred(answers.score), length.mean()
        # The factors set how firmly the ridge holds each term: few models say little about those of a whole model.
        terms: list[float | Array] = [1, length, length**2, length * level]
        terms += [level * mean_length, 1.4 * level, 0.6 * mean_length]
        judged = kinds @ [not kind.endswith(BY_RULE) for kind in self.kinds]
        own_score = judged * self._centred(answers.totals[:, 0] / answers.totals[:, 1])
        by_kind = [kinds * np.reshape(term, (-1, 1)) for term in terms]
        return np.column_stack([*by_kind, own_score, np.outer(judged, 0.3 * kinds.mean(axis=0))])

    def marks(self, answers: Answers) -> Array:
        return np.array(answers.kinds[:, None] == np.array(self.kinds), dtype=float)

    def _centred(self, score: float | Array) -> float | Array:
        return (score - self.lowest) / (self.highest - self.lowest) - 0.5


@dataclass(frozen=True)
class Fit:
    inputs: Inputs
    coefficients: Array
    folds: Array
    """The coefficients without each model in turn."""
    trust: float
    """The share of the correction that held up on models that were left out, and is applied. 0 beside an offset."""
    answer_variance: Array
    """The variance of the error in one answer, by its kind."""
    model_variance: float
    """The variance of the error in a model's score, beyond what its answers explain."""
    question_variance: float
    """The variance of the error that all models share on a question."""
    questions: int
    offsets: Sequence[float]
    """The constant to add: fitted with all models, and then without each model in turn."""
    rules_stand: bool
    """Whether the offset spares the answers that rules decided."""

    def estimate(self, answers: Answers) -> tuple[float, float, float]:
        """What the old judge would have given these answers, and its 95% interval."""
        rows, totals, models = self.inputs.rows(answers), answers.totals, len(self.folds)
        offset, *others = _moved(answers, self.rules_stand) * np.array(self.offsets)
        value = answers.score + offset + self.trust * _correction(rows, totals, self.coefficients)
        # The jackknife's variance grows far from the models that were fitted on.
        corrections = np.array([self.trust * _correction(rows, totals, fold) for fold in self.folds])
        of_the_fit = (models - 1) * np.var(corrections + (others or 0))
        unseen = max(0.0, 1 / self.questions - 1 / len(set(answers.questions)))
        noise = self.noise(answers) + self.question_variance * unseen
        of_models = stats.t.ppf(0.975, models - 1) ** 2 * max(self.model_variance, float(of_the_fit))
        reach = math.sqrt(stats.norm.ppf(0.975) ** 2 * noise + of_models)
        middle, low, high = np.clip([value, value - reach, value + reach], self.inputs.lowest, self.inputs.highest)
        return float(middle), float(low), float(high)

    def noise(self, answers: Answers) -> float:
        marks = self.inputs.marks(answers)
        each = np.where(marks.any(axis=1), marks @ self.answer_variance, self.answer_variance.max())
        return float(each.sum() / answers.totals[:, 1].sum() ** 2)


def fitted(old: Sequence[Answers], new: Sequence[Answers], lowest: float, highest: float) -> tuple[Fit, Array]:
    """The fit to each model's answers under both judges, and each model's estimate by a fit that left it out."""
    kinds = sorted({str(kind) for each in new for kind in each.kinds})
    inputs = Inputs(kinds, lowest, highest, float(np.median(np.concatenate([each.lengths for each in new]))))
    rows = [inputs.rows(each) for each in new]
    gaps = [theirs.totals - mine.totals for theirs, mine in zip(old, new, strict=True)]
    coefficients, folds = _ridge(rows, gaps)

    raw = np.array([each.score for each in new])
    needed = np.array([each.score for each in old]) - raw
    offered = np.array([_correction(x, each.totals, fold) for x, each, fold in zip(rows, new, folds, strict=True)])
    others = ~np.eye(len(new), dtype=bool)
    rules_stand = not any(gap[~each.judged].any() for gap, each in zip(gaps, new, strict=True))
    moved = np.array([_moved(each, rules_stand) for each in new])
    offsets = [_slope(moved[some], needed[some]) for some in (slice(None), *others)]
    by_offset = np.clip(raw + moved * offsets[1:], lowest, highest)
    by_ridge = np.clip(raw + offered * [_trust(offered[rest], needed[rest]) for rest in others], lowest, highest)
    misses = np.abs(np.array([by_offset, by_ridge]) - raw - needed)
    chosen = [_ridge_is_better(*misses[:, rest]) for rest in others]
    left_out = np.where(chosen, by_ridge, by_offset)

    if uses_ridge := _ridge_is_better(*misses):
        predicted = [x @ coefficients for x in rows]
    else:
        predicted = [np.outer(each.totals[:, 1] * (each.judged | (not rules_stand)), [offsets[0], 0]) for each in new]
    errors = np.concatenate([(gap - p) @ [1, -each.score] for gap, p, each in zip(gaps, predicted, old, strict=True)])
    marks = np.vstack([inputs.marks(each) for each in new])
    _, question = np.unique(np.concatenate([each.questions for each in new]), return_inverse=True)
    weights = np.concatenate([each.totals[:, 1] for each in old])
    fit = Fit(
        inputs,
        coefficients,
        folds,
        _trust(offered, needed) if uses_ridge else 0.0,
        answer_variance=errors**2 @ marks / marks.sum(axis=0),
        model_variance=0.0,
        question_variance=float(np.var(np.bincount(question, errors) / np.bincount(question)) / weights.mean() ** 2),
        questions=int(question.max()) + 1,
        offsets=[0.0] if uses_ridge else offsets,
        rules_stand=rules_stand,
    )
    unexplained = np.mean((left_out - raw - needed) ** 2) - np.mean([fit.noise(each) for each in new])
    return replace(fit, model_variance=max(0.0, float(unexplained))), left_out


def _moved(answers: Answers, rules_stand: bool) -> float:
    """The share of the headline that an offset applies to."""
    return float(np.average(answers.judged, weights=answers.totals[:, 1])) if rules_stand else 1.0


def _ridge_is_better(of_offset: Array, of_ridge: Array) -> bool:
    """Whether the regression's errors on left-out models are much smaller than the offset's, and beyond chance."""
    if len(gains := of_offset - of_ridge) <= LEAST_MODELS:
        return False
    by_chance = stats.t.ppf(CONFIDENCE, len(gains) - 1) * gains.std(ddof=1) / math.sqrt(len(gains))
    return bool(gains.mean() > by_chance and of_ridge.mean() <= CLEAR_GAIN * of_offset.mean())


def _ridge(rows: Sequence[Array], gaps: Sequence[Array]) -> tuple[Array, Array]:
    """The coefficients of the ridge regression with all models, and without each model in turn.

    The models' sums of squares add up, so no row is gone through twice.
    """
    squares = np.array([x.T @ x for x in rows])
    products = np.array([x.T @ gap for x, gap in zip(rows, gaps, strict=True)])
    left, right = squares.sum(axis=0) + RIDGE * np.eye(squares.shape[1]), products.sum(axis=0)
    folds = [linalg.solve(left - a, right - b, assume_a="pos") for a, b in zip(squares, products, strict=True)]
    return linalg.solve(left, right, assume_a="pos"), np.array(folds)


def _correction(rows: Array, totals: Array, coefficients: Array) -> float:
    return ratio(totals.sum(axis=0) + rows.sum(axis=0) @ coefficients) - ratio(totals.sum(axis=0))


def _trust(offered: Array, needed: Array) -> float:
    return min(1.0, max(0.0, _slope(offered, needed)))


def _slope(offered: Array, needed: Array) -> float:
    return float(offered @ needed / (offered @ offered + 1e-12))
