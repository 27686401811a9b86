"""Web search for evidence: titles, snippets and addresses. No page is ever fetched."""

from judges.search.client import Search
from judges.search.providers import Hit, Jina, Serper

__all__ = ["Hit", "Jina", "Search", "Serper"]
