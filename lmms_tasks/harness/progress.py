"""Keeping the progress bar of lmms-eval's API back ends cheap."""

import sys
import time
from functools import lru_cache
from typing import Any

from lmms_eval.models.model_utils import usage_metrics


def count_tokens_once_a_second(lm: Any) -> None:
    """For their bar, they add up all calls so far after each call. Over 30,000 samples that takes minutes."""
    backend = sys.modules.get(getattr(getattr(lm, "generate_until", None), "__module__", ""))
    if getattr(backend, "get_running_totals", None) is usage_metrics.get_running_totals:
        vars(backend)["get_running_totals"] = lambda: _totals(int(time.monotonic()))


@lru_cache(maxsize=1)
def _totals(_second: int) -> Any:
    return usage_metrics.get_running_totals()
