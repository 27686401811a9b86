"""Giving up on a model that fails every request."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from judges import Reason, Unscored
from lmms_tasks.episodes.journal import Reply
from lmms_tasks.episodes.scheduling import Model

CALLS_BEFORE_A_PROBE = 4
PAUSES = (0, 2, 8)
"""Seconds before each probe. A model that has answered before gets time to recover."""
MOST_CALLS_IN_VAIN = 96
"""The failed calls after which a model that has answered nothing but the probe is given up."""


class Watched:
    """Wraps a model, and stops asking it once it seems to be down.

    A few failed calls in a row may be the samples' fault. If a harmless request fails too, nothing more is asked.
    """

    def __init__(self, model: Model, probe: object) -> None:
        self.calls_at_once, self.batch_size, self.finish = model.calls_at_once, model.batch_size, model.finish
        self.outage: Unscored | None = None
        self._model, self._probe = model, probe
        self._lock = threading.Lock()
        self._in_a_row = self._in_vain = 0
        self._has_answered = False

    def reply(self, prompts: Sequence[Any]) -> Sequence[Reply | Unscored]:
        if self.outage:
            return [self.outage] * len(prompts)
        replies = self._model.reply(prompts)
        if all(isinstance(reply, Unscored) and reply.reason is Reason.BAD_DATA for reply in replies):
            return replies  # They were not sent, and so say nothing of the model.
        with self._lock:
            if not all(map(_has_failed, replies)):
                self._in_a_row, self._has_answered = 0, True
            elif self.outage is None and isinstance(failure := replies[-1], Unscored):
                self._note(failure)
        return replies

    def _note(self, failure: Unscored) -> None:
        self._in_a_row += 1
        self._in_vain += 1
        if self._in_vain >= MOST_CALLS_IN_VAIN and not self._has_answered:
            self.outage = failure
        elif self._in_a_row >= CALLS_BEFORE_A_PROBE:
            self._in_a_row = 0
            self.outage = failure if self._stays_down() else None

    def _stays_down(self) -> bool:
        for pause in PAUSES if self._has_answered else PAUSES[:1]:
            time.sleep(pause)
            (reply,) = self._model.reply([self._probe])
            if not _has_failed(reply) or getattr(reply, "throttled", False):  # A rate limit passes.
                return False
        return True


def _has_failed(reply: Reply | Unscored) -> bool:
    """Whether a call failed outright. A filter's block does not count, since it shows that the server works."""
    return isinstance(reply, Unscored) and reply.reason is Reason.GENERATION_FAILED
