"""Every private name of lmms-eval that we use, every patch of it, and the one look at its call stack.

Many users run a fork. So the lists below are checked when a task loads, and nothing is found missing after the GPU
hours. lmms-eval imports this module at every start, so it must stay quick to import.
"""

import functools
import gc
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import ModuleType
from typing import Any, NamedTuple

CURE = "Install lmms-eval 0.7.3."
RUN_ARGUMENTS = (
    *("model", "model_args", "launcher_args", "use_cache", "log_samples", "predict_only", "evaluation_tracker"),
    *("random_seed", "numpy_random_seed", "torch_random_seed"),
)
_LOADERS = ("load_task_or_group", "load_config")

# A name is `<module>:<attribute>`, or `<module>:<function>(<parameter>)`.
FOR_REGISTRATION = (
    *(f"tasks:TaskManager.{name}" for name in ("task_index", "all_tasks", "all_groups", "all_subtasks")),
    "tasks:TaskManager(include_defaults)",
    "utils:load_yaml_config",
)
"""The names that registration needs. If one is missing, our tasks are reached through `--include_path` alone."""
FOR_THE_CLASS = ("tasks:TaskManager._config_is_python_task",)
FOR_A_RUN = (
    *(f"api.task:{name}" for name in ("TaskConfig", "ConfigurableTask", "ConfigurableMessagesTask")),
    *(f"api.task:ConfigurableTask.{name}" for name in ("eval_docs", "eval_docs_no_media", "instances")),
    *(f"evaluator:simple_evaluate({name})" for name in RUN_ARGUMENTS),
    *(f"evaluator:evaluate({name})" for name in ("lm", "task_dict", "cli_args", "system_instruction")),
    "evaluator:simple_parse_args_string",
    "evaluator_utils:get_task_list",
    *(f"utils:{name}" for name in ("make_table", "sanitize_model_name", "simple_parse_args_string")),
    *(f"loggers:WandbLogger.{name}" for name in ("post_init", "log_eval_samples")),
    "caching.response_cache:ResponseCache(model_fingerprint)",
    *(f"tasks:TaskManager.{name}" for name in _LOADERS),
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
"""The names that a run needs. If one of them, or of `FOR_THE_CLASS`, is missing, the run stops."""
OF_BACK_ENDS = {
    "lmms": ("task_dict",),
    "OpenAICompatible": ("client", "num_concurrent"),
    "AsyncOpenAIChat": ("client", "num_cpus"),
    "VLLM": ("client", "_select_max_new_tokens", "data_parallel_size", "_tp_world_size"),
}
"""By class, what we need of the tested model."""
_ADD_A_SYSTEM_MESSAGE = ("llava_onevision2", "qwen2_5_omni", "qwen3_omni", "qwen3_vl")


def missing(names: Iterable[str], lm: object = None) -> list[str]:
    """The `names` that this lmms-eval lacks, and the attributes of `OF_BACK_ENDS` that `lm` lacks."""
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


class Callers(NamedTuple):
    """What of lmms-eval is running."""

    is_running: bool
    command_line: ModuleType | None
    run_arguments: dict[str, Any]
    """The `RUN_ARGUMENTS` of the innermost `simple_evaluate`. Empty outside one."""


def callers() -> Callers:
    """Find out from the call stack what of lmms-eval is running. There is no other way to tell.

    `simple_evaluate` keeps the model's name, the seeds and the tracker to itself, and cannot be wrapped, as callers
    have imported it by name before we are loaded. And a task that fails to load is not told of the command line.
    """
    frame, frames = inspect.currentframe(), []
    while frame and (frame := frame.f_back):
        if str(frame.f_globals.get("__package__")).partition(".")[0] == "lmms_eval":
            frames.append(frame)
    main = (
        sys.modules[each.f_globals["__name__"]] for each in frames if each.f_code.co_filename.endswith("__main__.py")
    )
    run = next((each.f_locals for each in frames if each.f_code.co_name == "simple_evaluate"), {})
    return Callers(bool(frames), next(main, None), {name: run[name] for name in RUN_ARGUMENTS if name in run})


# Patches that last. Each leaves what is not ours as it is.


def is_registered() -> bool:
    return is_wrapped("utils", "load_yaml_config")


def add_to_each_task_manager(entries_for: Callable[[Any], Mapping[str, Mapping[str, Any]]]) -> None:
    """Add entries to each `TaskManager`'s index at its first read, so that older managers get them too."""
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
    """The index of a manager's `include_path` alone. In its full index, built-in tasks hide those of one name."""
    if not manager.include_path:
        return {}
    users = type(manager)(include_path=manager.include_path, include_defaults=False)
    users.has_lmms_tasks = True
    index: Mapping[str, Any] = users.task_index
    return index


def complete_each_config(complete: Callable[[dict[str, Any], str | None], object]) -> None:
    """Have `complete` called with each config and the back end's name, just before lmms-eval reads its `class`."""
    from lmms_eval.tasks import TaskManager

    def has_a_class(stock: Callable[..., Any], manager: Any, config: dict[str, Any]) -> Any:
        complete(config, manager.model_name)
        return stock(manager, config)

    _wrap_method(TaskManager, "_config_is_python_task", has_a_class)


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function of `owner` by `wrapper`, once. `wrapper` gets the stock function as its first argument."""
    stock = getattr(owner, name)
    if getattr(stock, "func", None) is not wrapper:
        setattr(owner, name, functools.update_wrapper(functools.partial(wrapper, stock), stock))


def is_wrapped(module: str, name: str) -> bool:
    return hasattr(getattr(sys.modules.get(f"lmms_eval.{module}"), name, None), "func")


def around_loading(wrapper: Callable[..., Any]) -> None:
    """Wrap `TaskManager`'s methods of loading tasks. `wrapper` gets the stock method as its first argument."""
    from lmms_eval.tasks import TaskManager

    for name in (name for name in _LOADERS if hasattr(TaskManager, name)):
        _wrap_method(TaskManager, name, wrapper)


def around_methods(wrappers: Mapping[str, Callable[..., Any]]) -> None:
    """Wrap each `<class>.<method>` that `lmms_eval.loggers` has, once. A wrapper gets the stock method first."""
    from lmms_eval import loggers

    for path, wrapper in wrappers.items():
        kind, _, name = path.partition(".")
        if hasattr(owner := getattr(loggers, kind, None), name) and owner:
            _wrap_method(owner, name, wrapper)


def _wrap_method(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    if not hasattr(stock := getattr(owner, name), "is_ours"):
        method = functools.wraps(stock)(lambda *arguments, **options: wrapper(stock, *arguments, **options))
        vars(method)["is_ours"] = True
        setattr(owner, name, method)


def around_uploads(tracker: Any, wrapper: Callable[..., Any]) -> None:
    if hub_client := getattr(tracker, "api", None):
        wrap(hub_client, "upload_folder", wrapper)


def rename_the_model(tracker: Any, rename: Callable[[str], str]) -> None:
    """Change the model's name in a tracker's results, and in the name of their folder."""
    from lmms_eval.utils import sanitize_model_name

    config: Any = getattr(tracker, "general_config_tracker", None)
    if (name := getattr(config, "model_name", None)) and rename(name) != name:
        config.model_name, config.model_name_sanitized = rename(name), sanitize_model_name(rename(name))


def around_names_of_runs(wrapper: Callable[..., str]) -> None:
    """Wrap the function that shortens a logger's run name, made of the back end, its arguments and the time."""
    from lmms_eval import utils

    if hasattr(utils, "sanitize_long_string"):
        wrap(utils, "sanitize_long_string", wrapper)


def around_runs_of_the_command_line(wrapper: Callable[..., Any]) -> None:
    """Wrap the command line's `simple_evaluate`, which, unlike other callers, it looks up at each call."""
    if evaluator := getattr(callers().command_line, "evaluator", None):
        wrap(evaluator, "simple_evaluate", wrapper)


def edit_log_lines(edit: Callable[[str, bool], str]) -> None:
    """Pass each log line of lmms-eval's command line through `edit`, since it logs `HF_TOKEN`.

    A caller in Python keeps its logging as it is.

    `edit` is told whether a line may quote a sample, as those of `--write_out` and a back end's debugging lines do.
    """
    from loguru import logger

    def patch(record: Any) -> None:
        debugs_a_model = record["level"].name == "DEBUG" and str(record["name"]).startswith("lmms_eval.models.")
        record["message"] = edit(record["message"], debugs_a_model or record["function"] == "print_writeout")

    if callers().command_line:
        logger.configure(patcher=patch)


def store_in_response_caches(shown: Callable[[str], str]) -> None:
    """Have `--use_cache` store the model's arguments as `shown` gives them. Its keys, which hash them, stay."""
    from lmms_eval.caching.response_cache import ResponseCache

    class Fingerprint(str):
        def __conform__(self, _protocol: object) -> str:
            """SQLite stores what this gives."""
            return shown(str(self))

    def make(stock: Callable[..., None], *arguments: Any, **options: Any) -> None:
        if "model_fingerprint" in options:
            options["model_fingerprint"] = Fingerprint(options["model_fingerprint"])
        stock(*arguments, **options)

    _wrap_method(ResponseCache, "__init__", make)


def request_type_for(method: Callable[..., Any]) -> str:
    """Add `method` to all back ends, and return its name, which is the request type that lmms-eval calls it for."""
    from lmms_eval.api.model import lmms

    setattr(lmms, name := f"lmms_tasks_{method.__name__}", method)
    return name


def mend_writing_of_logs(tracker: Any, private_tasks: Collection[str], then: Callable[[str], object]) -> None:
    """Have a tracker write private tasks' logs for their owner alone, and call `then` after each log.

    It is given copies of the samples, since it takes out of them what `--wandb_log_samples` needs.
    """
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
    """The name of the model's folder below the `output_path`. Empty where the model's arguments name none."""
    return str(getattr(getattr(tracker, "general_config_tracker", None), "model_name_sanitized", None) or "")


def name_the_back_end(tracker: Any) -> None:
    """Replace a loaded back end in a tracker by its class's name.

    The tracker would copy it whole into the results, fail, and then write no log either.
    """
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


class Row(dict[str, Any]):
    """A doc's result for lmms-eval, which logs all of its keys, but aggregates only those that `items` gives."""

    def __init__(self, metrics: Mapping[str, Any], logged: Mapping[str, Any]) -> None:
        super().__init__({**logged, **metrics})
        self._metrics = metrics

    def items(self) -> Any:
        return self._metrics.items()


class Arguments(str):
    """`model_args` or `gen_kwargs` as the text that lmms-eval wants, along with the exact `values`.

    The text alone cannot hold a list, a dict or a blank.
    """

    values: dict[str, Any]

    @classmethod
    def of(cls, given: str | Mapping[str, Any]) -> "Arguments":
        from lmms_eval.utils import simple_parse_args_string

        text = cls(given if isinstance(given, str) else ",".join(f"{key}={value}" for key, value in given.items()))
        text.values = simple_parse_args_string(given) if isinstance(given, str) else dict(given)
        return text


@contextmanager
def taking_arguments_as_they_are() -> Iterator[None]:
    from lmms_eval import evaluator, utils

    def parse(text: str) -> Any:
        return dict(text.values) if isinstance(text, Arguments) else stock(text)

    stock = utils.simple_parse_args_string
    with replaced(utils, simple_parse_args_string=parse), replaced(evaluator, simple_parse_args_string=parse):
        yield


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
    """Silence a back end's progress bar and summary, and replace the objects in `stand_ins` in its module.

    Back ends expect one call with all requests, but get many small calls here.
    """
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
    """The number of copies of the model: more than 1 where `async_hf_model` spreads a call over its GPUs."""
    return len(workers) if isinstance(workers := getattr(lm, "_workers", None), list) else 1


def ranks_in_one_model(lm: Any) -> int:
    return int(max(getattr(lm, "_tp_world_size", 1), getattr(lm, "data_parallel_size", 1)))


def is_vllm(lm: Any) -> bool:
    return hasattr(lm, "_select_max_new_tokens") and hasattr(getattr(lm, "client", None), "llm_engine")


@contextmanager
def within_the_tasks_limit(lm: Any) -> Iterator[None]:
    """Keep the `vllm` back end from raising a task's token limit to its own."""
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
    """A patch that keeps an empty list of images from a processor. `llava_hf` gives it one, on which it fails."""
    from unittest import mock

    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        return stock(
            self, *arguments, **{name: each for name, each in options.items() if name != "images" or each != []}
        )

    stock = processor.__call__
    return mock.patch.object(processor, "__call__", call)


def key_of(client: Any) -> str:
    """The API key of an OpenAI client, or of `litellm`'s stand-in for one."""
    return getattr(client, "api_key", None) or getattr(client.chat.completions, "_api_key", None) or ""


def set_rank(lm: Any, rank: int, world_size: int) -> None:
    lm._rank, lm._world_size = rank, world_size


def without_cleaning(lm: Any) -> AbstractContextManager[None]:
    """A context in which lmms-eval does not delete a back end's networks and free its accelerator after generation."""
    return replaced(lm, clean=lambda: None)


def shut_down(lm: Any) -> None:
    """Shut vLLM's engine down. lmms-eval's own cleaning leaves it and its workers alive, with most of the GPU."""
    if is_vllm(lm):
        import torch

        vars(lm).pop("client").llm_engine.engine_core.shutdown()
        gc.collect()
        torch.cuda.empty_cache()
