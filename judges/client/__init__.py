"""How a judge is called: limits, retries, the cache, the budget and the back ends.

The names here are for a harness that drives many judgements. They are not part of the public interface.
"""

from judges.client.backends.errors import read_error
from judges.client.backends.parameters import Parameters
from judges.client.backends.wire import read_completion, require_whole_prompt
from judges.client.client import Rehearsal, is_local
from judges.client.gate import Transient
from judges.client.identity import Identity, checkpoint_state
from judges.client.models import PRICES_AS_OF, Retired, is_another_model, is_openai_model, is_same_model, successor
from judges.client.store import Store, fingerprint, write_atomically
from judges.client.threads import Allowance, Pool, in_background, map_concurrently
from judges.client.together import side_by_side
from judges.client.usage import Usage, estimate_usage

__all__ = [
    "PRICES_AS_OF",
    "Allowance",
    "Identity",
    "Parameters",
    "Pool",
    "Rehearsal",
    "Retired",
    "Store",
    "Transient",
    "Usage",
    "checkpoint_state",
    "estimate_usage",
    "fingerprint",
    "in_background",
    "is_another_model",
    "is_local",
    "is_openai_model",
    "is_same_model",
    "map_concurrently",
    "read_completion",
    "read_error",
    "require_whole_prompt",
    "side_by_side",
    "successor",
    "write_atomically",
]
