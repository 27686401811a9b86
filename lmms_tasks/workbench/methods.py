"""The paragraph on method for a paper, from what the runs recorded."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from judges import SetupError
from lmms_tasks.core.groups import collect
from lmms_tasks.core.output import decimals_for, fixed
from lmms_tasks.core.parts import Display
from lmms_tasks.core.protocol import has_official_wording
from lmms_tasks.core.run_warnings import SKEWED
from lmms_tasks.core.views import Citation
from lmms_tasks.results.collection import read_results, warn_once
from lmms_tasks.results.figures import Result
from lmms_tasks.workbench.audit import LabelFiles, audited

LMMS_EVAL = Citation(
    "zhang2024lmmseval",
    "LMMs-Eval: Reality Check on the Evaluation of Large Multimodal Models",
    "Kaichen Zhang and Bo Li and Peiyuan Zhang and Fanyi Pu and Joshua Adrian Cahyono and Kairui Hu and Shuai Liu and "
    "Yuanhan Zhang and Jingkang Yang and Chunyuan Li and Ziwei Liu",
    2024,
    "2407.12772",
)
PPI = Citation(
    "angelopoulos2023ppi",
    "Prediction-Powered Inference",
    "Anastasios N. Angelopoulos and Stephen Bates and Clara Fannjiang and Michael I. Jordan and Tijana Zrnic",
    2023,
    "2301.09633",
)
PPI_TUNED = Citation(
    "angelopoulos2023ppiplus",
    "PPI++: Efficient Prediction-Powered Inference",
    "Anastasios N. Angelopoulos and John C. Duchi and Tijana Zrnic",
    2023,
    "2311.01453",
)
_UNSAID = ("until", "do_sample")


def methods(*paths: Path | str, labels: LabelFiles = ()) -> dict[str, Any]:
    """`{"paragraph", "bibtex", "keys"}`. The paragraph is plain text, and cites each of the `keys` as `[@key]`.

    Where the runs of a task differ, it says which had what.

    Args:
        paths: Runs of our tasks and of lmms-eval's, and official files. Each may have a label, as in `LABEL=PATH`.
        labels: Files of labels, as for `audit`. The paragraph then gives the audit and its estimate.
    """
    results = audited(read_results(*paths), labels)
    if not (everyone := [each for by_label in results.tables.values() for each in by_label.values() if each.task]):
        raise SetupError("These runs have none of our tasks, so there is no protocol to describe.")
    stock = [task for task, by_label in results.tables.items() if not any(each.task for each in by_label.values())]
    benchmarks = collect((each.task.benchmark.title, each) for each in everyone if each.task)
    sentences = [
        *_once_each(everyone, [[_tools(each)] for each in everyone]),
        *(sentence for own in benchmarks.values() for sentence in _of_benchmark(own)),
        *([f"The figures of {_joined(stock)} are those that lmms-eval reported."] if stock else []),
        "Intervals are at 95% and over questions; they leave out the variation between runs and between judges.",
    ]
    if any(each.labelled for each in everyone):
        sentences.append(
            f"Audited scores use prediction-powered inference [@{PPI.key}] with a tuned weight [@{PPI_TUNED.key}], "
            "and their intervals are for the labellers' score of the same answers."
        )
    warn_once([("", text) for text in results.left_out] + [(r.label, text) for r in everyone for text in r.remarks])
    citations = dict.fromkeys([LMMS_EVAL, *(Display.of(each.task).citation for each in everyone if each.task)])
    paragraph = " ".join(sentences)
    cited = [each for each in (*citations, PPI, PPI_TUNED) if each and f"[@{each.key}]" in paragraph]
    return {"paragraph": paragraph, "bibtex": "\n\n".join(map(_bibtex, cited)), "keys": [each.key for each in cited]}


def _of_benchmark(results: Sequence[Result]) -> list[str]:
    task = results[0].task
    assert task
    citation = Display.of(task).citation
    measures = collect((Display.of(each.task).method(each.run), each) for each in results if each.task)
    said = [f"{text} ({_names(holders, results)})" for text, holders in measures.items()]
    opening = f"On {task.benchmark.title}{f' [@{citation.key}]' if citation else ''} we report {', and '.join(said)}."
    return [opening, *_once_each(results, [list(_sentences(each, results)) for each in results])]


def _once_each(results: Sequence[Result], sentences: Sequence[Sequence[str]]) -> list[str]:
    """Each distinct sentence once, given a list for each result. A sentence that holds only for some names them."""
    topics = (pair for topic in zip(*sentences, strict=True) for pair in zip(topic, results, strict=True))
    return [
        text if len(holders) == len(results) else f"{text[:-1]} (for {_names(holders, results)})."
        for text, holders in collect(topics).items()
        if text
    ]


def _names(some: Sequence[Result], among: Sequence[Result]) -> str:
    """A phrase that names `some` of the results: by task or by label if that tells them apart, else by both."""
    for name in (attrgetter("table"), attrgetter("label")):
        if not set(map(name, some)) & {name(each) for each in among if each not in some}:
            return _joined(list(map(name, some)))
    return _joined([f"{each.label} on {each.table}" for each in some])


def _tools(result: Result) -> str:
    if result.run.official:
        return "The verdicts are those in the files of the benchmark's own evaluator."
    versions = result.run.protocol.get("versions", {})
    harness, ours = (versions.get(name, "(version not recorded)") for name in ("lmms-eval", "lmms-tasks"))
    if "answers" in result.run.protocol:
        return f"We generated the answers with other tools, and scored them with lmms-tasks {versions['scored with']}."
    later = f", and scored with lmms-tasks {scorer}" if (scorer := versions.get("scored with", ours)) != ours else ""
    return f"We evaluated with lmms-eval {harness} [@{LMMS_EVAL.key}] and its plugin lmms-tasks {ours}{later}."


def _sentences(result: Result, among: Sequence[Result]) -> Iterator[str]:
    """A sentence on each topic of a run's method, in a fixed order. It is empty where there is nothing to say."""
    assert result.task
    run = result.run
    yield f"We used {run.size:,} samples{_generation(run.protocol)}."
    alike = (each for each in among if each.run.judge == run.judge)
    versions = [name for each in alike for name in each.judge_versions if name and name != run.judge]
    served = f" (served as {_joined(versions)})" if versions else ""
    yield f"The judge was {run.judged_by}{served}." if run.judge else ""
    yield "" if run.official else Display.of(result.task).grading()
    yield _wording(result)
    if result.departures:
        yield f"This is not the published measurement: {'; '.join(result.departures)}."
    else:
        yield "This is the published measurement."
    unscored = sum(not record.scored for record in run.records) or round((1 - result.coverage) * run.size)
    outcome = "so no figure is given" if result.withheld else "and left out"
    if result.is_skewed:
        outcome = f"so we give only the bounds of {result.metric}, {result.shown_bounds}: {SKEWED}"
    yield f"{unscored:,} {'answer was' if unscored == 1 else 'answers were'} unscored, {outcome}." if unscored else ""
    share = result.truncation_rate
    yield f"The token limit cut off {100 * share:.3g}% of the replies." if share else ""
    verdicts = "verdict" if result.corrected == 1 else "verdicts"
    yield f"We replaced {result.corrected:,} {verdicts} that we had picked by hand." if result.corrected else ""
    yield _audit(result) if result.labelled else ""


