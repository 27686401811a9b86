"""What judging would cost, found by rehearsing it."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from judges import Client, SetupError
from judges.client import PRICES_AS_OF, Rehearsal, Usage, estimate_usage
from lmms_tasks.core import catalog, settings
from lmms_tasks.core.judge import new_client
from lmms_tasks.core.parts import Data
from lmms_tasks.core.records import Record, Run
from lmms_tasks.core.sampling import drawn_places, refuse_beside_a_sample
from lmms_tasks.workbench.score import Scoring, chosen_runs, key_of

Estimate = dict[str, str | float]

log = logging.getLogger(__name__)


def estimate(
    path: Path | str | None = None,
    *,
    tasks: Sequence[str] = (),
    limit: int | None = None,
    judge: str | None = None,
    model: str | None = None,
    batch: bool = False,
) -> dict[str, Estimate]:
    """For each task: `calls`, `input_tokens`, `output_tokens`, `searches` and `cost_usd`, less what is cached.

    Where later calls depend on earlier replies these are the least, and each has a `_max` beside it.

    Args:
        path: Saved answers, as for `score`.
        tasks: In place of `path`, tasks that are yet to run. Answers of a usual length are assumed, and
            `LMMS_TASKS_SAMPLE` counts as it would in the run.
        limit: With `tasks`, only so many samples of each.
        judge: The judge's model, in place of the one in the settings.
        model: Whose answers, where `path` has several models'. Default: everyone's, under `label/task`.
        batch: At the Batch API's price.
    """
    if bool(path) == bool(tasks):
        raise SetupError("Give either a run's folder, or --tasks for a run that is yet to be made.")
    if tasks and limit:
        refuse_beside_a_sample("--limit")
    runs = chosen_runs(path, model) if path else [("", _imagined(task, limit)) for task in catalog.expand(tasks)]
    client = new_client()
    if settings.JUDGE_PRICE.get() is None:
        log.info("Costs are at OpenAI's list prices of %s, searches not included. JUDGE_PRICE overrides.", PRICES_AS_OF)
    counted: set[str] = set()
    return {key_of(label, run): estimate_run(run, client, judge, batch, counted) for label, run in runs}


def _imagined(name: str, limit: int | None) -> Run:
    task = catalog.task_named(name)
    samples = Data.of(task).samples[:limit] if task.benchmark.published_judge else []
    samples = [samples[place] for place in drawn_places(samples) if not samples[place].fault]
    # Real answers differ from each other, and equal ones would share a call.
    records = [Record(each, f"{task.benchmark.typical_response(each)} ({name} {each.id})") for each in samples]
    return Run(name, "", records)


def estimate_run(run: Run, client: Client, judge_model: str | None, batch: bool, counted: set[str]) -> Estimate:
    """The usage and cost of judging one run.

    `counted` has the keys of the requests of the runs before it, which will be cached by then. This run's are added.
    """
    scoring, wanted = Scoring(run, judge_model), dict[str, tuple[str, Usage]]()
    scoring.advance(Rehearsal(client, note=lambda each: wanted.update({each.key: (each.model, estimate_usage(each))})))
    first = [use for key, use in wanted.items() if key not in counted]
    counted |= wanted.keys()
    judge = scoring.judge(Rehearsal(client))
    later = [scoring.task.benchmark.later_usage(record.sample, record.response, judge) for record in scoring.pending]
    result: Estimate = {"judge": judge.model, "samples": len(run.records)}
    for suffix, end in (("", 0), ("_max", 1)):
        uses = [*first, *((judge.model, bounds[end]) for bounds in later)]
        total = asdict(sum((usage for _, usage in uses), Usage()))
        total["cost_usd"] = round(sum(_cost(client, model, usage, batch) for model, usage in uses), 6)
        result |= {name + suffix: value for name, value in total.items()}
    if math.isnan(float(result["cost_usd_max"])):
        log.info("%s: the judge's price is not known. Set JUDGE_PRICE to see a cost.", run.task)
    return result


def _cost(client: Client, model: str, usage: Usage, batch: bool) -> float:
    if (price := client.price(model)) is None:
        return math.nan if usage.calls else 0.0
    return (price.in_batch() if batch else price).of(usage.input_tokens, usage.output_tokens)
