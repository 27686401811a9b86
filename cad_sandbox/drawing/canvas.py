"""Smooth lines and labels on white, at one byte a pixel. Encoding RGB would add a third to a Draw turn."""

import io
import math
from enum import IntEnum
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from cad_sandbox.geometry.mesh import Floats

Pixels = NDArray[np.uint8]


class Ink(IntEnum):
    """The colours of a drawing. Where two cover a pixel equally, the later one shows."""

    GREY = 0
    BLUE = 1
    BLACK = 2
    GREEN = 3
    DARK_GREEN = 4
    RED = 5


_COLOURS: dict[int, tuple[int, int, int]] = {
    Ink.GREY: (128, 128, 128),
    Ink.BLUE: (0x1F, 0x77, 0xB4),
    Ink.BLACK: (0, 0, 0),
    Ink.GREEN: (0, 128, 0),
    Ink.DARK_GREEN: (0, 100, 0),
    Ink.RED: (0xD6, 0x27, 0x28),
}
# A pixel's high five bits say how fully it is covered and its low three by which ink, so painting is a maximum.
_COVERAGE, _INK = 0xF8, 0x07
_PALETTE = [
    round(255 + (channel - 255) * (pixel & _COVERAGE) / _COVERAGE)
    for pixel in range(256)
    for channel in _COLOURS.get(pixel & _INK, (0, 0, 0))
]
_UNDER_LABEL = np.array([(pixel // 5 & _COVERAGE) | (pixel & _INK) for pixel in range(256)], np.uint8)  # 80% white.
_STRAIGHT = 0.01  # Pixels by which a horizontal or vertical line may stray.
_LABEL_PADDING = 3
_FONT_FILE = "DejaVuSans-Bold.ttf"


class Canvas:
    """A picture of the given size, which grows by up to `overhang` pixels a side to keep what is painted there."""

    def __init__(self, width: int, height: int, overhang: int) -> None:
        self._overhang = overhang
        self._pixels = np.zeros((height + 2 * overhang, width + 2 * overhang), np.uint8)
        self._box = (overhang, overhang, overhang + width, overhang + height)

    def stroke(self, lines: list[Floats], width: float, ink: Ink) -> None:
        """Draw polylines, given as arrays of pixel coordinates."""
        slanted = []
        for line in lines:
            xs, ys = line.T.tolist()
            left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
            if min(right - left, bottom - top) < _STRAIGHT:
                self._rule(left, top, right, bottom, width, ink)
            else:
                slanted.append(line)
        if slanted:
            self._smooth(slanted, width, ink)

    def arrowhead(self, tip: complex, back: complex, width: float, ink: Ink) -> None:
        """Draw an open arrowhead that reaches from `tip` to `tip + back`."""
        mask = _arrowhead(complex(round(back.real), round(back.imag)), width)
        self._paint(mask, round(tip.real) - len(mask) // 2, round(tip.imag) - len(mask) // 2, ink)

    def label(self, text: str, centre: complex, size: float, ink: Ink, *, upright: bool = True) -> None:
        """Write bold text on a nearly opaque white patch."""
        glyphs = [_glyph(character, size) for character in text]
        margin = np.zeros((len(glyphs[0]), _LABEL_PADDING), np.uint8)
        mask = np.hstack([margin, *glyphs, margin])
        mask = mask if upright else np.rot90(mask)
        left, top = round(centre.real - mask.shape[1] / 2), round(centre.imag - mask.shape[0] / 2)
        self._paint(mask, left, top, ink, on_white=True)

    def to_png(self, padding: int) -> bytes:
        left, top = (max(edge - padding, 0) for edge in self._box[:2])
        right, bottom = (edge + padding for edge in self._box[2:])
        image = Image.fromarray(self._pixels[top:bottom, left:right])
        image.putpalette(_PALETTE)
        buffer = io.BytesIO()
        image.save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def _rule(self, left: float, top: float, right: float, bottom: float, width: float, ink: Ink) -> None:
        """Draw a horizontal or vertical line, snapped to whole pixels as matplotlib does."""
        thickness = round(width)
        rows, columns = round(bottom) - round(top) + thickness, round(right) - round(left) + thickness
        x, y = (max(round(edge) - thickness // 2 + self._overhang, 0) for edge in (left, top))
        area = self._pixels[y : y + rows, x : x + columns]
        np.maximum(area, min(round(255 * width / thickness), 255) & _COVERAGE | ink, out=area)

    def _smooth(self, lines: list[Floats], width: float, ink: Ink) -> None:
        points = np.concatenate(lines)
        corner = np.floor(points.min(axis=0) - width)
        columns, rows = np.ceil(points.max(axis=0) + width - corner).astype(int).tolist()
        mask = _smooth_mask([line - corner for line in lines], width, columns, rows)
        self._paint(mask, int(corner[0]), int(corner[1]), ink)

    def _paint(self, mask: Pixels, left: int, top: int, ink: Ink, *, on_white: bool = False) -> None:
        left, top = left + self._overhang, top + self._overhang
        mask = mask[max(-top, 0) :, max(-left, 0) :]
        left, top = max(left, 0), max(top, 0)
        area = self._pixels[top : top + mask.shape[0], left : left + mask.shape[1]]
        rows, columns = area.shape
        if on_white:
            area[:] = _UNDER_LABEL[area]
            x0, y0, x1, y1 = self._box
            self._box = (min(x0, left), min(y0, top), max(x1, left + columns), max(y1, top + rows))
        mask = mask[:rows, :columns] & np.uint8(_COVERAGE)
        np.maximum(area, mask | np.minimum(mask, int(ink)), out=area)  # Blank pixels get no ink.


def _smooth_mask(lines: list[Floats], width: float, columns: int, rows: int) -> Pixels:
    """The anti-aliased mask of some lines. They are drawn large and shrunk, since Pillow does not smooth lines."""
    factor = 2 if width > 3 else 3  # The thick lines cover whole panels, and need less.
    mask = Image.new("L", (columns * factor, rows * factor))
    pen, thickness = ImageDraw.Draw(mask), round(width * factor)
    for line in lines:
        path = (line + 0.5) * factor
        if len(path) > 3:
            # Pillow leaves nicks in a thick curve made of steps shorter than its width.
            steps = np.cumsum(np.hypot(*(path[1:] - path[:-1]).T)) // (1.3 * thickness)
            path = np.concatenate([path[:1], path[1:-1][steps[1:] > steps[:-1]], path[-1:]])
        pen.line(path.ravel().tolist(), fill=255, width=thickness)
    return np.asarray(mask.reduce(factor))


@cache
def _arrowhead(back: complex, width: float) -> Pixels:
    """The mask of an arrowhead: a square with the tip in its middle."""
    half = math.ceil(1.2 * abs(back) + width)
    corners = np.array([back * (1 + 0.5j), 0, back * (1 - 0.5j)]) + complex(half, half)
    return _smooth_mask([np.column_stack([corners.real, corners.imag])], width, 2 * half + 1, 2 * half + 1)


@cache
def _glyph(character: str, size: float) -> Pixels:
    """One character, as wide as its advance and as high as a label."""
    font = _font(size)
    baseline = round(size * 0.8) + _LABEL_PADDING
    image = Image.new("L", (round(font.getlength(character)), baseline + 2 + _LABEL_PADDING))
    ImageDraw.Draw(image).text((0, baseline), character, 255, font, anchor="ls")
    return np.asarray(image)


@cache
def _font(size: float) -> ImageFont.FreeTypeFont:
    """matplotlib's own bold font, as in the drawings that models know; failing that, the system's copy."""
    package = find_spec("matplotlib")
    bundled = Path(package.origin).parent / "mpl-data/fonts/ttf" / _FONT_FILE if package and package.origin else None
    try:
        return ImageFont.truetype(bundled or _FONT_FILE, size)
    except OSError:
        raise RuntimeError(f"Cannot find the font {_FONT_FILE}. Install matplotlib, which has it.") from None
