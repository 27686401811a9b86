"""A report's pictures: each stored once, and all together within a budget."""

import base64
import hashlib
import math
import os
from dataclasses import dataclass

from tqdm import tqdm

from judges import SetupError, Unscored
from judges.client import map_concurrently
from judges.images import BadImage, encode, flatten, peek
from lmms_tasks.core.records import Picture
from lmms_tasks.core.views import Image

LONGEST_SIDE = 1400
SHORTEST_SIDE = 48
NEAR_ENOUGH = 0.85
"""A picture this close to the size wanted is not resampled."""
QUALITIES = (85, 55, 35)
USUAL_BYTES_A_PIXEL = 0.065
LEGIBLE_BYTES = 8_000
NO_ROOM = "To keep the file small, a picture in an answer is left out. Raise --picture-mb."

PICTURE_ERRORS = (BadImage, OSError, SetupError, Unscored)


@dataclass(frozen=True)
class Embedded:
    """A picture as it goes into the page, or why it does not."""

    base64: str = ""
    problem: str = ""


class PictureStore:
    def __init__(self) -> None:
        self._numbers: dict[bytes | str, int] = {}
        self._pictures: list[Picture] = []
        self._essential: set[int] = set()

    def add(self, image: Image, *, essential: bool) -> int:
        """Register a picture, and return its number. Its bytes are not held, but read again when it is embedded."""
        number = self._numbers.setdefault(image.key or hashlib.sha256(image.picture()).digest(), len(self._pictures))
        if number == len(self._pictures):
            self._pictures.append(image.picture)
        if essential:
            self._essential.add(number)
        return number

    def embedded(self, megabytes: float) -> list[Embedded]:
        """The pictures as JPEG files with equal shares of the budget, in the order of their numbers.

        Inessential pictures are left out before the rest would become too small to read.
        """
        budget = int(megabytes * 1e6 * 3 / 4)  # Base64 takes four characters for three bytes.
        others = [number for number in range(len(self._pictures)) if number not in self._essential]
        kept = self._essential.union(others[: max(0, budget // LEGIBLE_BYTES - len(self._essential))])
        share = budget // max(1, len(kept)) // 3 * 3
        with tqdm(desc="Pictures", total=len(kept), delay=1) as progress:

            def embed(number: int) -> Embedded:
                if number not in kept:
                    return Embedded(problem=NO_ROOM)
                progress.update()
                return _embed(self._pictures[number], share)

            # Pillow's work is most of a build, and can use all cores.
            return map_concurrently(embed, range(len(self._pictures)), workers=os.cpu_count() or 1)


def _embed(picture: Picture, most_bytes: int) -> Embedded:
    try:
        jpeg = _within(picture(), most_bytes)
    except PICTURE_ERRORS as error:
        return Embedded(problem=f"A picture cannot be read: {error}")
    if jpeg is None:
        return Embedded(problem="The budget for pictures is too small for this many. Raise --picture-mb.")
    return Embedded(base64.b64encode(jpeg).decode())


def _within(data: bytes, most_bytes: int) -> bytes | None:
    """The picture as a JPEG of at most `most_bytes`, or None if it cannot be made so small.

    WebP would take four times as long. The size is guessed first, so that most pictures are encoded once.
    """
    from PIL.Image import Resampling

    width, height = peek(data).size
    bytes_a_pixel = min(USUAL_BYTES_A_PIXEL, len(data) / (width * height))  # A line drawing needs far fewer.
    affordable = math.sqrt(most_bytes / bytes_a_pixel / (width * height)) * max(width, height)
    side = min(max(width, height), LONGEST_SIDE, max(SHORTEST_SIDE, affordable))
    qualities = QUALITIES if affordable > 1.5 * side else QUALITIES[1:]
    image = flatten(data, least_side=int(NEAR_ENOUGH * side))
    while True:
        if (scale := side / max(image.size)) < NEAR_ENOUGH or max(image.size) > LONGEST_SIDE:
            size = max(1, round(scale * image.width)), max(1, round(scale * image.height))
            image = image.resize(size, Resampling.BOX)
        for quality in qualities:
            jpeg = encode(image, "JPEG", quality=quality, optimize=True, subsampling=0 if quality > 80 else 2)
            if len(jpeg) <= most_bytes:
                return jpeg
        side = max(image.size) * min(0.8, math.sqrt(most_bytes / len(jpeg)))
        if side < SHORTEST_SIDE:
            return None
