"""Keeping cached replies apart when a server has served different models under one name."""

import threading
import time
from collections.abc import Callable
from dataclasses import asdict

from judges.client.gate import Fatal
from judges.client.identity import Identity
from judges.client.store import Store, fingerprint
from judges.outcomes import Reason


class Acquaintance:
    """Tracks which model is behind a judge's name, and gives each such model cache keys of its own.

    The first model known under a name keeps the keys without an identity, so that replies stored under them stay valid.
    """

    def __init__(self, store: Store, address: str, model: str) -> None:
        self._store, self._address, self._model = store, address, model
        self._first_key, self._last_key = (
            fingerprint(which, address, model) for which in ("first judge", "last judge")
        )
        self._first = self._read(self._first_key)
        self.identity = self._read(self._last_key) or Identity()
        """The model behind the name: the last one stored, until the server says otherwise."""
        self.is_asked = False
        """Whether the server's list of models has been asked for."""
        self._listing = threading.Lock()
        self._listed: Identity | None = None
        self._listed_at = -1.0

    def meet(self, identity: Identity) -> None:
        if identity.source == self.identity.source and not identity.state:
            return  # Its weights cannot be seen just now, or from here.
        if identity != self.identity:
            self.identity = identity
            self._store.put(self._last_key, asdict(identity))
        first = self._first = self._first or self._read(self._first_key)
        if identity.source and (first is None or (first.source == identity.source and not first.state)):
            self._first = identity
            self._store.put(self._first_key, asdict(identity))

    def require_the_same(self, replied_as: str, listed: Callable[[], Identity | None]) -> None:
        """Raise `Fatal` if a reply under the name `replied_as` may come from another model than before."""
        before = self.identity
        if before.source and not before.is_a_snapshot:
            now = self._listed_after(time.monotonic(), listed) or before
        else:
            now = Identity.of_snapshot(self._model, replied_as)
        if now.differs_from(before):
            self._store.put(self._last_key, asdict(now))  # The next client begins with the new judge.
            raise Fatal(Reason.CHANGED, f"{self._model} was {before.label}, and is now {now.label}")
        if now.source and not before.source:
            self.meet(now)

    def _listed_after(self, moment: float, listed: Callable[[], Identity | None]) -> Identity | None:
        """The identity in the server's list of models, as fetched after `moment`.

        Replies that arrive together share one request for the list.
        """
        with self._listing:
            if self._listed_at < moment:
                self._listed_at, self._listed = time.monotonic(), listed()
            return self._listed

    def key(self, request_key: str) -> str:
        first, now = self._first, self.identity
        is_the_first = first is None or (now.source == first.source and not now.differs_from(first))
        return fingerprint(self._address, request_key, *([] if is_the_first else [now.key]))

    def _read(self, key: str) -> Identity | None:
        stored = self._store.get(key)
        return Identity(**stored) if stored else None