def _audit(result: Result) -> str:
    figures = result.value, result.figures[result.audited], *result.interval(result.audited)
    raw, value, low, high = (fixed(each, decimals_for(max(result.scale, result.value))) for each in figures)
    return (
        f"We labelled a random sample of {result.labelled:,} of the answers, which corrects the judge's {raw} to an "
        f"audited score of {value} ({low} to {high})."
    )


def _generation(protocol: Mapping[str, Any]) -> str:
    if not protocol.get("generation"):
        return ", whose generation settings are not recorded"
    settings = {**protocol["generation"], **protocol.get("sent_instead", {})}
    if settings.get("do_sample") is False and not settings.get("temperature"):
        settings["temperature"] = 0
    said = [
        f"at most {value:,} new tokens" if name == "max_new_tokens" else f"{name.replace('_', '-')} {json.dumps(value)}"
        for name, value in settings.items()
        if value is not None and name not in _UNSAID
    ]
    repeats = protocol.get("repeats") or 1
    if repeats > 1:
        said.append(f"{repeats} answers to each")
    return f", with {_joined(said)}"


def _wording(result: Result) -> str:
    protocol = result.run.protocol
    official = protocol.get("official_prompts", ())
    if own := [name for name in protocol.get("prompt_overrides", ()) if name not in official]:
        return f"We replaced the prompts {_joined(own)}."
    if "answers" in protocol:
        return "The judge's prompts had " + ("the official wording." if official else "the plugin's wording.")
    if has_official_wording(result.run):
        return "The prompts had the official wording."
    if not protocol:
        return "The wording of the prompts is not recorded."
    if official:
        return "The prompts partly had the plugin's wording, not the official one."
    return "The prompts had the plugin's wording, not the official one."


def _joined(words: Sequence[str]) -> str:
    *others, last = dict.fromkeys(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _bibtex(citation: Citation) -> str:
    title = re.sub(r"\b\w+[A-Z][\w-]*|Chinese", r"{\g<0>}", citation.title)  # Else a style would lower their capitals.
    fields = {"title": title, "author": citation.authors, "journal": f"arXiv preprint arXiv:{citation.arxiv}"}
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in {**fields, "year": citation.year}.items())
    return f"@article{{{citation.key},\n{lines}}}"
