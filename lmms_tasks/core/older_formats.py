"""What earlier releases stored, turned into today's form. A reader calls this as it reads, and sees no older form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from judges import SetupError
from judges.client import Store, fingerprint
from lmms_tasks.core import catalog, settings
from lmms_tasks.core.data_rows import image_state
from lmms_tasks.core.parts import Data
from lmms_tasks.core.records import FAULT, Record, Run, Sample
from lmms_tasks.files.row import Row
from lmms_tasks.files.rows import read_json, read_rows

_OUR_KEY = "lmms_tasks"


def upgraded_log_line(line: Mapping[str, Any]) -> Mapping[str, Any]:
    """A line of a sample log. Version 1 has one response, does not know how it ended, and records no protocol."""
    if line[_OUR_KEY]["version"] != 1:
        return line
    lacking: dict[str, Any] = {"score": line["score"], "draws": [], "cut_off": None, "protocol": {}}
    return {**line, _OUR_KEY: lacking | line[_OUR_KEY]}


def upgraded_results_entry(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    """A task's entry in a results file. Releases that recorded no `versions` gave an interval that was too narrow.

    Without their `summary`, it is worked out anew.
    """
    return entry if "versions" in entry else {key: value for key, value in entry.items() if key != "summary"}


def upgraded_stock_results(stored: Mapping[str, Any], file: Path) -> Mapping[str, Any]:
    """lmms-eval's results file. Up to 0.2.2, it has `model_configs`, and no model name, sizes or members of groups."""
    if "model_configs" not in stored:
        return stored
    run, configs = stored["model_configs"], stored.get("configs", {})
    arguments = dict(each.strip().partition("=")[::2] for each in (run.get("model_args") or "").split(","))
    names = [arguments.get(key) for key in ("peft", "pretrained", "model_version", "model")]
    lacking = {
        "model_name": next(filter(None, names), run.get("model")),
        "config": run,
        "n-samples": {task: {"effective": len(older_stock_samples(file, task))} for task in configs},
        "group_subtasks": _members_by_indent(stored["results"]),
    }
    renamed = {
        task: {"lmms_eval_specific_kwargs": config.get("model_specific_prompt_kwargs"), **config}
        for task, config in configs.items()
    }
    return {**lacking, **stored, "configs": renamed}


def older_stock_samples(results_file: Path, task: str) -> list[Mapping[str, Any]]:
    """The lines of a task's log, which lmms-eval up to 0.2.2 kept in `TASK.json`. Empty if there is no whole one."""
    try:
        return [line for line in read_json(results_file.with_name(f"{task}.json"))["logs"] if "doc_id" in line]
    except (SetupError, LookupError, TypeError):
        return []


