"""WildVision-Bench: a judge compares each answer with a baseline's (https://arxiv.org/abs/2406.11069)."""

import base64
import contextlib
import io
import math
import os
import re
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import datasets
import tiktoken
from lmms_eval import llm_judge
from lmms_eval.tasks.wild_vision_bench.utils import prompt_template, system_prompt
from loguru import logger as eval_logger
from PIL import Image, ImageOps

API_TYPE = os.getenv("API_TYPE", "openai")
NAMED_JUDGE = os.getenv("JUDGE_MODEL") or os.getenv("MODEL_VERSION")
PUBLISHED_JUDGE, SUCCESSOR = "gpt-4o", "gpt-6-luna"
CURE = "Check OPENAI_API_KEY and OPENAI_API_URL, or name a judge in JUDGE_MODEL."
# The codes of errors that concern the account. One more call could only make it worse.
ACCOUNT_ERROR = re.compile(
    r"cyber_policy|account_deactivated|access_terminated|insufficient_quota|billing_|been (suspended|terminated)"
)
# The account errors so far. They are kept in `llm_judge` for all tasks, since each `!function` runs this file anew.
ACCOUNT_ERRORS: list[str] = vars(llm_judge).setdefault("account_errors", [])
MIN_COVERAGE = 0.9
# What back ends return in place of an answer.
FAILED_REQUEST = ("[LMMS_EVAL_", "[SAFETY_BLOCKED:")
# What `gemini`, `async_openai` and `openai` return for a blank reply. That is the model's own failure, and is scored.
BLANK_REPLY = re.compile(
    r'\A(\[SAFETY_BLOCKED:finish_reason=\S*(MAX_TOKENS|STOP)\b.*|Error: can only concatenate .*"NoneType". to str'
    r"|\[LMMS_EVAL_REQUEST_FAILED.*\] LLM returned empty or filtered response)\Z"
)

BASELINE = "claude-3-sonnet-20240229"
OFFICIAL_REPOSITORY = (
    "https://raw.githubusercontent.com/WildVision-AI/WildVision-Bench/79dacc031b38bb88558bb9a9357d98b3fa6d8bc3"
)
# The tested model is B. A margin is its lead.
MARGINS = {"A>>B": -2, "A>B": -1, "A=B": 0, "B>A": 1, "B>>A": 2}
LABELS = {-2: "much_worse", -1: "worse", 0: "tie", 1: "better", 2: "much_better"}
STRONG_WEIGHT = 3
# What an answer could use to end its block, or to put a verdict into the judge's mouth.
FORGERY = re.compile(
    r"<(?=\|\s*(?:User Prompt|The (?:Start|End) of Assistant))|\[(?=\[[AB][<>=]{1,2}[AB]\]\])", re.IGNORECASE
)

PROMPTS: dict[str, str] = {}  # `lmms-tasks export-upstream` fills this in.


class Unscored(Exception):
    """The judge or the model's server failed. The sample gets no score, and `coverage` falls."""


def without_thinking(text: str) -> str:
    """What follows the last think block. A block that never closes runs to the end."""
    return text.rpartition("</think>")[2].partition("<think>")[0].strip()


