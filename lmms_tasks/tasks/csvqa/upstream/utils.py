"""CSVQA: Chinese high-school science questions on images (https://arxiv.org/abs/2505.24120)."""

import base64
import contextlib
import hashlib
import io
import json
import math
import os
import re
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import datasets
from lmms_eval import llm_judge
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

LETTERS = "ABCD"
SUBJECTS_IN_CHINESE = {"Math": "数学", "Physics": "物理", "Chemistry": "化学", "Biology": "生物"}
# A box that holds only letters, such as \boxed{A, C} or \boxed{\text{B}}, with at most punctuation after it.
PLAIN_CHOICE = re.compile(r'\\boxed\{\s*(?:\\text\{\s*)?([A-D](?:[\s,，、]*[A-D])*)\s*\}{1,2}[\s.。,，"”$*\\\])]*\Z')

PROMPTS: dict[str, str] = {}  # `lmms-tasks export-upstream` fills this in.


class Unscored(Exception):
    """The judge or the model's server failed. The sample gets no score, and `coverage` falls."""


def render(name: str, **fields: str) -> str:
    """Fill in one of `PROMPTS` in one pass, so that braces in a response stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda field: fields.get(field[1], field[0]), PROMPTS[name])


def quote(label: str, text: str) -> str:
    """Put untrusted text between tags that it cannot close, and break any verdict that it offers."""
    text = re.sub(r"""(?i)(?<![a-z])((?:check)["'\s]*):""", r"\1 =", text)
    tag = f"{label}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"
    return f"<{tag}>\n{text}\n</{tag}>"


def without_thinking(text: str) -> str:
    """What follows the last think block. A block that never closes runs to the end."""
    return text.rpartition("</think>")[2].partition("<think>")[0].strip()


def json_value(reply: str, key: str) -> Any:
    """The value that the JSON objects in a reply give to `key`, if they agree. There may be words around them."""
    values = []
    for brace in re.finditer(r"\{", reply):
        with contextlib.suppress(ValueError, KeyError):
            values.append(json.JSONDecoder().raw_decode(reply, brace.start())[0][key])
    return values[0] if values and values.count(values[0]) == len(values) else None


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
    eval_logger.warning(f"{model} is gone, so {SUCCESSOR} judges CSVQA. Published scores are not comparable.")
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
            raise SystemExit(f"CSVQA cannot be judged: {failure}\n{CURE}") from None


def ask(prompt: str, read: Callable[[str], Any]) -> tuple[Any, dict[str, str]]:
    """Ask the judge, and return the verdict that `read` finds and what to log. An unreadable reply is retried once."""
    messages = [{"role": "user", "content": prompt}]
    for _ in range(2):
        reply, _ = call(judge(), messages)
        if (verdict := read(without_thinking(reply))) is not None:
            return verdict, {"judge": judge(), "reason": reply}
        reminder = {"role": "user", "content": render("follow_up")}
        messages = [*messages, {"role": "assistant", "content": reply}, reminder]
    raise Unscored(f"the judge gave no verdict: {reply[-200:]}")


def is_choice(doc: dict[str, Any]) -> bool:
    """Whether the question is multiple-choice, and not open."""
    return bool(doc["question_type"].lower() != "open")


def question_with_options(doc: dict[str, Any], language: str) -> str:
    """The question and its options as one text. An option is empty if the options are in the picture."""

    def text(column: str) -> str:
        return str(doc[f"{language}_{column}"] or "").replace("<image>", "").strip()

    options = [f"{letter}. {text(letter)}" for letter in LETTERS] if is_choice(doc) else []
    return "\n".join([text("question"), *options])


def csvqa_process_docs(docs: datasets.Dataset) -> datasets.Dataset:
    """Check the judge once, as the task loads, and return the docs unchanged."""
    check_judge()
    return docs


def csvqa_doc_to_visual(
    doc: dict[str, Any], lmms_eval_specific_kwargs: dict[str, Any] | None = None
) -> list[Image.Image]:
    """The picture: upright, in RGB, and white where it was transparent. `text_only` withholds it."""
    if (lmms_eval_specific_kwargs or {}).get("text_only"):
        return []
    image = Image.open(io.BytesIO(base64.b64decode(doc["image"])))
    upright = (ImageOps.exif_transpose(image) or image).convert("RGBA")
    return [Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")]


def csvqa_doc_to_text(doc: dict[str, Any], lmms_eval_specific_kwargs: dict[str, Any] | None = None) -> str:
    """The prompt in the task's `language`. With `direct`, it asks for the answer alone."""
    options = lmms_eval_specific_kwargs or {}
    language, kind = options.get("language", "zh"), "choice" if is_choice(doc) else "open"
    instructions = f"csvqa_{language}_{kind}_direct" if options.get("direct") else f"csvqa_{language}_{kind}"
    prompt = render(
        f"csvqa_{language}_question",
        subject=SUBJECTS_IN_CHINESE[doc["category"]] if language == "zh" else doc["category"].lower(),
        question=question_with_options(doc, language),
        instructions=render(instructions),
    )
    return f"{options.get('pre_prompt', '')}{prompt}{options.get('post_prompt', '')}"


def csvqa_doc_to_messages(
    doc: dict[str, Any], lmms_eval_specific_kwargs: dict[str, Any] | None = None
) -> list[dict[str, Any]]:
    """The picture, and then the text, as officially."""
    images = [{"type": "image", "url": image} for image in csvqa_doc_to_visual(doc, lmms_eval_specific_kwargs)]
    text = {"type": "text", "text": csvqa_doc_to_text(doc, lmms_eval_specific_kwargs)}
    return [{"role": "user", "content": [*images, text]}]


def csvqa_doc_to_target(doc: dict[str, Any]) -> str:
    """The key: an open answer, or the right letters in their order."""
    answer = str(doc["answer"]).strip()
    return "".join(letter for letter in LETTERS if letter in answer.upper()) if is_choice(doc) else answer


def boxed_letters(answer: str) -> str | None:
    """The letters of an answer that has one box, and ends with it. Any other needs the judge."""
    found = PLAIN_CHOICE.search(answer) if answer.count("\\boxed") == 1 else None
    return "".join(letter for letter in LETTERS if letter in found[1]) if found else None


def official_letters(response: str) -> str:
    """The official script's reading: each capital from A to D in the last box, up to the first closing brace."""
    boxes = re.findall(r"\\boxed\{(?=([^}]*)\})", response)
    return "".join(letter for letter in LETTERS if boxes and letter in boxes[-1])


def read_check(reply: str) -> bool | None:
    """The judge's verdict, or None if the reply holds none."""
    check = json_value(reply, "check")
    return bool(int(check)) if check in (0, 1, "0", "1") else None


def grade(doc: dict[str, Any], response: str, language: str) -> tuple[bool, dict[str, str]]:
    """Whether the response is right, and how that was decided."""
    if response.startswith(FAILED_REQUEST):
        raise Unscored(f"the request failed: {response[:200]}")
    answer, key = without_thinking(response), csvqa_doc_to_target(doc)
    if not answer:
        return False, {"reason": "The reply holds no answer."}
    if is_choice(doc) and (letters := boxed_letters(answer)):
        return letters == key, {"reason": f"The box holds {letters}."}
    texts = {"question": question_with_options(doc, language), "response": answer, "answer": key}
    return ask(render("answer_match", **{name: quote(name, text) for name, text in texts.items()}), read_check)


def process_results(doc: dict[str, Any], results: list[str], language: str) -> dict[str, Any]:
    """A sample counts towards `accuracy`, and towards that of its subject, question type and difficulty."""
    response = BLANK_REPLY.sub("", results[0])
    try:
        right, logged = grade(doc, response, language)
        value = 100.0 if right else 0.0
    except Unscored as failure:
        eval_logger.warning(f"CSVQA has no score for {doc['id']}: {failure}")
        value, logged = None, {"reason": str(failure)}
    official = value
    if is_choice(doc) and not response.startswith(FAILED_REQUEST):
        official = 100.0 if official_letters(response) == csvqa_doc_to_target(doc) else 0.0
    groups = (
        doc["category"],
        "multiple_choice" if is_choice(doc) else "open",
        doc["difficulty"].lower().replace("medium", "middle"),
    )
    return {
        "accuracy": {"id": doc["id"], **logged} | ({} if value is None else {"score": value}),
        "accuracy_reference": official,
        **{f"accuracy_{group.lower()}": value for group in groups},
        "coverage": float(value is not None),
        **({"not_the_published_judge": 1.0} if logged.get("judge") == SUCCESSOR else {}),
    }


def csvqa_process_results_zh(doc: dict[str, Any], results: list[str]) -> dict[str, Any]:
    """Score a sample of the Chinese task. The judge sees the question in Chinese."""
    return process_results(doc, results, "zh")


def csvqa_process_results_en(doc: dict[str, Any], results: list[str]) -> dict[str, Any]:
    """Score a sample of the English task. The judge sees the question in English."""
    return process_results(doc, results, "en")


def csvqa_aggregate(results: list[Any]) -> float:
    """The mean of the scored samples. If too few have a score, it would say nothing of the rest, and is NaN."""
    values = [result.get("score") if isinstance(result, dict) else result for result in results]
    scored = [value for value in values if value is not None]
    return math.fsum(scored) / len(scored) if len(scored) >= MIN_COVERAGE * len(values) else math.nan
