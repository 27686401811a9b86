"""Six benchmarks for lmms-eval, and a workbench for their results."""

from lmms_tasks.harness.registration import register

__all__ = ["register"]
