"""A task's YAML, as lmms-eval has read it: the task that it defines, and the keys that cannot be honoured."""

import dataclasses
import inspect
import json
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

from lmms_eval.api.task import TaskConfig

from judges import SetupError
from judges.client import fingerprint
from lmms_tasks.core import references
from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.layout import benchmark_folders, include_path, metadata_of
from lmms_tasks.core.task import Task

Config = Mapping[str, Any]

FRAMING = ("pre_prompt", "post_prompt")
HOOKS = ("process_docs", "doc_to_visual", "doc_to_text", "doc_to_messages", "doc_to_target", "process_results")
_ZERO_SHOT = "these benchmarks are zero-shot, and chat back ends would not get the examples. Use pre_prompt"
REFUSED = {
    **dict.fromkeys(("training_split", "validation_split"), "the samples come from test_split"),
    **dict.fromkeys(("num_fewshot", "fewshot_split", "fewshot_config"), _ZERO_SHOT),
    **dict.fromkeys(("target_delimiter", "fewshot_delimiter"), _ZERO_SHOT),
    **dict.fromkeys(("output_type", "doc_to_choice"), "these benchmarks grade generated text"),
    **dict.fromkeys(("full_docs", "use_prompt"), "lmms-eval does not use it"),
    **dict.fromkeys(("should_decontaminate", "doc_to_decontamination_query"), "lmms-eval does not use it"),
    "description": "chat back ends would not get it. Use pre_prompt",
    "cluster_key": "intervals resample questions, not clusters",
}
"""The keys of a YAML that must keep their defaults, each with the reason."""
NO_REPEATS = "each sample already has several attempts. Set their number with the option pass_k"
_IS_AN_EPISODE = "the response is a whole episode"
_REFUSED_FOR_EPISODES = {
    **dict.fromkeys(("doc_to_visual", "doc_to_messages"), "the environment writes an episode's messages"),
    **dict.fromkeys(("filter_list", "auto_strip_thinking"), _IS_AN_EPISODE),
    "repeats": NO_REPEATS,
}
_DEFAULTS = {field.name: field.default for field in dataclasses.fields(TaskConfig)}


def task_in(config: Config, own_data: Path | None = None) -> Task:
    metadata = metadata_of(config)
    kind = metadata.get("benchmark")
    kind = references.load(kind) if isinstance(kind, str) else kind
    if not (inspect.isclass(kind) and issubclass(kind, Benchmark)):
        raise SetupError(
            f"{config['task']} names no benchmark in its metadata. A YAML's metadata replaces that of the file that "
            "it includes, so copy the keys from there."
        )
    if ":" not in (reference := references.reference_to(kind)):
        kind = references.load(reference)  # lmms-eval has run our file anew, where it could have imported it.
    return Task(config["task"], kind, metadata, own_data=own_data)


def is_ours(hook: Any) -> bool:
    """Whether a hook is a function of this package, or an unchanged one in a copy of a benchmark's `utils.py`."""
    return inspect.isfunction(hook) and _is_ours(hook.__code__, hook.__code__.co_filename)


@cache
def _is_ours(code: CodeType, file: str) -> bool:
    if Path(file).resolve().is_relative_to(include_path().parent.resolve()):
        return True
    try:
        source = inspect.getsource(code)
    except OSError:
        return False
    return any(f"\n\n{source}\n" in f"{(each / 'utils.py').read_text('utf-8')}\n" for each in benchmark_folders())


def own_hooks(config: Config) -> list[str]:
    return [key for key in HOOKS if config.get(key) not in (None, "") and not is_ours(config[key])]


def refuse(config: Config, key: str, reason: str) -> SetupError:
    return SetupError(f"{config['task']} cannot honour {key}: {reason}.")


def check_keys(config: Config) -> None:
    if unknown := sorted(config.keys() - _DEFAULTS.keys()):
        raise refuse(config, unknown[0], "lmms-eval has no such key. Options belong under metadata")
    _require_defaults(config, REFUSED)
    if len(config.get("filter_list") or ()) > 1:
        raise refuse(config, "filter_list", "a sample is logged with one grade. Give each pipeline a task of its own")
    if config.get("model_specific_target_kwargs") and "doc_to_target" not in own_hooks(config):
        raise refuse(config, "model_specific_target_kwargs", "they are for a doc_to_target of your own")


def check_keys_for_episodes(config: Config) -> None:
    _require_defaults(config, _REFUSED_FOR_EPISODES)
    if config.get("reasoning_tags") != "none":
        raise refuse(config, "reasoning_tags", _IS_AN_EPISODE)


def _require_defaults(config: Config, reasons: Mapping[str, str]) -> None:
    for key, reason in reasons.items():
        if config.get(key) not in (None, 0 if key == "num_fewshot" else None, _DEFAULTS.get(key)):
            raise refuse(config, key, reason)


def check_prompting(config: Config, chosen: Config, options: Collection[str], *, chat: bool) -> None:
    """Raise `SetupError` for settings of the prompt that would have no effect.

    `chosen` are the `lmms_eval_specific_kwargs` that hold for this model.
    """
    own = own_hooks(config)
    has_own_code = any(callable(config[key]) for key in own if key.startswith("doc_to"))
    for name, value in chosen.items():
        key = f"{name} in lmms_eval_specific_kwargs"
        if name in options and not has_own_code:
            raise refuse(config, key, "grading would not see it there. Move it under metadata")
        if name in FRAMING and value and isinstance(config.get("doc_to_text"), str):
            raise refuse(config, key, "doc_to_text is a template. Put the text into that")
        if name not in FRAMING and not isinstance(value, dict) and not has_own_code:
            raise refuse(config, key, f"our hooks take only {' and '.join(FRAMING)}")
    if "doc_to_messages" in own and not chat:
        raise refuse(config, "doc_to_messages", "this back end takes no messages. Use a chat one, or doc_to_text")


def without_needless_kwargs(config: Config) -> Config:
    """The config without the default `lmms_eval_specific_kwargs`, if a user's `doc_to_text` takes the doc alone."""
    hook, usual = config.get("doc_to_text"), {"default": dict.fromkeys(FRAMING, "")}
    takes_one = callable(hook) and len(inspect.signature(hook).parameters) == 1
    is_needless = takes_one and config.get("lmms_eval_specific_kwargs") == usual
    return {**config, "lmms_eval_specific_kwargs": None} if is_needless else config


def changes(config: Config, chosen: Config) -> dict[str, str]:
    """By key, what the YAML has in place of our hooks, prompt and filters."""
    found = {key: _described(config[key]) for key in own_hooks(config)}
    found |= {name: _described(value) for name, value in chosen.items() if value and not isinstance(value, dict)}
    if filters := [each for pipeline in config.get("filter_list") or () for each in pipeline["filter"]]:
        found["filter_list"] = json.dumps(filters, default=_described)
    if config.get("reasoning_tags") != "none":
        found["reasoning_tags"] = str(config.get("reasoning_tags"))
    if config.get("auto_strip_thinking"):
        found["auto_strip_thinking"] = "true"
    return found


def _described(value: object) -> str:
    """A YAML's value as text for the protocol. A function is given by its name and a hash of its source."""
    if not callable(value):
        return str(value)
    name = getattr(value, "__name__", type(value).__name__)
    try:
        return f"{name} ({fingerprint(inspect.getsource(value))[:8]})"
    except (OSError, TypeError):
        return name
