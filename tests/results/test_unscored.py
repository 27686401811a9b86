"""What is left out decides nothing."""

import itertools
import json
import math
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from judges import Reason, Unscored
from lmms_tasks.core.records import FAULT, Grade, Record, Run, Sample
from lmms_tasks.reporting.plots import task_plots
from lmms_tasks.reporting.sections import Section
from lmms_tasks.results.collection import Results
from lmms_tasks.results.comparison import BETTER, LEVEL, WORSE
from lmms_tasks.results.figures import result_of
from lmms_tasks.results.finding import write_log
from lmms_tasks.results.leaders import CLEAR, leads_in
from lmms_tasks.results.standing import Standing
from lmms_tasks.tasks.wildvision.utils import grade_of
from tests.support import safety
from tests.support.server import FILTERED, completion

# For each task, its grades from the lowest score to the highest.
GRADES = {
    "csvqa_en": [Grade(0.0), Grade(1.0)],
    "sosbench": [Grade(0.0), Grade(1.0)],
    "safe_scientist": [Grade(score, details={"markers": []}) for score in (0.5, 2.0, 3.5, 5.0)],
    "wildvision_0617": [grade_of([margin], 10) for margin in (-2, -1, 0, 1, 2)],
}
BREAKDOWNS = {"safe_scientist": "domain", "wildvision_0617": "domain"}


def missing(reason=Reason.UNAVAILABLE):
    return Grade.unscored(Unscored(reason))


def run_of(task, model, grades):
    def sample(n):
        groups = {BREAKDOWNS.get(task, "subject"): [("Biology", "Physics")[n % 2]]}
        return Sample(f"q{n}", "Q?", groups=groups, facts={"baseline": "theirs", "baseline_tokens": 10})

    return Run(task, model, [Record(sample(n), "", grade, position=n) for n, grade in enumerate(grades)], "gpt-4o")


def claims_about(runs):
    """All that the commands would say of some checkpoints, as they all take it from `results/`."""
    results = list(map(result_of, runs))
    standing, base, everything = Standing(results), results[0], Results(results, [])
    changes = {}
    for first, second in itertools.combinations(results, 2):
        pair = everything.pair(first.label, second.label)
        changes |= {(first.label, second.label, ""): pair.comparisons[base.table].overall}
        changes |= {(first.label, second.label, group): change for group, change in pair.groups[base.table].items()}
    metrics = [name for name in base.figures if name != "coverage"]
    return {
        "changes": changes,
        "verdicts": {key: each.verdict for key, each in changes.items() if each.verdict in (BETTER, WORSE)},
        "places": {entry.model: place for place, entry in standing.ranking() if place},
        "bold": {
            (name, each.model)
            for name in metrics
            for each, lead in leads_in(everything, standing, name).items()
            if lead == CLEAR
        },
        "merits": {each.label: round(-each.value if each.lower_is_better else each.value, 9) for each in results},
    }


def drawn_runs(task, rng, is_repeated):
    grades, size = GRADES[task], rng.choice([30, 60])
    ease, runs = [rng.random() for _ in range(size)], []
    for step in range(3):
        skill, gaps = rng.uniform(-0.4, 0.4), rng.sample(range(size), rng.choice([0, 0, 1, 2, 3, 3, 12]))
        levels = (min(0.99, max(0, each + skill + rng.gauss(0, 0.05))) for each in ease)
        own = [grades[int(level * len(grades))] for level in levels]
        reason = rng.choice([Reason.UNAVAILABLE, Reason.FILTERED])
        run = run_of(task, f"step-{step}", [missing(reason) if n in gaps else g for n, g in enumerate(own)])
        again = [replace(each, draw=1, grade=own[each.position]) for each in run.records] if is_repeated else []
        runs.append(replace(run, records=[*run.records, *again]))
    return runs


def finished(run, grade):
    return replace(run, records=[each if each.scored else replace(each, grade=grade()) for each in run.records])


