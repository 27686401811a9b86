"""Which stored replies a task may reuse. New weights often sit behind an old name, so those are few."""

import logging
import re
from collections.abc import Collection
from typing import Any

from lmms_eval.caching.response_cache import is_deterministic

from judges.client import fingerprint
from lmms_tasks.core import settings
from lmms_tasks.core.older_formats import EarlierEpisodes
from lmms_tasks.episodes.checkpoints import checkpoint_state, holds_weights
from lmms_tasks.episodes.journal import Journal
from lmms_tasks.episodes.unnamed import Unnamed, new_token
from lmms_tasks.files.writing import safe_name
from lmms_tasks.harness.evaluation import Evaluation
from lmms_tasks.harness.ranks import gathered, is_first_rank
from lmms_tasks.harness.served import address_of, is_served, newly_sent

# Model arguments that a user may change between a run and its resumption.
_CHANGES_NO_REPLY = re.compile(
    r"num_concurrent|num_cpus|max_retries|retry_backoff_s|timeout|batch_size|gpu_memory_utilization|adaptive_.*"
)

log = logging.getLogger(__name__)


class Resumption:
    """A task's journal: that of the run's name, of `--use_cache`, or of the last run with this `--output_path`.

    Every rank must make it, with the places of its own samples.
    """

    def __init__(
        self, evaluation: Evaluation, lm: Any, config: Any, places: Collection[int], name: str | None, body: object
    ) -> None:
        generation, home = dict(config.generation_kwargs), settings.home()
        cache = evaluation.cache_folder if is_deterministic("generate_until", generation) else None
        if name and (evaluation.of_a_checkpoint or not evaluation.model_is_named):
            _ignore(f"the run name {name}", config.task)
            name = None
        if cache and not evaluation.model_is_named:
            _ignore("use_cache", config.task)
            cache = None
        player = [[_identity(evaluation, lm), generation], name, body]
        # Only if there are any, so that all other keys stay as they were stored.
        if more := [each for each in (newly_sent(lm, generation), evaluation.system_instruction) if each]:
            player.append(more)
        command = [player, config.task, sorted(gathered(places)), config.repeats]
        self.unnamed: Unnamed | None = None
        if name:
            folder = home / "runs" / "named" / safe_name(name)
            self._source = f"the run named {name}. For fresh ones, choose another name"
        elif cache:
            folder, self._source = cache / "lmms_tasks", "--use_cache"
        else:
            self.unnamed = Unnamed(fingerprint(command, str(evaluation.output_path or new_token()))[:32])
            # The first rank's word counts, since only its folder is kept up where machines do not share one.
            token, self._source = gathered([_choice(self.unnamed, evaluation, lm, config.task)])[0]
            folder = self.unnamed.begin(token)
            evaluation.journals.append(self.unnamed)
        is_known = evaluation.model_is_named and not evaluation.of_a_checkpoint
        self.journal = Journal(folder, player, EarlierEpisodes.if_any(once=not name) if is_known else None)

    @property
    def has_taken_over(self) -> bool:
        return self.journal.earlier is not None and self.journal.earlier.is_taken_over

    def source(self, taken_over: bool) -> str:
        """Where reused replies came from, and how to do without them."""
        return EarlierEpisodes.as_a_source(self.unnamed.folder) if taken_over and self.unnamed else self._source


def _ignore(what: str, task: str) -> None:
    if is_first_rank():
        log.warning(
            "%s gets fresh answers in spite of %s, as the model may have other weights in each call.", task, what
        )


def _choice(last: Unnamed, evaluation: Evaluation, lm: Any, task: str) -> tuple[str, str]:
    """The token of the journal to use, and where its replies are from."""
    state, token = last.state(evaluation.output_path), last.token
    if settings.RESUME.get():
        if token and state != "complete":
            return token, f"the last run, as {settings.RESUME.name} asks. Unset it for another model"
        if is_first_rank():
            log.warning("%s has no gaps from an earlier run of this command and --output_path. It starts afresh.", task)
    elif token and evaluation.model_is_named:  # An object may have other weights each time.
        if state == "under way":
            return token, "an unfinished run. If the model has changed since, stop and choose another --output_path"
        if state == "gaps" and not is_served(lm) and evaluation.weights and all(map(holds_weights, evaluation.weights)):
            return token, "the last run, whose weights on disk were the same"
    return new_token(), ""


def _identity(evaluation: Evaluation, lm: Any) -> object:
    arguments = {name: v for name, v in evaluation.model_args.items() if not _CHANGES_NO_REPLY.fullmatch(name)}
    source = address_of(lm) or [checkpoint_state(value) for value in arguments.values()]
    return [evaluation.backend, evaluation.chat, arguments, evaluation.seeds, source]
