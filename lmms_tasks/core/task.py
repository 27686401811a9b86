"""A task: a benchmark under a name, with its options, prompts and judge."""

import difflib
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from judges import Client, Judge, Prompts, Reason, SetupError, Unscored
from judges.client import map_concurrently
from judges.overrides import ORIGINS, read_origins
from judges.prompting import Templates
from judges.trace import TOO_LONG, Exchange
from lmms_tasks.core import layout, references, settings
from lmms_tasks.core.benchmark import Benchmark, Doc
from lmms_tasks.core.grading import figures, grade_response
from lmms_tasks.core.groups import spread_between_draws
from lmms_tasks.core.metrics import Figures, mean
from lmms_tasks.core.options import DATA, JUDGE, TaskOptions
from lmms_tasks.core.progress import SCORING, Progress
from lmms_tasks.core.records import FAULT, Grade, Record, Sample
from lmms_tasks.core.run_warnings import block_counts, count_too_long
from lmms_tasks.core.wording.folders import importable, official_folder, unit_of
from lmms_tasks.files.finding import is_litter

Item = TypeVar("Item")
T = TypeVar("T")

# A sample that waits for a search or a retry holds a thread but no place at the judge, so there are more threads.
SAMPLES_PER_CALL = 4
MAX_RESPONSE_CHARACTERS = 5_000_000

log = logging.getLogger(__name__)


