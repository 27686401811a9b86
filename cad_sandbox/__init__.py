"""Run a CadQuery program in isolation, draw its solid, and compare it with another.

Importing this package needs NumPy alone. CadQuery is only ever imported by the sandbox's server process.
"""

from cad_sandbox._auc import auc_tr
from cad_sandbox._compare import Comparison, GroundTruth
from cad_sandbox._errors import IsolationError, MeshError, SandboxError
from cad_sandbox._isolation import missing_isolation
from cad_sandbox._mesh import Mesh
from cad_sandbox._result import Result, Status
from cad_sandbox._sandbox import Sandbox

__all__ = [
    "Comparison",
    "GroundTruth",
    "IsolationError",
    "Mesh",
    "MeshError",
    "Result",
    "Sandbox",
    "SandboxError",
    "Status",
    "auc_tr",
    "missing_isolation",
]
