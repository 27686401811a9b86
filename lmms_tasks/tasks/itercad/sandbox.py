"""The sandbox that the settings ask for. Tasks with the same limits share it, and it ends with the process."""

import os
import threading
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

from cad_sandbox import IsolationError, Result, Sandbox, SandboxError, Status, isolation_in_use, missing_isolation
from cad_sandbox.process.slots import share_of_cores
from cad_sandbox.sandbox import DrawingKind
from judges import Reason, SetupError, Unscored
from lmms_tasks.core.options import TaskOptions

from .utils import WEAK_ISOLATION, WORKERS, IterCad

_PROBE = "import cadquery as cq\nr = cq.Workplane().box(1, 2, 3)"
_starting = threading.Lock()


def workers() -> int:
    return WORKERS.get() or share_of_cores()


@dataclass(frozen=True)
class Runner:
    timeout: float
    memory_mb: int

    def run(self, source: str | Path, *, draw: DrawingKind = False) -> Result:
        """Run a program's text, or read a STEP file."""
        try:
            if isinstance(source, Path):
                return self.sandbox().read_step(source, draw=draw)
            return self.sandbox().run(source, draw=draw)
        except SandboxError as error:
            raise Unscored(Reason.SANDBOX_FAILED, str(error)) from None

    def check(self) -> str:
        """Start the sandbox, and see it build and draw a box."""
        try:
            result = self.sandbox().run(_PROBE, draw=True)
        except IsolationError:
            raise SetupError(
                f"This system cannot isolate the model's programs fully. It lacks: {'; '.join(missing_isolation())}. "
                f"Use a system that has these, or accept the risk with {WEAK_ISOLATION.name}=1."
            ) from None
        except SandboxError as error:
            raise SetupError(f"IterCAD needs its sandbox. {error}") from None
        if result.status is not Status.OK:
            raise SetupError(
                f"The sandbox cannot draw a box: {result.message} Check ITERCAD_TIMEOUT and ITERCAD_MEMORY_MB."
            )
        isolation = "weak isolation" if missing_isolation() else f"full isolation by {isolation_in_use()}"
        return f"CadQuery {version('cadquery')}, {workers()} programs at once, {isolation}"

    def sandbox(self) -> Sandbox:
        with _starting:
            return _started(os.getpid(), workers(), self.timeout, self.memory_mb, WEAK_ISOLATION.get())


def usual_runner() -> Runner:
    """A runner with the limits that the environment variables set."""
    options = TaskOptions("IterCAD", IterCad, {})
    return Runner(options["timeout"], options["memory_mb"])


@lru_cache(maxsize=4)
def _started(_process: int, workers: int, timeout: float, memory_mb: int, weak: bool) -> Sandbox:
    return Sandbox(workers=workers, timeout=timeout, memory_mb=memory_mb, allow_weak_isolation=weak)
