"""The JSON of OpenAI's chat API, which live calls and batch files share."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from judges.client.backends.errors import error_object, read_error
from judges.client.chat import Completion, Request, parts
from judges.client.gate import Transient
from judges.client.models import is_reasoning_model
from judges.client.usage import estimate_tokens
from judges.outcomes import Reason, TooLong, Unscored
from judges.question import Message

# `max_completion_tokens` counts hidden reasoning too, so the cap on the visible reply alone could leave none.
REASONING_ALLOWANCE = 12_000

_FILTERED = re.compile(r"filter|safety|sensitive|recitation|prohibited|blocklist|guardrail")
_BROKEN_OFF = re.compile(r"abort|error|cancel|time_?out|insufficient")
_CUT_OFF = re.compile(r"length|max_\w*tokens|context_window|repetition")
_WORD = re.compile(r"[\u3400-\u9fff]{1,4}|[^\s\u3400-\u9fff]+")
_LEAST_CONTEXT, _LEAST_USUAL_CONTEXT = 250, 2048


def request_body(request: Request) -> dict[str, Any]:
    if is_reasoning_model(request.model):
        sampling: dict[str, Any] = {"max_completion_tokens": request.max_tokens + REASONING_ALLOWANCE}
    else:
        sampling = {"max_tokens": request.max_tokens, "temperature": request.temperature}
        if request.temperature > 0:
            sampling["top_p"] = 1.0  # vLLM would otherwise take the model's own default.
    messages = list(map(_with_high_detail, request.messages))
    body = {"model": request.model, "messages": messages, **sampling, **request.extra_body}
    if request.choices:  # The first is vLLM's and the second llama.cpp's. Each ignores the other's, and takes only one.
        body.pop("response_format", None)
        body["structured_outputs"] = {"choice": list(request.choices)}
        body["grammar"] = "root ::= " + " | ".join(map(json.dumps, request.choices))
    return body


def _with_high_detail(message: Message) -> Message:
    """The message with the detail of its pictures set to "high", unless they name one.

    OpenAI's newer models otherwise read a photo at full size, at many times the price, and refuse a large one.

    It is added here, and not to the request, so that a reply that is in the cache keeps its key.
    """
    if isinstance(message["content"], str):
        return message
    content = [
        {**part, "image_url": {"detail": "high", **part["image_url"]}} if "image_url" in part else part
        for part in message["content"]
    ]
    return {**message, "content": content}


def read_completion(body: Any, model: str) -> Completion:
    """The completion in the body of a successful response. Reasoning is left out: only the visible reply counts."""
    try:
        choice = (body.get("choices") or [{}])[0]
        if failed := next((each for each in (body, choice) if each.get("error")), None):
            code = str(error_object(failed).get("code"))
            raise read_error(int(code) if re.fullmatch(r"[45]\d\d", code) else 502, failed, {})
        message, usage = body["choices"][0].get("message") or {}, body.get("usage") or {}
        text = message.get("content") or ""
        if not isinstance(text, str):
            text = "".join(part.get("text", "") for part in text if part.get("type", "text") in ("text", "output_text"))
        tokens = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise Transient(Reason.UNAVAILABLE, f"the reply is no chat completion: {str(body)[:200]}") from None
    ending = str(choice.get("finish_reason")).lower()
    if _FILTERED.search(ending):
        raise Unscored(Reason.FILTERED, "the provider's filter stopped the judge's reply")
    if message.get("refusal") or ending == "refusal":
        raise Unscored(Reason.REFUSED, str(message.get("refusal") or "")[:300])
    if _BROKEN_OFF.search(ending):
        raise Transient(Reason.UNAVAILABLE, f"the server broke off the reply ({ending[:50]})")
    return Completion(text, str(body.get("model") or model), bool(_CUT_OFF.search(ending)), *tokens)


def require_whole_prompt(body: Mapping[str, Any], messages: Sequence[Message]) -> None:
    """Raise `TooLong` if a completion's count of prompt tokens shows that the server cut the prompt, as Ollama does."""
    read = int((body.get("usage") or {}).get("prompt_tokens") or 0)
    if read < _LEAST_CONTEXT:
        return
    text = " ".join(part.get("text", "") for message in messages for part in parts(message))
    # No tokenizer takes fewer tokens than there are words.
    is_cut = len(_WORD.findall(text)) > 1.1 * read
    is_ollama = body.get("system_fingerprint") == "fp_ollama"
    is_a_usual_context = read >= _LEAST_USUAL_CONTEXT and math.log2(read).is_integer()
    if not is_cut and (is_ollama or is_a_usual_context):
        # The estimate is too high for non-Latin scripts and for lines of dashes, so these are left out of it.
        estimate = estimate_tokens(re.sub(r"[^\x00-\x7f]+|(.)\1{3,}", " ", text))
        is_cut = (is_ollama and is_a_usual_context) or estimate > (2 if is_ollama else 1.25) * read
    if is_cut:
        raise TooLong(Reason.REJECTED, f"the prompt is too long: the server silently cut it to {read:,} tokens")
