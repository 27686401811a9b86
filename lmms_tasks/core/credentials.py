"""Taking keys and passwords out of the settings that a run records."""

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "[REDACTED]"

_NAME = (
    r"(?:(?<![a-z])keys?|apikey|secret|password|credentials?|authorization"
    r"|(?:(?<![\w-])|(?:access|auth|api|hf|hub|ad|bearer|session)[-_])token)"
)
_IS_SECRET = re.compile(rf"{_NAME}$", re.IGNORECASE)
_ASSIGNMENT = re.compile(
    rf"""({_NAME}["']?\s*[=:]\s*)(?:"[^"]*"|'[^']*'|(?:Bearer |Basic )?[^,\s&}}]+)""", re.IGNORECASE
)
_HEADERS = re.compile(r"""(headers["']?\s*[=:]\s*)\{[^}]*\}""", re.IGNORECASE)
_USER_IN_URL = re.compile(r"(?<=://)[^/\s,]*@")


def without_credentials(value: Any) -> Any:
    """A copy of a text such as `model=m,api_key=k`, or of nested settings. Any HTTP header may be a key."""
    if isinstance(value, str):
        return _ASSIGNMENT.sub(rf"\1{HIDDEN}", _HEADERS.sub(rf"\1{HIDDEN}", _USER_IN_URL.sub("", value)))
    if isinstance(value, Mapping):
        return {name: HIDDEN if _is_secret(name, each) else without_credentials(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_credentials, value))
    return value


def _is_secret(name: object, value: object) -> bool:
    if isinstance(value, Mapping):
        return str(name).lower().endswith("headers")
    return isinstance(value, str) and bool(_IS_SECRET.search(str(name)))
