"""Our one task class. Each task whose `metadata` names a `benchmark` is made of it.

Its methods are those that lmms-eval calls. Each stage has a module: `data`, `preflight`, `asking` and `scoring`.
"""

import json
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lmms_eval.api.task import ConfigurableMessagesTask, ConfigurableTask

from judges import SetupError
from judges.images import MAX_UPLOAD_BYTES
from lmms_tasks.core import layout, references, settings
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.messages import show_messages
from lmms_tasks.core.options import EXTRA_BODY
from lmms_tasks.core.parts import Data
from lmms_tasks.core.records import FAULT, Sample
from lmms_tasks.core.sampling import drawn_places
from lmms_tasks.episodes.environment import Episodes
from lmms_tasks.harness import asking, data, internals, scoring
from lmms_tasks.harness import config as configs
from lmms_tasks.harness.conversations import with_system_instruction
from lmms_tasks.harness.handover import LOADED, Grader, Loaded, decoded, is_item, naming
from lmms_tasks.harness.measurement import Measurement
from lmms_tasks.harness.metric_list import MetricList, completed
from lmms_tasks.harness.ranks import is_first_rank, together
from lmms_tasks.harness.resuming import Resumption
from lmms_tasks.harness.stopping import stopping_the_run


class BenchmarkTask(ConfigurableMessagesTask):  # type: ignore[misc]
    """lmms-eval's task for a benchmark. It serves chat and simple back ends, whichever the run turns out to have."""

    def __init__(self, config: configs.Config) -> None:
        """Check the keys, load the docs, and try the hooks on them."""
        show_messages()
        self.measurement: Measurement | None = None
        """What a run knows of the task, from its preflight on."""
        self.resumption: Resumption | None = None
        self.system_instruction: str | None = None
        self._rows: dict[object, list[Any]] = {}
        self._next_images: dict[str, Any] = {}
        stated = {key: value for key, value in config.items() if key not in ("class", "model_name")}
        with stopping_the_run():
            configs.check_keys(stated)
            self.docs = data.docs_for(stated)
            self.definition = configs.task_in(stated, self.docs.own_data)
            LOADED[self.definition.name] = self.definition
            self.episodes = Episodes.if_any(self.definition)
            if self.episodes:
                configs.check_keys_for_episodes(stated)
            self._load({**completed(stated, self.definition), **self.docs.keys}, config.get("model_name"))
            self.sources = Data.of(self.definition).prepare()  # Now, while the first rank may download alone.
            self.metric_list = MetricList(self, self.definition, self.unanswered)
        for name in self.metric_list.ours:
            self.aggregation()[name] = partial(self._aggregate, name, self.aggregation()[name])
        self.changes = configs.changes(vars(self.config), self.lmms_eval_specific_kwargs or {})
        if self.definition.kind.family and not self.docs.are_the_benchmarks:
            self.changes["dataset_path"] = self.docs.source or str(stated["dataset_path"])
        self._describe_as(stated)
        references.trust(self.definition.reference)

    def _load(self, config: configs.Config, model_name: str | None) -> None:
        try:
            super().__init__(config=configs.without_needless_kwargs(config), model_name=model_name)
            for position in self.sound_places[:1]:  # lmms-eval tries the first doc, which may be odd.
                self.doc_to_text(self.eval_docs[position])
        except SetupError:
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise SetupError(
                f"{config['task']}: its loader, a hook or a template failed ({error!r}), "
                f"at line {place.lineno} of {place.filename}. Mend it."
            ) from error

    def _describe_as(self, stated: configs.Config) -> None:
        """Put the data's keys and the metadata back as the user wrote them, in plain JSON, for the results file."""
        for key in ("dataset_path", "dataset_name", "dataset_kwargs"):
            self.config[key] = stated.get(key)
        if self.docs.are_the_benchmarks:
            self.config.dataset_path = self.docs.source
        self.config.metadata = {**layout.metadata_of(stated), "benchmark": self.definition.reference}

    def download(self, dataset_kwargs: object = None) -> None:
        """Load the docs, once, and make their records. lmms-eval would try five times, and then hide the cause."""
        try:
            internals.without_retries(ConfigurableTask.download)(self, dataset_kwargs)
            self.features = list(self.eval_docs.features)
        except Exception as error:
            raise SetupError(f"{self.config.task}: loading or process_docs failed ({error!r}). Mend it.") from error
        self.docs_without_images = data.without_images(self.eval_docs_no_media)
        self.unanswered = data.records_of(self)
        """A record for each doc, in their order."""
        self.all_samples = [record.sample for record in self.unanswered]
        """All samples, before `LMMS_TASKS_SAMPLE` draws. That moves the docs, so do not load these samples' pictures.
        """
        places = drawn_places(self.all_samples)
        self.sample_size = len(places) if len(places) < len(self.all_samples) else None
        if self.sample_size:
            self.unanswered = data.keep_only(self, [self.unanswered[place] for place in places])
        self.sound_places = [record.position for record in self.unanswered if not record.sample.fault]

    # The hooks. Each is given a doc that names this task. None is called for the doc of an unusable row.

    def named_in(self, doc: Doc, grade: Grader | None = None) -> Doc:
        return naming(Loaded(self.definition, self._images, self._as_configured, grade), doc)

    def doc_to_text(self, doc: Doc) -> Any:
        return "" if doc.get(FAULT) else super().doc_to_text(self.named_in(doc))

    def doc_to_visual(self, doc: Doc) -> Any:
        return [] if doc.get(FAULT) else super().doc_to_visual(self.named_in(doc))

    def doc_to_target(self, doc: Doc) -> Any:
        return "" if doc.get(FAULT) else super().doc_to_target(self.named_in(doc))

    def doc_to_messages(self, doc: Doc, **options: Any) -> Any:
        messages = super().doc_to_messages(self.named_in(doc), **options)
        return with_system_instruction(messages, self.system_instruction)

    def process_results(self, doc: Doc, results: Sequence[Any]) -> Any:
        """A doc's result: in a run, the row that `apply_filters` has computed, and else that of the hook.

        Identical docs get their rows in order.
        """
        if rows := self._rows.get(self._key_of(doc)):
            return rows.pop(0)
        return self.call_process_results(self.named_in(doc), results)

    def call_process_results(self, doc: Doc, results: Sequence[Any]) -> Any:
        return super().process_results(doc, results)

    def _aggregate(self, metric: str, hook: Callable[[Sequence[Any]], Any], items: Sequence[Any]) -> Any:
        """A metric's figure: the one that the run has computed from all ranks' records, or else the hook's."""
        return self.running.figures[metric] if items and not is_item(items[0]) else hook(items)

    def _as_configured(self, doc: Doc) -> tuple[str, list[Any]]:
        return self.doc_to_text(doc), list(self.doc_to_visual(doc) or ())

    def _images(self, sample: Sample) -> list[Any]:
        if not sample.picture:
            return []
        return [self._next_images.pop(sample.id, None) or self._decoded(sample.picture, sample.id)]

    def load_image(self, position: int) -> None:
        """Decode a sample's image just before its request, or raise `Unscored`, so that a bad image is not sent."""
        sample = self.unanswered[position].sample
        if sample.picture and configs.is_ours(self.config.doc_to_visual):
            self._next_images[sample.id] = self._decoded(sample.picture, sample.id)

    def _decoded(self, picture: Callable[[], bytes], sample_id: str) -> Any:
        image = decoded(picture, sample_id)
        # Making a PNG is most of a request's CPU time. This halves it, for 5% more bytes, so not where size may count.
        if self.measurement and self.measurement.evaluation.chat and 3 * image.width * image.height < MAX_UPLOAD_BYTES:
            image.encoderinfo = {"compress_level": 1}
        return image

    # The run.

    @property
    def running(self) -> Measurement:
        """The `measurement`, for the stages after the preflight."""
        assert self.measurement
        return self.measurement

    def set_config(self, key: str, value: Any, update: bool = False) -> None:
        if key == "repeats" and value > 1 and self.episodes:
            with stopping_the_run():
                raise configs.refuse(vars(self.config), "--repeats", configs.NO_REPEATS)
        super().set_config(key, value, update)

    def override_metric(self, metric_name: str) -> None:
        """Keep the metrics under `--predict_only`, so that each sample is still logged and can be scored later."""

    @together()
    def build_all_requests(self, **options: Any) -> None:
        self.system_instruction = options.get("system_instruction")
        # Cached requests would be keyed by the task's name alone, and outlive a change of data.
        super().build_all_requests(**{**options, "cache_requests": False})
        if self.measurement and not self.measurement.answers:
            self.resume()  # Now, as it may stop the run, and no task has sent a request yet.

    @stopping_the_run()
    def resume(self) -> Resumption:
        """Find the task's journal. Every rank must call this."""
        places = [request.doc_id for request in self.instances if not internals.is_padding(request)]
        if self.sample_size:  # It goes by the full run's places, so that the full run finds its answers.
            places = list(range(len(self.all_samples))) if is_first_rank() else []
        name = (self.episodes.run_name.get() if self.episodes else None) or settings.RUN.get()
        body = self.definition.options[EXTRA_BODY]
        self.resumption = Resumption(self.running.evaluation, self.config, places, name, body, self.sample_size)
        return self.resumption

    def construct_requests(self, doc_id: int, ctx: str, **options: Any) -> Any:
        """A request that `asking.answers` answers. It knows how to make the stock one, for either kind of back end."""

        def stock_request(lm: Any) -> Any:
            kind = ConfigurableTask if lm.is_simple else ConfigurableMessagesTask
            return kind.construct_requests(self, doc_id, ctx, **options)

        return asking.request_for(self, ctx, stock_request, **options)

    @together()
    def apply_filters(self) -> None:
        """Filter and score all docs now. lmms-eval's own scoring, which follows, would take only four at a time."""
        self._rows = {}
        for position, row in scoring.rows_of(self).items():
            self._rows.setdefault(self._key_of(self.docs_without_images[position]), []).append(row)

    def apply_stock_filters(self) -> None:
        super().apply_filters()

    def _key_of(self, doc: Doc) -> str:
        """A key for a doc, made of its columns without the picture: lmms-eval does not say which doc it hands over."""
        return json.dumps([doc.get(name) for name in self.docs_without_images.column_names], default=lambda _: None)
