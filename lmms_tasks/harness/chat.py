"""Messages in the form that lmms-eval's chat back ends take."""

from collections.abc import Sequence
from typing import Any


def user_turn(text: str, images: Sequence[Any], *, picture_first: bool) -> list[dict[str, Any]]:
    pictures = [{"type": "image", "url": image} for image in images]
    words = [{"type": "text", "text": text}]
    return [{"role": "user", "content": pictures + words if picture_first else words + pictures}]
