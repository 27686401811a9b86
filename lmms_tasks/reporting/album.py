"""A report's pictures: each stored once, and all together within a budget."""

import base64
import hashlib
import math
import os
from dataclasses import dataclass

from judges import SetupError, Unscored
from judges.images import BadImage, encode, flatten
from judges.threads import map_concurrently
from lmms_tasks.records import Picture

LONGEST_SIDE = 1400
SHORTEST_SIDE = 48
QUALITY = 70
USUAL_BYTES_A_PIXEL = 0.06
MAX_WORKERS = 16

PICTURE_ERRORS = (BadImage, OSError, SetupError, Unscored)


@dataclass(frozen=True)
class Print:
    """A picture as it goes into the page, or why it does not."""

    base64: str = ""
    problem: str = ""


class Album:
    def __init__(self, megabytes: float) -> None:
        self.budget = int(megabytes * 1e6 * 3 / 4)  # Base64 takes four characters for three bytes.
        self._numbers: dict[bytes, int] = {}
        self._pictures: list[Picture] = []

    def add(self, picture: Picture) -> int:
        """The picture's number. It is read again later rather than kept, since all may not fit in memory."""
        number = self._numbers.setdefault(hashlib.sha256(picture()).digest(), len(self._pictures))
        if number == len(self._pictures):
            self._pictures.append(picture)
        return number

    def prints(self) -> list[Print]:
        """WebP files, in the order of their numbers. Each has an equal share of the budget."""
        share = self.budget // max(1, len(self._pictures)) // 3 * 3
        # More threads than cores, since each also waits for the interpreter while texts are formatted.
        workers = min(MAX_WORKERS, 4 * (os.cpu_count() or 1))
        return map_concurrently(lambda picture: _print(picture, share), self._pictures, workers=workers)


def _print(picture: Picture, most_bytes: int) -> Print:
    try:
        webp = _within(picture(), most_bytes)
    except PICTURE_ERRORS as error:
        return Print(problem=f"A picture cannot be read: {error}")
    if webp is None:
        return Print(problem="The budget for pictures is too small for this many. Raise --picture-mb.")
    return Print(base64.b64encode(webp).decode())


def _within(data: bytes, most_bytes: int) -> bytes | None:
    from PIL.Image import Resampling

    pixels = most_bytes / USUAL_BYTES_A_PIXEL
    image = flatten(data, least_side=min(LONGEST_SIDE, math.isqrt(int(pixels)) + 1))
    scale = min(1, LONGEST_SIDE / max(image.size), math.sqrt(pixels / (image.width * image.height)))
    while True:
        size = max(1, round(scale * image.width)), max(1, round(scale * image.height))
        image = image.resize(size, Resampling.HAMMING, reducing_gap=1.0)
        webp = encode(image, "WEBP", quality=QUALITY, method=0)
        if len(webp) <= most_bytes:
            return webp
        scale = 0.92 * math.sqrt(most_bytes / len(webp))
        if scale * max(size) < SHORTEST_SIDE:
            return None
