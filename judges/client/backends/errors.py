"""What the errors of OpenAI's API, and of the servers and gateways that imitate it, mean."""

import email.utils
import math
import re
import time
from collections.abc import Mapping
from typing import Any

from judges.client.gate import Fatal, Transient
from judges.outcomes import Reason, TooLong, Unscored
from judges.parsing.errors import is_refused_by_a_filter, is_too_long

_BILLING_CODES = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_hard_limit_reached",
    "organization_usage_limit_exceeded",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
}
_MISSING_MODEL_CODES = {"model_not_found", "model_deprecated", "ModelDeprecated", "DeploymentNotFound"}
# Errors that block the whole account. They often speak of a usage policy, as the block of a single request does, but
# each further request would count against the account too.
_ACCOUNT_CODE = re.compile(
    r"cyber_policy|access_(?:terminated|revoked)|(?:account|organization|project)_(?:deactivated|suspended|on_hold)"
)
_ACCOUNT_MESSAGE = re.compile(
    r"\b(?:your|this) (?:\w+ )?(?:access|account|organi[sz]ation|project|resource|subscription)\b[^.]{0,60}"
    r"\b(?:is|was|been) (?:temporarily |permanently )?"
    r"(?:terminated|deactivated|suspended|disabled|revoked|banned|blocked)",
    re.IGNORECASE,
)
_ABOUT_ONE_REQUEST = re.compile(r"filter|policy|invalid_prompt|rate_limit|slow_down", re.IGNORECASE)
# OpenRouter and DashScope report a passing limit in the way that others report an empty account.
_PASSING_LIMIT = re.compile(r"in_flight_budget|error-code#token-limit")
_BUSY = re.compile(r"overloaded|busy|queue|capacity", re.IGNORECASE)
_NO_IMAGES = re.compile(r"image input is not supported", re.IGNORECASE)


class Forbidden(Unscored):
    """A 403 that does not say whether it is about the key or about this request."""


def read_error(status: int, body: Any, headers: Mapping[str, str]) -> Unscored:
    """The exception for an HTTP error: `Transient` if a retry may help, `Fatal` if no call can, else `Unscored`."""
    error = error_object(body)
    codes = {
        str(code) for code in (error.get("code"), error.get("type"), error_object(error.get("innererror")).get("code"))
    }
    # A gateway passes on the provider's own words under `metadata`.
    said = f"{error.get('message') or body} {error.get('metadata') or ''} {codes}"
    detail, wait = f"HTTP {status}: {str(error.get('message') or body)[:300]}", retry_after(headers)
    if _PASSING_LIMIT.search(said) or (status == 402 and wait is not None):
        return Transient(Reason.RATE_LIMITED, detail, wait=wait, throttled=True)
    if codes & _BILLING_CODES or status == 402:
        return Fatal(Reason.QUOTA, detail)
    # Where a code says that it is about this request, the wording of the message does not count.
    is_said = _ACCOUNT_MESSAGE.search(said) and not any(map(_ABOUT_ONE_REQUEST.search, codes))
    if status < 500 and (_ACCOUNT_CODE.search(said) or is_said):
        return Fatal(Reason.ACCOUNT_BLOCKED, detail)
    if is_refused_by_a_filter(status, said):
        return Unscored(Reason.FILTERED, detail)
    if status == 413 or (status in (400, 422, 500) and is_too_long(said)) or "Request too large" in said:
        return TooLong(Reason.REJECTED, detail)
    if status in (404, 410) or codes & _MISSING_MODEL_CODES:
        return Fatal(Reason.NO_SUCH_MODEL, detail)
    if status in (401, 403):
        return (Fatal if status == 401 else Forbidden)(Reason.UNAUTHORIZED, detail)
    reason = Reason.RATE_LIMITED if status == 429 else Reason.UNAVAILABLE
    passing = (status in (408, 409, 429) or status >= 500) and not _NO_IMAGES.search(said)
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
        throttled = status in (429, 529) or (status == 503 and bool(_BUSY.search(said)))
        return Transient(reason, detail, wait=wait, throttled=throttled, timed_out=status in (408, 504, 524))
    return Unscored(reason if passing else Reason.REJECTED, detail)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that a server asks for, in seconds."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers[name]) * unit
        except (KeyError, ValueError):
            continue
        if math.isfinite(seconds):
            return max(0.0, seconds)

    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None


def error_object(body: Any) -> Mapping[str, Any]:
    error = body.get("error", body) if isinstance(body, dict) else None
    return error if isinstance(error, dict) else {}
