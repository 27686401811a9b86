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
    """lmms-eval drops images from the docs that do not need them, so the column is read only when it is used."""
    return partial(_image_bytes, doc)


def undamaged(picture: Picture) -> bytes:
    """Its bytes, or `Unscored`. For one that no tested model was shown, so that only its header is checked yet."""
    try:
        flatten(content := picture(), least_side=1)
    except BadImage as error:
        raise Unscored(Reason.BAD_DATA, str(error)) from None
    return content


def with_checked_picture(sample: Sample) -> Sample:
    return replace(sample, picture=sample.picture and partial(undamaged, sample.picture))


def _image_bytes(doc: Doc) -> bytes:
    image = doc["image"]
    if isinstance(image, dict):
        image = image["bytes"] or image["path"]
    if isinstance(image, str):
        return read_image(image) if "." in image[-6:] else base64.b64decode(image.rpartition(",")[2])
    if hasattr(image, "save"):
        return encode(image.convert("RGBA" if image.has_transparency_data else "RGB"), "PNG")
    return bytes(image() if callable(image) else image)
