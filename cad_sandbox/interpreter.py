"""Starting a new Python process that finds the same packages as this one."""

import json
import sys
from pathlib import Path

# Keeps NumPy from starting threads, with which a process can neither enter a user namespace nor fork safely.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


def command(module: str, function: str, **arguments: object) -> list[str]:
    """The command line that calls a function of this package. The arguments must be plain JSON."""
    # This package's own folder too, since a relative entry misses it once the working directory has changed.
    import_path = [str(Path(entry).absolute()) for entry in (*sys.path, str(Path(__file__).parents[1]))]
    program = (
        "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
        f"from cad_sandbox.{module} import {function}; {function}(**json.loads(sys.argv[2]))"
    )
    return [sys.executable, "-c", program, json.dumps(import_path), json.dumps(arguments)]
