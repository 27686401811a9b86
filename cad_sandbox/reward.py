"""A reward for training models that write CadQuery, in the form that TRL calls."""

from __future__ import annotations

import os
import statistics
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from cad_sandbox.errors import MeshError
from cad_sandbox.geometry.fit import Fit, Target
from cad_sandbox.geometry.mesh import Mesh
from cad_sandbox.geometry.solid import Solid
from cad_sandbox.limits import require_positive
from cad_sandbox.process.slots import share_of_cores
from cad_sandbox.replies import answer_in, read_bare_program, read_program
from cad_sandbox.result import Result, Status
from cad_sandbox.sandbox import Sandbox
from cad_sandbox.targets import TargetSource, is_stl, path_in

Completion = str | Sequence[Mapping[str, Any]]
"""A reply's text, or chat messages."""

PARTS = ("has_code", "has_shape", "size", "volume", "surface", "integrity")
_TARGETS_KEPT = 1024


@dataclass(frozen=True)
class Score:
    """One completion's reward and its parts. Every number is from 0 to 1."""

    reward: float = 0.0
    has_code: bool = False
    has_shape: bool = False
    size: float = 0.0
    """How well the sides of the bounding boxes agree."""
    volume: float = 0.0
    """Shared volume over combined volume."""
    surface: float = 0.0
    """How far the features are there and in their places."""
    message: str = ""
    """Why there is no shape. The program can choose this text."""
    integrity: float = 0.0
    """1, unless the part has more pieces than the target, or is made of copies or slices."""


@dataclass(frozen=True, kw_only=True)
class Reward:
    """Scores replies by the solid that their program builds: 1 for the target's, and 0 for none.

    It holds only these arguments, so it can be pickled and forked. Each process starts a sandbox at its first call,
    which equal rewards share.

    Args:
        variable: Where programs, and targets that are programs, leave their result.
        rescale: Scale each part to its target's diagonal first. For targets that were normalised.
        workers, timeout, memory_mb, allow_weak_isolation: As for `Sandbox`.
        quarter_turns: Let a part lie on any of its sides. For targets that were described in words.
    """

    variable: str = "r"
    rescale: bool = False
    workers: int | None = None
    timeout: float = 10.0
    memory_mb: int = 2048
    allow_weak_isolation: bool = False
    quarter_turns: bool = False

    __name__ = "cad_reward"  # Trainers log a reward function under its name.

    def __post_init__(self) -> None:
        workers = 1 if self.workers is None else self.workers
        require_positive(workers=workers, timeout=self.timeout, memory_mb=self.memory_mb)
        if not self.variable.isidentifier():
            raise ValueError(f"variable must be a Python name, not {self.variable!r}.")

    def __call__(
        self,
        completions: Sequence[Completion],
        target: Sequence[TargetSource | None],
        log_metric: Callable[[str, float], object] | None = None,
        program: Sequence[str | None] | None = None,
        **ignored: object,
    ) -> list[float | None]:
        """Return each completion's reward. TRL passes `log_metric`, which gets the mean of each part."""
        scores = self.score(completions, target, program)
        if log_metric and (scored := [score for score in scores if score]):
            for part in PARTS:
                log_metric(f"{self.__name__}/{part}", statistics.fmean(getattr(score, part) for score in scored))
        return [score.reward if score else None for score in scores]

    def score(
        self,
        completions: Sequence[Completion],
        target: Sequence[TargetSource | None],
        program: Sequence[str | None] | None = None,
    ) -> list[Score | None]:
        """Return each completion's reward with its parts. Safe to call from many threads.

        Args:
            target: One for each completion. A row of another task has None, and gets None.
            program: For each completion that is an edit, the program that the model was given.

        Raises:
            ValueError: A target cannot be read, or is no solid.
            SandboxError: The sandbox failed, which says nothing about the completions.
        """
        inputs = [None] * len(completions) if program is None else program
        for name, column in {"completions": completions, "target": target, "program": inputs}.items():
            if isinstance(column, str | os.PathLike) or len(column) != len(completions):
                raise ValueError(f"{name} must be a list of the same length as the others: one entry a completion.")
        rows = {
            number: _Row(self._program_in(completion), source, before if isinstance(before, str) else "")
            for number, (completion, source, before) in enumerate(zip(completions, target, inputs, strict=True))
            if source is not None
        }
        scorer = _scorers.setdefault((os.getpid(), self), _Scorer(self))
        scores = dict(zip(rows, scorer.score(list(rows.values())), strict=True)) if rows else {}
        return [scores.get(number) for number in range(len(completions))]

    def close(self) -> None:
        """End this process's sandbox, as its exit would. A later call starts a new one."""
        if scorer := _scorers.pop((os.getpid(), self), None):
            scorer.close()

    def _program_in(self, completion: Completion) -> str | None:
        """The program in a completion. Of chat messages, the assistant's latest program counts."""
        for message in reversed([{"content": completion}] if isinstance(completion, str) else completion):
            if message.get("role", "assistant") == "assistant":
                content: Any = message.get("content") or ""
                text = content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)
                answer = answer_in(text)
                if program := read_program(answer, variable=self.variable) or read_bare_program(answer):
                    return program
        return None


