"""Six benchmarks for lmms-eval, and a workbench for their results. Each command is a function of the same name."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lmms_tasks.harness.registration import register
    from lmms_tasks.layout import include_path
    from lmms_tasks.reporting.page import report
    from lmms_tasks.upstream.exporting import export_upstream
    from lmms_tasks.workbench.agreeing import agreement
    from lmms_tasks.workbench.comparison import compare
    from lmms_tasks.workbench.estimation import estimate
    from lmms_tasks.workbench.readiness import doctor, fetch, setting_list, task_list
    from lmms_tasks.workbench.scoring import score
    from lmms_tasks.workbench.tables import export, leaderboard

__all__ = [
    "agreement",
    "compare",
    "doctor",
    "estimate",
    "export",
    "export_upstream",
    "fetch",
    "include_path",
    "leaderboard",
    "register",
    "report",
    "score",
    "setting_list",
    "task_list",
]

# lmms-eval imports this package at every start, so each name is imported at its first use.
_MODULES = {
    "harness.registration": ["register"],
    "layout": ["include_path"],
    "reporting.page": ["report"],
    "upstream.exporting": ["export_upstream"],
    "workbench.agreeing": ["agreement"],
    "workbench.comparison": ["compare"],
    "workbench.estimation": ["estimate"],
    "workbench.readiness": ["doctor", "fetch", "setting_list", "task_list"],
    "workbench.scoring": ["score"],
    "workbench.tables": ["export", "leaderboard"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
