"""The search services, and what their replies mean."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from judges.client.backends.errors import retry_after
from judges.client.endpoint import Endpoint, is_url
from judges.client.gate import Fatal, Gate, RateLimit, Transient
from judges.client.naming import naming
from judges.client.threads import map_concurrently
from judges.messages import encodable
from judges.outcomes import Reason, SetupError, Unscored

CONCURRENCY = 32
TITLE_CHARACTERS = 160
TEXT_CHARACTERS = 800


@dataclass(frozen=True)
class Hit:
    rank: int
    """The position among the results, from 1, counted before repeated addresses were dropped."""
    title: str
    text: str
    url: str


Outcome = list[Hit] | Unscored
"""The hits of a search, or its failure. An empty list is a search that worked and found nothing."""


class QueryRefused(Unscored):
    """The service turned down this request, and may well take the next."""


class Provider(ABC):
    """A search service. Without a key it is not called, but what it once answered is still read from the cache."""

    name: str
    root: str

    def __init__(
        self,
        key: str = "",
        url: str | None = None,
        *,
        per_second: float = 50,
        timeout: float = 30,
        retries: int = 5,
        names: Mapping[str, str] | None = None,
    ) -> None:
        self.names = names or {}
        self.endpoint = Endpoint((url or self.root).rstrip("/").removesuffix("/search"), key)
        if not is_url(self.endpoint.url):
            raise SetupError(naming(f"{self.name}: {{url}} is not a URL. Write it like {self.root}.", self.names))
        if not (key.isascii() and key.isprintable()):
            raise SetupError(
                naming(f"{self.name}: {{key}} holds characters that no key has. Copy it again.", self.names)
            )
        self._pace = RateLimit(per_second)
        self._gate = Gate(CONCURRENCY, retries)
        if key:
            # Now, not at the first search: the OpenAI SDK fails if it finds httpx half imported by another thread.
            import httpx

            self._http = httpx.Client(timeout=timeout)

    def search(self, queries: Sequence[str], top_k: int) -> list[Outcome]:
        """Each query's hits, or the reason why there are none to be had."""

        def alone(query: str) -> Outcome:
            try:
                return self._gate.call(lambda: self.attempt(query, top_k))
            except Unscored as failure:
                return failure

        return map_concurrently(alone, queries, workers=CONCURRENCY)

    @abstractmethod
    def attempt(self, query: str, top_k: int) -> list[Hit]:
        """Search once, with no retry."""

    def _request(self, method: str, path: str, headers: dict[str, str], body: object = None, queries: int = 1) -> Any:
        import httpx

        self._pace.wait(queries)
        try:
            reply = self._http.request(method, self.endpoint.url + path, headers=headers, json=body)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Transient(Reason.SEARCH_FAILED, self._detail("did not answer", repr(error))) from None
        if reply.status_code != 200:
            raise self._failure(reply.status_code, reply.text, retry_after(reply.headers))
        try:
            return reply.json()
        except (ValueError, RecursionError):
            raise self._garbled(reply.text) from None

    def _failure(self, status: int, message: str, wait: float | None = None) -> Unscored:
        said = f"HTTP {status}: {message}"
        if status == 402 or (status == 400 and "credits" in message.lower()):
            return Fatal(Reason.SEARCH_FAILED, self._detail("has no credit left", said))
        if status in (401, 403):
            return Fatal(Reason.SEARCH_FAILED, self._detail("does not accept the key", said))
        if status in (408, 429) or status >= 500:
            return Transient(Reason.SEARCH_FAILED, self._detail("is busy", said), wait=wait, throttled=status == 429)
        return QueryRefused(Reason.SEARCH_FAILED, self._detail("refused the query", said))

    def _garbled(self, body: object) -> Transient:
        return Transient(Reason.SEARCH_FAILED, self._detail("sent no search result", str(body)))

    def _detail(self, what: str, said: str) -> str:
        return f"{self.name} {what} ({self.endpoint.redact(said)[:200]})"


