"""The questions that `LMMS_TASKS_SAMPLE` takes."""

import hashlib
from collections.abc import Sequence

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.records import Sample


def drawn_places(samples: Sequence[Sample]) -> list[int]:
    """The places of the questions to ask, in the data's order. Without the setting, that is all of them.

    Questions are ranked by a hash of their ids. So the draw is the same on every machine and in any order of the rows,
    and a smaller one lies within a larger one. Rows that cannot be used come last.
    """

    def rank(place: int) -> tuple[bool, bytes]:
        sample = samples[place]
        return bool(sample.fault), hashlib.sha256(sample.id.encode(errors="surrogatepass")).digest()

    return sorted(sorted(range(len(samples)), key=rank)[: settings.SAMPLE.get()])


def refuse_beside_a_sample(flag: str) -> None:
    """Raise `SetupError` if `LMMS_TASKS_SAMPLE` is set. Call it when the user's `flag` also chooses questions."""
    if settings.SAMPLE.is_set:
        raise SetupError(
            f"{settings.SAMPLE.name} takes questions at random, and {flag} takes them by their place. "
            f"Leave out {flag}, or unset {settings.SAMPLE.name}."
        )
