"""Figures as they are printed."""

import math


def fixed(value: float, largest: float) -> str:
    """With the decimals that suit a scale, so that a column of figures lines up."""
    return "NaN" if math.isnan(value) else f"{value:,.{1 if largest >= 10 else 2 if largest > 1 else 3}f}"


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
