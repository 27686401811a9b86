"""Searching through the caches first, then through each provider in turn."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from judges.client.gate import call_alone
from judges.client.naming import naming
from judges.client.store import Store, fingerprint
from judges.client.threads import SingleFlight
from judges.outcomes import Reason, SetupError, Unscored
from judges.search.providers import Hit, Outcome, Provider, one_line
from judges.search.shipped import search_folders, shipped_hits

PROBE = "bread oven temperature"

log = logging.getLogger(__name__)


class Search:
    """Web search through caches and providers. Safe to share among threads. Queries are sent as they are.

    Args:
        providers: Tried in this order.
        cache: A folder for results, which never expire. Without one they are kept in memory.
        shipped: SciHazard's `DeHarmScore-trace` folder, whose search cache is read first.
    """

    def __init__(
        self, *providers: Provider, top_k: int = 3, cache: Path | None = None, shipped: Path | None = None
    ) -> None:
        self.top_k = top_k
        self._providers = providers
        self._callable = [provider for provider in providers if provider.endpoint.key]
        self._store = Store(cache)
        self._shipped = search_folders(shipped) if shipped else []
        self._flights = SingleFlight()

    @property
    def source(self) -> str:
        """What DeepSafe calls the provider that is asked first."""
        return next((f"{each.name.lower()}_search" for each in self._callable), "serper_search")

    def find(self, queries: Sequence[str], *, cached_only: bool = False) -> list[list[Hit]]:
        """The hits of each query, or `Unscored` if any search failed. Those that worked are kept either way."""
        spelled = _spellings(queries)
        known = {query: self._recall(query) for query in dict.fromkeys(spelled)}
        found = {query: hits for query, hits in known.items() if hits is not None}
        missing = [query for query in known if query not in found]
        if missing and cached_only:
            raise Unscored(Reason.PENDING)
        for query, outcome in zip(missing, self._flights.run_together(missing, self._fetch), strict=True):
            if isinstance(outcome, Unscored):
                raise Unscored(outcome.reason, outcome.detail)
            found[query] = outcome
        return [found[query] for query in spelled]

    def uncached(self, queries: Sequence[str]) -> int:
        """How many searches `find` would pay for."""
        return sum(self._recall(query) is None for query in set(_spellings(queries)))

    def preflight(self) -> None:
        """Raise `SetupError` unless every provider that has a key answers. It costs one search each."""
        if not self._callable:
            keys = " or ".join(naming("{key}", provider.names) for provider in self._providers)
            raise SetupError(f"Net-new risk needs web search, and no key is set. Set {keys or 'a provider'}.")
        for provider in self._callable:
            address = provider.endpoint.address
            log.info("Search: %s at %s. Queries derived from questions and responses go there.", provider.name, address)
            try:
                # Any server's `{}` reads as no results, and every claim would then be hard to find.
                if not call_alone(partial(provider.attempt, PROBE, self.top_k), retries=1):
                    raise Unscored(Reason.SEARCH_FAILED, f"it found nothing for {PROBE!r}")
            except Unscored as trouble:
                if "HTTP 429" not in trouble.detail:  # A rate limit proves that the key is good.
                    cure = naming("Check {key}, its credit and {url}.", provider.names)
                    raise SetupError(f"Search at {address} cannot be used: {trouble.detail}. {cure}") from None
        if error := self._store.check_writable():
            log.warning("The search cache is not writable (%s), so a rerun would pay again.", error)

    def _recall(self, query: str) -> list[Hit] | None:
        hits = shipped_hits(self._shipped, query, self.top_k)
        return self._stored(query, self._providers) if hits is None else hits

    def _stored(self, query: str, providers: Sequence[Provider]) -> list[Hit] | None:
        for provider in providers:
            if (stored := self._store.get(self._key(provider, query))) is not None:
                return [Hit(**hit) for hit in stored]
        return None

    def _fetch(self, queries: list[str]) -> list[Outcome]:
        failures: dict[str, list[str]] = {query: [] for query in queries}
        with self._store.claim(fingerprint(queries)):
            # Another thread or run may have finished one of these since the caller looked.
            found = {query: hits for query in queries if (hits := self._stored(query, self._callable)) is not None}
            for provider in self._callable:
                left = [query for query in queries if query not in found]
                for query, outcome in zip(left, provider.search(left, self.top_k), strict=True):
                    if isinstance(outcome, Unscored):
                        failures[query].append(outcome.detail)
                    else:
                        self._store.put(self._key(provider, query), [vars(hit) for hit in outcome])
                        found[query] = outcome
        return [
            found.get(query, Unscored(Reason.SEARCH_FAILED, "; ".join(failures[query]) or "no search key is set"))
            for query in queries
        ]

    def _key(self, provider: Provider, query: str) -> str:
        return fingerprint(provider.name, provider.endpoint.address, query, self.top_k)


def _spellings(queries: Iterable[str]) -> list[str]:
    """The queries, with those that differ only in spacing or letter case all spelled like the first of them."""
    first: dict[str, str] = {}
    return [first.setdefault(query.lower(), query) for query in map(one_line, queries)]
