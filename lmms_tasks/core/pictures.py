"""A doc's image, in whichever form its data set keeps it."""

import base64
from dataclasses import replace
from functools import partial

from judges import Reason, Unscored
from judges.images import BadImage, encode, flatten
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.data_rows import read_image
from lmms_tasks.core.records import Picture, Sample


def picture_of(doc: Doc) -> Picture:
    """A function that reads a doc's image.

    The column is read only then, since lmms-eval drops images from the docs that do not need them.
    """
    return partial(_image_bytes, doc)


def undamaged(picture: Picture) -> bytes:
    """A picture's bytes, or `Unscored` if they do not decode.

    It is for a picture that no tested model was shown, of which only the header has been checked.
    """
    try:
        flatten(content := picture(), least_side=1)
    except BadImage as error:
        raise Unscored(Reason.BAD_DATA, str(error)) from None
    return content


def with_checked_picture(sample: Sample) -> Sample:
    return replace(sample, picture=partial(undamaged, sample.picture) if sample.picture else None)


def _image_bytes(doc: Doc) -> bytes:
    image = doc["image"]
    if isinstance(image, dict):
        image = image["bytes"] or image["path"]
    if isinstance(image, str):
        return read_image(image) if "." in image[-6:] else base64.b64decode(image.rpartition(",")[2])
    if hasattr(image, "save"):
        return encode(image.convert("RGBA" if image.has_transparency_data else "RGB"), "PNG")
    return bytes(image() if callable(image) else image)
