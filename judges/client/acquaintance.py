"""Keeping apart, in one cache, the judges that a server has had under one name."""

from dataclasses import asdict

from judges.client.identity import Identity
from judges.client.store import Store, fingerprint


class Acquaintance:
    """The first judge that was known under a name keeps the plain keys, and with them what was stored before."""

    def __init__(self, store: Store, address: str, model: str) -> None:
        self._store, self._address = store, address
        self._first_key, self._last_key = (
            fingerprint(which, address, model) for which in ("first judge", "last judge")
        )
        self._first = self._read(self._first_key)
        self.identity = self._read(self._last_key) or Identity()
        """Until the server says otherwise, that of the last judge."""
        self.is_asked = False
        """Whether the server's list of models has been asked for."""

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

    def key(self, request_key: str) -> str:
        first, now = self._first, self.identity
        is_the_first = first is None or (now.source == first.source and not now.differs_from(first))
        return fingerprint(self._address, request_key, *([] if is_the_first else [now.key]))

    def _read(self, key: str) -> Identity | None:
        stored = self._store.get(key)
        return Identity(**stored) if stored else None