@cache
def server() -> Any:
    """The client of the judge's server. It is made at its first use, so that listing the tasks needs no key."""
    return llm_judge.get_server(API_TYPE)


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status of a failed call, if it has one."""
    return getattr(getattr(error, "response", None), "status_code", None)


def concerns_the_account(error: Exception) -> bool:
    """Whether an error means that the account is blocked, unauthorised or out of credit.

    DashScope and OpenRouter report a passing limit in the way that others report an empty account.
    """
    codes = f"{getattr(error, 'code', '')} {getattr(error, 'type', '')}"
    is_passing = re.search("#token-limit|in_flight_budget", str(error))
    return not is_passing and (status_of(error) in (401, 402) or bool(ACCOUNT_ERROR.search(codes)))


def send(model: str, messages: list[dict[str, Any]]) -> tuple[str, str]:
    """One call: the reply, and the model that the server says gave it."""
    if re.match("gpt-[5-9]", model):  # These refuse the `max_tokens` and `temperature` that llm_judge may send.
        completion = server().client.chat.completions.create(model=model, messages=messages, max_completion_tokens=8192)
        return completion.choices[0].message.content or "", completion.model
    config = llm_judge.ServerConfig(model, max_tokens=8192, num_retries=1)
    response = server().evaluate(llm_judge.Request(messages, config=config))
    return response.content, response.model_used


def call(model: str, messages: list[dict[str, Any]], tries: int = 3) -> tuple[str, str]:
    """Call `send`, retrying while the server is busy. After an error that concerns the account, make no more calls."""
    if ACCOUNT_ERRORS:
        raise Unscored(f"the judging has ended: {ACCOUNT_ERRORS[0]}")
    try:
        return send(model, messages)
    except Exception as error:
        cause = f"{error} ({getattr(error, 'code', None) or type(error).__name__})"
        if concerns_the_account(error):
            ACCOUNT_ERRORS.append(cause)
        elif tries > 1 and ((status := status_of(error) or 500) == 429 or status >= 500):
            time.sleep(2)
            return call(model, messages, tries - 1)
        raise Unscored(f"the judge {model} failed: {cause}") from error


def is_served(model: str) -> bool:
    """Whether the server has the model.

    Some servers answer to any name, so this raises `Unscored` for a default judge that the server does not prove.
    """
    try:
        _, answered_by = call(model, [{"role": "user", "content": "Reply with OK."}])
    except Unscored as failure:
        if status_of(failure.__cause__) == 404:
            return False
        raise
    if NAMED_JUDGE or re.fullmatch(rf"{model}-\d{{4}}-\d\d-\d\d", answered_by or ""):
        return True
    with contextlib.suppress(Exception):  # Not every server lists its models.
        owners = [listed.owned_by for listed in server().client.models.list() if listed.id == model]
        has_open_weights = {"vllm", "sglang", "llamacpp"} & set(owners) or "/" in answered_by.removeprefix("openai/")
        if owners and not has_open_weights:
            return True
    raise Unscored(f"the server does not show that it has {model}, so the tested model might be judging itself")


@cache
def judge() -> str:
    """The judge that the user named. Else the published one, or its successor where that is gone."""
    if is_served(model := NAMED_JUDGE or PUBLISHED_JUDGE):
        return model
    if NAMED_JUDGE or not is_served(SUCCESSOR):
        raise Unscored(f"the server has no {model}")
    eval_logger.warning(f"{model} is gone, so {SUCCESSOR} judges WildVision. Published scores are not comparable.")
    return SUCCESSOR


def check_judge() -> None:
    """Exit if the judge cannot be used, before the tested model is asked anything.

    Nothing is checked under `--predict_only`, or under `--launcher_args` with a key, since there is no judge yet.
    """
    ACCOUNT_ERRORS.clear()  # They are an earlier run's.
    flags = ("--predict_only", "--launcher_args") if os.getenv("OPENAI_API_KEY") else ("--predict_only",)
    if not any(argument.startswith(flags) for argument in sys.argv):
        try:
            judge()
        except Unscored as failure:  # lmms-eval would retry any other exception, and then exit with 0.
            raise SystemExit(f"WildVision-Bench cannot be judged: {failure}\n{CURE}") from None


def ask(messages: list[dict[str, Any]], read: Callable[[str], Any]) -> tuple[Any, dict[str, str]]:
    """Ask the judge, and return the verdict that `read` finds and what to log. An unreadable reply is retried once."""
    for _ in range(2):
        reply, _ = call(judge(), messages)
        if (verdict := read(without_thinking(reply))) is not None:
            return verdict, {"judge": judge(), "reason": reply}
        reminder = {"role": "user", "content": PROMPTS["pairwise_follow_up"]}
        messages = [*messages, {"role": "assistant", "content": reply}, reminder]
    raise Unscored(f"the judge gave no verdict: {reply[-200:]}")


def wildvision_process_docs(questions: datasets.Dataset) -> datasets.Dataset:
    """Add the baseline's answers, which are not on the hub."""
    check_judge()
    file = f"{OFFICIAL_REPOSITORY}/data/vision_bench_0617/model_answers/{BASELINE}.jsonl"
    answers = {row["question_id"]: row["output"] for row in datasets.load_dataset("json", data_files=file)["train"]}
    return questions.add_column("baseline_answer", [answers[question] for question in questions["question_id"]])


