"""The self-test's own process. It works in the present folder, and exits with 1 if it finds a fault."""

import gc
import json
import math
import os
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lmms_tasks.core import settings
from lmms_tasks.files.finding import RESULTS_ENDING
from lmms_tasks.harness.command_line import run_without_built_in_tasks
from lmms_tasks.workbench.samples import samples
from lmms_tasks.workbench.score import score
from lmms_tasks.workbench.self_test import FINDING
from lmms_tasks.workbench.self_test.script import CASES, FIGURES, JUDGE, TESTED, serving, write_questions

TASK = "csvqa_en"


class Mismatch(Exception):
    """The run ended, but its results are not those that the scripted replies must give."""


def main() -> int:
    """Write the finding, and give the exit status."""
    try:
        with serving() as address:
            _evaluate(address, output := Path("run").absolute())
            _check(output)
    except Mismatch as mismatch:
        return _end(1, str(mismatch))
    except SystemExit as ending:
        return _end(1, f"The run stopped: {ending.code}")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return _end(1, f"The run raised {type(error).__name__}: {error} ({place.filename}, line {place.lineno})")
    return _end(0, f"{len(CASES)} scripted replies to {TASK} got the right scores, live and from the log")


def _end(status: int, finding: str) -> int:
    Path(FINDING).write_text(finding, "utf-8")
    return status


def _evaluate(address: str, output: Path) -> None:
    write_questions(questions := Path("csvqa_data.tsv").absolute())
    os.environ |= {
        "CSVQA_DATA": str(questions),
        settings.HOME.name: str(Path("home").absolute()),
        settings.OFFICIAL.name: "0",
        settings.OFFLINE.name: "1",
        settings.JUDGE_MODEL.name: JUDGE,
        settings.JUDGE_BASE_URL.name: address,
    }
    model = f"model={TESTED},base_url={address},api_key=none,retry_backoff_s=0"
    arguments = ["--model", "openai", "--model_args", model, "--tasks", TASK, "--log_samples"]
    # At any other verbosity, lmms-eval swallows an error.
    run_without_built_in_tasks([*arguments, "--output_path", str(output), "--verbosity", "DEBUG"])


def _check(output: Path) -> None:
    if (results := next(output.rglob(f"*{RESULTS_ENDING}"), None)) is None:
        raise Mismatch("lmms-eval wrote no results.")
    logged = list(samples(output).itertuples())
    for row in logged:
        case, found = CASES[int(row.id)], None if math.isnan(row.score) else row.score
        if found != case.score:
            raise Mismatch(
                f"The score of {case.name} is {_shown(found)}, but must be {_shown(case.score)}. "
                f"The log has the reply as {row.response!r}."
            )
    live = json.loads(results.read_bytes())["results"][TASK]
    _compare("lmms-eval's results give", {name: live.get(f"{name},none") for name in FIGURES})
    if len(logged) != len(CASES):
        raise Mismatch(f"The log gives {len(logged)} samples, but must give {len(CASES)}.")
    _compare("Scoring the log again gives", score(output)[TASK])


def _compare(source: str, figures: Mapping[str, Any]) -> None:
    for name, right in FIGURES.items():
        found = figures.get(name)
        if not (isinstance(found, int | float) and math.isclose(found, right)):
            raise Mismatch(f"{source} {name} as {_shown(found)}, but it must be {_shown(right)}.")


def _shown(value: object) -> str:
    return "none" if value is None else settings.as_typed(value)


if __name__ == "__main__":
    # Collecting garbage among the imports, and unloading them at the end, would take seconds.
    gc.disable()
    os._exit(main())
