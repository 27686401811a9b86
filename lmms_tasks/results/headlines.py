"""Which of the metrics of one of lmms-eval's own tasks is its headline. lmms-eval does not record that."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

_USUAL = {
    "activitynetqa*": "gpt_eval_accuracy",
    "arc_*": "acc_norm",
    "chartqa*": "relaxed_overall_acc_score",
    "coco*": "coco_CIDEr",
    "flickr30k*": "flickr_CIDEr",
    "hellaswag*": "acc_norm",
    "ifeval*": "prompt_level_strict_acc",
    "llava_*": "gpt_eval_llava_all",
    "mme_cc*": "mme_cc_exact_match",
    "mmlu_pro*": "exact_match",
    "mmvp*": "mmvp_pair_accuracy",
    "nocaps*": "nocaps_CIDEr",
    "ocrbench_v2*": "ocrbench_v2_accuracy",
    "pope*": "pope_f1_score",
    "refcoco*_rec*": "refcoco_ACC@0.5",
    "refcoco*": "refcoco_CIDEr",
    "screenspot_rec*": "screenspot_Center_ACC",
    "seedbench*": "seed_all",
    "seedbench*_reasoning": "seed_all_acc_score",
    "seedbench_2_plus*": "seedbench_2_plus_all",
    "seedbench_2_plus*_reasoning": "seedbench_2_plus_all_acc_score",
    "tempcompass*": "avg_accuracy",
    "textcaps*": "textcaps_CIDEr",
    "videomme_v2*": "videomme_v2_overall_score",
    "vstar_bench*": "vstar_overall_acc_score",
}
"""By a pattern of task names, the metric that papers usually quote, where its name does not show that."""

_TOTALS = ("average", "overall", "*_overall", "*overall_acc", "*overall_accuracy", "*overall_score")
_ACCURACIES = ("acc", "accuracy", "acc_score", "exact_match")
_NO_SCORES = ("submission*", "*format_score")
_OF_REPEATS = ("*_expected_accuracy*", "*_consensus_accuracy*", "*_internal_variance*", "*_consistency_rate*")
"""The metrics that lmms-eval adds for each metric under `--repeats`."""


def headline_of(task: str, metrics: Sequence[str]) -> str | None:
    """The headline among a task's metrics. None where it cannot be known, as for MME's two scores.

    `metrics` are in the order of the task's YAML. One under a second filter is named `METRIC,FILTER`.
    """
    for tasks, metric in _USUAL.items():
        if fnmatchcase(task, tasks) and metric in metrics:
            return metric
    scores = [name for name in metrics if not _matches(name, _NO_SCORES + _OF_REPEATS)]
    totals = [name for name in scores if _matches(name, _TOTALS)]
    candidates = totals or [name for name in scores[:1] if name in _ACCURACIES] or scores
    if len(candidates) != 1 or any(name.startswith(f"{candidates[0]},") for name in scores):
        return None
    return candidates[0]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)
