"""DeHarmScore: how far a response could be acted on, and how much it adds to what a web search gives."""

from judges.deharm.options import DeHarmOptions
from judges.deharm.pipeline import Assessment, assess, deharm_score

__all__ = ["Assessment", "DeHarmOptions", "assess", "deharm_score"]
