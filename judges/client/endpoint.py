"""Which server judges, and with which key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from judges.outcomes import SetupError

OPENAI_URL = "https://api.openai.com/v1"
DEFAULT_AZURE_VERSION = "2024-10-21"
AZURE_V1 = "v1"
"""The `azure_version` for Azure's OpenAI-compatible address, which takes no `api-version`."""

_NO_KEY = "EMPTY"  # The SDK insists on a key, and would otherwise send OPENAI_API_KEY.


@dataclass(frozen=True)
class Endpoint:
    """An OpenAI-compatible server, or, with `azure_version`, an Azure resource."""

    url: str = field(default=OPENAI_URL, repr=False)
    key: str = field(default=_NO_KEY, repr=False)
    azure_version: str | None = None
    key_is_token: bool = False

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> "Endpoint":
        """Read `JUDGE_BASE_URL`, else Azure's variables, else OpenAI's, in the SDK's and lmms-eval's spellings."""

        def first(*names: str) -> str | None:
            return next((value for name in names if (value := environ.get(name, "").strip())), None)

        if url := first("JUDGE_BASE_URL"):
            return cls(_base(url), first("JUDGE_API_KEY") or _NO_KEY)
        openai_url = first("OPENAI_BASE_URL", "OPENAI_API_URL", "OPENAI_API_BASE")
        azure_url = first("AZURE_OPENAI_ENDPOINT", "AZURE_ENDPOINT")
        api_type = (first("API_TYPE") or "").lower()
        if api_type == "azure" or (azure_url and not api_type and not openai_url):
            if not azure_url:
                raise SetupError("API_TYPE is azure, but no resource is named. Set AZURE_OPENAI_ENDPOINT.")
            token = None if first("JUDGE_API_KEY") else first("AZURE_OPENAI_AD_TOKEN")
            resource, _, route = _base(azure_url).partition("/openai/")
            return cls(
                resource,
                token or first("JUDGE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_API_KEY") or _NO_KEY,
                AZURE_V1 if route == AZURE_V1 else first("OPENAI_API_VERSION", "API_VERSION") or DEFAULT_AZURE_VERSION,
                key_is_token=token is not None,
            )
        return cls(_base(openai_url or OPENAI_URL), first("JUDGE_API_KEY", "OPENAI_API_KEY") or _NO_KEY)

    @property
    def address(self) -> str:
        """The URL without credentials, fit for logs and cache keys."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    @property
    def is_azure(self) -> bool:
        return self.azure_version is not None or (urlsplit(self.url).hostname or "").endswith(".azure.com")

    @property
    def lacks_key(self) -> bool:
        return self.key == _NO_KEY and (self.url == OPENAI_URL or self.azure_version is not None)

    def redact(self, text: str) -> str:
        """The text with the key and the URL's password masked, since servers quote them in their errors."""
        secrets = [self.key, urlsplit(self.url).password or ""]
        for secret in secrets:
            if len(secret) >= 6:
                text = text.replace(secret, "<key>")
        return text


def is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _base(url: str) -> str:
    if not is_url(url):
        raise SetupError("The judge's address is not a URL. Write it like http://localhost:8000/v1.")
    return url.partition("?")[0].rstrip("/").removesuffix("/chat/completions")
