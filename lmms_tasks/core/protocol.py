"""A run's protocol: all that can move its score, apart from the model.

Beside the run's `judge` and `prompts` it has these keys:

- `benchmark`, `options` and `stated`: the class, all its options, and those of them that stood in the YAML.
- `code`: a hash of the benchmark's code, and after a `+` of any other that scored the run. `own_code`: whether either
  is a user's edit of ours.
- `versions`: of `lmms-eval` and `lmms-tasks` as it ran, and ours that it was later `scored with`.
- `prompt_overrides`, which are not in our wording; the user's `prompt_folder`; and `judge_settings`.
- `judge_weights`: a label of what the judge's server had loaded, where it says so.
- `official`: the value of `LMMS_TASKS_OFFICIAL` that it ran or was last scored under.
- `official_prompts`, and `wording`, which is `official` if that holds for all that have an official counterpart.
- `samples`: a fingerprint of the questions and their references; `data_size`: their number before any `--limit`.
- `sample`: how many of them `LMMS_TASKS_SAMPLE` drew. A run that drew all, or none, lacks the key.
- `sources`: who made what goes with the questions, such as the `captioner`.
- `generation`, `repeats`, and `metrics`, the names in the YAML's `metric_list`.
- `system_instruction`, and `reused`: the number of replies that an earlier run had stored.
- `weights`: a label of the tested model's weights or snapshot, which tells shards of two checkpoints apart.
- `sent_instead`: by parameter, what the model got where its back end or server would not take ours. None is nothing.
- `changes`: by key, what the YAML has in place of ours.
- `answers`, where they are from a table: its `file`, and that `prompt` and `generation` are not known.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from judges import Judge
from judges.client import Identity
from lmms_tasks.core import settings
from lmms_tasks.core.credentials import without_credentials
from lmms_tasks.core.judge import restrictions
from lmms_tasks.core.options import EXTRA_BODY
from lmms_tasks.core.records import Run
from lmms_tasks.core.task import Task

_COMPARED = (
    "benchmark",
    "options",
    "sources",
    "judge_settings",
    "judge_weights",
    "generation",
    "sent_instead",
    "system_instruction",
    "repeats",
    "changes",
)
_OF_REQUESTS = ("generation", "sent_instead", "changes")
_OURS_ALONE = ("follow_up", "pairwise_follow_up", "reasoning_check")


def with_protocol(run: Run, task: Task, options: list[str], **more: Any) -> Run:
    """`run`, noting the task's prompts, the present value of its `options`, and `more`."""
    if task.benchmark.published_judge or "wording" not in run.protocol:  # Without a judge, scoring uses no prompt.
        wording = {
            "prompt_overrides": [name for name in task.prompts.overridden if name in task.prompt_names],
            "prompt_folder": task.overrides.absolute() if task.overrides else None,
            "official": task.official,
            **_wording(run, task),
        }
        run = replace(run, prompts=task.prompts.fingerprint(*task.prompt_names), protocol={**run.protocol, **wording})
    protocol = {
        **run.protocol,
        "benchmark": task.reference,
        "code": "+".join(dict.fromkeys([run.protocol.get("code", task.code).partition("+")[0], task.code])),
        "own_code": run.protocol.get("own_code") or task.has_own_code,
        "options": {**run.protocol.get("options", {}), **{name: task.options[name] for name in options}},
        "stated": task.options.stated,
        "versions": _versions(run),
        **more,
    }
    protocol = as_json(protocol)
    protocol |= without_credentials({key: protocol[key] for key in _OF_REQUESTS if key in protocol})
    if body := protocol["options"].get(EXTRA_BODY):
        protocol["options"][EXTRA_BODY] = without_credentials(body)
    return replace(run, protocol=protocol)


def with_judge(run: Run, task: Task, judge: Judge) -> Run:
    options = judge.client.options
    chosen = {"max_tokens": options.max_tokens, "extra_body": options.extra_body} if judge.model else {}
    protocol = {
        **run.protocol,
        "judge_settings": {name: without_credentials(value) for name, value in chosen.items() if value},
        "min_coverage": settings.MIN_COVERAGE.get(),
    }
    protocol.pop("judge_weights", None)
    identity = judge.client.identity(judge.model) if judge.model else Identity()
    if identity.source and not identity.is_a_snapshot:  # Each verdict names its snapshot itself.
        protocol["judge_weights"] = identity.label
    return replace(run, judge=judge.model, restrictions=restrictions(task.benchmark, judge), protocol=protocol)