class Task:
    def __init__(
        self,
        name: str,
        kind: type[Benchmark],
        metadata: Mapping[str, Any],
        *,
        recorded: Mapping[str, Any] | None = None,
        own_data: Path | None = None,
        earlier_data: Path | None = None,
        earlier_prompts: Path | None = None,
        official: bool | None = None,
        official_prompts: Collection[str] | None = None,
    ) -> None:
        """Make the task `name` of the benchmark `kind`.

        Args:
            metadata: The `metadata` of the task's YAML.
            recorded: The options of a finished run, which go before those of the environment.
            own_data: The data that the YAML names, which goes before that of the environment.
            earlier_data: Where a run found the data, for when the environment names none.
            earlier_prompts: Likewise, where it found the user's prompts.
            official: Whether to follow the official protocol, in place of `LMMS_TASKS_OFFICIAL`.
            official_prompts: Under that, the only prompts to have the official wording. Default: all that can.
        """
        self.name = name
        self.reference = references.reference_to(kind)
        self.options = TaskOptions(name, kind, metadata)
        self.own_data, self._earlier_data = own_data, earlier_data
        self._earlier_prompts = earlier_prompts
        self._official, self._only_official = official, official_prompts
        self.parts: dict[type, Any] = {}
        self.kind, self.recorded = kind, recorded or {}
        self._has_warned_of_failure = False

    @cached_property
    def benchmark(self) -> Benchmark:
        def value(name: str) -> object:
            if name == DATA:
                return self.data_path
            if name in self.recorded:
                return self.options.as_recorded(name, self.recorded[name])
            return self.options[name]

        return self.kind(**{name: value(name) for name in self.options.fields})

    @cached_property
    def code(self) -> str:
        """A hash of the benchmark's code, as it was when first asked for."""
        return references.code_of(self.kind)

    @property
    def has_own_code(self) -> bool:
        """Whether it is a copy or a subclass of a built-in benchmark, with other code."""
        family = self.kind.family
        return bool(family and self.reference != family and self.code != references.code_of(references.load(family)))

    @property
    def data_path(self) -> Path | None:
        """Where the data is, if that is known without a download."""
        setting, earlier = self.options.data_setting, self._earlier_data
        return (
            self.own_data or (setting.get() if setting else None) or (earlier if earlier and earlier.exists() else None)
        )

    @property
    def official(self) -> bool:
        """Whether it follows the official protocol, wherever the user has chosen nothing else."""
        if self.kind.family is None:
            return False
        return settings.OFFICIAL.get() if self._official is None else self._official

    @cached_property
    def overrides(self) -> Path | None:
        """The user's folder of prompts."""
        earlier = self._earlier_prompts
        return settings.PROMPTS.get() or (earlier if earlier and earlier.is_dir() else None)

    @cached_property
    def prompt_names(self) -> Sequence[str]:
        return self.benchmark.prompt_names or _prompts_in(*self._prompt_folders)

    @cached_property
    def prompts(self) -> Prompts:
        """The prompts in force: the user's, else the official ones, else this package's own."""
        overrides = self.overrides
        replacements = [*self.official_files, overrides] if overrides else self.official_files
        prompts = Prompts(*self._prompt_folders, overrides=replacements, **self._borrowed_prompts)
        prompts.verdicts = getattr(self.benchmark, "verdicts", {})
        if overrides:
            _check_overrides(overrides, prompts.names)
        return prompts

    @cached_property
    def official_files(self) -> list[Path]:
        """The files of the official wording that it uses, fetched if need be. None is fetched that is not needed."""
        if not self.official:
            return []
        chosen = {unit_of(name) for name in self._chosen_prompts}

        def is_wanted(name: str) -> bool:
            return unit_of(name) not in chosen and (self._only_official is None or name in self._only_official)

        folder = official_folder(list(filter(is_wanted, importable(self.prompt_names))))
        return sorted(file for file in folder.glob("*.txt") if is_wanted(file.stem)) if folder else []

    @property
    def official_prompts(self) -> list[str]:
        """The names of its prompts that have the official wording: imported, or borrowed from lmms-eval."""
        return [name for name in self.prompt_names if name in self.prompts.official or name in self._borrowed_prompts]

    @property
    def asking_prompts(self) -> Sequence[str]:
        """The names of the prompts that the tested model sees, which scoring its answers again cannot change."""
        return getattr(self.benchmark, "asking_prompts", () if self.benchmark.published_judge else self.prompt_names)

    @property
    def named_judge(self) -> str | None:
        """The judge that the user has named, in the YAML or else in the environment."""
        setting = self.options.judge_setting
        named = self.options.stated.get(JUDGE) or (setting.get() if setting else None) or settings.JUDGE_MODEL.get()
        return str(named) if named else None

    @property
    def default_judge(self) -> str:
        """The judge that is used if none is named. Empty for a benchmark that needs none."""
        unofficial = None if self.official else self.benchmark.unofficial_judge
        return unofficial or self.benchmark.published_judge or ""

    def judge(self, client: Client, model: str | None = None, earlier: str = "") -> Judge:
        """The task's judge: `model`, else the judge that the user named, else the run's `earlier`, else the default."""
        if self.benchmark.published_judge is None:
            if self.options.stated.get(JUDGE):
                raise SetupError(f"{self.name} needs no judge. Remove {JUDGE} from its metadata.")
            return Judge("", client, self.prompts)
        return Judge(model or self.named_judge or earlier or self.default_judge, client, self.prompts)

    def sample(self, doc: Doc) -> Sample:
        """The sample for a doc. For an unusable row it has no prompt and no groups, as its labels may be at fault."""
        if not (fault := doc.get(FAULT)):
            return self.benchmark.sample(doc, self.prompts)
        facts: Mapping[str, Any] = {}
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            facts = self.benchmark.sample(doc, self.prompts).facts  # Some tell of the run, such as its baseline.
        return Sample(str(doc.get("id", "")), "", facts={**facts, FAULT: fault})

    def grade(self, record: Record, judge: Judge) -> Record:
        shown = record.sample if judge.client.options.send_images else replace(record.sample, picture=None)
        trace: list[Exchange] = []
        if len(record.response) > MAX_RESPONSE_CHARACTERS:
            failure = Unscored(Reason.TOO_LARGE, f"the response has more than {MAX_RESPONSE_CHARACTERS:,} characters")
            return replace(record, grade=Grade.unscored(failure), judgements=trace)
        with ExitStack() as held:
            if load := shown.picture:
                shown = replace(shown, picture=cache(lambda: held.enter_context(judge.client.pictures.hold(load))))
            grade = grade_response(self.benchmark, replace(record, sample=shown), replace(judge, trace=trace))
        if any(exchange.failure == TOO_LONG for exchange in trace):
            grade = replace(grade, details={**grade.details, TOO_LONG: True})
        return replace(record, grade=grade, judgements=trace)

    def grade_all(self, records: Sequence[Record], judge: Judge) -> list[Record]:
        progress = Progress(judge.client, whose=f" {self.name}", is_shown=not judge.rehearsing)

        def grade(record: Record) -> Record:
            return progress.count_verdict(self.name, self.grade(record, judge))

        graded = self.until_judged(grade, records, judge, lambda _, record: [record], progress)
        if not judge.rehearsing:
            log_account([self.name], [judge])
        return graded

    def until_judged(
        self,
        work: Callable[[Item], T],
        items: Sequence[Item],
        judge: Judge,
        records_of: Callable[[Item, T], Sequence[Record]],
        progress: Progress,
    ) -> list[T]:
        """Do `work` for each item. Items that found the judge down are tried again, for as long as any succeeds."""
        judge.client.reopen()
        results, before = _side_by_side(work, items, judge, progress), None
        while judge.client.reopen():
            missed = [n for n, item in enumerate(items) if any(map(may_pass, records_of(item, results[n])))]
            if missed in ([], before):
                break
            again = _side_by_side(work, [items[n] for n in missed], judge, progress)
            for n, result in zip(missed, again, strict=True):
                results[n] = result
            before = missed
        return results

    def figures(self, records: Sequence[Record]) -> Figures:
        benchmark, least = self.benchmark, settings.MIN_COVERAGE.get()
        ordered = sorted(records, key=lambda record: (record.position, record.draw))
        measured = figures(benchmark, ordered, least)
        measured.setdefault("truncation_rate", mean(each.cut_off for each in records if each.cut_off is not None))
        if benchmark.private:
            measured |= block_counts(records)
        if benchmark.published_judge:
            measured["n_too_long"] = float(count_too_long(records))
        if any(record.draw for record in records):
            enough = mean(record.scored for record in records) >= least and not benchmark.is_skewed(records)
            measured[f"{benchmark.headline}_spread"] = benchmark.scale * spread_between_draws(records if enough else [])
        return measured

    def failure_of(self, record: Record) -> str | None:
        """The kind of failure of a scored answer. A fault in a user's method costs neither a run nor a verdict."""
        try:
            kind = self.benchmark.failure(record) if record.scored else None
        except Exception as error:
            if not self._has_warned_of_failure:
                log.warning(
                    "%s: its method `failure` raised %r. Such answers get no kind of failure.", self.name, error
                )
            self._has_warned_of_failure = True
            return None
        return str(kind) if kind else None

    @cached_property
    def _borrowed_prompts(self) -> dict[str, str]:
        overrides = self.overrides
        wanted = [name for name in self.prompt_names if not (overrides and (overrides / f"{name}.txt").exists())]
        return self.benchmark.borrowed_prompts(wanted) if hasattr(self.benchmark, "borrowed_prompts") else {}

    @property
    def _chosen_prompts(self) -> list[str]:
        """The names of the prompts that the user has worded: in their folder, or in their own copy or subclass."""
        own, shipped = (
            Templates(*self._prompt_folders),
            Templates(layout.include_path() / f"{self.kind.family}/prompts"),
        )
        beside = set(_prompts_in(*self._prompt_folders)).intersection(importable(self.prompt_names))
        edited = [name for name in beside if own.render(name) != shipped.render(name)]
        return [*edited, *(_prompts_in(self.overrides) if self.overrides else ())]

    @property
    def _prompt_folders(self) -> list[Path]:
        """The `prompts` folders beside the benchmarks that the class extends, and last the one beside the class."""
        owners = [owner for owner in reversed(self.kind.__mro__) if owner is self.kind or vars(owner).get("family")]
        return [references.file_of(owner).parent / "prompts" for owner in owners]