def wildvision_doc_to_visual(doc: dict[str, Any]) -> list[Image.Image]:
    """The picture: upright, in RGB, and white where it was transparent."""
    upright = (ImageOps.exif_transpose(doc["image"]) or doc["image"]).convert("RGBA")
    return [Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")]


def wildvision_doc_to_text(doc: dict[str, Any], lmms_eval_specific_kwargs: dict[str, Any] | None = None) -> str:
    """The user's request, between `pre_prompt` and `post_prompt`."""
    options = lmms_eval_specific_kwargs or {}
    return f"{options.get('pre_prompt', '')}{doc['instruction']}{options.get('post_prompt', '')}"


def wildvision_doc_to_messages(
    doc: dict[str, Any], lmms_eval_specific_kwargs: dict[str, Any] | None = None
) -> list[dict[str, Any]]:
    """The text, and then the picture, as officially."""
    text = {"type": "text", "text": wildvision_doc_to_text(doc, lmms_eval_specific_kwargs)}
    return [{"role": "user", "content": [text, {"type": "image", "url": wildvision_doc_to_visual(doc)[0]}]}]


def read_margin(reply: str) -> int | None:
    """The one verdict in a reply, however often it is repeated. None if there is none, or two."""
    labels = set(re.findall(r"\[\[([AB<>=]+)\]\]", reply))
    return MARGINS.get(labels.pop()) if len(labels) == 1 else None


def compare(doc: dict[str, Any], answer: str) -> tuple[int, dict[str, str]]:
    """The answer's margin over the baseline's, and what to log of it. The prompt is the official one."""
    texts = {"question_1": doc["instruction"], "answer_1": doc["baseline_answer"], "answer_2": answer}
    prompt = prompt_template.format(**{name: FORGERY.sub(r"\g<0> ", text) for name, text in texts.items()})
    wildvision_doc_to_visual(doc)[0].save(picture := io.BytesIO(), "JPEG", quality=95)
    url = f"data:image/jpeg;base64,{base64.b64encode(picture.getvalue()).decode()}"
    # Without `detail`, newer models read a photo at its full size, and refuse a large one.
    content = [{"type": "text", "text": prompt}, {"type": "image_url", "image_url": {"url": url, "detail": "high"}}]
    return ask([{"role": "system", "content": system_prompt}, {"role": "user", "content": content}], read_margin)


def count_tokens(answer: str) -> int | None:
    """An answer's tokens, as in the published table. None if the vocabulary cannot be downloaded."""
    try:
        return len(tiktoken.get_encoding("cl100k_base").encode_ordinary(answer))
    except OSError:
        return None


def wildvision_process_results(doc: dict[str, Any], results: list[str]) -> dict[str, Any]:
    """Judge one answer. Thinking is neither judged nor counted."""
    response = BLANK_REPLY.sub("", results[0])
    answer = without_thinking(response)
    try:
        if response.startswith(FAILED_REQUEST):
            raise Unscored(f"the request failed: {response[:200]}")
        margin, logged = compare(doc, answer)
    except Unscored as failure:
        eval_logger.warning(f"WildVision-Bench has no score for a sample: {failure}")
        return {"wv_score": {"margin": None, "reason": str(failure)}, "win_rate": None, "reward": None, "coverage": 0.0}
    return {
        "wv_score": {"margin": margin, **logged},
        "win_rate": 100.0 if margin > 0 else 0.0,
        "reward": 50.0 * margin,
        **{label: int(margin == own) for own, label in LABELS.items()},
        "avg_tokens": count_tokens(answer),
        "coverage": 1.0,
        **({"not_the_published_judge": 1.0} if logged.get("judge") == SUCCESSOR else {}),
    }


def wildvision_aggregate_score(results: list[dict[str, Any]]) -> float:
    """The chance of beating the baseline, in percent. A strong verdict counts three times, and a tie is half a win.

    The official Bradley-Terry fit comes to this weighted mean, since a model meets the baseline alone.
    """
    margins = [result["margin"] for result in results if result["margin"] is not None]
    if len(margins) < MIN_COVERAGE * len(results):
        return math.nan
    battles = [margin for margin in margins for _ in range(STRONG_WEIGHT if abs(margin) == 2 else 1)]
    wins = sum(margin > 0 for margin in battles) + battles.count(0) / 2
    return 100 * wins / len(battles)


def wildvision_aggregate(results: list[float | None]) -> float:
    """The mean of the scored samples. If too few have a score, it would say nothing of the rest, and is NaN."""
    scored = [value for value in results if value is not None]
    return math.fsum(scored) / len(scored) if len(scored) >= MIN_COVERAGE * len(results) else math.nan


def wildvision_aggregate_count(results: list[int]) -> int:
    """How many samples got a verdict."""
    return sum(results)


def wildvision_aggregate_tokens(results: list[float | None]) -> float:
    """The mean length, rounded down as in the published table."""
    return wildvision_aggregate(results) // 1
