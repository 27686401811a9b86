"""A benchmark of many turns as an lmms-eval task. Task YAML names it as `lmms_tasks.harness.EpisodeTask`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lmms_tasks.core import settings
from lmms_tasks.core.run_warnings import blank_replies
from lmms_tasks.episodes.environment import Episodes
from lmms_tasks.episodes.playing import Playing
from lmms_tasks.harness.config import REFUSED, Config, refuse
from lmms_tasks.harness.generation import by_task, generate, request_for
from lmms_tasks.harness.ranks import together
from lmms_tasks.harness.seam import SeamTask
from lmms_tasks.harness.served import is_served
from lmms_tasks.harness.stopping import stopping_the_run

log = logging.getLogger(__name__)

_SWITCHES_OF_THINKING = ("extra_body", "chat_template_kwargs", "enable_thinking")
_NO_REPEATS = "each sample already has several attempts. Set their number with the option pass_k"


class EpisodeTask(SeamTask):
    refused_keys: Mapping[str, str] = {
        **REFUSED,
        **dict.fromkeys(("doc_to_visual", "doc_to_messages"), "the environment writes an episode's messages"),
        **dict.fromkeys(("filter_list", "auto_strip_thinking"), "the response is a whole episode"),
        "repeats": _NO_REPEATS,
    }

    def __init__(self, config: Config, model_name: str | None = None) -> None:
        with stopping_the_run():
            if config.get("reasoning_tags") != "none":
                raise refuse(config, "reasoning_tags", "the response is a whole episode")
            super().__init__(config, model_name)
            self.episodes = Episodes.of(self.running.task)
        self.running.finishing_command = f"the same lmms-eval command, with {settings.RESUME.name}=1"
        self.config.metadata |= self.episodes.settings()

    def set_config(self, key: str, value: Any, update: bool = False) -> None:
        if key == "repeats" and value > 1:
            with stopping_the_run():
                raise refuse(vars(self.config), "--repeats", _NO_REPEATS)
        super().set_config(key, value, update)

    def construct_requests(self, doc_id: int, ctx: str, **options: Any) -> Any:
        return request_for(episodes, ctx, self, **options)

    def play(self, lm: Any, positions: Sequence[int]) -> dict[int, str]:
        """The response of each of these samples."""
        running = self.running
        if lm.is_simple:
            log.warning("This back end takes no roles, so each conversation goes to it as one text. Prefer a chat one.")
        samples = [
            replace(running.unanswered[position].sample, prompt=self.doc_to_text(self.eval_docs[position]))
            for position in positions
        ]
        self._add_the_official_extra_body(lm)
        journal = self.resume(lm, positions, self.episodes.run_name.get() or settings.RUN.get()).journal
        playing = Playing(
            self.episodes, samples, journal, running.evaluation.output_folder, running.evaluation.system_instruction
        )
        generate(lm, {self: playing.episodes}, playing.keep, steps_at_once=self.episodes.steps_at_once())
        replies = [(reply.text, reply.cut_off) for episode in playing.episodes for reply in episode.replies]
        if note := blank_replies(self.task_name, replies):
            log.warning("%s", note)
        return {position: each.to_json() for position, each in zip(positions, playing.transcripts(), strict=True)}

    def _add_the_official_extra_body(self, lm: Any) -> None:
        """Among the generation arguments, so that it is left out for a server that refuses it. The user's own wins."""
        task, generation = self.running.task, self.config.generation_kwargs
        is_chosen = self.extra_body is not None or not generation.keys().isdisjoint(_SWITCHES_OF_THINKING)
        if task.official and task.benchmark.official_extra_body and is_served(lm) and not is_chosen:
            generation["extra_body"] = dict(task.benchmark.official_extra_body)


@together()
def episodes(lm: Any, requests: Sequence[Any]) -> list[str]:
    places = {task: list(dict.fromkeys(each.doc_id for each in own)) for task, own in by_task(requests).items()}
    responses = {task: task.play(lm, own) for task, own in places.items()}
    return [responses[request.args[2]].get(request.doc_id, "") for request in requests]
