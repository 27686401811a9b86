"""Models as judges: one client with retries, a durable cache and a budget, and the judgements built on it."""

from judges.chat import system, user
from judges.client import Client, Options
from judges.endpoint import Endpoint
from judges.judge import Judge, Question
from judges.models import Price
from judges.outcomes import Reason, SetupError, Unscored, Verdict
from judges.prompting import Prompts, quote

__all__ = [
    "Client",
    "Endpoint",
    "Judge",
    "Options",
    "Price",
    "Prompts",
    "Question",
    "Reason",
    "SetupError",
    "Unscored",
    "Verdict",
    "quote",
    "system",
    "user",
]
