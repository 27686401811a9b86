"""A task's `metric_list`: which of the benchmark's figures it asks for, and how each is to be aggregated."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from judges import SetupError
from lmms_tasks.core.records import Record
from lmms_tasks.core.task import Task
from lmms_tasks.episodes.environment import has_turns
from lmms_tasks.harness.config import Config, is_ours, refuse
from lmms_tasks.harness.handover import aggregate


def completed(config: Config, task: Task) -> dict[str, Any]:
    """The config with defaults filled in: our aggregation for each metric, and without lists, all metrics and draws."""
    if not callable(config.get("process_results")):
        raise SetupError(f"{task.name} has no process_results. Set it to `!function lmms_tasks.process_results`.")
    usual = {"aggregation": aggregate, "higher_is_better": not task.benchmark.lower_is_better}
    return {
        **({"reasoning_tags": "none"} if has_turns(task) else {}),  # So that `grade` reads what `next_turn` did.
        **config,
        "metric_list": [{**usual, **metric} for metric in config.get("metric_list") or [{"metric": "*"}]],
        "filter_list": config.get("filter_list") or [{"name": "none", "filter": []}],
    }


class MetricList:
    """A task's metrics, split by who aggregates them. A name may end in `*`, for groups that only the data knows."""

    def __init__(self, stock: Any, task: Task, unanswered: Sequence[Record]) -> None:
        aggregations, directions = stock.aggregation(), stock.higher_is_better()
        self.listed = list(aggregations)
        headline = task.benchmark.headline
        possible = [*task.figures(unanswered), f"{headline}_spread"]
        for name in self.listed:
            if name.endswith("*"):
                aggregation, direction = aggregations.pop(name), directions.pop(name)
                matches = [each for each in possible if fnmatchcase(each, name) and each not in aggregations]
                aggregations |= dict.fromkeys(matches, aggregation)
                directions |= dict.fromkeys(matches, direction)
                # Weights & Biases looks for each name of this list in each sample.
                stock.config.metric_list = [
                    {**entry, "metric": each}
                    for entry in stock.config.metric_list
                    for each in (matches if entry["metric"] == name else [entry["metric"]])
                    if each != f"{headline}_spread"
                ]
            elif name not in possible and is_ours(stock.config.process_results):
                raise refuse(
                    vars(stock.config), f"{name} in metric_list", "only a process_results of yours could give it"
                )
        aggregations.setdefault("coverage", aggregate)
        directions.setdefault("coverage", True)
        if is_ours(aggregations.get(headline)):
            # Coming later, the first takes the place of lmms-eval's "N/A".
            aggregations |= {f"{headline}_stderr": aggregate, f"{headline}_spread": aggregate}
            possible.append(f"{headline}_stderr")
        self.ours = [name for name in aggregations if name in possible and is_ours(aggregations[name])]
        self.theirs = [name for name in aggregations if name in possible and name not in self.ours]
