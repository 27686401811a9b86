"""Decoding pictures as a viewer shows them, and encoding them in the forms that chat APIs accept."""

import base64
import contextlib
import io
import threading

from PIL import Image, ImageFile, ImageOps

MAX_PIXELS = 120_000_000
MAX_UPLOAD_BYTES = 14_000_000  # 20 MB once in base64
UPLOAD_SIDE = 2048  # OpenAI scales larger pictures down to this anyway

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_READABLE = [name for name in _FORMATS if name in Image.registered_extensions().values()]
_API_FORMATS = ("PNG", "JPEG", "WEBP")
_ORIENTATION = 0x0112
_ONE_BLOCK = 512 * 2**20


class BadImage(ValueError):
    """The bytes are no picture that can be used."""


class _OurSettings(contextlib.ContextDecorator):
    """A context that changes two of Pillow's global settings, for as long as any thread is inside it.

    What a damaged file lacks is not filled in, as it is once lmms-eval is imported. And a picture is one block, which
    goes back to the system when freed. Blocks of the usual 16 MB stay with their threads: 700 MB in a run on photos.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._theirs = False, 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._theirs = _exchange_settings(False, _ONE_BLOCK)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                _exchange_settings(*self._theirs)


def _exchange_settings(fill_in: bool, block_size: int) -> tuple[bool, int]:
    before = ImageFile.LOAD_TRUNCATED_IMAGES, Image.core.get_block_size()  # type: ignore[attr-defined]
    ImageFile.LOAD_TRUNCATED_IMAGES = fill_in
    Image.core.set_block_size(block_size)  # type: ignore[attr-defined]
    return before


_our_settings = _OurSettings()


def peek(data: bytes) -> Image.Image:
    """Read a picture's header, leaving its pixels for later."""
    too_large = BadImage(f"the image has more than {MAX_PIXELS:,} pixels; scale it down")
    try:
        image = Image.open(io.BytesIO(data), formats=_READABLE)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise BadImage(f"it is not an image in one of the formats {', '.join(_FORMATS)}") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


@_our_settings
def flatten(data: bytes, *, least_side: int | None = None) -> Image.Image:
    """Decode to RGB: upright, 8 bits a channel, and white where it was transparent.

    With `least_side`, a JPEG may come out smaller, down to that length of its longer side, which is far quicker.
    """
    image = peek(data)
    try:
        if least_side:
            image.draft(None, (least_side, 1) if image.width > image.height else (1, least_side))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            # Pillow would clip 16-bit grey to white rather than scale it.
            image = image.convert("I").point(lambda value: value / 257 + 0.5).convert("L")
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
    except (OSError, ValueError, SyntaxError) as error:
        raise BadImage(f"the image is damaged ({error})") from None


def data_url(data: bytes) -> str:
    """A data URL that every API takes. A picture that is fine as it is goes byte for byte."""
    image = peek(data)
    if _is_plain(image) and len(data) <= MAX_UPLOAD_BYTES:
        return _url(str(image.format), data)
    # A large photo takes seconds to make into a PNG, which would then be too heavy.
    is_photo = image.format in ("JPEG", "MPO", "WEBP", "AVIF") and 3 * image.width * image.height > MAX_UPLOAD_BYTES
    too_heavy = is_photo or (image.format == "PNG" and len(data) > MAX_UPLOAD_BYTES * 3 // 2)
    image = flatten(data, least_side=UPLOAD_SIDE * 3 // 4 if is_photo else None)
    if not too_heavy and len(png := encode(image, "PNG")) <= MAX_UPLOAD_BYTES:
        return _url("PNG", png)
    image.thumbnail((UPLOAD_SIDE, UPLOAD_SIDE))
    return _url("JPEG", encode(image, "JPEG", quality=92))


def rgb_png(data: bytes) -> bytes:
    """The picture as `flatten` decodes it, as a PNG. A plain RGB PNG with sound checksums is returned unchanged."""
    image = peek(data)
    if (image.format, image.mode) == ("PNG", "RGB") and _is_plain(image):
        with contextlib.suppress(OSError, SyntaxError), _our_settings:
            image.verify()
            return data
    return encode(flatten(data), "PNG", compress_level=1)


def from_data_url(url: str) -> bytes:
    return base64.b64decode(url.partition(",")[2])


def encode(image: Image.Image, image_format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def _is_plain(image: Image.Image) -> bool:
    # Asking a PNG for its EXIF data would decode all of it, unless its header has some.
    rotated = "exif" in image.info and image.getexif().get(_ORIENTATION, 1) != 1
    return (
        image.format in _API_FORMATS
        and image.mode in ("RGB", "L")
        and not (rotated or image.has_transparency_data or getattr(image, "is_animated", False))
    )


def _url(image_format: str, data: bytes) -> str:
    return f"data:image/{image_format.lower()};base64,{base64.b64encode(data).decode()}"
