import math

import pytest


def same_figures(expected):
    """Equal to figures from a results file, where NaN is NaN, or from our JSON, where it is null."""
    return _Figures({name: math.nan if value is None else value for name, value in expected.items()})


class _Figures(dict):
    def __eq__(self, other):
        actual = {name: math.nan if value is None else value for name, value in other.items()}
        return actual == pytest.approx(dict(self), nan_ok=True, abs=1e-9)
