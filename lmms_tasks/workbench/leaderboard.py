"""Models in their order, from our runs and official files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lmms_tasks.core.parts import Display
from lmms_tasks.results.collection import read_results, warn_once
from lmms_tasks.results.standing import NO_HEADLINE, Entry, Place, Standing
from lmms_tasks.workbench.bridge import Bridges, bridged

Row = dict[str, Any]


def leaderboard(*paths: Path | str, published: bool = False, reread: bool = False, bridge: Bridges = ()) -> list[Row]:
    """One row a model and task, best first: `model`, `task` and the metrics.

    Runs that are not comparable with the others of their task are not ranked: they come last, and say why under
    `differs_in`. All then give their `samples`. Where unscored samples leave a row's place open, its `rank` gives the
    range, such as `2 to 3`.

    Args:
        paths: Runs of our tasks and of lmms-eval's, and official files. Each may have a label, as in `LABEL=PATH`.
        published: Add the published results, marked in the column `source`.
        reread: Read official verdicts from the judge's texts, rather than trusting the stored labels.
        bridge: Files that `bridge` wrote. They add an estimate of each score on the old judge's scale.
    """
    return [row for _, rows in rankings(paths, published, reread, bridge) for _, row in rows]


def rankings(
    paths: Sequence[Path | str], published: bool, reread: bool, bridge: Bridges = ()
) -> list[tuple[Standing, list[tuple[Place, Row]]]]:
    """For each task, its rows, each with its place."""
    results = bridged(read_results(*paths, reread=reread), bridge)
    warnings = [("", text) for text in results.left_out]
    tables = []
    for task, by_label in results.tables.items():
        standing = Standing(list(by_label.values()))
        if not standing.usual.has_headline:
            warnings.append((task, NO_HEADLINE))
        theirs = standing.published if published else []
        warnings += _warnings(standing, published)
        sized = published or any(entry.caveats for entry in standing.ours)
        places, entries = zip(*standing.ranking(theirs), strict=True)
        rows = [
            {"model": entry.model, "task": task, **_rounded(entry, standing)}
            | _differences(entry, beside_published=bool(theirs))
            | ({"samples": entry.result.size} if sized and entry.result else {})
            | ({"source": "yours" if entry.result else "published"} if published else {})
            | ({"rank": place} if isinstance(place, str) else {})
            for place, entry in zip(places, entries, strict=True)
        ]
        tables.append((standing, list(zip(places, rows, strict=True))))
    warn_once(warnings)
    return tables


def _warnings(standing: Standing, with_published: bool) -> Iterator[tuple[str, str]]:
    for entry in standing.ours:
        for note in standing.notes(entry, beside_published=with_published):
            yield f"{standing.table} of {entry.model}", note
    if with_published:
        source = standing.source
        yield standing.table, f"the published rows are from {source}" if source else "there are no published results."


def _differences(entry: Entry, *, beside_published: bool) -> Row:
    kinds = [caveat.kind for caveat in entry.caveats]
    if beside_published and entry.unlike_published:
        kinds.append("published protocol")
    if entry.result and not entry.is_sound:
        kinds.append("coverage" if entry.result.withheld else "log")
    return {"differs_in": ", ".join(dict.fromkeys(kinds))} if kinds else {}


def _rounded(entry: Entry, standing: Standing) -> Row:
    """An entry's figures, rounded like the published leaderboard if the benchmark reproduces one."""
    if not standing.usual.task or (decimals := Display.of(standing.usual.task).decimals) is None:
        return dict(entry.figures)
    return {name: round(value, 4 if name == "coverage" else decimals) for name, value in entry.figures.items()}