def _side_by_side(work: Callable[[Item], T], items: Sequence[Item], judge: Judge, progress: Progress) -> list[T]:
    """Do `work` for each item on enough threads to keep the judge busy, and show the progress."""
    with progress.stage(SCORING, len(items)) as step:

        def counted(item: Item) -> T:
            result = work(item)
            step()
            return result

        return map_concurrently(counted, items, workers=workers_for(judge))


def may_pass(record: Record) -> bool:
    """Whether a record is unscored for a failure that may be over by now, such as an outage."""
    failure = record.grade.failure
    return failure is not None and failure.reason in (Reason.UNAVAILABLE, Reason.RATE_LIMITED, Reason.SEARCH_FAILED)


def workers_for(judge: Judge) -> int:
    return 2 if judge.rehearsing else SAMPLES_PER_CALL * judge.client.options.concurrency


def log_account(tasks: Sequence[str], judges: Sequence[Judge]) -> None:
    """Log the calls and tokens that judges on one client have used since the last such line."""
    if account := judges[0].client.ledger.close_account():
        models = dict.fromkeys(judge.model for judge in judges if judge.model)
        log.info("%s, judged by %s: %s.", ", ".join(tasks), ", ".join(models), account)


def _prompts_in(*folders: Path) -> list[str]:
    return sorted({file.stem for folder in folders for file in folder.glob("*.txt")})


def _check_overrides(folder: Path, names: Sequence[str]) -> None:
    """Raise `SetupError` for a file that matches no prompt, since a misspelt name would go unnoticed."""
    ours = _prompts_in(*(each / "prompts" for each in layout.benchmark_folders()))
    known = [ORIGINS, *(f"{name}.txt" for name in {*names, *ours, *read_origins(folder)})]
    for file in sorted(file for file in folder.glob("*") if not is_litter(file)):
        if file.is_file() and file.name not in known and not file.name.lower().startswith(("readme", "license")):
            (nearest,) = difflib.get_close_matches(file.name.lower(), known, n=1, cutoff=0)
            raise SetupError(f"{file} matches no prompt. Did you mean {nearest}? Rename it, or move it away.")