class _Row(NamedTuple):
    program: str | None
    target: TargetSource
    before: str
    """An edit's input, or empty."""


class _Scorer:
    """One process's sandbox, threads and prepared targets."""

    def __init__(self, reward: Reward) -> None:
        self._reward = reward
        self._lock = threading.Lock()
        self._running: tuple[Sandbox, ThreadPoolExecutor] | None = None
        self._targets: OrderedDict[object, Future[Target]] = OrderedDict()

    def score(self, rows: Sequence[_Row]) -> list[Score]:
        with self._lock:
            sandbox, threads = self._running = self._running or self._start()
            # These enter the queue first, so no thread below waits for a target that has not begun.
            targets = [self._target(row, sandbox, threads) for row in rows]

        def score_one(row: _Row, target: Future[Target]) -> Score:
            prepared = target.result()
            if row.program is None:
                return Score(message="The reply has no Python code block, and is no CadQuery program itself.")
            result = self._run(row.program, sandbox)
            fit = prepared.fit(Solid(result.mesh, result.bodies)) if result.mesh else Fit()
            return Score(has_code=True, has_shape=result.mesh is not None, message=result.message, **fit._asdict())

        return list(threads.map(score_one, rows, targets))

    def close(self) -> None:
        with self._lock:
            if self._running:
                sandbox, threads = self._running
                sandbox.close()
                threads.shutdown()

    def _start(self) -> tuple[Sandbox, ThreadPoolExecutor]:
        reward = self._reward
        workers = reward.workers or share_of_cores()
        sandbox = Sandbox(
            workers=workers,
            timeout=reward.timeout,
            memory_mb=reward.memory_mb,
            allow_weak_isolation=reward.allow_weak_isolation,
        )
        return sandbox, ThreadPoolExecutor(2 * workers, "cad_reward")  # Some compare while others' programs run.

    def _run(self, program: str, sandbox: Sandbox) -> Result:
        return sandbox.run(program, variable=self._reward.variable, fine=True, solid=True)

    def _target(self, row: _Row, sandbox: Sandbox, threads: ThreadPoolExecutor) -> Future[Target]:
        path = path_in(row.target)
        try:
            source = (path.absolute(), path.stat().st_mtime_ns, path.stat().st_size) if path else row.target
        except OSError as error:
            raise ValueError(f"The target {path} cannot be read: {error.strerror}.") from None
        future = self._targets.pop((source, row.before), None)
        if future is None or (future.done() and future.exception()):
            future = threads.submit(self._prepare, row, sandbox)
        self._targets[source, row.before] = future
        if len(self._targets) > _TARGETS_KEPT:
            self._targets.popitem(last=False)
        return future

    def _prepare(self, row: _Row, sandbox: Sandbox) -> Target:
        reward, path = self._reward, path_in(row.target)
        # An input that builds nothing leaves the whole part to be made.
        given = self._run(row.before, sandbox) if row.before else Result(Status.NO_GEOMETRY)
        try:
            if path is None:
                built = self._run(str(row.target), sandbox)
            elif is_stl(path):
                built = Result(Status.OK, mesh=Mesh.read_stl(path))
            else:
                built = sandbox.read_step(path, fine=True, solid=True)
            if built.mesh is None:
                raise MeshError(built.message)
            solid, before = Solid(built.mesh, built.bodies), Solid(given.mesh, given.bodies) if given.mesh else None
            return Target(
                solid, before, rescale=reward.rescale, quarter_turns=reward.quarter_turns, coarse=is_stl(path)
            )
        except (MeshError, OSError) as error:
            raise ValueError(f"The target {str(row.target)[:200]!r} is not a usable solid. {error}") from None


# By process: after a fork, the parent's threads are gone and its locks may be held.
_scorers: dict[tuple[int, Reward], _Scorer] = {}
