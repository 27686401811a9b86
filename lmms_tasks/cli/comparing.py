"""The command `compare`, and its gate."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from judges import SetupError
from lmms_tasks.cli.options import PATH
from lmms_tasks.core.output import Figure, Rows, emit, fixed, format_option, p_value, plain_lines, plain_text

if TYPE_CHECKING:
    from lmms_tasks.results.gate import Gate

FLIPS_SHOWN = 20
IS_WORSE, CANNOT_TELL = 1, 2

Results = Mapping[str, Mapping[str, Any]]

log = logging.getLogger(__name__)


@click.command()
@click.argument("a", metavar="RUN_A", type=PATH)
@click.argument("b", metavar="RUN_B", type=PATH)
@click.option("--breakdowns", is_flag=True, help="Add a line for each group, and for each kind of failure.")
@click.option("--flips", is_flag=True, help=f"List the {FLIPS_SHOWN} samples of each task that changed most.")
@click.option("--output", type=PATH, help="Save the questions that changed, in a new .csv or .jsonl file.")
@click.option("--include-private", is_flag=True, help="Save the safety benchmarks' texts too, which may be hazardous.")
@click.option("--fail-if-worse", is_flag=True, help="Exit with 1 if B is worse, 0 if not, and 2 if it cannot tell.")
@format_option()
def compare(a: Path, b: Path, breakdowns: bool, flips: bool, fail_if_worse: bool, style: str, **options: Any) -> None:
    """Say for each task whether B is better than A, and why. JSON has everything, and CSV all breakdowns."""
    try:
        from lmms_tasks.workbench.compare import compared

        results, gates = compared(a, b, **options)
        _print(results, style, breakdowns=breakdowns, flips=flips)
        if fail_if_worse:
            raise SystemExit(_close_the_gate(results, gates, on_stderr=style in ("csv", "json")))
    except (Exception, KeyboardInterrupt) as error:
        if not fail_if_worse:
            raise
        # Any other failure exits with 1, which a nightly job would take for a worse checkpoint.
        log.error("%s", plain_lines(str(error)), exc_info=not isinstance(error, SetupError))
        raise SystemExit(CANNOT_TELL) from None


def _print(results: Results, style: str, *, breakdowns: bool, flips: bool) -> None:
    shown = _unrounded if style == "csv" else _rounded
    headlines = [shown(task, result, result) for task, result in results.items()]
    groups = [shown(task, result, group) for task, result in results.items() for group in result["breakdowns"]]
    if style in ("csv", "json"):
        emit(style, results, headlines + groups)
        return
    reasons = [{"task": task, "why": each["explanation"]} for task, each in results.items() if each["explanation"]]
    tables: list[Rows] = [headlines, reasons]
    if breakdowns:
        tables += [[_kind(task, each, kind) for task, each in results.items() for kind in each["failures"]], groups]
    if flips:
        tables.append(
            [{"task": task, **flip} for task, each in results.items() for flip in each["flipped"][:FLIPS_SHOWN]]
        )
    emit(style, results, *tables)


def _close_the_gate(results: Results, gates: "Mapping[str, Gate]", *, on_stderr: bool) -> int:
    """Print each task's outcome, and return the exit status. One task that is worse settles it."""
    from lmms_tasks.results.comparison import WORSE
    from lmms_tasks.results.gate import NOT_WORSE, UNDECIDED

    lines = []
    for task, gate in gates.items():
        why = gate.why
        if gate.outcome == NOT_WORSE and gate.missed_loss == 0:
            why = "The answers rule out a loss."
        elif gate.outcome == NOT_WORSE:
            why = f"A loss of up to {fixed(gate.missed_loss, results[task]['digits'])} could have been missed."
        lines.append(plain_text(f"{task}: {gate.outcome}. {why}".rstrip()))
    click.echo("\n".join(["", *lines]), err=on_stderr)
    outcomes = {gate.outcome for gate in gates.values()}
    if WORSE in outcomes:
        return IS_WORSE
    return CANNOT_TELL if UNDECIDED in outcomes else 0


def _kind(task: str, result: Mapping[str, Any], kind: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "task": task,
        "failure": kind["kind"],
        "difference": Figure(fixed(kind["difference"], result["digits"], signed=True)),
        "got worse": kind["worse"],
        "got better": kind["better"],
        "beyond noise": "yes" if kind["beyond_noise"] else "",
    }


def _unrounded(task: str, result: Mapping[str, Any], change: Mapping[str, Any]) -> dict[str, Any]:
    names = "pairs", "a", "b", "difference", "ci_low", "ci_high", "p_value", "p_corrected", "verdict", "why"
    row = {"task": task, "metric": result["metric"], "group": change.get("group", "all")}
    return row | {name: change[name] for name in names} | {"caveats": ", ".join(result["caveats"])}


def _rounded(task: str, result: Mapping[str, Any], change: Mapping[str, Any]) -> dict[str, Any]:
    a, b, difference, low, high = (
        Figure("" if math.isnan(change[name]) else fixed(change[name], result["digits"], signed=name not in ("a", "b")))
        for name in ("a", "b", "difference", "ci_low", "ci_high")
    )
    metric = f"{result['metric']} {'↓' if result['lower_is_better'] else '↑'}"
    row = {"task": task, **({"group": change["group"]} if "group" in change else {"metric": metric})}
    row |= {"verdict": change["verdict"], "a": a, "b": b, "difference": difference}
    row |= {"95% interval": Figure(f"{low} to {high}" if low else ""), "pairs": change["pairs"]}
    row["corrected p"] = Figure(p_value(change["p_corrected"]))
    row |= {"why no verdict": change["why"]} if change["why"] else {}
    return row | ({"caveats": ", ".join(change["caveats"])} if change.get("caveats") else {})
