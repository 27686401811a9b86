"""Smooth lines and labels on white, at one byte a pixel, which makes the PNG quick to encode."""

import io
import math
from enum import IntEnum
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from cad_sandbox._mesh import Floats

Pixels = NDArray[np.uint8]


class Ink(IntEnum):
    GREY, BLUE, BLACK, GREEN, DARK_GREEN, RED = range(6)


_COLOURS = {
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
    for channel in _COLOURS.get(pixel & _INK, (0, 0, 0))  # type: ignore[call-overload]
]
_UNDER_LABEL = np.array([(pixel // 5 & _COVERAGE) | (pixel & _INK) for pixel in range(256)], np.uint8)  # 80% white.
_SUPERSAMPLING = 3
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
        if not lines:
            return
        points = np.concatenate(lines)
        corner = np.floor(points.min(axis=0) - width)
        columns, rows = (np.ceil(points.max(axis=0) + width - corner) * _SUPERSAMPLING).astype(int).tolist()
        mask = Image.new("L", (columns, rows))
        pen, thickness = ImageDraw.Draw(mask), round(width * _SUPERSAMPLING)
        for line in lines:
            path = (line - corner) * _SUPERSAMPLING
            if len(path) > 2:
                # Pillow leaves nicks in a thick curve made of steps shorter than its width.
                steps = np.cumsum(np.hypot(*np.diff(path, axis=0, prepend=path[:1]).T)) // (2 * thickness)
                path = np.concatenate([path[np.unique(steps, return_index=True)[1]], path[-1:]])
            pen.line(path.round().ravel().tolist(), fill=255, width=thickness)
            for x, y in path[[0, -1]].tolist() if width > 3 else ():
                pen.ellipse((x - thickness / 2 + 1, y - thickness / 2 + 1, x + thickness / 2, y + thickness / 2), 255)
        self._paint(np.asarray(mask.reduce(_SUPERSAMPLING)), int(corner[0]), int(corner[1]), ink)

    def label(self, text: str, centre: complex, size: float, ink: Ink, *, upright: bool = True) -> None:
        """Write bold text on a nearly opaque white patch."""
        mask = np.pad(np.hstack([_glyph(character, size) for character in text]), _LABEL_PADDING)
        mask = mask if upright else np.rot90(mask)
        left, top = round(centre.real - mask.shape[1] / 2), round(centre.imag - mask.shape[0] / 2)
        self._paint(mask, left, top, ink, on_white=True)

    def to_png(self, padding: int) -> bytes:
        left, top, right, bottom = self._box
        image = Image.fromarray(self._pixels).crop((left - padding, top - padding, right + padding, bottom + padding))
        image.putpalette(_PALETTE)
        buffer = io.BytesIO()
        image.save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def _paint(self, mask: Pixels, left: int, top: int, ink: Ink, *, on_white: bool = False) -> None:
        left, top = left + self._overhang, top + self._overhang
        mask = mask[max(-top, 0) :, max(-left, 0) :]
        left, top = max(left, 0), max(top, 0)
        area = self._pixels[top : top + mask.shape[0], left : left + mask.shape[1]]
        rows, columns = area.shape
        if on_white:
            area[:] = _UNDER_LABEL[area]
            self._box = (*map(min, self._box[:2], (left, top)), *map(max, self._box[2:], (left + columns, top + rows)))
        coverage = mask[:rows, :columns] & _COVERAGE
        np.maximum(area, coverage | (coverage > 0) * np.uint8(ink), out=area)


@cache
def _glyph(character: str, size: float) -> Pixels:
    """One character, as wide as its advance and as high as a digit."""
    font = _font(size)
    height = math.ceil(size * 0.8)
    image = Image.new("L", (round(font.getlength(character)), height + 2))
    ImageDraw.Draw(image).text((0, height), character, 255, font, anchor="ls")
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
