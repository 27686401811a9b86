"""Intervals and verdicts. `scripts/benchmark intervals` runs these simulations at length."""

import itertools

import numpy as np
import pytest
from scipy import stats

from judges import Reason, Unscored
from lmms_tasks.core.catalog import task_named
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.results.comparison import BETTER, UNCLEAR, WORSE, Comparison, decide
from lmms_tasks.results.differences import Difference, holm
from lmms_tasks.results.figures import Result
from lmms_tasks.results.intervals import reported_interval
from tests.support import simulated
from tests.support.simulated import BATTLES, MODELS, interval_of

WRONG, RIGHT, UNSCORED = Grade(0.0), Grade(1.0), Grade.unscored(Unscored(Reason.UNAVAILABLE))


def result(grades, name="csvqa_en", groups=lambda n: {}):
    task = task_named(name)
    records = [Record(Sample(str(n), "", groups=groups(n)), "", grade) for n, grade in enumerate(grades)]
    return Result(Run(name, "", records), task, task.benchmark.headline, {})


def change(first, second, name="csvqa_en", tests=1):
    family = [Comparison(result(first, name), result(second, name)).overall for _ in range(tests)]
    decide(family)
    return family[0]


@pytest.mark.parametrize(("hits", "size"), [(0, 90), (1, 10), (10, 10), (45, 90), (600, 1378)])
def test_a_rates_interval_is_clopper_and_pearsons(hits, size):
    exact, rate = tuple(stats.binomtest(hits, size).proportion_ci()), hits / size
    assert interval_of([RIGHT] * hits + [WRONG] * (size - hits)) == pytest.approx(exact)
    assert reported_interval(rate, (rate * (1 - rate) / (size - 1)) ** 0.5, size) == pytest.approx(exact)
    on_another_scale = interval_of([Grade(2.0)] * hits + [WRONG] * (size - hits), (WRONG, Grade(2.0)))
    assert np.divide(on_another_scale, 2) == pytest.approx(exact, abs=0.03 * (exact[1] - exact[0]))


def test_no_interval_is_a_point_or_leaves_the_scale():
    assert interval_of([BATTLES[2]] * 10, (BATTLES[0], BATTLES[4]))[0] < 0.3
    assert reported_interval(0, 0, 90) == pytest.approx((0, 0.04), abs=0.001)
    low, high = Difference([(WRONG, RIGHT)] * 59 + [(RIGHT, RIGHT)]).interval
    assert 0.8 < low < 59 / 60 < high <= 1
    low, high = Difference([(RIGHT, RIGHT)] * 90).interval
    assert (low, high) == pytest.approx((-0.04, 0.04), abs=0.002)


def test_intervals_cover_every_rate():
    assert simulated.least_coverage_of_rates(10) >= 0.945 <= simulated.least_coverage_of_rates(90)


@pytest.mark.parametrize("model", MODELS)
def test_intervals_cover_and_equal_models_seldom_get_a_verdict(model):
    assert simulated.coverage(model, 10, 0.05, 60) >= 0.93
    assert simulated.coverage_of_differences(model, 20, (0, 0.05), 60) >= 0.93
    assert simulated.false_verdicts(model, 100, 0.3, 300) <= 0.05


@pytest.mark.parametrize(("gains", "losses"), [(4, 0), (6, 0), (9, 1), (30, 12), (7, 7), (400, 330)])
def test_on_rates_the_test_is_mcnemars_exact_one(gains, losses):
    pairs = [(WRONG, RIGHT)] * gains + [(RIGHT, WRONG)] * losses + [(RIGHT, RIGHT)] * 50
    assert Difference(pairs).p_value == pytest.approx(stats.binomtest(gains, gains + losses).pvalue)


def test_with_weights_it_is_the_test_of_all_swaps():
    rng = np.random.default_rng(0)
    for _ in range(10):
        pairs = [(BATTLES[a], BATTLES[b]) for a, b in zip(rng.integers(0, 4, 9), rng.integers(1, 5, 9), strict=True)]
        centre = Difference([(grade, grade) for pair in pairs for grade in pair]).means[0]
        changes = [b.weight * (b.score - centre) - a.weight * (a.score - centre) for a, b in pairs]
        sums = np.abs(np.array(list(itertools.product((1, -1), repeat=len(pairs)))) @ changes)
        assert Difference(pairs).p_value == pytest.approx(np.mean(sums >= sums[0] - 1e-9), abs=0.03)


def test_four_changed_battles_are_not_enough():
    same = BATTLES * 20
    found = change([BATTLES[0]] * 4 + same, [BATTLES[3]] * 4 + same, "wildvision_0617")
    assert (found.verdict, found.p_value) == (UNCLEAR, 0.125)
    assert change([WRONG] * 6 + [RIGHT] * 50, [RIGHT] * 56).verdict == BETTER


def test_worse_to_much_worse_is_a_flip():
    runs = (result([grade, BATTLES[2]], "wildvision_0617") for grade in (BATTLES[1], BATTLES[0]))
    assert Comparison(*runs).flips() == {BETTER: 0, WORSE: 1}


UNDONE = "the unscored samples could undo it"


@pytest.mark.parametrize(("unscored", "why"), [(0, ""), (1, ""), (2, UNDONE), (8, UNDONE)])
def test_no_verdict_that_the_unscored_could_undo(unscored, why):
    """8 gains against 1 loss give p = 0.039, and against 2 losses 0.11."""
    first, second = [WRONG] * 8 + [RIGHT] * 92, [RIGHT] * (100 - unscored) + [UNSCORED] * unscored
    for found, verdict in ((change(first, second), BETTER), (change(second, first), WORSE)):
        assert (found.verdict, found.why) == (UNCLEAR if why else verdict, why)


def test_the_correction_is_holms_and_says_so():
    assert holm([0.01, 0.04, np.nan, 0.03]) == pytest.approx([0.03, 0.06, np.nan, 0.06], nan_ok=True)
    found = change([WRONG] * 7 + [RIGHT] * 50, [RIGHT] * 57, tests=10)
    assert found.ci_low > 0 and found.verdict == UNCLEAR and "so many comparisons" in found.why


@pytest.mark.parametrize("model", MODELS)
def test_equal_models_seldom_get_a_mark_in_a_whole_table(model):
    """With a headline and 15 groups of 4 to 50 questions."""
    rng, kinds, marked = np.random.default_rng(0), np.repeat(range(11), [4, 4, 6, 6, 10, 10, 20, 20, 30, 40, 50]), 0
    for _ in range(60):
        ease = rng.beta(2, 2, len(kinds))
        both = (result(model(rng, ease), groups=lambda n: {"a": [str(kinds[n])], "b": [str(n % 4)]}) for _ in "ab")
        comparison = Comparison(*both)
        decide(changes := [comparison.overall, *comparison.of_groups().values()])
        marked += any(each.verdict in (BETTER, WORSE) for each in changes)
    assert marked <= 3