def described(run: Run) -> dict[str, Any]:
    """The whole protocol, for a results file."""
    return {"judge": run.judge, "manner": run.restrictions, "prompts": run.prompts, "data": run.data, **run.protocol}


def has_official_wording(run: Run) -> bool:
    return run.protocol.get("wording") == "official" if run.protocol else run.official


def same_prompts(first: Run, second: Run) -> bool:
    """Whether two runs had the same prompts, as far as can be told.

    A log of version 1 has a fingerprint of all prompts, which cannot be compared with that of one task's prompts.
    """
    one_is_old = bool(first.prompts and second.prompts) and bool(first.protocol) != bool(second.protocol)
    return one_is_old or first.prompts == second.prompts


def differences(first: Run, second: Run) -> list[str]:
    """In sentences, where two runs' protocols differ."""
    found = []
    if first.judged_by != second.judged_by:
        found.append(f"The judges differ: {first.judged_by or 'none'} and {second.judged_by or 'none'}.")
    if not same_prompts(first, second):
        found.append("The prompts differ.")
    if _differ_in_code(first, second):
        found.append(f"The benchmark's code differs: {first.protocol['code']} and {second.protocol['code']}.")
    if ("answers" in first.protocol) != ("answers" in second.protocol):
        found.append("One's answers are from a table, so its prompt and generation are not known.")
    for key in (key for key in _COMPARED if key in first.protocol and key in second.protocol):
        mine, theirs = (dict(_flat(key, run.protocol[key])) for run in (first, second))
        found += [
            f"The protocols differ in {name}: {shown(mine.get(name))} and {shown(theirs.get(name))}."
            for name in {**mine, **theirs}
            if mine.get(name) != theirs.get(name)
        ]
    return found


def _differ_in_code(first: Run, second: Run) -> bool:
    """Whether two runs' benchmark code differs in a way that is worth a warning.

    A change of this package's code between releases is not: it mostly moves no score, and the changelog says where it
    does.
    """
    protocols = first.protocol, second.protocol
    if not all("code" in each for each in protocols) or first.protocol["code"] == second.protocol["code"]:
        return False
    releases = {version for each in protocols for name, version in each["versions"].items() if name != "lmms-eval"}
    return len(releases) < 2 or any(":" in each["benchmark"] for each in protocols)


def _versions(run: Run) -> dict[str, str]:
    if run.path is None:
        return {name: _installed(name) for name in ("lmms-eval", "lmms-tasks")}
    return {**run.protocol.get("versions", {}), "scored with": _installed("lmms-tasks")}


@cache
def _installed(distribution: str) -> str:
    """The installed version of a distribution, or a placeholder, since a checkout may run without being installed."""
    return next((each.version for each in metadata.distributions(name=distribution)), "(version not known)")


def _wording(run: Run, task: Task) -> dict[str, Any]:
    official, asking = set(task.official_prompts), set(task.asking_prompts)
    if run.path is not None:  # The answers are saved ones.
        asked = asking if run.official else asking.intersection(run.protocol.get("official_prompts", ()))
        official = official - asking | asked
    whole = official and official.issuperset(name for name in task.prompt_names if name not in _OURS_ALONE)
    return {"official_prompts": sorted(official), "wording": "official" if whole else "other"}


def _flat(key: str, value: object) -> Iterator[tuple[str, object]]:
    if not isinstance(value, Mapping):
        yield key, value
    else:
        form = {"judge_settings": "the judge's {}", "sent_instead": "{} as sent"}.get(key, "{}")
        yield from (
            (form.format(name), each if key != "sent_instead" else each or "left out") for name, each in value.items()
        )


def shown(value: object) -> str:
    """A setting's value, for a note."""
    return "none" if value is None else json.dumps(without_folders(value), ensure_ascii=False)[:80]


def without_folders(value: object) -> object:
    """The value, with an absolute path cut down to its file's name, since notes end up in papers."""
    is_path = isinstance(value, str) and Path(value).is_absolute() and Path(value).parent.name
    return f".../{Path(str(value)).name}" if is_path else value


def as_json(value: Mapping[str, Any]) -> dict[str, Any]:
    """The mapping as it would be read back from a JSON log."""
    return dict(json.loads(json.dumps(value, default=str)))
