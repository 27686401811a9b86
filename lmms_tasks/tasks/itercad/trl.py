"""`IterCadEnv` as TRL's `environment_factory` wants it. TRL offers every other public method to the model as a tool."""

import asyncio
import threading
from typing import Any

from cad_sandbox.replies import DONE
from cad_sandbox.targets import TargetSource
from judges.images import encode, flatten, from_data_url

from .training import IterCadEnv, Step
from .utils import fenced

Content = str | list[dict[str, Any]]

_NO_TURN_LEFT = "No turn is left. End your answer now."


class IterCadTools:
    """The model submits each program through one tool, and ends the episode by calling it no more.

    Args:
        options: As for `IterCadEnv`.
    """

    def __init__(self, **options: Any) -> None:
        self._env = IterCadEnv(**options)
        self._lock = threading.Lock()  # One message may hold several calls.
        self._has_target = False
        self._step: Step | None = None
        self._fault: Exception | None = None

    def reset(self, target: TargetSource | None = None, **row: Any) -> Content | None:
        """Begin an episode on a row of the data set, and return the task. A row of another task has no target."""
        self._has_target, self._step, self._fault = target is not None, None, None
        if target is None:
            return None
        task = {name: row.get(name) for name in ("drawing", "program", "instruction")}
        if hasattr(task["drawing"], "save"):  # A data set's image column gives Pillow's images.
            task["drawing"] = encode(row["drawing"], "PNG")
        return _content(self._env.reset(target, **task)[-1])

    async def run_program(self, code: str) -> Content:
        """Submit a CadQuery program and get feedback on it. Only programs that are submitted here count.

        Args:
            code: The whole program, which leaves its solid in the variable `r`.
        """
        return await asyncio.to_thread(self._play, fenced(str(code), "python"))

    def get_reward(self) -> float | None:
        """The reward for the latest program that gave a shape, as after `<DONE>`."""
        self._play(DONE)
        if self._fault:
            raise self._fault
        return self._step.reward if self._step else None

    def _play(self, reply: str) -> Content:
        with self._lock:
            if not self._has_target or self._fault or (self._step and self._step.done):
                return _NO_TURN_LEFT
            try:
                self._step = self._env.step(reply)
            except Exception as error:  # TRL would show it to the model, and then train on the spoilt episode.
                self._fault = error
                return _NO_TURN_LEFT
            return _NO_TURN_LEFT if self._step.done else _content(self._step.messages[-1])


def _content(message: dict[str, Any]) -> Content:
    """A message's content for TRL: a bare text if it has no picture, so that a model without vision can edit."""
    text, *pictures = message["content"]
    images = [{"type": "image", "image": flatten(from_data_url(each["image_url"]["url"]))} for each in pictures]
    return [text, *images] if images else str(text["text"])
