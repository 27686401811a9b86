"""Rows of a benchmark's data that cannot be used. Each keeps its place, and becomes a sample that is unscored."""

from collections.abc import Callable, Iterable, Sequence

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.data_rows import IMAGE, doc_of
from lmms_tasks.core.records import FAULT, Sample
from lmms_tasks.files.row import Row

MOST_NAMED = 10


def docs_of(rows: Iterable[Row], cleaned: Callable[[Row, int], Doc]) -> list[Doc]:
    """A doc for each row, with an id of its own. `cleaned` gives the `id` and other columns of a row at a position."""
    read = [(row, doc_of(row, cleaned(row, position))) for position, row in enumerate(rows)]
    owners: dict[str, Row] = {}
    # Sound rows get their ids first, as that of an odd one may be a guess.
    for position, (row, doc) in sorted(enumerate(read), key=lambda entry: bool(entry[1][0].fault)):
        doc["id"] = doc["id"] or f"row{position}"
        while (owner := owners.setdefault(doc["id"], row)) is not row:
            row.reject(f"{owner.place} has the id {doc['id'][:80]!r} too. Give each row its own")
            doc["id"] += f"#{position}"
    usual = {name: value for row, doc in read if not row.fault for name, value in doc.items() if value is not None}
    return [{**_in_the_form_of(usual or doc, doc), FAULT: row.fault} if row.fault else doc for row, doc in read]


def require_mostly_sound(docs: Sequence[Doc], source: object) -> None:
    faults = [doc[FAULT] for doc in docs if doc.get(FAULT)]
    if len(faults) > len(docs) / 2:
        raise SetupError(
            f"{len(faults):,} of the {len(docs):,} rows in {source} cannot be used. The first: {faults[0]} "
            "Mend them, or check that this is the right data."
        )


def odd_rows_notice(task: str, samples: Sequence[Sample]) -> str | None:
    """A warning that names the samples with a fault, or None if there are none."""
    if not (odd := [sample for sample in samples if sample.fault]):
        return None
    lines = [f"{task}: {len(odd):,} of {len(samples):,} rows cannot be used, and are left unscored as bad_data."]
    lines += [f"  {sample.id[:80]}: {sample.fault}" for sample in odd[:MOST_NAMED]]
    if len(odd) > MOST_NAMED:
        lines.append(f"  There are {len(odd) - MOST_NAMED:,} more. A run's sample log has the cause of each.")
    if (len(samples) - len(odd)) / len(samples) < settings.MIN_COVERAGE.get():
        lines.append(f"  So many make the metrics NaN. Mend them, or lower {settings.MIN_COVERAGE.name}.")
    return "\n".join(lines)


def _in_the_form_of(usual: Doc, doc: Doc) -> Doc:
    """`doc` with the columns and types of `usual`, so that a user's filter can read it, and no column changes type."""

    def fitted(name: str, example: object) -> object:
        if isinstance(doc.get(name), type(example)) or (name == IMAGE and doc.get(name)):
            return doc[name]
        return type(example)() if isinstance(example, str | bytes | int | float | list | dict) else None

    return {name: fitted(name, example) for name, example in usual.items()}
