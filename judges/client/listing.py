"""Asking a server which model is behind a name."""

import openai

from judges.client.identity import Identity

TIMEOUT = 10.0


def listed_identity(sdk: openai.OpenAI, model: str) -> Identity | None:
    """The identity of `model` in a server's list of models. None if the list cannot be had just now."""
    try:
        listing = sdk.with_options(max_retries=2, timeout=TIMEOUT).get("/models", cast_to=object)
    except openai.APIStatusError as error:
        return Identity() if error.status_code in (400, 403, 404, 405, 501) else None  # It keeps no list for us.
    except (openai.OpenAIError, ValueError):
        return None
    return Identity.of_listing(listing, model)