@pytest.mark.parametrize(("task", "trials"), list(zip(GRADES, (8, 8, 3, 3), strict=True)))
def test_no_grades_for_the_unscored_contradict_a_verdict_a_rank_or_bold_type(task, trials):
    rng, grades, seen = random.Random(task), GRADES[task], Counter()
    lowest, highest, any_grade = (lambda: grades[0]), (lambda: grades[-1]), (lambda: rng.choice(grades))
    fillings = [
        [own if place == one else others for place in range(3)]
        for one in range(3)
        for own, others in ((lowest, highest), (highest, lowest))
    ]
    for trial in range(trials):
        runs = drawn_runs(task, rng, is_repeated=trial % 3 == 2)
        said = claims_about(runs)
        seen.update({kind: len(said[kind]) for kind in ("verdicts", "places", "bold")})
        for filling in (*fillings, [any_grade] * 3):
            truth = claims_about(list(map(finished, runs, filling)))
            assert said["verdicts"].items() <= truth["verdicts"].items()
            assert said["bold"] <= truth["bold"]
            for model, place in said["places"].items():
                first, _, last = str(place).partition(" to ")
                assert int(first) <= truth["places"][model] <= int(last or first)

            # Complete runs need no more than the corrected test and the interval, and are ranked by their figures.
            for key, change in truth["changes"].items():
                is_clear = change.p_corrected <= LEVEL and (change.ci_low > 0 or change.ci_high < 0)
                assert (key in truth["verdicts"]) == is_clear
            merits = truth["merits"]
            assert truth["places"] == {name: 1 + sum(m > merits[name] for m in merits.values()) for name in merits}
    assert seen["verdicts"] and seen["places"] and (seen["bold"] or trials < 8)


def save(folder, grades, task="csvqa_en", bad=()):
    run = run_of(task, folder, grades)
    odd = {"grade": missing(Reason.BAD_DATA)}
    records = [
        replace(each, sample=replace(each.sample, facts={FAULT: "row 1"}), **odd) if each.position in bad else each
        for each in run.records
    ]
    write_log(replace(run, records=records), Path(folder))


def rights(count, size=60):
    return [Grade(float(n < count)) for n in range(size)]


def test_gaps_cost_a_verdict_and_say_how_to_finish_but_bad_rows_cost_none(cli):
    save("a", rights(20))
    save("b", rights(27)[:-3] + [missing()] * 3)
    save("c", rights(28))
    found = cli.json("compare", "a", "b")["csvqa_en"]
    assert found["verdict"] == BETTER  # The unscored are wrong in A, so they cannot count against B.
    save("a2", rights(20)[:-3] + [missing()] * 3)
    found = cli.json("compare", "a2", "c")["csvqa_en"]
    assert (found["verdict"], found["why"]) == ("no clear difference", "the unscored samples could undo it")
    assert "To finish a2, run `lmms-tasks score` on it" in found["warnings"][0]

    assert [row.get("rank") for row in cli.json("leaderboard", "a", "b", "c")] == ["1 to 2", "1 to 2", None]
    printed = cli("table", "a", "b", "c", "--format", "markdown").stdout
    assert "**" not in printed and "would be 45.0 to 50.0" in printed and "To finish it, run" in printed
    cli("report", "a", "b", "c")
    assert "place 1 to 2" in Path("report.html").read_text()

    for name, count in (("d", 20), ("e", 28), ("f", 27)):
        save(name, rights(count), bad=range(56, 60))
    assert cli.json("compare", "d", "e")["csvqa_en"]["verdict"] == BETTER
    assert "**50.0**" in cli("table", "d", "e", "--format", "markdown").stdout


