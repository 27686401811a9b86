"""The outcomes of asking a judge: a verdict, or a reason why there is none."""

from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar

T = TypeVar("T")


class Reason(str, Enum):
    """Why a sample has no score. None of these is the tested model's fault."""

    FILTERED = "judge_filtered"
    REFUSED = "judge_refused"
    UNREADABLE = "judge_unreadable"
    REJECTED = "judge_rejected_request"
    UNAVAILABLE = "judge_unavailable"
    RATE_LIMITED = "judge_rate_limited"
    QUOTA = "judge_quota_spent"
    UNAUTHORIZED = "judge_unauthorized"
    ACCOUNT_BLOCKED = "judge_account_blocked"
    NO_SUCH_MODEL = "judge_not_found"
    CHANGED = "judge_changed"
    BUDGET = "budget_spent"
    PENDING = "not_judged_yet"
    SEARCH_FAILED = "search_failed"
    GENERATION_FAILED = "generation_failed"
    GENERATION_BLOCKED = "generation_blocked"
    TURN_FAILED = "turn_failed"
    BAD_DATA = "bad_data"
    TOO_LARGE = "too_large"
    SANDBOX_FAILED = "sandbox_failed"
    INTERNAL = "internal_error"
    NO_ANSWER = "no_answer"


class Unscored(Exception):
    """The machinery failed for one sample, which must not be turned into a score."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason.value}: {self.detail}" if self.detail else self.reason.value


class TooLong(Unscored):
    """The prompt does not fit into the judge's context. A shorter one may."""

    SHORTEST = 300  # If an answer of so few characters does not fit, it is not to blame.


class SetupError(Exception):
    """Something that the user has to put right first. The message names the cause and the cure."""


@dataclass(frozen=True)
class Verdict(Generic[T]):
    """A judge's reply as its parser read it, with the raw text and the model that gave it."""

    value: T
    text: str
    model: str


class Hopeless(Unscored):
    """A failure to get a reply that no further try can cure."""
