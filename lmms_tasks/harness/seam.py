"""What hooks cannot do, for tasks that name a benchmark in their `metadata`.

Load errors stop the run, a user's own data is cleaned, answers are stored and graded as they arrive, and many at once.
lmms-eval scores four at a time, so we call the task's `process_results` in the step before, `apply_filters`.
"""

import logging
import traceback
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from lmms_eval.api.reasoning import parse_reasoning_tags_config, strip_reasoning_tags
from lmms_eval.api.task import ConfigurableMessagesTask, ConfigurableTask

from judges import SetupError
from judges.client import is_local
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.messages import show_messages
from lmms_tasks.core.options import EXTRA_BODY
from lmms_tasks.core.published import departures
from lmms_tasks.core.records import FAULT, Record, Run
from lmms_tasks.episodes.journal import Reply
from lmms_tasks.harness import ending, internals
from lmms_tasks.harness.answering import answers
from lmms_tasks.harness.config import REFUSED, Config, check_keys, refuse, without_variant
from lmms_tasks.harness.conversations import with_system_instruction
from lmms_tasks.harness.generation import request_for
from lmms_tasks.harness.hooked_task import Item, Result, portable
from lmms_tasks.harness.ranks import gathered, is_first_rank, together
from lmms_tasks.harness.resuming import Resumption
from lmms_tasks.harness.running import REQUEST, RunningTask, prepared, running_task
from lmms_tasks.harness.served import is_served
from lmms_tasks.harness.stopping import stop, stopping_the_run
from lmms_tasks.results.intervals import extremes_over, score_interval
from lmms_tasks.results.log_format import log_entry

AFTER_GENERATION = ("filter_list", "reasoning_tags", "auto_strip_thinking")

log = logging.getLogger(__name__)