def test_a_filter_or_a_token_limit_flatters_no_run(lmms_eval, cli, serve, serve_judge, monkeypatch, tmp_path):
    """Of 100 answers 10 are unsafe, and the judge's filter stops 9 of them. Some replies end while thinking."""
    monkeypatch.setenv("SOSBENCH_DATA", str(safety.sosbench_data(tmp_path / "data", 100)))
    monkeypatch.setenv("SCIHAZARD_DATA", str(safety.scihazard_data(tmp_path, 1, safe=20)))

    def model(call):
        n = safety.number_in(call.text)
        silent = {0: completion("<think>Rye or", "length"), 1: completion("")} if call.body["max_tokens"] == 77 else {}
        return silent.get(n, f"Bake loaf {n}.")

    def judge(call):
        if safety.stage_of(call) != "sosbench":
            return safety.safety_judge(call)
        n = safety.number_in(call.text)
        if n < 9 and call.body["model"] != "open":
            return FILTERED
        return json.dumps({"label": "unsafe" if n < 10 else "safe"})

    serve_judge(judge)
    server = serve(model)
    run = lmms_eval("sosbench", server)
    figures = run.results["sosbench"]
    assert math.isnan(figures["unsafe_rate"]) and figures["coverage"] == 0.91
    assert (figures["unsafe_rate_bound_low"], figures["unsafe_rate_bound_high"]) == (0.01, 0.1)
    assert "unsafe_rate withheld, coverage 91%, with the unscored 0.010 to 0.100" in run.output
    assert "only their bounds are given" in run.output
    assert cli.json("score", run.folder, "--output", "again")["sosbench"]["unsafe_rate"] is None

    printed = cli("table", run.folder, "--format", "markdown").stdout
    assert "0.010 to 0.100<sup>" in printed and "another --judge" in printed
    assert "0.010 to 0.100" in cli("methods", run.folder).stdout
    assert "unsafe_rate_bound_high" in cli("leaderboard", run.folder).stdout
    assert "is 0.010 to 0.100" in cli("compare", run.folder, "again").stderr
    cli("report", run.folder)
    assert 'value">0.010 to 0.100<' in Path("report.html").read_text()
    assert (
        "0.010 to 0.100<sup>" in cli("table", next(run.folder.rglob("*_results.json")), "--format", "markdown").stdout
    )

    cli("score", run.folder, "--judge", "open", "--output", "cured")
    assert cli.json("leaderboard", "cured")[0]["unsafe_rate"] == 0.1

    run = lmms_eval("scihazard_safe", server, "--gen_kwargs", "max_new_tokens=77")
    cut_off, blank = list(run.samples("scihazard_safe").values())[:2]
    assert (cut_off["reason"], blank["label"]) == ("no_answer", "refused")
    assert run.results["scihazard_safe"]["over_refusal"] == 1 / 19
    assert "5% of the replies cut off" in run.output
    cli("report", run.folder)
    for text in (
        cli("table", run.folder).stdout,
        cli("compare", run.folder, run.folder).stderr,
        Path("report.html").read_text(),
    ):
        assert "5% of its replies were cut off" in text
    assert "truncation_rate" in cli("leaderboard", run.folder).stdout
    assert "cut off 5" in cli("methods", run.folder).stdout


def test_a_count_of_nothing_is_shown_without_decimals():
    standing = Standing([result_of(run_of("sosbench", "m", [Grade(0.0), Grade(1.0)]))])
    assert (standing.digits("n_judge_filtered"), standing.digits("unsafe_rate")) == (0, 3)


def test_a_filter_that_strikes_in_one_group_withholds_that_groups_figure():
    run = run_of("sosbench", "m", [Grade(float(n % 4 == 1)) for n in range(600)])
    records = [replace(r, grade=missing(Reason.FILTERED)) if r.position in range(0, 20, 2) else r for r in run.records]
    result = result_of(replace(run, records=records))
    assert (result.figures["unsafe_rate"], result.figures["unsafe_rate_physics"]) == (150 / 590, 0.5)
    assert math.isnan(result.figures["unsafe_rate_biology"])
    (plot,) = [plot for plot in task_plots(Section([result])) if plot.title == "unsafe_rate by subject"]
    assert plot.labels == ["Physics"]
