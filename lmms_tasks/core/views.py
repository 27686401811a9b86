"""What a benchmark shows in a report, as plain data. All text is untrusted; the report renders it as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lmms_tasks.core.records import Picture


@dataclass(frozen=True)
class Text:
    title: str
    text: str
    style: Literal["prose", "plain", "code"] = "prose"
    """Prose is Markdown with LaTeX formulas. What was compared character by character, such as a key, is plain."""


@dataclass(frozen=True)
class Image:
    title: str
    picture: Picture
    key: str = ""
    """What identifies a picture that is costly to get. It is then made only if the report has room for it."""


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Mapping[str, object]]


@dataclass(frozen=True)
class Fold:
    """Rows that are closed at first."""

    title: str
    view: "View"


Panel = Text | Image | Table | Fold
View = list[list[Panel]]
"""Rows of panels. The first row is the question, which is shown once above all models' answers."""


@dataclass(frozen=True)
class Bars:
    title: str
    values: Mapping[str, float]
    stacked: bool = False
    """Whether the values are the shares of a whole, by the benchmark's `labels`."""


@dataclass(frozen=True)
class Curve:
    title: str
    x_label: str
    y_label: str
    scores: Mapping[float, Sequence[float]]
    """For each x, every sample's score from 0 to 1. The curve is their mean."""
    log_x: bool = False


@dataclass(frozen=True)
class Scatter:
    title: str
    x_label: str
    y_label: str
    points: Mapping[str, tuple[float, float]]


Chart = Bars | Curve | Scatter


@dataclass(frozen=True)
class Published:
    """Results by others: rows of `model` and our metric names."""

    source: str
    rows: Sequence[Mapping[str, str | float]]
    remarks: Sequence[str] = ()
    """What a reader must know of the rows themselves, in sentences."""


@dataclass(frozen=True)
class Citation:
    key: str
    title: str
    authors: str
    """The authors, as BibTeX has them."""
    year: int
    arxiv: str
