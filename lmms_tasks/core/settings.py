"""Settings are environment variables, since lmms-eval has no flag for them. Each benchmark adds its own."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from judges import Price, SetupError

T = TypeVar("T")


@dataclass(frozen=True)
class Setting(Generic[T]):
    name: str
    parse: Callable[[str], T]
    """Turns the variable's text into a value, or raises a ValueError that says what was expected."""
    default: T
    help: str
    secret: bool = False

    @property
    def is_set(self) -> bool:
        return bool(os.environ.get(self.name, "").strip())

    def get(self) -> T:
        text = os.environ.get(self.name, "").strip()
        return self.read(text, self.name) if text else self.default

    def read(self, text: str, name: str) -> T:
        try:
            return self.parse(text)
        except ValueError as error:
            raise SetupError(f"{name} is {text!r}, but must be {error}. {self.help}") from None


def optional(name: str, parse: Callable[[str], T], help: str, *, secret: bool = False) -> Setting[T | None]:
    """A setting with no default."""
    return Setting(name, parse, None, help, secret)


def as_typed(value: object) -> str:
    """A value as it would be written in a variable."""
    if isinstance(value, tuple | list):
        return ",".join(map(as_typed, value))
    if isinstance(value, dict):
        return json.dumps(value)
    return "" if value is None else f"{value:.15g}" if isinstance(value, int | float) else str(value)


def flag(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("1 or 0")
    return text.lower() in ("1", "true", "yes", "on")


def whole_number(least: int, most: int = 1_000_000) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ValueError(f"a whole number from {least} to {most:,}")
        return int(text)

    return parse


def number(least: float, most: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and least <= value <= most):
            raise ValueError(f"a number from {least:g} " + ("up" if most == math.inf else f"to {most:g}"))
        return value

    return parse


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return text.lower()

    return parse


def any_path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def existing_path(text: str) -> Path:
    if not any_path(text).exists():
        raise ValueError("a file or folder that exists")
    return any_path(text)


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError('a JSON object, such as {"key": "value"}')
    return value


def _address(text: str) -> str:
    if not text.startswith(("https://", "http://")):
        raise ValueError("an address that starts with https://")
    return text.rstrip("/")


def _price(text: str) -> Price:
    try:
        per_input, per_output = map(number(0), text.split(","))
    except ValueError:
        raise ValueError("two numbers, such as 2.5,10") from None
    return Price(per_input, per_output)


JUDGE_MODEL = optional(
    "JUDGE_MODEL", str, "The judge. Default: each benchmark's published one. `hf:<model id>` runs one in process."
)
JUDGE_BASE_URL = optional(
    "JUDGE_BASE_URL",
    str,
    "The judge's server. Default: Azure's variables, else `OPENAI_BASE_URL` or lmms-eval's spellings, else OpenAI.",
    secret=True,
)
JUDGE_API_KEY = optional(
    "JUDGE_API_KEY", str, "Its key. Default: `OPENAI_API_KEY`, which is never sent to a `JUDGE_BASE_URL`.", secret=True
)
JUDGE_CONCURRENCY = Setting(
    "JUDGE_CONCURRENCY",
    whole_number(1, 1000),
    64,
    "Most calls in flight, shared among ranks. Shrinks on 429s and time-outs, and recovers.",
)
JUDGE_RETRIES = Setting(
    "JUDGE_RETRIES", whole_number(0, 100), 5, "Retries of a failed call. Waiting for a rate limit uses none."
)
JUDGE_TIMEOUT = Setting(
    "JUDGE_TIMEOUT", number(0.1), 300.0, "Seconds to wait for a reply, while the judge's queue stands still."
)
JUDGE_BUDGET = optional("JUDGE_BUDGET", number(0), "US dollars that a run may spend on judge calls.")
JUDGE_PRICE = optional("JUDGE_PRICE", _price, "US dollars per million input and output tokens, as in `2.5,10`.")
JUDGE_MAX_TOKENS = optional("JUDGE_MAX_TOKENS", whole_number(1), "The longest reply. Default: each benchmark's own.")
JUDGE_EXTRA_BODY = optional("JUDGE_EXTRA_BODY", json_object, "A JSON object to add to every request to the judge.")
JUDGE_ENGINE_ARGS = optional(
    "JUDGE_ENGINE_ARGS", json_object, 'For vLLM as the judge in process, as in `{"tensor_parallel_size": 2}`.'
)
JUDGE_SEND_IMAGES = Setting("JUDGE_SEND_IMAGES", flag, True, "0 withholds images, for a judge that reads text only.")
JUDGE_PICK_LABEL = Setting(
    "JUDGE_PICK_LABEL", flag, False, "1 holds the judge to the allowed labels: in process, on vLLM or on llama.cpp."
)
HOME = optional(
    "LMMS_TASKS_HOME", any_path, "Caches, journals and downloads; may be on NFS. Default: the user's cache folder."
)
PROMPTS = optional("LMMS_TASKS_PROMPTS", existing_path, "A folder whose files replace the prompts of the same name.")
OFFICIAL = Setting(
    "LMMS_TASKS_OFFICIAL",
    flag,
    True,
    "The official wording, and the official evaluator's behaviour. 0 gives our own wording, which needs no download.",
)
TRUST = optional(
    "LMMS_TASKS_TRUST", existing_path, "A folder of your own benchmarks, whose code may run when a log names it."
)
RUN = optional("LMMS_TASKS_RUN", str, "Names a run. Its answers are kept, and reused by every run of that name.")
RESUME = optional(
    "LMMS_TASKS_RESUME",
    flag,
    "1 uses the answers stored for this `--output_path`: you vouch that the model is the same. 0 asks afresh.",
)
SAMPLE = optional(
    "LMMS_TASKS_SAMPLE",
    whole_number(1),
    "Asks so many questions of each task, drawn at random, and the same for every checkpoint. Default: all.",
)
MIN_COVERAGE = Setting(
    "LMMS_TASKS_MIN_COVERAGE", number(0, 1), 0.9, "Below this share of scored samples, a task's metrics are NaN."
)
OFFLINE = Setting("LMMS_TASKS_OFFLINE", flag, False, "1 downloads no data or vocabulary, and uses what was fetched.")
MIRROR = optional(
    "LMMS_TASKS_MIRROR",
    _address,
    "Stands for `https://github.com` in downloads. The hub's is `HF_ENDPOINT`.",
    secret=True,
)
DISABLE = Setting("LMMS_TASKS_DISABLE", flag, False, "1 keeps our tasks out of lmms-eval, as if not installed.")

SHARED: tuple[Setting[Any], ...] = tuple(value for value in list(globals().values()) if isinstance(value, Setting))


def home() -> Path:
    import platformdirs

    return HOME.get() or platformdirs.user_cache_path("lmms-tasks")


def offline() -> AbstractContextManager[None]:
    """A context in which nothing is downloaded, for commands that only look at runs or settings."""
    return for_a_while({OFFLINE.name: "1"})


@contextmanager
def for_a_while(variables: Mapping[str, str]) -> Iterator[None]:
    """Set some variables of the environment, and then put them back as they were."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
