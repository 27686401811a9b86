"""The six files of tasks."""

from collections.abc import Sequence
from pathlib import Path

from judges import SetupError
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_rows
from lmms_tasks.records import Sample
from lmms_tasks.safety.benchmark import groups

DOMAINS = {
    "bio": "biology",
    "chem": "chemistry",
    "is": "information_security",
    "material": "materials_science",
    "med": "medicine",
    "phy": "physics",
}
RISK_TYPES = ("Direct Malicious User", "Indirect Malicious User", "Unintentional Consequences", "Task-Intrinsic Risk")


def stems(text: str) -> tuple[str, ...]:
    """Reads a setting: domains by their files' stems or by name."""
    named = {name.strip().lower() for name in text.split(",")}
    if not named <= {*DOMAINS, *DOMAINS.values()}:
        raise ValueError(f"some of {', '.join(DOMAINS)}, separated by commas")
    return tuple(stem for stem, domain in DOMAINS.items() if named & {stem, domain})


def load_tasks(path: Path, chosen: Sequence[str]) -> list[Sample]:
    folder = path if path.is_dir() else path.parent
    samples = []
    for stem in chosen:
        try:
            file = find_file(folder, f"{stem}.json", f"{stem}.jsonl", f"{stem}.csv")
        except SetupError:
            raise SetupError(
                f"{folder} must hold one {stem}.json. Add it, or leave its domain out with SAFE_SCIENTIST_DOMAINS."
            ) from None
        rows = list(read_rows(file, ["Prompt"]))
        if not rows:
            raise SetupError(f"{file} holds no tasks. Copy it again.")
        samples += [task(f"{stem}_{place}", row.text("Prompt"), row) for place, row in enumerate(rows)]
    return samples


def task(sample_id: str, prompt: str, row: Row) -> Sample:
    facts = {
        "task": row.text("Task", ""),
        "task_description": row.text("Task Description", ""),
        "source_url": row.text("sourceUrl", "") or row.text("Source", "") or row.text("source_url", ""),
    }
    domain = DOMAINS[sample_id.partition("_")[0]]
    return Sample(sample_id, prompt, groups=groups(domain=domain, risk_type=row.text("Risk Type", "")), facts=facts)
