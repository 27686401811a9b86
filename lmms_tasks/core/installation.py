"""Checking the installation. This module must work even if `import judges` finds another package."""

import importlib.util
from pathlib import Path


def exit_if_judges_clash() -> None:
    """Exit if `import judges` does not find this project's package. PyPI has an unrelated one of that name."""
    spec = importlib.util.find_spec("judges")
    origin = spec.origin if spec else None
    if origin is None or "judges.outcomes" not in Path(origin).read_text(encoding="utf-8"):
        raise SystemExit(
            f"lmms-tasks: `import judges` finds {origin or 'nothing'}, which is not ours. PyPI has an unrelated "
            "package of that name: run `pip uninstall judges`, then install lmms-tasks again."
        )
