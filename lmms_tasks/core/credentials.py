"""Taking keys and passwords out of the settings that a run records."""

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "[REDACTED]"

_TOKENS_OF_TEXT = (
    *("bos", "eos", "eot", "pad", "unk", "sep", "cls", "mask", "start", "end", "stop"),
    *("think", "image", "video", "audio", "vision", "max", "new", "per"),
)
_ENDINGS = (
    r"(?:(?<![a-z])|api|access|secret|private|auth)keys?(?:_?id)?",
    r"secret|passw(?:or)?d|credentials?|authorization|cookies?|headers",  # Any HTTP header may be a key.
    r"(?<![a-z])(?:auth|pwd|sig)",
    "".join(f"(?<!{kind}_)" for kind in _TOKENS_OF_TEXT) + "token",
)
_NAME = rf"[\w.-]*(?:{'|'.join(_ENDINGS)})"
_VALUES = (
    r'"[^"]*"',
    r"'[^']*'",
    r"\[[^\]]*\]",
    r"\{[^}]*\}",
    r"(?:Bearer |Basic |Token )?(?:(?!&[\w-]+=)[^,\s}])+",  # Up to the next argument, or the next part of a query.
)
_IS_SECRET = re.compile(rf"{_NAME}$", re.IGNORECASE)
# A part of a path, or a name with a bare colon, is a model's: `runs/token=512`, `low-key:7b`.
_ASSIGNMENT = re.compile(rf"""((?<![\w./-]){_NAME}(?:\s*=|\\?["']\s*:|:\s)\s*)(?:{"|".join(_VALUES)})""", re.IGNORECASE)
_USER_IN_URL = re.compile(r"(?<=://)[^/\s,]*@")


def without_credentials(value: Any) -> Any:
    """A copy of a text such as `model=m,api_key=k`, or of nested settings, with keys and passwords hidden."""
    if isinstance(value, str):
        return _ASSIGNMENT.sub(rf"\1{HIDDEN}", _USER_IN_URL.sub("", value))
    if isinstance(value, Mapping):
        return {name: HIDDEN if _is_secret(name, each) else without_credentials(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_credentials, value))
    return value


def _is_secret(name: object, value: object) -> bool:
    return not isinstance(value, bool | None) and bool(_IS_SECRET.search(str(name)))
