"""Which stored replies a task may reuse: those of a model that evidence shows, or the user says, to be the same."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lmms_eval.caching.response_cache import is_deterministic

from judges import SetupError
from judges.client import Identity, checkpoint_state, fingerprint
from lmms_tasks.core import settings
from lmms_tasks.core.older_formats import EarlierEpisodes
from lmms_tasks.episodes.journal import Journal, Reply
from lmms_tasks.episodes.models import Known, Models, new_mark
from lmms_tasks.episodes.unnamed import Unnamed
from lmms_tasks.files.writing import safe_name
from lmms_tasks.harness.evaluation import Evaluation
from lmms_tasks.harness.ranks import gathered, is_first_rank
from lmms_tasks.harness.served import address_of, as_listed, is_served, newly_sent, replied_as

# Model arguments that a user may change between a run and its resumption.
_CHANGES_NO_REPLY = re.compile(
    r"num_concurrent|num_cpus|max_retries|retry_backoff_s|timeout|batch_size|gpu_memory_utilization|adaptive_.*"
)

log = logging.getLogger(__name__)


class Resumption:
    """A task's journal: that of the run's name, of `--use_cache`, or of the last run with this `--output_path`.

    Every rank must make it, with the places of its own samples. The first rank decides, since only its folder is kept
    up where machines do not share one. Raises `SetupError` for answers that may be of another model.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        config: Any,
        places: Collection[int],
        name: str | None,
        body: object,
        sample_size: int | None,
    ) -> None:
        self._evaluation, self._task, generation = evaluation, config.task, dict(config.generation_kwargs)
        # A model that is given as an object, or from a training, may have other weights in each call.
        name = name if evaluation.model_is_named and not evaluation.of_a_checkpoint else None
        is_cached = evaluation.model_is_named and is_deterministic("generate_until", generation)
        cache = evaluation.cache_folder if is_cached else None
        self._player = player = [[_arguments(evaluation), generation], name, body]
        # Only if there are any, so that all other keys stay as they were stored.
        if more := [each for each in (newly_sent(evaluation.lm, generation), evaluation.system_instruction) if each]:
            player.append(more)
        command = [player, config.task, sorted(gathered(places)), config.repeats]
        self.unnamed: Unnamed | None = None
        if name:
            folder = settings.home() / "runs" / "named" / safe_name(name)
            self._source = f"the run named {name}"
        elif cache:
            folder, self._source = cache / "lmms_tasks", "--use_cache"
        else:
            self.unnamed = Unnamed(fingerprint(command, str(evaluation.output_path or new_mark()))[:32], sample_size)
            token, self._source = gathered([self._last_run_or_a_new_one(self.unnamed)] if is_first_rank() else [])[0]
            folder = self.unnamed.begin(token)
            evaluation.journals.append(self.unnamed)
        self.is_new = not folder.exists()
        """Whether the journal begins with this run."""
        self._models = Models(folder, player)
        self._model: Known = gathered([self._known()] if is_first_rank() else [])[0]
        is_vouched_for = bool(name or settings.RESUME.get() or self._is_proven_by_its_arguments)
        earlier = EarlierEpisodes.if_any(once=not name) if is_vouched_for and not evaluation.of_a_checkpoint else None
        self.journal = Journal(folder, [*player, self._model.mark] if self._model.mark else player, earlier)
        self.journal.on_first_reply = self._note_the_snapshot

    def models_behind(self, replied_as: Collection[str]) -> list[str]:
        """A label for each model known to have replied, given the names in all replies. For the first rank only."""
        evaluation, began_as = self._evaluation, self._model.identity
        if began_as.source and not began_as.is_a_snapshot:
            # Only the source counts, since a training may save new weights while the server keeps the old.
            now = (as_listed(evaluation.lm) if is_served(evaluation.lm) else None) or Identity()
            labels = [began_as.label, *([now.label] if now.source not in ("", began_as.source) else ())]
        else:
            labels = sorted({Identity.of_snapshot(evaluation.model, name).source for name in replied_as if name} - {""})
        if len(labels) > 1:  # No later run may take this mixture for either.
            self._models.note(Known(Identity(" and ".join(labels)), self._model.mark))
        return labels

    @property
    def has_taken_over(self) -> bool:
        return self.journal.earlier is not None and self.journal.earlier.is_taken_over

    def source(self, taken_over: bool) -> str:
        """Where reused replies came from."""
        return EarlierEpisodes.as_a_source(self.unnamed.folder) if taken_over and self.unnamed else self._source

    def _last_run_or_a_new_one(self, last: Unnamed) -> tuple[str, str]:
        """The token of the journal to use, and where its replies are from."""
        evaluation, vouched = self._evaluation, settings.RESUME.get()
        state, token = last.state(evaluation.output_path), last.token
        if not (token and last.has_answers) or state == "complete" or vouched is False:
            return new_mark(), ""
        if vouched:
            return token, f"the last run, as {settings.RESUME.name} asks"
        if not evaluation.model_is_named:
            return new_mark(), ""
        models = Models(last.folder / token, self._player)
        now = self._identity(models)
        before = models.that_may_be(now)
        if now.proves(before.identity) if before else not models.known and self._is_proven_by_its_arguments:
            return token, "the last run, which had the same model"
        if state == "gaps":
            return new_mark(), ""
        if models.known and not before:
            return token, ""  # It is another model, which gets keys of its own.
        raise SetupError(
            f"{self._task} has answers from a run of this command that was cut off, and nothing shows whether "
            f"{evaluation.model} is still the same model. They are kept. Put one of these before your command:\n"
            f"    {settings.RESUME.name}=1    if it is, to ask only for what is missing\n"
            f"    {settings.RESUME.name}=0    to ask afresh"
        )

    def _known(self) -> Known:
        """The model of this run, among the journal's. Evidence of a change outweighs anyone's word."""
        models = self._models
        now = self._identity(models)
        before = models.that_may_be(now)
        if models.known and not before:
            log.info("%s: the model has changed since its answers were stored, so it is asked afresh.", self._task)
        if (models.known and not before) or (settings.RESUME.get() is False and not self.unnamed):
            model = Known(now, fingerprint(self._evaluation.began)[:16])  # The same for all tasks of this run.
        else:
            model = Known(now if now.source or not before else before.identity, before.mark if before else "")
        models.note(model)
        return model

    def _identity(self, models: Models) -> Identity:
        """The tested model's present identity.

        Its snapshot is asked for only if the journal has one to compare it with, as that costs a call.
        """
        evaluation, lm = self._evaluation, self._evaluation.lm
        if not is_served(lm):
            return _identity_of_weights(evaluation)
        if (listed := as_listed(lm)) and listed.source:
            return listed
        if listed is None and any(each.identity.source for each in models.known) and settings.RESUME.get() is not False:
            raise SetupError(
                f"{self._task} has stored answers, and the server does not say just now which model it has. They are "
                "kept. Check that it is up, and that base_url and api_key in --model_args are right."
            )
        if (on_disk := Identity.of_weights(evaluation.model)).state and Path(evaluation.model).exists():
            return replace(on_disk, is_proof=False)  # A folder of that name is here, but may not be what is served.
        has_a_snapshot = any(each.identity.is_a_snapshot for each in models.known)
        return Identity.of_snapshot(evaluation.model, self._name_in_a_reply if has_a_snapshot else "")

    @cached_property
    def _name_in_a_reply(self) -> str:
        return replied_as(self._evaluation.lm)

    @property
    def _is_proven_by_its_arguments(self) -> bool:
        """Whether the model's arguments alone prove which model it is.

        They are part of each key, so this also holds for answers that were stored with no note of their model.
        """
        evaluation = self._evaluation
        named = Identity.of_snapshot(evaluation.model) if is_served(evaluation.lm) else _identity_of_weights(evaluation)
        return evaluation.model_is_named and named.is_proof

    def _note_the_snapshot(self, reply: Reply) -> None:
        snapshot = Identity.of_snapshot(self._evaluation.model, reply.model)
        if snapshot.source and not self._model.identity.source and is_first_rank():
            self._models.note(Known(snapshot, self._model.mark))


def _identity_of_weights(evaluation: Evaluation) -> Identity:
    """The identity of a model whose back end loads what its arguments name, or calls a provider's own API."""
    if (snapshot := Identity.of_snapshot(evaluation.model)).source and not Path(evaluation.model).exists():
        return snapshot
    parts = list(map(Identity.of_weights, evaluation.weights))
    state = "".join(each.state for each in parts)
    return Identity(" ".join(evaluation.weights), state, bool(parts) and all(each.is_proof for each in parts))


def _arguments(evaluation: Evaluation) -> object:
    arguments = {name: v for name, v in evaluation.model_args.items() if not _CHANGES_NO_REPLY.fullmatch(name)}
    source = address_of(evaluation.lm) or [checkpoint_state(value) for value in arguments.values()]
    return [evaluation.backend, evaluation.chat, arguments, evaluation.seeds, source]
