"""The only code that knows lmms-eval. docs/lmms-eval.md lists what it touches there.

A task's YAML asks for its benchmark's own data with `dataset_path: !function lmms_tasks.harness.DATA`.
"""

BENCHMARKS_OWN_DATA = f"{__name__}.DATA"


def __getattr__(name: str) -> str:
    """Give `DATA`, after checking the installation. It is the first name of this package that such a YAML loads."""
    if name != "DATA":
        raise AttributeError(f"{__name__} has no {name}")
    from lmms_tasks.core.installation import exit_if_judges_clash

    exit_if_judges_clash()
    return BENCHMARKS_OWN_DATA
