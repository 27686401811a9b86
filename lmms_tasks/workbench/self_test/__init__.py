"""Whether our tasks give the right figures on the installed lmms-eval, by one real run on a scripted model.

The run has a process and a home of its own, so that it neither reads nor changes anything of the user's.
"""

import logging
import os
import re
import site
import subprocess
import sys
import tempfile
from pathlib import Path

from judges import SetupError
from lmms_tasks.core import catalog

MOST_SECONDS = 300
FINDING = "finding.txt"
"""The file in which the run says what it found, in its working folder."""
CURE = (
    "Do not trust our tasks' figures on this installation. Run `pip install --force-reinstall --no-deps "
    "lmms-eval==0.7.3` and `pip check`, or upgrade lmms-tasks."
)
# What Python and compiled libraries need in order to start.
_KEPT = re.compile(
    r"PATH|PYTHONHOME|PYTHON(NOUSERSITE|DONTWRITEBYTECODE|PYCACHEPREFIX)|(DY)?LD_\w+|CONDA_PREFIX|SYSTEMROOT|\w+_NUM_THREADS"
)

log = logging.getLogger(__name__)


def run_self_test() -> str:
    """Run the self-test, and return a sentence on what it showed to work. A failure raises `SetupError`."""
    log.info("Running the self-test, which loads lmms-eval.")
    with tempfile.TemporaryDirectory(prefix="lmms-tasks-self-test-") as name:
        folder = Path(name)
        status, output = _run_in(folder, _environment(folder))
        if not (folder / FINDING).exists():
            last_words = "".join(output.strip().splitlines()[-1:])
            raise SetupError(f"The run ended early, with exit status {status}: {last_words}\n{CURE}")
        finding = (folder / FINDING).read_text("utf-8")
    if status:
        raise SetupError(f"{finding}\n{CURE}")
    return finding


def _run_in(folder: Path, environment: dict[str, str]) -> tuple[int, str]:
    """The run's exit status, and what it wrote to stderr."""
    try:
        done = subprocess.run(
            [sys.executable, "-m", f"{__name__}.run"],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SetupError(
            f"The run did not end in {MOST_SECONDS} seconds. If the disk is slow, try again. Otherwise: {CURE}"
        ) from None
    return done.returncode, done.stderr.decode(errors="replace")


def _environment(folder: Path) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if _KEPT.fullmatch(name)},
        # Empty means the default. lmms-eval would fill a variable that is absent from the user's `.env`.
        **{setting.name: "" for setting in catalog.all_settings()},
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "HF_HOME", "LMMS_EVAL_DATASETS_CACHE"), str(folder)),
        # The same packages as here, though the home and the working folder differ.
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONUTF8": "1",
        "USER": "self-test",  # torch asks for a name, and a container's user may have none.
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_OFFLINE": "1",
        "no_proxy": "*",
    }
