"""All that is checked once the run is known, before its first request: back end, settings, hooks, tools and judge."""

import logging
import sys
from typing import TYPE_CHECKING

from judges import Judge, SetupError
from judges.client import fingerprint, is_local
from lmms_tasks.core import layout, settings
from lmms_tasks.core.checks import check_settings, checked_judge, has_default_judge
from lmms_tasks.core.odd_rows import odd_rows_notice
from lmms_tasks.core.options import EXTRA_BODY
from lmms_tasks.core.protocol import with_protocol
from lmms_tasks.core.records import Run
from lmms_tasks.core.sampling import refuse_beside_a_sample
from lmms_tasks.core.task import Task
from lmms_tasks.harness import internals
from lmms_tasks.harness.config import check_prompting
from lmms_tasks.harness.evaluation import Evaluation
from lmms_tasks.harness.measurement import Measurement
from lmms_tasks.harness.probing import try_own_hooks
from lmms_tasks.harness.ranks import is_first_rank
from lmms_tasks.harness.served import is_served
from lmms_tasks.harness.stopping import stopping_the_run

if TYPE_CHECKING:
    from lmms_tasks.harness.task import BenchmarkTask

_SWITCHES_OF_THINKING = ("extra_body", "chat_template_kwargs", "enable_thinking")

log = logging.getLogger(__name__)


@stopping_the_run()
def start(task: "BenchmarkTask", evaluation: Evaluation) -> Measurement:
    """Give the task its `measurement`, or stop the run."""
    definition = task.definition
    _check_the_back_end(task, evaluation)
    check_settings(definition)
    if evaluation.limit or evaluation.offset:
        refuse_beside_a_sample("--limit" if evaluation.limit else "--offset")
    _warn_of_what_has_no_effect(task, evaluation)
    tools = task.episodes.check_tools() if task.episodes else None
    # An episode is not a response that could be made up.
    try_own_hooks(task, chat=evaluation.chat, scores=not (task.episodes or evaluation.predict_only))
    if definition.benchmark.private:
        evaluation.keep_private(definition.name)
    heading = _heading(task, evaluation, tools)
    _announce(task, heading)
    if task.episodes:
        task.config.metadata |= task.episodes.settings()
    judge = _judge(definition, evaluation)
    is_graded_as_it_came = task.changes.keys().isdisjoint(("process_results", "filter_list", "auto_strip_thinking"))
    grades_early = is_graded_as_it_came and not (evaluation.judges_later or judges_in_process(definition, judge))
    _add_the_official_extra_body(task, evaluation)
    task.resumption = None
    task.measurement = Measurement(definition, evaluation, judge, heading, task.config, grades_early)
    evaluation.tasks.append(task)
    return task.measurement


def judges_in_process(task: Task, judge: Judge) -> bool:
    """Whether any of the task's judges runs in this process, and so needs the GPU of the tested model."""
    return any(map(is_local, task.benchmark.judge_models(judge)))


def _check_the_back_end(task: "BenchmarkTask", evaluation: Evaluation) -> None:
    options, lm = task.definition.options, evaluation.lm
    if lacking := internals.missing((), lm):
        raise SetupError(f"{task.config.task} cannot run: this lmms-eval lacks {', '.join(lacking)}. {internals.CURE}")
    check_prompting(vars(task.config), task.lmms_eval_specific_kwargs or {}, options.names, chat=evaluation.chat)
    if options[EXTRA_BODY] and lm is not None and not is_served(lm):
        variable = options.variables[EXTRA_BODY].name or EXTRA_BODY
        raise SetupError(f"{variable} needs --model openai, async_openai or litellm. Serve the model, or unset it.")
    if evaluation.system_instruction and evaluation.chat and evaluation.model_args.get("system_prompt"):
        raise SetupError("The model takes one system message. Give --system_instruction or system_prompt, not both.")


def _warn_of_what_has_no_effect(task: "BenchmarkTask", evaluation: Evaluation) -> None:
    name, options, tags = task.definition.name, task.definition.options, task.config.reasoning_tags
    for key in options.unknown:
        known = ", ".join(options.names) or "none"
        log.warning("%s: %s in its metadata has no effect. Its options are: %s.", name, key, known)
    # The flag has a default, so only the command tells whether the user gave it.
    is_flagged = any(word.partition("=")[0] == "--reasoning_tags" for word in sys.argv)
    if is_flagged and tags not in (None, getattr(evaluation.arguments, "reasoning_tags", tags)):
        log.warning(
            "%s: --reasoning_tags has no effect, as the task sets reasoning_tags itself. "
            "To change them, include its YAML in one of your own.",
            name,
        )
    if internals.is_vllm(evaluation.lm) and "max_new_tokens" in evaluation.model_args:
        log.warning("%s keeps its own token limit. To change it, use --gen_kwargs max_new_tokens=.", name)


def _add_the_official_extra_body(task: "BenchmarkTask", evaluation: Evaluation) -> None:
    """Add the official evaluator's `extra_body` for a served model, unless the user has chosen their own.

    It goes among the generation arguments, so that it is left out for a server that refuses it.
    """
    definition, generation = task.definition, task.config.generation_kwargs
    is_chosen = definition.options[EXTRA_BODY] is not None or not generation.keys().isdisjoint(_SWITCHES_OF_THINKING)
    if definition.official and definition.benchmark.official_extra_body and is_served(evaluation.lm) and not is_chosen:
        generation["extra_body"] = dict(definition.benchmark.official_extra_body)


def _heading(task: "BenchmarkTask", evaluation: Evaluation, tools: str | None) -> Run:
    definition, samples = task.definition, task.all_samples
    return with_protocol(
        Run(definition.name, evaluation.model, [], data=task.docs.source),
        definition,
        definition.options.names,
        samples=fingerprint([(sample.id, sample.prompt, sample.target) for sample in samples])[:16],
        data_size=len(samples),
        sources=task.sources,
        metrics=task.metric_list.listed,
        changes=task.changes,
        **({"sample": task.sample_size} if task.sample_size else {}),
        **({"tools": tools} if tools else {}),
    )


def _announce(task: "BenchmarkTask", heading: Run) -> None:
    name, samples = task.definition.name, task.all_samples
    if (notice := task.config.metadata.pop("notice", None)) and name in layout.task_files():
        log.info("%s", notice)
    log.info("%s: %d samples in %s", name, len(samples), task.docs.source or task.config.dataset_path)
    if task.sample_size:
        log.info("%s: %s takes %d of them at random.", name, settings.SAMPLE.name, task.sample_size)
    if (odd_rows := odd_rows_notice(name, samples)) and is_first_rank():
        log.warning("%s", odd_rows)
    if overrides := heading.protocol["prompt_overrides"]:
        whose = "the official" if set(overrides) <= set(task.definition.official_prompts) else "your"
        log.info("%s uses %s wording of %s.", name, whose, ", ".join(overrides))


def _judge(task: Task, evaluation: Evaluation) -> Judge:
    judge = task.judge(evaluation.client)
    # A server that lmms-eval launches is not up yet. It could never be the default judge, though.
    if evaluation.predict_only or (evaluation.launches_judge and not has_default_judge(task, judge)):
        return judge
    try:
        return checked_judge(task, judge, tested=evaluation.model)
    except SetupError as error:
        if not evaluation.launches_judge:
            raise
        raise SetupError(f"{error} If --launcher_args starts the judge, name it in JUDGE_MODEL.") from None
