"""One pair of runs has one verdict, wherever it is shown."""

import html
import random
import re
from collections import Counter
from itertools import permutations
from pathlib import Path

import lmms_tasks
from judges import Reason, Unscored
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.results.finding import write_log
from tests.support.saved import save_graded, save_stock

TASKS = ("csvqa_en", "csvqa_zh", "sosbench")
STEPS = ("step-1", "step-2", "step-3", "step-4")
OPPOSITES = {"better": "worse", "worse": "better"}
ROW = re.compile(r'<th scope="row"><a href="#task-(\w+)">(.*?)</th>\s*<td><span class="badge[^>]*>([^<]+)<', re.DOTALL)


def save_training(rng, folder):
    """Near the edge of a verdict, where another family of tests would give another."""
    for task in TASKS:
        ease = [rng.random() for _ in range(60)]
        for step in STEPS:
            skill, gaps = rng.uniform(0.25, 0.75), rng.sample(range(60), rng.choice([0, 0, 0, 1]))
            grades = [
                Grade.unscored(Unscored(Reason.UNAVAILABLE)) if n in gaps else Grade(float(each < skill))
                for n, each in enumerate(ease)
            ]
            records = [
                Record(
                    Sample(f"q{n}", "Q?", groups={"subject": [("Biology", "Physics")[n % 2]]}), "", grade, position=n
                )
                for n, grade in enumerate(grades)
            ]
            write_log(Run(task, step, records, "gpt-4o"), folder / step)


def verdicts_in_the_report(folder, base):
    page = html.unescape(lmms_tasks.report(folder, base=base, output=folder / "report.html", picture_mb=0).read_text())
    for card in re.findall(r'<details class="card match".*?</details>', page, re.DOTALL):
        label = re.search("<strong>(.*?)</strong>", card)[1]
        for task, heading, verdict in ROW.findall(card):
            fall = re.search(r"<b>(.*?)</b> against the [\w ]+, (.*?)</small>", heading)
            yield ("setback", fall[2], fall[1], task, verdict) if fall else ("base", base, label, task, verdict)


def test_compare_table_the_gate_and_the_report_agree(tmp_path):
    rng, seen = random.Random(0), Counter()
    for trial in range(3):
        save_training(rng, folder := tmp_path / str(trial))
        found = {(a, b): lmms_tasks.compare(folder / a, folder / b) for a, b in permutations(STEPS, 2)}
        for (a, b), tasks in found.items():
            for task, entry in tasks.items():
                assert (entry["gate"]["outcome"] == "worse") == (entry["verdict"] == "worse")
                assert found[b, a][task]["verdict"] == OPPOSITES.get(entry["verdict"], entry["verdict"])
        base = rng.choice(STEPS)
        for columns in ((), ["csvqa_en"], ["csvqa_en:accuracy_physics", "sosbench"]):
            for row in lmms_tasks.table(folder, base=base, columns=columns)["rows"]:
                for key, cell in row["cells"].items():
                    task, _, metric = key.partition(":")
                    place = 1 if metric.endswith("physics") else None
                    verdicts = {
                        other: (
                            found[other, row["model"]][task]["breakdowns"][place]
                            if place
                            else found[other, row["model"]][task]
                        )["verdict"]
                        for other in STEPS
                        if other != row["model"]
                    }
                    assert cell.get("change", {}).get("verdict") == verdicts.get(base)
                    assert (cell["lead"] == "clear") == (set(verdicts.values()) == {"better"})
                    seen[cell["lead"]] += 1
        for part, a, b, task, verdict in verdicts_in_the_report(folder, base):
            assert verdict == found[a, b][task]["verdict"]
            seen[part, verdict] += 1
    assert all(seen[part, verdict] for part in ("base", "setback") for verdict in ("worse", "no clear difference"))
    assert seen["clear"] and seen["tie"]


def test_bold_means_better_beyond_noise_and_ties_are_marked(cli):
    for name, right in (("low", 5), ("near", 29), ("top", 30)):
        save_graded(Path(name), right, model=name)
    tied = cli("table", "low", "near", "top", "--format", "markdown").stdout
    assert "**" not in tied and re.findall(r"(\d+\.\d)<sup>=", tied) == ["72.5", "75.0"] and "tied for the best" in tied
    assert "**75.0**" in cli("table", "low", "top", "--format", "markdown").stdout
    assert re.search(r"75\.0 \*", cli("table", "low", "top").stdout)
    page = lmms_tasks.report("low", "near", "top", picture_mb=0).read_text()
    assert (page.count(">tied for best<"), 'value best"' in page) == (2, False)
    assert lmms_tasks.report("low", "top", picture_mb=0).read_text().count('value best">75.0') == 1
    assert re.search(r"accuracy_physics</th>.*?0\.0<small>0\.0 – 16\.8", page, re.DOTALL)


def test_runs_that_cannot_be_paired_tie_where_their_intervals_overlap(cli):
    for name, right in (("a", 4), ("b", 28), ("c", 30)):
        next(save_stock(Path(name), right).glob("*/*.jsonl")).unlink()
    leads = [[row["cells"]["quiz:acc"]["lead"] for row in cli.json("table", *runs)["rows"]] for runs in ("abc", "ac")]
    assert leads == [[None, "tie", "tie"], [None, "not tested"]]


def test_the_report_calls_no_run_best_below_a_published_row(shared):
    files = shared("data/wildvision-labels").rglob("model_judgements/**/*.jsonl")
    close = [file for file in files if file.stem in ("Reka-Flash", "claude-3-opus-20240229")]
    page = lmms_tasks.report(*close, picture_mb=0).read_text()
    assert len(close) == 2 and ">tied for best<" not in page and re.findall(r'value best">([\d.]+)', page) == ["89.15"]


def save_scores(name, scores, task="csvqa_en"):
    """A score may be the reason why a sample is unscored."""
    records = [
        Record(
            Sample(f"q{n}", "Q?", groups={"subject": [("Biology", "Physics")[n % 2]]}),
            "",
            Grade.unscored(Unscored(score)) if isinstance(score, Reason) else Grade(float(score)),
            position=n,
        )
        for n, score in enumerate(scores)
    ]
    write_log(Run(task, name, records, "gpt-4o"), Path(name))


def test_runs_tie_for_the_best_only_if_no_withheld_run_could_be_ahead(cli):
    for name, right, scored in (("a", 50, 100), ("b", 51, 100), ("high", 85, 85), ("low", 5, 85)):
        save_scores(name, [n < right if n < scored else Reason.UNAVAILABLE for n in range(100)])
    for withheld, leads in (("high", [None, None, None]), ("low", ["tie", "tie", None])):
        rows = cli.json("table", "a", "b", withheld)["rows"]
        assert [row["cells"]["csvqa_en:accuracy"]["lead"] for row in rows] == leads


def test_a_group_that_is_withheld_in_either_run_is_not_compared(cli):
    save_scores("whole", [n % 4 < 2 for n in range(600)], "sosbench")
    save_scores("filtered", [Reason.FILTERED if n in range(0, 20, 2) else n % 4 == 1 for n in range(600)], "sosbench")
    for runs in permutations(["whole", "filtered"]):
        assert [each["group"] for each in lmms_tasks.compare(*runs)["sosbench"]["breakdowns"]] == ["subject: Physics"]
