"""Runs as one HTML file that needs nothing else."""

import base64
import hashlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import jinja2

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.groups import collect
from lmms_tasks.core.output import decimals_for, fixed, p_value, percent
from lmms_tasks.files.writing import write_text
from lmms_tasks.reporting import FILE_MB, PICTURE_MB, TEXT_MB, numbers
from lmms_tasks.reporting.comparisons import Line, falls_of, matches_of
from lmms_tasks.reporting.pictures import PictureStore
from lmms_tasks.reporting.plots import Axis, overview_plots, step_plots, task_plots
from lmms_tasks.reporting.samples import Samples
from lmms_tasks.reporting.sections import Section, tone_styles
from lmms_tasks.results.collection import Results, read_results, warn_once
from lmms_tasks.results.labels import series_of
from lmms_tasks.results.pairs import FAMILY
from lmms_tasks.workbench.audit import LabelFiles, audited
from lmms_tasks.workbench.bridge import Bridges, bridged

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = ("store.js", "sample.js", "browser.js")
MAX_NOTES = 10

_SIGNATURE = b'<meta name="generator" content="lmms-tasks report'


def report(
    *paths: Path | str,
    output: Path | str = "report.html",
    include_private: bool = False,
    picture_mb: float | None = None,
    text_mb: float = TEXT_MB,
    base: Path | str | None = None,
    bridge: Bridges = (),
    labels: LabelFiles = (),
) -> Path:
    """Write the figures, plots and samples of some runs as one HTML file, and return its path.

    Args:
        paths: Runs of our tasks and of lmms-eval's, and official files. Each may have a label, as in `LABEL=PATH`.
        output: A new HTML file, or an earlier report to replace.
        include_private: Include texts that may be hazardous. The file is then readable by its owner alone.
        picture_mb: The most megabytes that pictures may add to the file. 0 leaves them out. Default: up to 40, as far
            as the file stays under 50.
        text_mb: The megabytes of text after which no more answers are added. Their verdicts are always there.
        base: The label or path of the run that the others are held against. Default: the first.
        bridge: Files that `bridge` wrote. They add an estimate of each score on the old judge's scale.
        labels: Files of labels, as for `audit`. They add an estimate of each score as the labellers would give it.
    """
    output = Path(output).absolute()
    if not paths:
        raise SetupError("Give at least one run to report on.")
    for what, budget in (("pictures", picture_mb or 0), ("texts", text_mb)):
        if not 0 <= budget < math.inf:
            raise SetupError(f"The budget for {what} is {budget}, but must be a number of megabytes from 0 up.")
    if re.fullmatch(r"\.[a-z]+", ending := output.suffix.lower()) and ending not in (".html", ".htm"):
        raise SetupError(f"The report is HTML, so name it {output.stem}.html. For a PDF, print that from a browser.")
    _check_replaceable(output)
    with settings.offline():
        results = audited(bridged(read_results(*paths), bridge), labels)
        named = None if base is None else results.label_named(base)
        base = named or results.labels[0]
        sections = [Section(list(by_label.values()), named) for by_label in results.tables.values()]
        private = include_private and any(section.private for section in sections)
        figures = _figures(results, sections, base)
        lines = [*figures["falls"], *(line for match in figures["matches"] for line in match.lines)]
        samples = _samples(results, sections, lines, base, private, text_mb, picture_mb)
    page = rendered(
        "page.html", SCRIPTS, ["report.css"], **figures, **samples, private=private, has_own_base=bool(named)
    )
    _check_replaceable(output)
    write_text(output, page, private=private)
    return output


def rendered(template: str, scripts: Sequence[str], styles: Sequence[str], **values: Any) -> str:
    """A page with its scripts and styles inside it. All are named as in `ASSETS`."""
    script, style = ("".join((ASSETS / name).read_text("utf-8") for name in names) for names in (scripts, styles))
    return _templates().get_template(template).render(values, style=style + tone_styles(), script=script)


def _check_replaceable(output: Path) -> None:
    try:
        if not output.exists():
            return
        if output.is_file():
            with output.open("rb") as file:
                if _SIGNATURE in file.read(300):
                    return
    except OSError as error:
        raise SetupError(f"{output} cannot be read: {error.strerror}. Name another file.") from None
    raise SetupError(f"{output} exists and is not a report, so it is left as it is. Name another file.")


def _figures(results: Results, sections: Sequence[Section], base: str) -> dict[str, Any]:
    matches = matches_of(results, sections, base)
    warn_once((match.label, text) for match in matches for text in match.warnings)
    warn_once((each.label, f"{each.table}: {text}") for each in results.all for text in each.remarks if not matches)
    warn_once(("", text) for text in results.left_out)
    benchmarks = collect((section.title, section) for section in sections)
    return {
        "base": base,
        "matches": matches,
        "curves": step_plots(sections),
        "falls": falls_of(results, sections),
        "trainings": list(dict.fromkeys(map(series_of, results.labels))),
        "sections": sections,
        "leads": {section.table: section.leads(results) for section in sections},
        "plots": [task_plots(section) for section in sections],
        "overviews": {title: plots for title, tasks in benchmarks.items() if (plots := overview_plots(tasks))},
        "titles": list(benchmarks),
        "models": results.labels,
        "left_out": results.left_out,
        "sample_count": sum(len(result.run.records) or result.size for result in results.all),
        "least_coverage": settings.MIN_COVERAGE.get(),
        "family": FAMILY,
        "today": date.today().isoformat(),
    }


def _samples(
    results: Results,
    sections: Sequence[Section],
    lines: Sequence[Line],
    base: str,
    private: bool,
    text_mb: float,
    picture_mb: float | None,
) -> dict[str, Any]:
    store = PictureStore()
    samples = Samples(results.labels, base, None if picture_mb == 0 else store)
    for section in (section for section in sections if section.with_samples):
        samples.add(
            section, [line for line in lines if line.section is section], with_texts=private or not section.private
        )
    samples.store_texts(text_mb)
    index = samples.index()
    room = FILE_MB - (len(index) + min(samples.blocks.size, TEXT_MB * 1e6)) / 1e6
    pictures = store.embedded(min(PICTURE_MB, max(0, room)) if picture_mb is None else picture_mb)
    problems = samples.problems + Counter(each.problem for each in pictures if each.problem)
    notes = [samples.left_out] if samples.left_out else []
    notes += [f"{text} ({count:,} times)" if count > 1 else text for text, count in problems.most_common(MAX_NOTES)]
    if len(problems) > MAX_NOTES:
        notes.append(f"There are {len(problems) - MAX_NOTES:,} more notes like these.")
    warn_once(("", note) for note in notes)
    return {"index": index, "blocks": samples.blocks.blocks, "pictures": pictures, "notes": notes}


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(fixed=fixed, short=numbers.short, percent=percent)
    templates.filters.update(digest=_digest, words=lambda name: name.replace("_", " "), thousands="{:,}".format)
    templates.filters.update(p_value=p_value)
    templates.tests.update(finite=math.isfinite)
    templates.globals.update(Axis=Axis, decimals_for=decimals_for)
    return templates


def _digest(text: str) -> str:
    """The hash by which a Content-Security-Policy names the one script or style that it allows."""
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
