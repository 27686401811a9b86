"""The messages of a question."""

import base64

from judges.question import Message


class RawImage(str):
    """The data URL of a file as it is. The client turns it into one that every API takes."""


def encodable(text: str) -> str:
    """`text` with `?` for half a surrogate pair, which a reply that was cut inside an emoji has. UTF-8 has none."""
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
