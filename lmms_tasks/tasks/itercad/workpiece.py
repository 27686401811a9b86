"""What the attempts at one sample share. Each thing is worked out once, when it is first needed."""

import hashlib
import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from cad_sandbox import GroundTruth, Mesh, MeshError
from cad_sandbox.targets import STEP_SUFFIXES
from judges import Reason, Unscored
from judges.images import BadImage, rgb_png
from lmms_tasks.core.records import Sample
from lmms_tasks.episodes.environment import Facts

from .sandbox import Runner

T = TypeVar("T")


class Workpiece:
    def __init__(self, sample: Sample, runner: Runner) -> None:
        self.sample, self.runner = sample, runner
        self._known: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = {}

    def identity(self) -> list[str]:
        """The values that identify the sample. Files go by a hash of their content, so that the data can move."""
        return self._once("identity", self._identity)

    def drawing(self) -> bytes | None:
        picture = self.sample.picture
        return self._once("drawing", lambda: rgb_png(picture())) if picture else None

    def truth(self) -> GroundTruth:
        return self._once("truth", lambda: GroundTruth(self._true_mesh()))

    def measure(self, mesh: Mesh | None) -> Facts:
        if mesh is None:
            return {}
        is_normalised = self.sample.picture is not None  # Draw's ground truth has lost its size.
        found = self.truth().compare(mesh, rescale=is_normalised)
        iou = None if math.isnan(found.iou) else found.iou
        return {"chamfer": found.chamfer, "iou": iou, "size_error": found.size_error}

    def unchanged(self) -> Facts:
        """The distance, IoU and size error of Edit's input program against the target."""
        return self._once("unchanged", lambda: self.measure(self.runner.run(self.sample.facts["program"]).mesh))

    def _identity(self) -> list[str]:
        sample = self.sample
        hashes = []
        for name in filter(None, (sample.facts.get("drawing"), sample.facts["mesh"])):
            digest = hashlib.sha256()
            with Path(name).open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
            hashes.append(digest.hexdigest())
        return [sample.id, sample.prompt, sample.target, *hashes]

    def _true_mesh(self) -> Mesh:
        file = self.sample.facts["mesh"]
        if file and not file.lower().endswith(STEP_SUFFIXES):
            return Mesh.read_stl(file)
        result = self.runner.run(Path(file) if file else self.sample.target)
        if result.mesh is None:
            raise Unscored(Reason.BAD_DATA, f"the target of {self.sample.id} gives no shape: {result.message}")
        return result.mesh

    def _once(self, name: str, work: Callable[[], T]) -> T:
        with self._locks.setdefault(name, threading.Lock()):
            try:
                value: T = self._known[name] if name in self._known else self._known.setdefault(name, work())
            except (OSError, MeshError, BadImage) as error:
                raise Unscored(Reason.BAD_DATA, f"{self.sample.id}: {error}") from None
        return value
