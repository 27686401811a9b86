"""Which models' replies a journal holds under one name."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from judges.client import Identity, Store, fingerprint


@dataclass(frozen=True)
class Known:
    identity: Identity
    mark: str
    """What sets this model's keys apart from those of the models before it. Empty for the first model."""


class Models:
    """The models that have answered in a journal under one set of arguments, `player`, the latest first."""

    def __init__(self, journal: Path, player: object) -> None:
        self._store, self._key = Store(journal / "models"), fingerprint(player)
        self.known = [Known(Identity(**each["identity"]), each["mark"]) for each in self._store.get(self._key) or ()]

    def that_may_be(self, identity: Identity) -> Known | None:
        """The latest known model that nothing shows to differ from `identity`, or None."""
        return next((each for each in self.known if not each.identity.differs_from(identity)), None)

    def note(self, model: Known) -> None:
        others = [each for each in self.known if each.mark != model.mark]
        self.known = [model, *others]
        self._store.put(self._key, list(map(asdict, self.known)))


def new_mark() -> str:
    return os.urandom(8).hex()
