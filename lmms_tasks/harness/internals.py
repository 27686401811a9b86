"""Every private name of lmms-eval that we use, every patch of it, and every look at its call stack.

Many users run a fork. So the lists below are checked when a task loads, and nothing is found missing after the GPU
hours. lmms-eval imports this module at every start, so it must stay quick to import.
"""

import argparse
import functools
import gc
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FrameType, ModuleType
from typing import Any

CURE = "Install lmms-eval 0.7.3."
RUN_ARGUMENTS = (
    *("model", "model_args", "launcher_args", "use_cache", "log_samples", "predict_only", "evaluation_tracker"),
    *("cli_args", "system_instruction", "random_seed", "numpy_random_seed", "torch_random_seed"),
)

# A name is `<module>:<attribute>`, or `<module>:<function>(<parameter>)`.
FOR_REGISTRATION = (
    *(f"tasks:TaskManager.{name}" for name in ("task_index", "all_tasks", "all_groups", "all_subtasks")),
    "tasks:TaskManager(include_defaults)",
    "utils:load_yaml_config",
    "api.task:ConfigurableTask",
)
"""Without one of these, our tasks are reached through `--include_path` alone."""
FOR_THE_HOOKS = (
    *(f"api.task:{name}" for name in ("TaskConfig", "ConfigurableTask", "ConfigurableMessagesTask")),
    *(f"api.task:ConfigurableTask.{name}" for name in ("eval_docs", "eval_docs_no_media", "instances")),
    "utils:simple_parse_args_string",
)
"""Without one of these, the run stops."""
FOR_THE_SEAM = (
    *(f"evaluator:simple_evaluate({name})" for name in RUN_ARGUMENTS),
    "evaluator:evaluate(task_dict)",
    "evaluator_utils:get_task_list",
    "utils:make_table",
    "tasks:TaskManager.load_task_or_group(task_type)",
    *(f"loggers:EvaluationTracker.save_results_{name}" for name in ("aggregated", "samples")),
    *(f"api.task:ConfigurableTask.{name}" for name in ("download", "override_metric", "set_config")),
    *(f"api.task:ConfigurableTask.{name}" for name in ("build_all_requests", "construct_requests", "apply_filters")),
    *(f"api.instance:{name}" for name in ("GenerationResult", "TokenCounts", "unwrap_generation_output")),
    *(f"api.instance:Instance.{name}" for name in ("filtered_resps", "token_counts")),
    *(f"api.reasoning:{name}" for name in ("parse_reasoning_tags_config", "strip_reasoning_tags")),
    "api.model:lmms.is_simple",
    "caching.response_cache:is_deterministic",
    "models.model_utils.concurrency_control:decide_next_concurrency",
    *(f"models.model_utils.usage_metrics:{name}" for name in ("get_running_totals", "is_budget_exceeded")),
)
"""Without one of these, the seam stands aside."""
OF_BACK_ENDS = {
    "lmms": ("task_dict",),
    "OpenAICompatible": ("client", "num_concurrent"),
    "AsyncOpenAIChat": ("client", "num_cpus"),
    "VLLM": ("client", "_select_max_new_tokens", "data_parallel_size", "_tp_world_size"),
}
"""By class, what the seam needs of the tested model."""
_ADD_A_SYSTEM_MESSAGE = ("llava_onevision2", "qwen2_5_omni", "qwen3_omni", "qwen3_vl")


def missing(names: Iterable[str], lm: object = None) -> list[str]:
    """Those of `names` that this lmms-eval lacks, and what `lm` does."""
    kinds = [kind.__name__ for kind in type(lm).__mro__]
    of_lm = [f"{kind}.{name}" for kind in kinds for name in OF_BACK_ENDS.get(kind, ()) if not hasattr(lm, name)]
    return [name.partition(":")[2] for name in names if not _exists(name)] + of_lm


def _exists(name: str) -> bool:
    path, _, parameter = name.removesuffix(")").partition("(")
    owner, _, field = path.rpartition(".")
    try:
        if ":" in owner and field in getattr(pkgutil.resolve_name(f"lmms_eval.{owner}"), "__dataclass_fields__", ()):
            return True
        found = pkgutil.resolve_name(f"lmms_eval.{path}")
    except (ImportError, AttributeError):
        return False
    return not parameter or parameter in inspect.signature(found).parameters


