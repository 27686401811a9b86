"""The lines of batch files, which OpenAI's Batch API and `vllm run-batch` share."""

from collections.abc import Mapping
from typing import Any, Final

from judges.client.backends import errors, wire
from judges.client.chat import Completion, Request
from judges.client.gate import Transient
from judges.outcomes import Reason, Unscored

ROUTE: Final = "/v1/chat/completions"


def request_line(request: Request, body: dict[str, Any] | None = None) -> dict[str, Any]:
    return {"custom_id": request.key, "method": "POST", "url": ROUTE, "body": body or wire.request_body(request)}


def read_result(line: Mapping[str, Any]) -> Completion | Unscored:
    """The completion or the failure in a line of results. A `Transient` failure is worth sending again."""
    response = line.get("response")
    if not isinstance(response, dict) or not isinstance(response.get("status_code"), int):
        return Transient(Reason.UNAVAILABLE, str(line.get("error"))[:300])
    if response["status_code"] != 200:
        return errors.read_error(response["status_code"], response.get("body") or line.get("error"), {})
    try:
        return wire.read_completion(response.get("body"), "")
    except Unscored as failure:
        return failure
