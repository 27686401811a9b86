"""IterCAD's turn loop for training, on any part. The turns are played by the benchmark's own environment."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from cad_sandbox import Reward, SandboxError, Score
from cad_sandbox.targets import TargetSource, is_stl, path_in
from judges import Reason, SetupError, Unscored
from lmms_tasks.core.options import TaskOptions
from lmms_tasks.core.task import Task
from lmms_tasks.episodes.environment import PICTURE, Environment, Facts, Message

from .episodes import IterCadEpisodes
from .utils import WEAK_ISOLATION, WORKERS, IterCad, auc, scored_distance, scored_turn

Chat = list[dict[str, Any]]
Drawing = bytes | str | os.PathLike[str]


class Step(NamedTuple):
    messages: Chat
    """The whole conversation so far."""
    reward: float
    """0 until the episode is done."""
    done: bool
    info: dict[str, Any]
    """The turn's facts. At the end also `score`, with the reward's parts, and the benchmark's figures."""


class IterCadEnv:
    """IterCAD's turn loop as an environment for training, which plays one episode at a time.

    For many at once, give each thread its own: they share the process's sandboxes.

    Args:
        max_turns, strict_replies, timeout, memory_mb: By default as the benchmark's settings say.
        rescale, quarter_turns: As for `cad_sandbox.Reward`.
    """

    def __init__(
        self,
        *,
        max_turns: int | None = None,
        strict_replies: bool | None = None,
        timeout: float | None = None,
        memory_mb: int | None = None,
        rescale: bool = False,
        quarter_turns: bool = False,
    ) -> None:
        given = {"max_turns": max_turns, "strict_replies": strict_replies, "timeout": timeout, "memory_mb": memory_mb}
        stated = TaskOptions("IterCadEnv", IterCad, {name: value for name, value in given.items() if value is not None})
        try:
            self._options = {name: stated[name] for name in given}
        except SetupError as error:
            raise ValueError(str(error).replace(" in the metadata of IterCadEnv", "")) from None
        self._reward = Reward(
            rescale=rescale,
            quarter_turns=quarter_turns,
            workers=WORKERS.get(),
            timeout=self._options["timeout"],
            memory_mb=self._options["memory_mb"],
            allow_weak_isolation=WEAK_ISOLATION.get(),
        )
        self._episode: _Episode | None = None

    def reset(
        self,
        target: TargetSource,
        *,
        drawing: Drawing | None = None,
        program: str | None = None,
        instruction: str | None = None,
    ) -> Chat:
        """Begin an episode, and return its first messages.

        With `program` and `instruction` it is an Edit episode. Otherwise the model is shown `drawing`, an image's
        bytes or path, or else a blueprint that is made of the target.

        Raises:
            ValueError: The target or the drawing is unusable.
            SandboxError: The sandbox failed.
        """
        self._episode = None
        is_edit = program is not None or instruction is not None
        if is_edit and not (program and instruction and drawing is None):
            raise ValueError("Give both program and instruction to edit a part, and then no drawing.")
        path = path_in(target)
        self._reward.score([""], [target], [program])  # A bad target stops the episode before any reply is paid for.
        task = Task("IterCadEnv", IterCad, {"kind": "edit" if is_edit else "draw", **self._options})
        episodes = IterCadEpisodes(task)
        with _as_the_sandbox_raises():
            doc: dict[str, Any] = {
                "id": "the part",
                "mesh": str(path) if path else None,
                "program": program,
                "instruction": instruction,
            }
            doc |= dict.fromkeys(("qid", "source_file", "target_program"), "")
            doc["image"] = None if is_edit else _picture(drawing, target, episodes)
            sample = replace(task.benchmark.sample(doc, task.prompts), target="" if path else str(target))
            environment = episodes.environments(sample, keeps_files=False)[0]
            messages = [*map(_as_chat, environment.opening())]
        self._episode = _Episode(environment, target, program, episodes.benchmark.grid, messages)
        return list(messages)

    def step(self, reply: str) -> Step:
        """Play the model's reply. After a `SandboxError` the episode is as it was, so the step can be tried again."""
        if (episode := self._episode) is None:
            raise RuntimeError("No episode is under way. Call reset first.")
        with _as_the_sandbox_raises():
            outcome = episode.environment.step(episode.played, reply)
            ending = self._ending(episode, outcome.facts, reply) if outcome.finished else {}
        episode.played.append(outcome.facts)
        episode.replies.append(reply)
        if outcome.feedback is not None:
            feedback = Message("user", outcome.feedback, outcome.files.get(PICTURE))
            episode.messages += [_as_chat(Message("assistant", reply)), _as_chat(feedback)]
        elif reply.strip():  # The last reply, which gets no feedback.
            episode.messages.append(_as_chat(Message("assistant", reply)))
        if outcome.finished:
            self._episode = None
        reward = ending["score"].reward if ending else 0.0
        return Step(list(episode.messages), reward, outcome.finished, {**outcome.facts, **ending})

    def _ending(self, episode: "_Episode", facts: Facts, reply: str) -> dict[str, Any]:
        played, score = [*episode.played, facts], None
        scored = scored_turn(played)
        for turn, text in zip(played, [*episode.replies, reply], strict=True):
            if turn is scored:
                # The benchmark also runs a program that stands only in the thinking. The reward does not pay for it.
                score = self._reward.score([text], [episode.target], [episode.program])[0]
        auc_tr = auc(scored_distance(played), episode.grid)
        return {**episode.environment.conclude(played), "auc_tr": auc_tr, "score": score or Score()}


@dataclass
class _Episode:
    environment: Environment
    target: TargetSource
    program: str | None
    grid: dict[str, Any]
    messages: Chat
    played: list[Facts] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)


def _picture(drawing: Drawing | None, target: TargetSource, episodes: IterCadEpisodes) -> bytes:
    if drawing is not None:
        try:
            return drawing if isinstance(drawing, bytes) else Path(drawing).read_bytes()
        except OSError as error:
            raise ValueError(f"The drawing {error.filename} cannot be read: {error.strerror}.") from None
    if is_stl(path := path_in(target)):
        raise ValueError("An STL file has no edges to draw. Give a drawing, or a program or STEP file as the target.")
    result = episodes.runner.run(path or str(target), draw="blueprint")
    if result.drawing is None:
        raise ValueError(f"{result.message} Give a drawing of your own for this target.")
    return result.drawing


def _as_chat(message: Message) -> dict[str, Any]:
    content: list[dict[str, Any]] = [{"type": "text", "text": message.text}]
    if message.picture:
        url = f"data:image/png;base64,{base64.b64encode(message.picture).decode()}"
        content.append({"type": "image_url", "image_url": {"url": url}})
    return {"role": message.role, "content": content}


@contextmanager
def _as_the_sandbox_raises() -> Iterator[None]:
    try:
        yield
    except Unscored as error:
        raise (SandboxError if error.reason is Reason.SANDBOX_FAILED else ValueError)(error.detail) from None