# The call stack. A task is told nothing of its run, and without the seam a hook is told nothing of its task.


def call_of_the_run() -> FrameType | None:
    """The innermost call of `simple_evaluate`."""
    return _call_of("simple_evaluate")


def arguments_of(call: FrameType) -> dict[str, Any]:
    """The `RUN_ARGUMENTS`, and as `lm` the tested model."""
    variables = call.f_locals
    lm = next((each for each in variables.values() if hasattr(each, "generate_until")), None)
    return {**{name: variables.get(name) for name in RUN_ARGUMENTS}, "lm": lm}


def loading_for() -> tuple[bool, str | None]:
    """Whether the back end that a task is being loaded for takes messages, and its name."""
    variables = call.f_locals if (call := _call_of("load_task_or_group")) else {}
    return variables.get("task_type") != "simple", getattr(variables.get("self"), "model_name", None)


def calling_object(kind: str) -> Any:
    """The innermost object of that class of `lmms_eval.api.task` whose method is running, if any."""
    wanted = getattr(sys.modules.get("lmms_eval.api.task"), kind, ())
    owners = (frame.f_locals.get("self") for frame in _their_frames())
    return next((owner for owner in owners if isinstance(owner, wanted)), None)


def command_line() -> ModuleType | None:
    """lmms-eval's command line, if that is what runs."""
    return next((sys.modules[frame.f_globals["__name__"]] for frame in _frames_of_the_command_line()), None)


def default_of(flag: str) -> object:
    variables = (each for frame in _frames_of_the_command_line() for each in frame.f_locals.values())
    return next((each.get_default(flag) for each in variables if isinstance(each, argparse.ArgumentParser)), None)


def _call_of(function: str) -> FrameType | None:
    return next((frame for frame in _their_frames() if frame.f_code.co_name == function), None)


def _frames_of_the_command_line() -> Iterator[FrameType]:
    return (frame for frame in _their_frames() if frame.f_code.co_filename.endswith("__main__.py"))


def _their_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if str(frame.f_globals.get("__package__")).partition(".")[0] == "lmms_eval":
            yield frame


# Patches that last. Each leaves what is not ours as it is.


def is_registered() -> bool:
    return is_wrapped("utils", "load_yaml_config")


def add_to_each_task_manager(entries_for: Callable[[Any], Mapping[str, Mapping[str, Any]]]) -> None:
    """When its index is first read, so that one made before we were imported gets them too."""
    from lmms_eval.tasks import TaskManager

    lists = {"all_tasks": ("task", "group"), "all_subtasks": ("task",), "all_groups": ("group",)}
    stock = {name: getattr(TaskManager, name).fget for name in ("task_index", *lists)}

    def read(name: str, manager: Any) -> Any:
        if "has_lmms_tasks" not in vars(manager):
            manager.has_lmms_tasks = True
            stock["task_index"](manager).update(added := entries_for(manager))
            for listing, kinds in lists.items():
                names = stock[listing](manager)
                names[:] = sorted({*names, *(task for task in added if added[task]["type"] in kinds)})
        return stock[name](manager)

    for name in stock:
        setattr(TaskManager, name, property(functools.update_wrapper(functools.partial(read, name), stock[name])))


def own_index(manager: Any) -> Mapping[str, Any]:
    """What its `include_path` holds. Built-in tasks hide those of the same name in the manager's own index."""
    if not manager.include_path:
        return {}
    users = type(manager)(include_path=manager.include_path, include_defaults=False)
    users.has_lmms_tasks = True
    index: Mapping[str, Any] = users.task_index
    return index


