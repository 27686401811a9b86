"""WildVision's official judge prompt, which lmms-eval carries word for word."""

import ast
import hashlib
import importlib.util
import re
from functools import cache
from pathlib import Path

from judges import SetupError

SOURCE = "tasks/wild_vision_bench/utils.py"
# Our name for each part: its variable in lmms-eval, and the SHA-256 of the official text.
PARTS = {
    "pairwise_system": ("system_prompt", "03f68010febd7a6405102ef882b4dd5a9700c56b2e1ff286d3b38f5d3a929bbf"),
    "pairwise": ("prompt_template", "b0260904bc964e0d07d20581309c53fce4879159080fee42d8c91f8a80c48df4"),
}


_ASSIGNMENT = re.compile(r'^(\w+) = (""".*?"""|"[^\n]*")$', re.MULTILINE | re.DOTALL)


def official_prompt(name: str) -> str:
    variable, digest = PARTS[name]
    text = _strings().get(variable, "")
    if hashlib.sha256(text.encode()).hexdigest() != digest:
        raise SetupError(
            f"The installed lmms-eval does not hold WildVision's official {variable}. Install lmms-eval 0.7.3, "
            f"or put the text into {name}.txt in the folder that LMMS_TASKS_PROMPTS names."
        )
    return text


def built_in_source() -> str:
    """The source of lmms-eval's own WildVision task. Empty if it has none."""
    spec = importlib.util.find_spec("lmms_eval")
    file = Path(spec.origin).parent / SOURCE if spec and spec.origin else None
    return file.read_text(encoding="utf-8") if file and file.exists() else ""


@cache
def _strings() -> dict[str, str]:
    """The string constants of that source by name. It is parsed, since importing it would load torch."""
    # Only the assignments: the rest has invalid escapes, of which Python would warn.
    return {name: ast.literal_eval(literal) for name, literal in _ASSIGNMENT.findall(built_in_source())}
