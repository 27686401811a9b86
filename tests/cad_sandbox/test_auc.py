import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cad_sandbox import auc_tr


def test_reference_values(auc_case):
    distances = auc_case["cds"] + [None] * (auc_case["total"] - len(auc_case["cds"]))
    grid = {name: auc_case[name] for name in ("min_cd", "max_cd", "num_points")}
    assert auc_tr(distances, **grid) == pytest.approx(auc_case["auc_tr"], abs=1e-12)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.none() | st.floats(0, 0.2), min_size=1, max_size=8))
def test_a_set_scores_the_mean_of_its_samples(distances):
    assert auc_tr(distances) == pytest.approx(np.mean([auc_tr([distance]) for distance in distances]))


def test_no_samples_give_nan():
    assert math.isnan(auc_tr([]))


@pytest.mark.parametrize("grid", [{"min_cd": 0}, {"min_cd": 0.1}, {"max_cd": math.nan}, {"num_points": 1}])
def test_a_senseless_grid_is_refused(grid):
    with pytest.raises(ValueError, match="AUC-TR needs"):
        auc_tr([0.01], **grid)


@pytest.mark.parametrize("distance", [-1.0, math.nan])
def test_a_failure_marker_is_not_taken_for_a_distance(distance):
    with pytest.raises(ValueError, match="Pass None"):
        auc_tr([0.01, distance])
