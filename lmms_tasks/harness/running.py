"""One of our tasks within a run of lmms-eval. With the seam or without, its hooks work through this."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from judges import Reason, SetupError, Unscored
from judges.client import fingerprint
from judges.images import MAX_UPLOAD_BYTES
from lmms_tasks.core import layout, references
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.checks import check_settings, checked_judge, has_default_judge
from lmms_tasks.core.early_grading import EarlyGrading
from lmms_tasks.core.grading import generation_failure, unasked
from lmms_tasks.core.messages import show_messages
from lmms_tasks.core.odd_rows import odd_rows_notice
from lmms_tasks.core.options import EXTRA_BODY
from lmms_tasks.core.parts import Data, require_unique
from lmms_tasks.core.protocol import with_judge, with_protocol
from lmms_tasks.core.records import FAULT, Picture, Record, Run, Sample
from lmms_tasks.core.run_warnings import run_warnings
from lmms_tasks.core.task import workers_for
from lmms_tasks.episodes.environment import Episodes
from lmms_tasks.harness import config as configs
from lmms_tasks.harness import internals
from lmms_tasks.harness.data import CleanedDocs, with_cleaned_docs
from lmms_tasks.harness.evaluation import current_evaluation
from lmms_tasks.harness.hooked_task import HookedTask, Result, aggregate, decoded
from lmms_tasks.harness.metric_list import MetricList
from lmms_tasks.harness.probing import try_own_hooks
from lmms_tasks.harness.ranks import is_first_rank
from lmms_tasks.harness.stopping import stopping_the_run
from lmms_tasks.harness.token_limit import reached_the_limit
from lmms_tasks.results.intervals import standard_error
from lmms_tasks.results.log_format import LOG_KEY, log_entry

log = logging.getLogger(__name__)
_LASTING = (Reason.NO_ANSWER, Reason.TOO_LARGE, Reason.GENERATION_BLOCKED, Reason.BAD_DATA, Reason.PENDING)
_starting = threading.RLock()
REQUEST: ContextVar[Any] = ContextVar("request", default=None)
"""The one whose responses the seam is having graded."""


class RunningTask(HookedTask):
    def __init__(self, stock: Any) -> None:
        """Check the keys and the settings. `stock` is lmms-eval's task, which has loaded its docs."""
        self.stock = stock
        self.evaluation = current_evaluation()
        config, docs = vars(stock.config), stock.config.dataset_path
        cleaned = docs if isinstance(docs, CleanedDocs) else None
        super().__init__(task := configs.task_in(config, cleaned.own_data if cleaned else None))
        configs.check_keys(config)
        chosen = stock.lmms_eval_specific_kwargs or {}
        configs.check_prompting(config, chosen, task.options.names, chat=self.evaluation.chat)
        check_settings(task)
        self.changes = configs.changes(config, chosen)
        if task.kind.family and (cleaned is None or cleaned.own_data):
            self.changes["dataset_path"] = str(docs)
        self.judge = task.judge(self.evaluation.client)
        self.finishing_command = self.evaluation.finishing_command
        self.graded_at: dict[int, list[Record]] = {}
        self.figures: dict[str, Any] | None = None
        self._taken: Counter[object] = Counter()
        self._data = cleaned.source if cleaned else ""
        self._has_odd_rows = bool(cleaned and cleaned.has_odd_rows)
        self.grading = EarlyGrading(lambda record: task.grade(record, self.judge), workers_for(self.judge))
        self.cut_off: dict[tuple[int, int], bool | None] = {}
        """By position and draw, where the seam got the reply."""
        self.sent_instead: dict[str, object] = {}
        self.replies_reused, self.has_gaps = 0, False
        self._indexed: tuple[object, dict[int, Any]] = None, {}
        self._positions: dict[object, list[int]] = {}
        self._loaded: dict[str, Any] = {}
        self._unshown: dict[str, str] = {}

    def start(self) -> None:
        """Check docs, metrics, tools and judge, and note in the task's config what it will run."""
        task, config = self.task, self.stock.config
        self.unanswered = self._checked_docs()
        self.sound_places = [record.position for record in self.unanswered if not record.sample.fault]
        self.metric_list = MetricList(self.stock, task, self.unanswered)
        references.trust(task.reference)
        self.note_as_loaded()
        self._check_what_has_no_effect()
        tools = Episodes.tools_of(task)
        scores = not (tools or self.evaluation.predict_only)  # An episode is not a response that could be made up.
        try_own_hooks(self.stock, self, self.sound_places, chat=self.evaluation.chat, scores=scores)
        if task.benchmark.private:
            self.evaluation.keep_private(task.name)
        metadata = layout.metadata_of(vars(config))
        if (notice := metadata.pop("notice", None)) and task.name in layout.task_files():
            log.info("%s", notice)
        log.info("%s: %d samples in %s", task.name, len(self.unanswered), config.dataset_path)
        samples = [record.sample for record in self.unanswered]
        if (odd_rows := odd_rows_notice(task.name, samples)) and is_first_rank():
            log.warning("%s", odd_rows)
        self._heading = with_protocol(
            Run(task.name, self.evaluation.model, [], data=self._data),
            task,
            task.options.names,
            samples=fingerprint([(sample.id, sample.prompt, sample.target) for sample in samples])[:16],
            data_size=len(samples),
            sources=Data.of(task).prepare(),
            metrics=self.metric_list.listed,
            changes=self.changes,
            **({"tools": tools} if tools else {}),
        )
        if overrides := self._heading.protocol["prompt_overrides"]:
            whose = "the official" if set(overrides) <= set(task.official_prompts) else "your"
            log.info("%s uses %s wording of %s.", task.name, whose, ", ".join(overrides))
        config.dataset_path = str(config.dataset_path)
        config.metadata = {**metadata, "benchmark": task.reference, **self._noted(samples)}
        # A server that lmms-eval launches is not up yet. It could never be the default judge, though.
        is_launched = self.evaluation.launches_judge and not has_default_judge(task, self.judge)
        if not (self.evaluation.predict_only or is_launched):
            try:
                self.judge = checked_judge(task, self.judge, tested=self.evaluation.model)
            except SetupError as error:
                if not self.evaluation.launches_judge:
                    raise
                raise SetupError(f"{error} If --launcher_args starts the judge, name it in JUDGE_MODEL.") from None

    @cached_property
    def run(self) -> Run:
        """Without records. Ask only once generation has begun: flags change the config after loading."""
        config = self.stock.config
        generation = {"generation": config.generation_kwargs, "repeats": config.repeats}
        generation |= {"sent_instead": self.sent_instead, "reused": self.replies_reused}
        run = with_protocol(self._heading, self.task, [], **generation, system_instruction=self._system_instruction)
        return run if self.evaluation.predict_only else with_judge(run, self.task, self.judge)

    def as_configured(self, doc: Doc) -> tuple[str, list[Any]]:
        return self.stock.doc_to_text(doc), list(self.stock.doc_to_visual(doc) or ())

    def images(self, doc: Doc) -> list[Any]:
        sample = self.sample(doc)
        try:
            return (
                [self._loaded.pop(sample.id, None) or self._decoded(sample.picture, sample.id)]
                if sample.picture
                else []
            )
        except Unscored as failure:  # On the plain hooks, raising would lose every answer so far.
            self._unshown[sample.id] = unasked(failure.detail)
            return []

    def load_image(self, position: int) -> None:
        """Just before a request, so that one whose image cannot be shown is not sent. Raises `Unscored`."""
        sample = self.unanswered[position].sample
        if sample.picture and configs.is_ours(self.stock.config.doc_to_visual):
            self._loaded[sample.id] = self._decoded(sample.picture, sample.id)

    def records(self, request: Any, responses: Sequence[str], sample: Sample | None = None) -> list[Record]:
        """The ungraded records of a request. A filter may have changed `responses`, but cannot hide a failure."""
        known = self.unanswered[request.doc_id].sample
        sample = replace(sample, id=known.id, target=known.target, picture=known.picture) if sample else known
        # Before 0.7.3, a rank that is short of requests repeats its last one.
        request.resps, responses = request.resps[: request.repeats], responses[: request.repeats]
        raw = [str(text) for text in request.resps]
        if len(raw) != len(responses):  # A filter has chosen among the draws.
            raw = [next(filter(generation_failure, raw), "")] * len(responses)
        texts = [
            # lmms-eval strips a response, but the judge's cache and the token counts know it whole.
            self._unshown.get(sample.id) or (whole if generation_failure(whole) or whole.strip() == text else text)
            for whole, text in zip(raw, responses, strict=True)
        ]
        endings = [self._was_cut_off(request, draw) for draw in range(len(request.resps))]
        if len(endings) != len(responses):
            by_text = {str(whole).strip(): cut for whole, cut in zip(request.resps, endings, strict=True)}
            endings = [by_text.get(text.strip()) for text in texts]
        return [
            Record(sample, text, position=request.doc_id, draw=draw, cut_off=endings[draw])
            for draw, text in enumerate(texts)
        ]

    def request_for(self, doc: Doc) -> Any:
        """lmms-eval does not say whose responses it hands over. Docs that are alike and have no id take turns."""
        with _starting:
            key = _key_of(self.sample(doc))
            requests = [self._requests[place] for place in self._positions.get(key, ()) if place in self._requests]
            self._taken[key] += 1
            return requests[(self._taken[key] - 1) % len(requests)] if requests else None

    def graded(self, doc: Doc, responses: Sequence[str]) -> list[Record]:
        if (request := REQUEST.get() or self.request_for(doc)) is None:
            return super().graded(doc, responses)
        records = self.records(request, responses, self.sample(doc))  # A user's hook may have changed the doc.
        self.graded_at[request.doc_id], self.figures = list(map(self.grading.graded, records)), None
        return self.graded_at[request.doc_id]

    def result(self, records: Sequence[Record]) -> Result:
        """An aggregation that is not ours, such as `mean`, gets the sample's own figure, if it has one."""
        listed, headline = self.metric_list, self.task.benchmark.headline
        own = self.task.figures(records) if listed.theirs else {}
        theirs = {name: own[name] for name in listed.theirs if not math.isnan(own.get(name, math.nan))}
        ours = self.items([name for name in listed.ours if len(records) > 1 or name != f"{headline}_spread"], records)
        return Result({**theirs, **ours}, {**dict.fromkeys(listed.theirs), **log_entry(self.run, records)})

    def figures_of(self, records: Sequence[Record]) -> Mapping[str, Any]:
        """lmms-eval asks once for each metric."""
        if not internals.requests_of(self.stock):  # The task was loaded, and is being tried by hand.
            return super().figures_of(records)
        return self.figures or self.measure(records)

    def note_gaps(self, failures: Iterable[Unscored | None]) -> None:
        if any(failure and failure.reason not in _LASTING for failure in failures):
            self.has_gaps = self.evaluation.has_gaps = True

    def measure(self, records: Sequence[Record], *, quietly: bool = False) -> dict[str, Any]:
        """Work out the figures of all ranks' records, once."""
        benchmark = self.task.benchmark
        figures: dict[str, Any] = self.task.figures(records)
        error = benchmark.scale * standard_error(records)
        figures[f"{benchmark.headline}_stderr"] = "N/A" if math.isnan(error + figures[benchmark.headline]) else error
        capped = not self.sent_instead.keys().isdisjoint(("max_tokens", "max_new_tokens"))
        if not quietly and (
            text := run_warnings(self.task.name, records, figures, self.finishing_command, capped=capped)
        ):
            log.warning("%s", text)
        self.figures = figures
        return figures

    @property
    def _requests(self) -> dict[int, Any]:
        """By position, once they are answered."""
        requests = internals.requests_of(self.stock)
        if requests is not self._indexed[0] and any(request.resps for request in requests):
            self._indexed = requests, {request.doc_id: request for request in requests}
        return self._indexed[1]

    @property
    def _system_instruction(self) -> str | None:
        """lmms-eval itself sends it to simple back ends alone."""
        return self.evaluation.system_instruction if self._has_seam or not self.evaluation.chat else None

    @property
    def _has_seam(self) -> bool:
        return hasattr(type(self.stock), "running")

    def _check_what_has_no_effect(self) -> None:
        task, tags = self.task, self.stock.config.reasoning_tags
        for name in task.options.unknown:
            options = ", ".join(task.options.names) or "none"
            log.warning("%s: %s in its metadata has no effect. Its options are: %s.", task.name, name, options)
        if self.evaluation.system_instruction and not self._system_instruction:
            log.warning("%s: on its plain hooks, a chat back end does not get --system_instruction.", task.name)
        if task.options[EXTRA_BODY] and not self._has_seam:
            raise SetupError(f"On its plain hooks, {task.name} cannot send {EXTRA_BODY}. Remove it.")
        flag = getattr(self.evaluation.arguments, "reasoning_tags", None)
        if tags is not None and flag not in (None, tags, internals.default_of("reasoning_tags")):
            log.warning(
                "%s: --reasoning_tags has no effect, as the task sets reasoning_tags itself. "
                "To change them, include its YAML in one of your own.",
                task.name,
            )

    def _was_cut_off(self, request: Any, draw: int) -> bool | None:
        if (request.doc_id, draw) in self.cut_off:
            return self.cut_off[request.doc_id, draw]
        if generation_failure(text := str(request.resps[draw])) or not any(
            getattr(request, "token_counts", [])[draw : draw + 1]
        ):
            return None
        limit = self.stock.config.generation_kwargs.get("max_new_tokens")
        return reached_the_limit(text, request.token_counts[draw], limit, self.evaluation.lm)

    def _decoded(self, picture: Picture, sample_id: str) -> Any:
        image = decoded(picture, sample_id)
        # Making a PNG is most of a request's CPU time. This halves it, for 5% more bytes, so not where size may count.
        if self.evaluation.chat and 3 * image.width * image.height < MAX_UPLOAD_BYTES:
            image.encoderinfo = {"compress_level": 1}
        return image

    def _read_picture(self, position: int) -> bytes:
        """Only when the judge needs it, so that no doc is held for that."""
        picture = self.sample(self.stock.eval_docs[position]).picture
        return picture() if picture else b""

    def _checked_docs(self) -> list[Record]:
        stock, records = self.stock, []
        docs = stock.eval_docs_no_media
        if "image" in docs.column_names and hasattr(docs.features["image"], "decode"):
            docs = docs.remove_columns("image")
        if self._has_odd_rows and FAULT not in docs.column_names:
            raise SetupError(
                f"{self.task.name}: process_docs removed {FAULT}, which marks the rows that cannot be used. "
                "Keep that column."
            )
        self.docs_without_images = docs
        has_own_target = "doc_to_target" in self.changes
        for position, doc in enumerate(docs.to_list()):
            try:
                sample = self.sample(doc)
                target = str(stock.doc_to_target(doc)) if has_own_target and not sample.fault else sample.target
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise SetupError(
                    f"{self.task.name}: doc {position} does not suit {self.task.benchmark.title} ({error!r}). "
                    f"It has the columns {', '.join(doc)[:300]}. Add or mend that one, as in process_docs."
                ) from None
            self._positions.setdefault(_key_of(sample), []).append(position)
            picture = sample.picture and partial(self._read_picture, position)
            sample = replace(sample, id=str(sample.id or position), target=target, picture=picture)
            if sample.fault and not self._has_seam:
                self._unshown[sample.id] = unasked(sample.fault)
            records.append(Record(sample, "", position=position))
        require_unique([record.sample.id for record in records], self.task.name)
        return records

    def _noted(self, samples: Sequence[Sample]) -> dict[str, Any]:
        """For the `metadata`, which keys lmms-eval's response cache, and is all that a stock results file has of us."""
        heading = self._heading
        protocol = {key: value for key, value in heading.protocol.items() if key not in ("versions", "prompt_folder")}
        protocol |= {"options": {}, "stated": self.task.options.stated}
        ids = {"ids": [sample.id for sample in samples]} if "process_docs" in self.changes else {}
        prompts = heading.prompts if self.evaluation.predict_only else ""
        return {LOG_KEY: {"data": heading.data, "prompts": prompts, "protocol": protocol, **ids}}


def prepared(config: configs.Config) -> dict[str, Any]:
    """With cleaned data, and our aggregation for a metric that is only named. Without lists, all metrics and draws."""
    usual = {"aggregation": aggregate, "higher_is_better": not configs.task_in(config).benchmark.lower_is_better}
    listed = config.get("metric_list") or [{"metric": "*"}]
    return {
        **with_cleaned_docs(configs.without_needless_kwargs(config)),
        "metric_list": [{**usual, **metric} for metric in listed],
        "filter_list": config.get("filter_list") or [{"name": "none", "filter": []}],
    }


def running_task(stock: Any) -> RunningTask:
    """That of one of lmms-eval's tasks. It is made when it is first asked for."""
    with _starting:
        if "lmms_tasks" not in vars(stock):
            show_messages()
            with stopping_the_run():
                stock.lmms_tasks = RunningTask(stock)
                stock.lmms_tasks.start()
    running: RunningTask = stock.lmms_tasks
    return running


def _key_of(sample: Sample) -> object:
    return sample.id or (sample.prompt, sample.target)
