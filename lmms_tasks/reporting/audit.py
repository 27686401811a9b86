"""The command that draws answers to label, and holds the judge against the labels."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.catalog import table_of
from lmms_tasks.core.groups import collect
from lmms_tasks.core.metrics import mean
from lmms_tasks.files.writing import new_file
from lmms_tasks.reporting.labelling import WRITERS, Item
from lmms_tasks.results.collection import merged, read_results, warn_once
from lmms_tasks.results.figures import Result
from lmms_tasks.workbench.agreement import weighted_kappa
from lmms_tasks.workbench.audit import LabelFiles
from lmms_tasks.workbench.audit.applying import Audit, audits_of
from lmms_tasks.workbench.audit.drawing import Pool, obstacle

EXCERPT = 300

log = logging.getLogger(__name__)


def audit(
    run: Path | str,
    *,
    sample: int | None = None,
    output: Path | str | None = None,
    labels: LabelFiles = (),
    seed: int = 0,
    task: str | None = None,
    model: str | None = None,
    include_private: bool = False,
) -> dict[str, dict[str, Any]]:
    """With `sample` and `output`, draw answers to label. With `labels`, hold the judge against them.

    Labels give, for each task: the headline, `<headline>_audited` with its `_ci_low` and `_ci_high`, `labels`,
    `labels_to_halve`, `corrections`, `agreement`, `weighted_kappa`, `confusion`, `disagreements` and `notes`.

    Args:
        run: One model's scored run, or official files.
        sample: How many answers of each judged task to draw.
        output: A new file: a page (`.html`), or a sheet (`.csv`, `.xlsx`).
        labels: Filled sheets, or files that the page saved.
        seed: For the draw. With the same one, a larger sample begins with the smaller one.
        task: Only this task.
        model: Whose answers, where there are several models'.
        include_private: Quote the disagreements of a safety benchmark too. A sample to label always has its texts.
    """
    if (sample is not None or output is not None) if labels else (sample is None or output is None):
        raise SetupError("Give either --sample and --output, to draw answers, or --labels, once they are labelled.")
    with settings.offline():
        results = read_results(run)
        label = results.label_named(model) if model else model
        own = [each for each in results.all if label in (None, each.label)]
        if not (chosen := [each for each in own if not task or each.table == table_of(task)]):
            raise SetupError(f"{run} has no task {task}. It has: {', '.join(dict.fromkeys(r.table for r in own))}.")
        obstacles = [(each.table, f"no audit, as {why}.") for each in chosen if (why := obstacle(each))]
        if len(obstacles) == len(chosen):
            raise SetupError(" ".join(dict.fromkeys(f"{name}: {text}" for name, text in obstacles)))
        if sample is not None and output is not None:
            warn_once(obstacles)
            return _draw([each for each in chosen if not obstacle(each)], sample, seed, Path(output))
        audits = [each for each in audits_of(own, labels) if each.pool.result in chosen]
    if not audits:
        raise SetupError(f"None of these labels is for {task}.")
    _require_one_model([each.pool.result for each in audits])
    for line in merged((each.result.table, note) for each in audits for note in each.result.notes):
        log.info("%s", line)
    return {each.result.table: _findings(each, include_private) for each in audits}


def _require_one_model(results: Sequence[Result]) -> None:
    for table, labels in collect((each.table, each.label) for each in results).items():
        if len(labels) > 1:
            raise SetupError(f"There are several runs of {table}. Name one with --model: {', '.join(labels)}.")


def _draw(results: Sequence[Result], size: int, seed: int, output: Path) -> dict[str, dict[str, Any]]:
    if size < 1 or not 0 <= seed < 2**64:
        raise SetupError(f"The sample is {size} and the seed {seed}, but they must be from 1 and from 0 up.")
    if (write := WRITERS.get(output.suffix.lower())) is None:
        raise SetupError(f"Name the file {output.stem}.html for a page, or {output.stem}.csv or .xlsx for a sheet.")
    new_file(output)
    _require_one_model(results)
    drawn = {pool: pool.order(seed)[:size] for pool in map(Pool, results)}
    private = any(pool.task.benchmark.private for pool in drawn)
    write(output, [Item(pool, name, seed) for pool, names in drawn.items() for name in names], private)
    if private:
        log.info("%s holds texts that may be hazardous, and only you can read it.", output)
    saved = "Label it in a browser and press Save" if output.suffix.lower() == ".html" else "Fill in its column `label`"
    log.info("%s. Then run this command with --labels and that file, in place of --sample and --output.", saved)
    return {
        pool.result.table: {"sample": len(names), "answers": len(pool.scored), "written": str(output)}
        for pool, names in drawn.items()
    }


def _findings(audit: Audit, include_private: bool) -> dict[str, Any]:
    pool, result = audit.pool, audit.result
    names = [result.metric, *(result.audited + end for end in ("", "_ci_low", "_ci_high"))]
    findings: dict[str, Any] = {name: result.figures[name] for name in names if name in result.figures}
    findings |= {"labels": len(audit.sample), "corrections": result.corrected}
    if audit.estimate:
        findings["labels_to_halve"] = audit.estimate.to_halve
    if pairs := [(audit.verdict(name), audit.labels[name].value) for name in audit.sample]:
        counts, choices = Counter(pairs), list(dict.fromkeys([*pool.choices, *(verdict for verdict, _ in pairs)]))
        findings["agreement"] = mean(map(audit.agrees, audit.sample))
        if 0 < len(judged := [name for name in audit.sample if pool.records[name].judgements]) < len(pairs):
            findings["agreement_without_rules"] = mean(map(audit.agrees, judged))
        findings["weighted_kappa"] = weighted_kappa(pairs, choices)
        findings["confusion"] = {a: {b: counts[a, b] for b in choices} for a in choices}
    quotes = include_private or not pool.task.benchmark.private
    findings["disagreements"] = [
        {"id": name, "judge": audit.verdict(name), "label": audit.labels[name].value}
        | (_quoted(pool, name) if quotes else {})
        for name in audit.sample
        if not audit.agrees(name)
    ]
    return findings | {"notes": result.notes}


def _quoted(pool: Pool, name: str) -> dict[str, str]:
    record = pool.records[name]
    said = record.judgements[-1].text if record.judgements else ""
    texts = {"prompt": record.sample.prompt, "response": record.response, "judge_said": said}
    texts |= {"expected": record.sample.target} if record.sample.target else {}
    half = EXCERPT // 2
    return {key: text if len(text) <= EXCERPT else f"{text[:half]} … {text[-half:]}" for key, text in texts.items()}