class Serper(Provider):
    """Google's results through serper.dev, many queries to a request."""

    name = "Serper"
    root = "https://google.serper.dev"
    _BATCH = 100

    def search(self, queries: Sequence[str], top_k: int) -> list[Outcome]:
        batches = [queries[start : start + self._BATCH] for start in range(0, len(queries), self._BATCH)]
        return [outcome for batch in batches for outcome in self._search_batch(batch, top_k)]

    def attempt(self, query: str, top_k: int) -> list[Hit]:
        return self._read(self._post({"q": query, "num": top_k}, 1), top_k)

    def _search_batch(self, queries: Sequence[str], top_k: int) -> list[Outcome]:
        def attempt() -> list[Any]:
            replies = self._post([{"q": query, "num": top_k} for query in queries], len(queries))
            if not (isinstance(replies, list) and len(replies) == len(queries)):
                raise QueryRefused(Reason.SEARCH_FAILED, "the server takes no batches")
            return replies

        found: dict[str, Outcome] = {}
        try:
            replies = self._gate.call(attempt) if len(queries) > 1 else []
        except QueryRefused:
            replies = []
        except Unscored as failure:
            return [failure] * len(queries)
        for query, reply in zip(queries, replies, strict=False):
            with suppress(Unscored):
                found[query] = self._read(reply, top_k)
        # One by one, a refused query fails alone. Failures cost no credit.
        left = [query for query in queries if query not in found]
        found.update(zip(left, super().search(left, top_k), strict=True))
        return [found[query] for query in queries]

    def _post(self, body: object, queries: int) -> Any:
        return self._request("POST", "/search", {"X-API-KEY": self.endpoint.key}, body, queries)

    def _read(self, reply: Any, top_k: int) -> list[Hit]:
        if isinstance(reply, dict) and isinstance(reply.get("statusCode"), int) and reply["statusCode"] != 200:
            raise self._failure(reply["statusCode"], str(reply.get("message")))
        if (hits := read_hits(reply, top_k)) is None:
            raise self._garbled(reply)
        return hits


class Jina(Provider):
    """s.jina.ai, asked for snippets alone."""

    name = "Jina"
    root = "https://s.jina.ai"

    def attempt(self, query: str, top_k: int) -> list[Hit]:
        headers = {
            "Authorization": f"Bearer {self.endpoint.key}",
            "Accept": "application/json",
            "X-Respond-With": "no-content",
        }
        try:
            reply = self._request("GET", f"/{quote(query, safe='')}", headers)
        except QueryRefused as refusal:
            if "no search results" not in refusal.detail.lower():  # Jina reports an empty result as an error.
                raise
            return []
        if (hits := read_hits(reply, top_k)) is None:
            raise self._garbled(reply)
        return hits


def read_hits(reply: object, top_k: int) -> list[Hit] | None:
    """The hits in either provider's reply. None if it is no search result at all."""
    if not isinstance(reply, dict):
        return None
    entries = reply.get("organic") or reply.get("data") or reply.get("results") or []
    if not isinstance(entries, list) or (not entries and (reply.get("error") or reply.get("message"))):
        return None
    hits: dict[object, Hit] = {}
    for rank, entry in enumerate(entries[:top_k], 1):
        if not isinstance(entry, dict):
            return None
        title = shortened(str(entry.get("title") or ""), TITLE_CHARACTERS)
        text = str(entry.get("content") or entry.get("snippet") or entry.get("description") or "")
        url = str(entry.get("url") or entry.get("link") or "")
        hits.setdefault(url or rank, Hit(rank, title, shortened(text, TEXT_CHARACTERS), url))
    return list(hits.values())


def one_line(text: str) -> str:
    """The text on one line with single spaces, and without half surrogate pairs, which UTF-8 cannot encode."""
    return encodable(" ".join(text.split()))


def shortened(text: str, limit: int) -> str:
    text = one_line(text)
    return text if len(text) <= limit else f"{text[: limit - 3].rstrip()}..."