def _members_by_indent(results: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each group's members, read from the indentation of the aliases that follow it, as in ` - mmmu_val`."""
    members: dict[str, list[str]] = {task: [] for task in results}
    above: list[str] = []
    for task, row in results.items():
        alias = row.get("alias", task)
        above = above[: len(alias) - len(alias.lstrip(" "))]
        if above:
            members[above[-1]].append(task)
        above.append(task)
    return members


def upgraded_bridges(stored: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    """The bridges in a file. The fits of version 1 have no offset."""
    lacking = {"offsets": [0.0], "rules_stand": True} if stored["version"] == 1 else {}
    return [{**bridge, "fit": lacking | bridge["fit"]} for bridge in stored["bridges"]]


def unnoted_downloads(cache: Path) -> Iterator[tuple[Path, list[str]]]:
    """The folder and the files of each download in a data set's cache, the newest first.

    This is for a cache without the folder `finished`, where only the hub's own folders tell what was fetched.
    """
    for folder in sorted(cache.glob("snapshots/*"), key=lambda folder: -folder.stat().st_mtime):
        yield folder, [str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()]


def upgraded_reply(entry: str | Mapping[str, Any]) -> Mapping[str, Any]:
    """A journal's entry for a reply. In the oldest entries of journal format 1, it is the text alone."""
    return {"text": entry} if isinstance(entry, str) else entry


def has_ended_unnoted(journal: Path, output: Path) -> bool:
    """Whether the run of a journal without a stored state has ended (journal format 1, before it had states).

    It has if it wrote results to `output` after its last answer.
    """
    last_answer = max((file.stat().st_mtime for file in journal.rglob("*.json")), default=0)
    return any(each.stat().st_mtime > last_answer for each in output.glob("*/*_results.json"))


def earlier_identity(task: str, doc: Mapping[str, Any], docs: Any, changes: Mapping[str, str], text: str) -> object:
    """An answer's identity in the older keys of journal format 1: its doc, without pictures, in `docs`."""
    columns = {name: value for name, value in doc.items() if name not in ("lmms_task", FAULT)}
    state = fingerprint(repr(columns), image_state(columns.get("image")))
    embeds_images = any(hasattr(feature, "decode") for feature in docs.features.values())
    shaping = {key: how for key, how in changes.items() if key.startswith(("doc_to", "dataset_path"))}
    return [[task, state, docs._fingerprint if embeds_images else "", shaping], text]


class EarlierEpisodes:
    """Reads the oldest layout of journal format 1, which kept all episodes in one folder, finished or not.

    A journal looks there for an entry that it lacks.
    """

    def __init__(self, folder: Path, *, once: bool) -> None:
        """With `once`, an entry becomes that of the journal that has read it, so that no other takes it."""
        self.folder, self.is_taken_over = folder, False
        self._store, self._once = Store(folder), once

    @classmethod
    def if_any(cls, *, once: bool) -> "EarlierEpisodes | None":
        return cls(folder, once=once) if (folder := settings.home() / "episodes").exists() else None

    def get(self, key: str, journal: Store) -> Any:
        if (entry := self._store.get(key)) is None or not self._once:
            return entry
        if self._store.get(mark := fingerprint("taken", key)):
            return journal.get(key)
        journal.put(key, entry)
        self._store.put(mark, True)
        self.is_taken_over = True
        return entry

    @staticmethod
    def as_a_source(journal: Path) -> str:
        return f"the first release. If the model has changed since, delete {settings.home() / 'episodes'} and {journal}"


def read_stock_log(path: Path) -> Run | None:
    """The run in a log of `--predict_only` that was written on the plain hooks, and so has no entry of ours.

    None unless the results file beside the log says that the task is ours.
    """
    date, _, name = path.stem.partition("_samples_")
    if not (file := path.with_name(f"{date}_results.json")).exists():
        return None
    results = read_json(file)
    config = results.get("configs", {}).get(name, {}) if isinstance(results, dict) else {}
    if not isinstance(metadata := config.get("metadata"), dict) or _OUR_KEY not in metadata:
        return None
    heading = metadata[_OUR_KEY]  # What our hooks knew of the run when the task loaded.
    protocol = {**heading["protocol"], "generation": config["generation_kwargs"], "repeats": config["repeats"]}
    run = Run(name, results.get("model_name", ""), [], "", heading["prompts"], heading["data"], path, protocol=protocol)
    samples = Data.of(catalog.task_of(run, as_recorded=False)).samples
    rows = read_rows(path, ["doc_id", "filtered_resps", "input"])
    records = [record for row in rows for record in _records(row, _sample(row, samples, heading), protocol)]
    return replace(run, records=sorted(records, key=lambda record: (record.position, record.draw)))


def _sample(row: Row, samples: Sequence[Sample], heading: Mapping[str, Any]) -> Sample:
    """The sample of a log's row. The heading has `ids` only where `process_docs` may have moved the docs."""
    if "ids" in heading:
        found = [sample for sample in samples if sample.id == heading["ids"][row["doc_id"]]]
    else:
        found = list(samples[row["doc_id"] :][:1])
    if not found or ("doc_to_text" not in heading["protocol"]["changes"] and found[0].prompt not in row["input"]):
        raise row.error("the data lacks this sample as it was asked. Use the run's own data, prompts and settings")
    return found[0]


def _records(row: Row, sample: Sample, protocol: Mapping[str, Any]) -> list[Record]:
    responses = row["filtered_resps"] if isinstance(row["filtered_resps"], list) else [row["filtered_resps"]]
    # Only the first response's length is logged.
    tokens = ((row.get("token_counts") or [None])[0] or {}).get("output_tokens")
    limit = protocol["generation"].get("max_new_tokens")
    cut_off = tokens >= limit if tokens and limit else None
    return [
        Record(sample, str(text or ""), position=row["doc_id"], draw=draw, cut_off=None if draw else cut_off)
        for draw, text in enumerate(responses)
    ]
