"""Figures as they are printed."""

import math


def fixed(value: float, largest: float) -> str:
    """With the decimals that suit a scale, so that a column of figures lines up."""
    return _with_decimals(value, _decimals(largest))


def ranked(value: float, largest: float) -> str:
    """A leaderboard's figure may be rounded to two decimals already. Fewer would round it twice."""
    return _with_decimals(value, max(2, _decimals(largest)))


def short(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    return f"{value:.4g}" if abs(value) < 100 else f"{value:,.2f}".rstrip("0").rstrip(".")


def percent(share: float) -> str:
    """Rounded down, so that only all is 100%."""
    return "NaN" if math.isnan(share) else f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    return "" if value is None else short(value) if isinstance(value, float) else str(value)


def _decimals(largest: float) -> int:
    return 1 if largest >= 10 else 2 if largest > 1 else 3


def _with_decimals(value: float, decimals: int) -> str:
    return "NaN" if math.isnan(value) else f"{value:,.{decimals}f}"