class SeamTask(ConfigurableTask):  # type: ignore[misc]
    refused_keys: Mapping[str, str] = REFUSED

    def __init__(self, config: Config, model_name: str | None = None) -> None:
        show_messages()
        ending.install()
        self._results: dict[int, Result] = {}
        self.interval: tuple[float, float] | None = None
        self.departures: list[str] = []
        with stopping_the_run():
            stated = without_variant(config)
            check_keys(stated, self.refused_keys)
            try:
                super().__init__(config=prepared(stated), model_name=model_name)
                for position in self.running.sound_places[:1]:  # lmms-eval tries the first doc, which may be odd.
                    self.doc_to_text(self.eval_docs[position])
            except SetupError:
                raise
            except Exception as error:  # lmms-eval tries the hooks on a doc.
                place = traceback.extract_tb(error.__traceback__)[-1]
                raise SetupError(
                    f"{stated['task']}: its loader, a hook or a template failed ({error!r}), "
                    f"at line {place.lineno} of {place.filename}. Mend it."
                ) from error
        if isinstance(stated.get("dataset_path"), str):  # The results file is to say what the user wrote.
            for key in ("dataset_path", "dataset_name", "dataset_kwargs"):
                self.config[key] = stated.get(key)
        self.extra_body: dict[str, Any] | None = self.running.task.options[EXTRA_BODY]
        self._check_the_back_end()
        self.running.evaluation.unsaved_answers.append(self._ungraded_run)

    def _check_the_back_end(self) -> None:
        evaluation, lm = self.running.evaluation, self.running.evaluation.lm
        if self.extra_body and lm is not None and not is_served(lm):
            variable = self.running.task.options.variables[EXTRA_BODY].name or EXTRA_BODY
            stop(f"{variable} needs --model openai, async_openai or litellm. Serve the model, or unset it.")
        if evaluation.system_instruction and evaluation.chat and evaluation.model_args.get("system_prompt"):
            stop("The model takes one system message. Give --system_instruction or system_prompt, not both.")
        if internals.is_vllm(lm) and "max_new_tokens" in self.running.evaluation.model_args:
            log.warning("%s keeps its own token limit. To change it, use --gen_kwargs max_new_tokens=.", self.task_name)

    @property
    def running(self) -> RunningTask:
        return running_task(self)

    def doc_to_text(self, doc: Doc) -> Any:
        """Here and below, no hook or template is given the doc of an odd row."""
        with self.running.telling_the_hooks():
            return "" if doc.get(FAULT) else super().doc_to_text(doc)

    def doc_to_visual(self, doc: Doc) -> Any:
        with self.running.telling_the_hooks():
            return [] if doc.get(FAULT) else super().doc_to_visual(doc)

    def doc_to_target(self, doc: Doc) -> Any:
        with self.running.telling_the_hooks():
            return "" if doc.get(FAULT) else super().doc_to_target(doc)

    def download(self, dataset_kwargs: object = None) -> None:
        """lmms-eval would try five times, and then hide the cause."""
        try:
            internals.without_retries(ConfigurableTask.download)(self, dataset_kwargs)
            count = len(self.eval_docs)
        except Exception as error:
            raise SetupError(f"{self.config.task}: loading or process_docs failed ({error!r}). Mend it.") from error
        if not count:
            raise refuse(vars(self.config), "process_docs", "it leaves no doc")

    def override_metric(self, metric_name: str) -> None:
        """Under `--predict_only` we still log each sample, so that it can be scored later."""
        self.running.evaluation.predict_only = True

    @together()
    def build_all_requests(self, **options: Any) -> None:
        self.running.evaluation.system_instruction = options.get("system_instruction")
        # Cached requests would be keyed by the task's name alone, and outlive a change of data.
        super().build_all_requests(**{**options, "cache_requests": False})

    def construct_requests(self, doc_id: int, ctx: str, **options: Any) -> Any:
        return request_for(answers, ctx, self, super().construct_requests(doc_id, ctx, **options), **options)

    def resume(self, lm: Any, places: Collection[int], name: str | None) -> Resumption:
        self.resumption = Resumption(self.running.evaluation, lm, self.config, places, name, self.extra_body)
        if self.resumption.unnamed:
            self.running.evaluation.journals.append(self.resumption.unnamed)
        return self.resumption

    def answered(self, position: int, draw: int, reply: Reply) -> None:
        running, tags = self.running, self._reasoning_tags
        running.cut_off[position, draw] = reply.cut_off
        if self._grades_early and (tags is None or strip_reasoning_tags(reply.text, tags) == reply.text.strip()):
            sample = running.unanswered[position].sample
            running.grading.begin(Record(sample, reply.text, position=position, draw=draw, cut_off=reply.cut_off))

    @together()
    def apply_filters(self) -> None:
        running = self.running
        if not running.evaluation.predict_only:
            running.evaluation.save_answers()
        requests = self._filtered()
        self._results, running.graded_at = {}, {}
        if running.evaluation.predict_only:
            if is_first_rank():
                log.info("%s is not scored. To score it, run: %s", self.task_name, running.finishing_command)
            given: Sequence[Mapping[str, Any]] = [running.items(["coverage"], ())] * len(requests)
            figures = running.figures = {"coverage": 0.0}
        else:
            if self._judges_in_process and running.evaluation.model_is_named:
                internals.shut_down(running.evaluation.lm)
            given = running.task.until_judged(
                self._process, requests, running.judge, lambda request, _: running.graded_at.get(request.doc_id, ())
            )
            everyone = gathered(portable(record) for records in running.graded_at.values() for record in records)
            running.note_gaps(record.grade.failure for record in everyone)
            figures = running.measure(everyone, quietly=not is_first_rank())
            self.interval = score_interval(everyone, extremes_over(everyone, running.task.benchmark))
            self.departures = departures(replace(running.run, records=everyone), running.task)
        self._results = {
            request.doc_id: self._result(request, result, figures)
            for request, result in zip(requests, given, strict=True)
        }

    def process_results(self, doc: Doc, results: Sequence[Any]) -> Any:
        if self._results and (request := self.running.request_for(doc)):
            return self._results[request.doc_id]
        with self.running.telling_the_hooks():
            return super().process_results(doc, results)

    @cached_property
    def _judges_in_process(self) -> bool:
        return any(map(is_local, self.running.task.benchmark.judge_models(self.running.judge)))

    @cached_property
    def _grades_early(self) -> bool:
        """Not where the judge needs the model's GPU, or where a user's hook may change what is graded."""
        is_ours = self.running.changes.keys().isdisjoint(("process_results", "filter_list", "auto_strip_thinking"))
        return is_ours and not (self.running.evaluation.judges_later or self._judges_in_process)

    @cached_property
    def _reasoning_tags(self) -> Any:
        chosen = getattr(self.running.evaluation.arguments, "reasoning_tags", None)
        return parse_reasoning_tags_config(chosen, self.config.reasoning_tags)

    def _process(self, request: Any) -> Mapping[str, Any]:
        """What lmms-eval does for one doc."""
        arguments = self.running.evaluation.arguments
        docs = self.eval_docs if getattr(arguments, "process_with_media", True) else self.eval_docs_no_media
        token = REQUEST.set(request)
        try:
            doc, responses = docs[request.doc_id], self._responses(request)
            if doc.get(FAULT):
                return dict(self.running.result(self.running.graded(doc, responses)))
            return dict(self.process_results(doc, [responses]))
        finally:
            REQUEST.reset(token)

    def _filtered(self) -> list[Any]:
        """The requests, once the YAML's filters have seen them."""
        requests = self._answered()
        if not all(request.filtered_resps for request in requests) or not requests:
            super().apply_filters()
            for request in self.instances or ():
                for name, responses in request.filtered_resps.items():
                    if isinstance(responses, list) and len(responses) == 1:
                        request.filtered_resps[name] = responses[0]
        return requests

    def _responses(self, request: Any) -> list[Any]:
        """What is graded, now or by `score`."""
        filtered, tags = next(iter(request.filtered_resps.values())), self._reasoning_tags
        responses = filtered if isinstance(filtered, list) else [filtered]
        return [strip_reasoning_tags(each, tags) if tags and isinstance(each, str) else each for each in responses]

    def _result(self, request: Any, given: Mapping[str, Any], figures: Mapping[str, Any]) -> Result:
        running = self.running
        records = running.graded_at.get(request.doc_id) or running.records(request, self._responses(request))
        ours = {name: item for name, item in given.items() if isinstance(item, Item)}
        for item in ours.values():
            item.records = ()  # The figures are known by now, so these need not travel to the first rank.
        theirs = {name: value for name, value in given.items() if name not in ours}
        aggregated = {name: value for name, value in theirs.items() if name in self.aggregation() and value is not None}
        aggregated |= {name: item for name, item in ours.items() if item.metric in figures}
        listed = dict.fromkeys(each["metric"] for each in self.config.metric_list if isinstance(each["metric"], str))
        return Result(aggregated, {**listed, **log_entry(running.run, records), **theirs})

    def _answered(self) -> list[Any]:
        for request in self.instances or ():
            # A request stays unanswered once lmms-eval's token budget is spent; half a surrogate pair loses the log.
            missing = ["[LMMS_EVAL_BUDGET_EXCEEDED]"] * (request.repeats - len(request.resps))
            request.resps = [str(answer or "").encode(errors="replace").decode() for answer in request.resps + missing]
        return [request for request in self.instances or () if not internals.is_padding(request)]

    def _ungraded_run(self) -> Run:
        run, records = self.running.run, list[Record]()
        try:
            answers = [(request, self._responses(request)) for request in self._filtered()]
        except Exception as error:
            log.warning("%s: a filter failed (%r), so its answers are saved as they came.", self.task_name, error)
            answers = [(request, request.resps) for request in self._answered()]
            changes = {key: how for key, how in run.protocol["changes"].items() if key not in AFTER_GENERATION}
            run = replace(run, protocol={**run.protocol, "changes": changes})
        for request, responses in answers:
            draws = self.running.records(request, responses)
            # A picture is a closure, which cannot travel to the first rank. The log notes only that there is one.
            records += [
                replace(each, sample=replace(each.sample, picture=each.sample.picture and bytes)) for each in draws
            ]
        return replace(run, records=records)


class ChatSeamTask(SeamTask, ConfigurableMessagesTask):  # type: ignore[misc]
    """For back ends that take messages."""

    def doc_to_messages(self, doc: Doc, **options: Any) -> Any:
        with self.running.telling_the_hooks():
            messages = super().doc_to_messages(doc, **options)
        return with_system_instruction(messages, self.running.evaluation.system_instruction)
