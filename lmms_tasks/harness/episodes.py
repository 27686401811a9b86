"""Any `EpisodeBenchmark` as an lmms-eval task. Task YAML names it as `lmms_tasks.harness.EpisodeTask`.

lmms-eval's own agent loop is serial and forgets the history. But it answers a request by calling the model's method
that is named like the request's type, so we add a type and a method, and replace nothing.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

from lmms_eval.api.instance import Instance
from lmms_eval.api.model import lmms

from lmms_tasks.episodes.checkpoints import checkpoint_state
from lmms_tasks.episodes.environment import EpisodeBenchmark
from lmms_tasks.episodes.playing import play_samples
from lmms_tasks.harness.backends import conversing
from lmms_tasks.harness.served import is_served
from lmms_tasks.harness.task import BenchmarkTask

REQUEST_TYPE = "lmms_tasks_episodes"

# Model arguments that a user may change between a run and its resumption.
_CHANGES_NO_REPLY = re.compile(
    r"num_concurrent|num_cpus|max_retries|retry_backoff_s|timeout|batch_size|gpu_memory_utilization|adaptive_.*"
)


class EpisodeTask(BenchmarkTask):
    benchmark: EpisodeBenchmark

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        setattr(lmms, REQUEST_TYPE, _answer)
        extra_body, lm = self.benchmark.extra_body, self.evaluation.lm
        if extra_body.get() and lm is not None and not is_served(lm):
            raise SystemExit(
                f"lmms-tasks: {extra_body.name} needs --model openai or async_openai. Serve the model, or unset it."
            )

    @property
    def finishing_command(self) -> str:
        return "the same lmms-eval command"

    def metadata(self) -> dict[str, Any]:
        benchmark = self.benchmark
        shared = {"run_name": benchmark.run_name.get(), "extra_body": benchmark.extra_body.get()}
        return {**super().metadata(), **benchmark.episode_settings(), **shared}

    def construct_requests(self, doc_id: int, ctx: str, **options: Any) -> Any:
        # Marked as sampled, a request stays out of lmms-eval's cache, which would replay unfinished episodes.
        return Instance(REQUEST_TYPE, (ctx, {"do_sample": True}, self), idx=0, **options)

    def play(self, lm: Any, positions: Sequence[int]) -> dict[int, str]:
        """The response of each of these samples."""
        benchmark, generation = self.benchmark, dict(self.config.generation_kwargs)
        samples = [benchmark.samples[position] for position in positions]
        player = [self._model_identity(lm), generation]
        with conversing(lm, benchmark.task, generation, benchmark.extra_body.get()) as model:
            transcripts = play_samples(benchmark, samples, model, player, self.evaluation.output_folder)
        return {position: each.to_json() for position, each in zip(positions, transcripts, strict=True)}

    def _model_identity(self, lm: Any) -> object:
        evaluation = self.evaluation
        if not (evaluation.model_is_named or self.benchmark.run_name.get()):
            return os.urandom(16).hex()  # An object, as in a training loop, may have other weights each time.
        arguments = {name: v for name, v in evaluation.model_args.items() if not _CHANGES_NO_REPLY.fullmatch(name)}
        source = str(lm.client.base_url) if is_served(lm) else [checkpoint_state(value) for value in arguments.values()]
        return [evaluation.backend, evaluation.chat, arguments, evaluation.seeds, source]


def _answer(lm: Any, requests: Sequence[Any]) -> list[str]:
    positions: dict[EpisodeTask, dict[int, None]] = {}
    for request in requests:
        # A rank with nothing but padding still takes part, for back ends whose ranks generate together.
        wanted = positions.setdefault(request.args[2], {})
        if not request.metadata.get("__padding_only__"):
            wanted[request.doc_id] = None
    responses = {task: task.play(lm, list(wanted)) for task, wanted in positions.items()}
    return [responses[request.args[2]].get(request.doc_id, "") for request in requests]