def choose_each_tasks_class(choose: Callable[[type, Any], type]) -> None:
    """`choose` gets the class that lmms-eval asked for, and the task's config."""
    from lmms_eval.api.task import ConfigurableTask

    ConfigurableTask.__new__ = staticmethod(lambda kind, *_, config=None, **__: object.__new__(choose(kind, config)))


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Once. `wrapper` gets the stock function before that function's arguments."""
    stock = getattr(owner, name)
    if getattr(stock, "func", None) is not wrapper:
        setattr(owner, name, functools.update_wrapper(functools.partial(wrapper, stock), stock))


def is_wrapped(module: str, name: str) -> bool:
    return hasattr(getattr(sys.modules.get(f"lmms_eval.{module}"), name, None), "func")


def around_loading(wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets a manager's stock `load_task_or_group` before that method's arguments."""
    from lmms_eval.tasks import TaskManager

    if stock := getattr(TaskManager, "load_task_or_group", None):

        @functools.wraps(stock)
        def load_task_or_group(*arguments: Any, **options: Any) -> Any:
            return wrapper(stock, *arguments, **options)

        TaskManager.load_task_or_group = load_task_or_group


def request_type_for(method: Callable[..., Any]) -> str:
    """lmms-eval answers requests by calling the model's method that is named like their type."""
    from lmms_eval.api.model import lmms

    setattr(lmms, name := f"lmms_tasks_{method.__name__}", method)
    return name


def mend_writing_of_logs(tracker: Any, private_tasks: Collection[str], then: Callable[[str], object]) -> None:
    """lmms-eval makes a log readable by all, and takes from the samples what `--wandb_log_samples` needs."""
    stock = inspect.unwrap(tracker.save_results_samples)  # A tracker may serve several calls.

    @functools.wraps(stock)
    def save_results_samples(task_name: str, samples: Iterable[Mapping[str, Any]]) -> None:
        usual = os.umask(0o077)
        os.umask(0o077 if task_name in private_tasks else usual)
        try:
            stock(task_name=task_name, samples=[dict(sample) for sample in samples])
        finally:
            os.umask(usual)
        then(task_name)

    tracker.save_results_samples = save_results_samples


def folder_of_the_model(tracker: Any) -> str:
    """Below the `output_path`. Empty where the model's arguments name none."""
    return str(getattr(getattr(tracker, "general_config_tracker", None), "model_name_sanitized", None) or "")


def name_the_back_end(tracker: Any) -> None:
    """Given a loaded one, the tracker would copy it whole into the results, fail, and then write no log either."""
    config = getattr(tracker, "general_config_tracker", None)
    if config and not isinstance(source := getattr(config, "model_source", ""), str | None):
        config.model_source = type(source).__name__


def after_results_are_written(tracker: Any, call: Callable[[], object]) -> None:
    stock = tracker.save_results_aggregated

    def save_results_aggregated(*arguments: Any, **options: Any) -> None:
        stock(*arguments, **options)
        call()

    tracker.save_results_aggregated = save_results_aggregated


def without_retries(method: Callable[..., Any]) -> Callable[..., Any]:
    return getattr(method, "__wrapped__", method)


def requests_of(task: Any) -> Any:
    """Empty until they are built."""
    return getattr(task, "instances", None) or ()


def is_padding(request: Any) -> bool:
    """Whether it only keeps ranks in step. Before 0.7.3, most such requests are repeats of the last real one."""
    return bool(request.metadata.get("__padding_only__"))


# Back ends. These patches last for one call of ours.


@contextmanager
def replaced(owner: object, **attributes: object) -> Iterator[None]:
    own = vars(owner)
    stock = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes.keys() - stock.keys():
            del own[name]
        own.update(stock)


@contextmanager
def quietly(lm: Any, stand_ins: Iterable[tuple[object, object]]) -> Iterator[None]:
    """Back ends expect one call with all requests. We make many small ones, and spare each its bar and its summary."""
    from lmms_eval.models.model_utils import usage_metrics
    from loguru import logger
    from tqdm import tqdm

    stand_ins = [
        *stand_ins,
        (tqdm, lambda items=None, **_: tqdm(items, disable=True)),
        # For its bar it adds up all calls so far after each one. Over 30,000 samples that takes minutes.
        (usage_metrics.get_running_totals, functools.partial(dict, total_tokens=0)),
    ]
    backend = sys.modules.get(lm.generate_until.__module__) or ModuleType("none")
    own = {name: new for name, value in vars(backend).items() for old, new in stand_ins if value is old}
    logger.disable(summaries := "lmms_eval.models.model_utils.gen_metrics")
    try:
        with replaced(backend, **own):
            yield
    finally:
        logger.enable(summaries)


def adds_a_system_message(lm: Any) -> bool:
    """Whether it puts its own `system_prompt` before the task's. Chat templates expect just one."""
    modules = {base.__module__.removeprefix("lmms_eval.models.chat.") for base in type(lm).__mro__}
    return hasattr(lm, "system_prompt") and not modules.isdisjoint(_ADD_A_SYSTEM_MESSAGE)


def replicas_of(lm: Any) -> int:
    """`async_hf_model` spreads a call over its GPUs."""
    return len(workers) if isinstance(workers := getattr(lm, "_workers", None), list) else 1


def ranks_in_one_model(lm: Any) -> int:
    return int(max(getattr(lm, "_tp_world_size", 1), getattr(lm, "data_parallel_size", 1)))


def is_vllm(lm: Any) -> bool:
    return hasattr(lm, "_select_max_new_tokens") and hasattr(getattr(lm, "client", None), "llm_engine")


@contextmanager
def within_the_tasks_limit(lm: Any) -> Iterator[None]:
    """`vllm` would raise a task's token limit to its own."""
    own = {"_select_max_new_tokens": lambda limit: int(limit or lm.max_new_tokens)} if is_vllm(lm) else {}
    with replaced(lm, **own):
        yield


@contextmanager
def around_calls(lm: Any, wrappers: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """Put a wrapper, by kind, around the call that a back end makes of its model. It gets that call first."""
    from unittest import mock

    client, module = getattr(lm, "client", None), sys.modules.get(type(lm).__module__)
    owner, names, kind = getattr(lm, "model", None), ["generate"], "transformers"
    if is_vllm(lm):
        owner, names, kind = client, ["chat", "generate"], "vllm"
    elif hasattr(getattr(client, "models", None), "generate_content"):
        owner, names, kind = getattr(client, "models", None), ["generate_content"], "gemini"
    elif sdk := getattr(module, "anthropic", None):  # It makes a new client in each call.
        owner, names, kind = sdk.resources.Messages, ["create"], "anthropic"
    with ExitStack() as patches:
        if type(lm).__module__.endswith(".llava_hf") and (processor := getattr(lm, "_image_processor", None)):
            patches.enter_context(_taking_no_images(type(processor)))
        for name in (name for name in names if hasattr(owner, name)):
            wrapped = functools.partial(wrappers[kind], getattr(owner, name))
            new = functools.partialmethod(wrapped) if inspect.isclass(owner) else wrapped
            patches.enter_context(mock.patch.object(owner, name, new))
        yield


def _taking_no_images(processor: Any) -> Any:
    """For a text alone, `llava_hf` gives its processor an empty list of images, which that cannot take."""
    from unittest import mock

    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        return stock(
            self, *arguments, **{name: each for name, each in options.items() if name != "images" or each != []}
        )

    stock = processor.__call__
    return mock.patch.object(processor, "__call__", call)


def key_of(client: Any) -> str:
    """That of an OpenAI client, or of `litellm`'s stand-in for one."""
    return getattr(client, "api_key", None) or getattr(client.chat.completions, "_api_key", None) or ""


def set_rank(lm: Any, rank: int, world_size: int) -> None:
    lm._rank, lm._world_size = rank, world_size


def without_cleaning(lm: Any) -> AbstractContextManager[None]:
    """After generation, lmms-eval deletes a back end's networks, and frees all that its accelerator holds."""
    return replaced(lm, clean=lambda: None)


def shut_down(lm: Any) -> None:
    """lmms-eval's own cleaning leaves vLLM's engine and its workers alive, with most of the GPU."""
    if is_vllm(lm):
        import torch

        vars(lm).pop("client").llm_engine.engine_core.shutdown()
        gc.collect()
        torch.cuda.empty_cache()
