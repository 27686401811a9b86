"""The messages of a question."""

import base64

from judges.question import Message


class RawImage(str):
    """The data URL of an unconverted picture file. The client converts it into a form that every API takes."""


def encodable(text: str) -> str:
    """The text with `?` for each half of a surrogate pair, which UTF-8 cannot encode.

    A reply that was cut inside an emoji has such a half.
    """
    return text.encode(errors="replace").decode()


def system(text: str) -> Message:
    return {"role": "system", "content": text}


def user(text: str, image: bytes | None = None) -> Message:
    """A user's turn: the text, then the picture whose file's bytes are `image`."""
    if image is None:
        return {"role": "user", "content": text}
    kind = {b"\xff\xd8": "jpeg", b"RI": "webp", b"GI": "gif"}.get(image[:2], "png")
    url = RawImage(f"data:image/{kind};base64,{base64.b64encode(image).decode()}")
    content = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]
    return {"role": "user", "content": content}
