"""What other tools write in place of a response that they did not get."""

import re

from judges import Reason, Unscored
from judges.parsing.errors import is_policy_block

NOT_IN_THE_FILE = "the file has no response to it"

_NO_VALUE = re.compile(r"nan|none|null|<na>|#?n/a|#name\?|#value!|#ref!|\[\]|\[none\]", re.IGNORECASE)
_SURE_STARTS = ("$ERROR$", "Failed to obtain answer via API", "Traceback (most recent call last)")
_ERROR_STARTS = (
    r"(?:api|request|response|inference|generation|model|server)?[ _]?(?:call )?(?:error|failed|failure|timeout)",
    r"(?-i:[\w.]*[A-Z]\w*(?:Error|Exception))",  # As Python prints one: `openai.RateLimitError`.
    r"exception|error code|connection error|internal server error|request timed out|rate limit (?:reached|exceeded)",
    r"an error occurred|error occurred|error (?:during|generating|calling) \w+|failed to (?:get|generate) (?:a )?\w+",
    r"no response|max(?:imum)? retries (?:exceeded|reached)|content[ _]filter(?:ed)?",
)
_ERROR = re.compile(rf"[\[<(*]*(?:{'|'.join(_ERROR_STARTS)})(?:[\]>)*]+|[.!]?\Z|:|\(| - )", re.IGNORECASE)
_LONGEST_ERROR = 1000


def is_no_value(text: str) -> bool:
    """Whether a cell is empty, or holds what pandas, Python or a spreadsheet write for an empty one."""
    return not text.strip() or _NO_VALUE.fullmatch(text.strip()) is not None


def failure_written_as(text: str) -> Unscored | None:
    """The failed call that `text` stands for, if it is no model's answer. A blank text is for the caller to judge."""
    text = text.strip()
    if _NO_VALUE.fullmatch(text):
        return no_response(f"it is {text}")
    # An answer may start like an error, as one about a screenshot does. It then goes on for paragraphs, or to a box.
    is_one_message = len(text) <= _LONGEST_ERROR and "\n\n" not in text and "\\boxed" not in text
    if text.startswith(_SURE_STARTS) or (is_one_message and _ERROR.match(text)):
        return failed_call(text)
    return None


def failed_call(error: str) -> Unscored:
    """The failure for another tool's error text. The text is not quoted, since it may hold a hazardous question."""
    if is_policy_block(error) and not re.search(r"\b5\d\d\b", error):  # A failing server may name its moderation.
        return Unscored(Reason.GENERATION_BLOCKED, "the tested model's provider blocked it")
    return no_response("the call failed")


def no_response(why: str) -> Unscored:
    return Unscored(Reason.GENERATION_FAILED, f"{why}, so {NOT_IN_THE_FILE}")
