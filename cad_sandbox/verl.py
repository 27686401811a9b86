"""`Reward` in the three forms that verl's reward managers call.

Those of `options` that are arguments of `Reward` are passed on. An edit's input is `program` in the row's `extra_info`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from cad_sandbox.reward import PARTS, Reward
from cad_sandbox.targets import TargetSource


def compute_score(
    data_source: object, solution_str: str, ground_truth: TargetSource, extra_info: object = None, **options: Any
) -> dict[str, float]:
    """One reply's reward and its parts, for the managers that score one at a time, as `naive` and `dapo` do."""
    return compute_scores([data_source], [solution_str], [ground_truth], [extra_info], **options)[0]


def compute_scores(
    data_sources: Sequence[object],
    solution_strs: Sequence[str],
    ground_truths: Sequence[TargetSource],
    extra_infos: Sequence[object],
    **options: Any,
) -> list[dict[str, float]]:
    """Each reply's reward and its parts, for the `batch` manager."""
    if "version" in options:  # Passing it over, like verl's own options, would change a training's reward unseen.
        raise ValueError("Reward takes no version: it has one formula. Leave version out of reward_kwargs.")
    reward = Reward(**{field.name: options[field.name] for field in fields(Reward) if field.name in options})
    programs = [extra.get("program") if isinstance(extra, Mapping) else None for extra in extra_infos]
    results = []
    for score in reward.score(solution_strs, ground_truths, programs):
        if score is None:  # verl has no way to leave a row out.
            raise ValueError("A row's ground_truth is None. Give rows of other tasks to a function of their own.")
        results.append({"score": score.reward, **{part: float(getattr(score, part)) for part in PARTS}})
    return results


def compute_reward(
    data_source: object, solution_str: str, ground_truth: TargetSource, extra_info: object = None, **options: Any
) -> float:
    """One reply's reward as a bare number, for the `prime` manager."""
    return compute_score(data_source, solution_str, ground_truth, extra_info, **options)["score"]
