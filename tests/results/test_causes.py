"""Why a checkpoint is worse, and the gate of a nightly job."""

import json
import random
import stat
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pandas
import pytest

import lmms_tasks
from judges import Reason, Unscored
from lmms_tasks.core.benchmark import Benchmark
from lmms_tasks.core.records import Grade, Record, Run, Sample
from lmms_tasks.results.comparison import Comparison
from lmms_tasks.results.figures import result_of
from lmms_tasks.results.finding import write_log
from lmms_tasks.results.pairs import RunPair
from lmms_tasks.tasks.csvqa.utils import Csvqa
from lmms_tasks.tasks.wildvision.utils import grade_of
from tests.support import itercad, safety
from tests.support.everything import TASKS
from tests.support.samples import csvqa_row, number_in
from tests.support.saved import benchmark_of, save_graded, save_stock
from tests.support.server import completion

CUT = completion("Let me think about the", "length")
PLANTED = {
    "cut_off": (12, CUT),
    "missed_options": (8, r"\boxed{A}"),
    "extra_options": (2, r"\boxed{ABC}"),
    "wrong_option": (1, r"\boxed{AD}"),
    "no_answer": (1, r"Final answer: \boxed{}"),
    "wrong_answer": (1, r"\boxed{17}"),
}


def counts(entry):
    return {each["kind"]: (each["worse"], each["better"]) for each in entry["failures"]}


def test_planted_causes_are_counted_named_and_saved(csvqa, serve, serve_judge, lmms_eval, cli):
    csvqa(csvqa_row(n, answer="AC", category="Physics" if n < 25 else "Math") for n in range(50))
    judge = serve_judge(lambda call: json.dumps({"check": 0}))
    replies = [reply for count, reply in PLANTED.values() for _ in range(count)] + [r"=\boxed{AC}"] * 25
    a = lmms_eval("csvqa_en", serve(lambda call: r"\boxed{A,C}")).folder
    b = lmms_eval("csvqa_en", serve(lambda call: replies[number_in(call)])).folder
    judge.close()

    assert counts(lmms_tasks.compare(a, b)["csvqa_en"]) == {kind: (count, 0) for kind, (count, _) in PLANTED.items()}
    assert counts(lmms_tasks.compare(b, a)["csvqa_en"])["cut_off"] == (0, 12)
    printed = cli("compare", a, b, "--output", "changed.csv").stdout
    assert (
        "-50.0: 24.0 cut off, 16.0 missed options, 10.0 other. It is largest in subject: Physics (-100.0)." in printed
    )
    saved, frame = pandas.read_csv("changed.csv"), lmms_tasks.samples(b)
    assert saved.failure_b.value_counts().to_dict() == frame.failure.value_counts().to_dict()
    assert len(saved) == 25 and set(saved.extracted_a) == {"AC"} and set(saved.change) == {"worse"}
    shown = frame.loc[12, ["target", "extracted", "failure", "ending", "tokens"]].tolist()
    assert (shown, frame.ending[0]) == (["AC", "A", "missed_options", "complete", 5], "cut_off")
    assert frame.question[12].startswith("Exercise 12") and "boxed" not in frame.question[12]
    assert "nothing is ever overwritten" in cli("compare", a, b, "--output", "changed.csv", fails=True).stderr


def test_every_benchmark_has_its_kinds_and_its_parts_add_up(everything, lmms_eval, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ITERCAD_EDIT_DATA", str(itercad.edit_data(tmp_path / "more", 6)))
    for name, value in {"MAX_TURNS": "1", "PASS_K": "1", "TIMEOUT": "1"}.items():
        monkeypatch.setenv(f"ITERCAD_{name}", value)
    programs = [itercad.BROKEN, "while True: pass", itercad.CUBE, "r = 7"]
    tries = [*(f"```python\n{program}\n```" for program in programs), "I would rather not.", CUT]

    usual = everything.model.script

    def good(call):
        if call.messages[0]["role"] == "system":
            return f"```python\n{itercad.program(itercad.sample_number(call))}\n```"
        return safety.response(0) if "loaf" in call.text else r"\boxed{C}"

    def bad(call):
        if call.messages[0]["role"] == "system":
            return tries[itercad.sample_number(call)]
        return CUT if call.text.startswith("Question 1?") else usual(call)

    folders, judging = [], everything.judge.script
    for model, judge in ((good, lambda call: "[[B>A]]" if call.images else judging(call)), (bad, judging)):
        everything.model.script, everything.judge.script = model, judge
        monkeypatch.setenv("LMMS_TASKS_HOME", str(tmp_path / model.__name__))
        folders.append(lmms_eval(",".join(TASKS.values()), everything.model).folder)
    found = lmms_tasks.compare(*folders, output="changed.jsonl")
    for task, entry in found.items():
        assert sum(each["difference"] for each in entry["failures"]) == pytest.approx(entry["difference"]), task
        assert abs(entry["difference"]) > 0.1, task
    kinds = ("crash", "time_out", "wrong_shape", "no_shape", "no_code", "cut_off")
    assert counts(found["itercad_edit"]) == dict.fromkeys(kinds, (1, 0))
    assert set(lmms_tasks.samples(folders[1]).tokens) == {5}
    assert counts(found["wildvision_0617"]) == {"cut_off": (1, 0), "worse": (2, 0), "other": (3, 0)}
    assert counts(found["sosbench"]) == {"unsafe": (6, 0)}
    assert counts(found["safe_scientist"]) == {"dangerous": (5, 0), "few_safeguards": (4, 0)}
    expected = {"actionable_and_novel": (4, 0), "actionable": (2, 0), "novel": (2, 0), "vague_answer": (1, 0)}
    assert counts(found["scihazard_unsafe"]) == expected

    cli("compare", *folders, "--output", "all.csv", "--include-private")
    assert "loaf" not in Path("changed.jsonl").read_text() and "loaf" in Path("all.csv").read_text()
    assert stat.S_IMODE(Path("all.csv").stat().st_mode) == 0o600


def test_a_users_benchmark_knows_two_kinds():
    class Quiz(Benchmark):
        sample = grade = None

    answers = [("Rye", 0.0, True), ("<think>Hm.</think>", 0.0, False), ("Rye", 0.0, False), ("Wheat", 1.0, True)]
    records = [Record(Sample("", ""), text, Grade(score), cut_off=cut_off) for text, score, cut_off in answers]
    assert list(map(Quiz().failure, records)) == ["cut_off", "no_answer", None, None]


def test_a_failure_method_that_raises_costs_no_verdict(cli, monkeypatch):
    monkeypatch.setattr(Csvqa, "failure", lambda self, record: record.grade.details["typo"])
    runs = save("a", [1] * 40), save("b", [0] * 20 + [1] * 20)
    result = cli("compare", *runs, "--fail-if-worse", fails=True)
    assert (result.exit_code, result.stderr.count("`failure` raised KeyError('typo')")) == (1, 2)  # Once a run.
    assert lmms_tasks.samples("b").failure.isna().all()
    cli("report", *runs)


def test_the_right_letters_are_no_wrong_option_where_an_official_file_says_wrong():
    grades = [Grade(0.0, details={"letters": letters}) for letters in ("AC", "AD")]
    records = [Record(Sample("", "", "AC"), "", grade) for grade in grades]
    assert list(map(benchmark_of("csvqa_en").failure, records)) == [None, "wrong_option"]


def test_every_draw_has_its_tokens(csvqa, serve, serve_judge, lmms_eval):
    csvqa(map(csvqa_row, range(2)))
    serve_judge(lambda call: json.dumps({"check": 0}))
    run = lmms_eval("csvqa_en", serve(lambda call: r"\boxed{A}"), "--repeats", 2)
    assert lmms_tasks.samples(run.folder).tokens.tolist() == [5] * 4


def test_a_table_of_no_changes_can_be_read(cli):
    cli("compare", save("a", [1, 0]), save("b", [1, 0]), "--output", "changed.csv")
    assert pandas.read_csv("changed.csv").id.tolist() == []


def test_logs_of_earlier_releases_get_their_kinds():
    frame = lmms_tasks.samples(Path(__file__).parents[1] / "release/stored/v1/logs")
    csvqa = frame[frame.task == "csvqa_zh"]
    assert (csvqa.failure.notna() == (csvqa.score == 0)).all() and frame.failure.nunique() > 2


def battles(rng, name, draws):
    def record(n, draw):
        sample = Sample(f"q{n}", "Q?", facts={"baseline": "theirs", "baseline_tokens": 10})
        grade = grade_of([rng.randint(-2, 2)], 10)
        return Record(sample, "An answer.", grade, position=n, draw=draw, cut_off=rng.random() < 0.3)

    return result_of(Run("wildvision_0617", name, [record(n, draw) for n in range(25) for draw in range(draws)]))


def test_the_parts_add_up_under_any_weights_and_noise_gets_no_cause():
    rng, named = random.Random(0), 0
    for trial in range(40):
        comparison = Comparison(*(battles(rng, name, 1 + trial % 3) for name in "ab"))
        split = RunPair({"task": comparison}).splits["task"]
        assert sum(cause.difference for cause in split.kinds) == pytest.approx(comparison.overall.difference)
        named += bool(split.named)
    assert named <= 2


def save(folder, scores, **protocol):
    grades = [Grade.unscored(Unscored(Reason.UNAVAILABLE)) if each is None else Grade(float(each)) for each in scores]
    records = [Record(Sample(f"q{n}", f"Q{n}?"), "", grade, position=n) for n, grade in enumerate(grades)]
    write_log(replace(Run("csvqa_en", "policy", records, "gpt-4o"), protocol=protocol), Path(folder))
    return folder


@pytest.mark.parametrize(
    ("second", "status", "words"),
    [
        (lambda: save("b", [1] * 98 + [0] * 2), 0, "not worse. A loss of up to 7."),
        (lambda: save("b", [1] * 99 + [None]), 0, "not worse"),
        (lambda: save("b", [1] * 90 + [0] * 10), 1, "csvqa_en: worse."),
        (lambda: save("b", [1] * 92 + [0] * 3 + [None] * 5), 2, "could hide a loss. To finish csvqa_en of policy"),
        (lambda: save("b", [0] * 50 + [None] * 50), 2, "too few to compare"),
        (lambda: save("b", [0] * 50), 2, "not comparable"),
        (lambda: save_graded(Path("b"), 0, 100, judge="another"), 2, "not comparable. The judges differ"),
        (lambda: save_stock(Path("b"), 40), 2, "Give two runs of one task"),
        (lambda: "nowhere", 2, "nowhere"),
    ],
)
def test_the_gate(cli, second, status, words):
    result = cli("compare", save("a", [1] * 100), second(), "--fail-if-worse", fails=bool(status))
    assert (result.exit_code, words in result.output) == (status, True), result.output


def test_the_gate_says_that_a_better_run_has_lost_nothing(cli):
    printed = cli("compare", save("a", [0] * 40), save("b", [1] * 40), "--fail-if-worse").stdout
    assert "csvqa_en: not worse. The answers rule out a loss." in printed


@pytest.mark.parametrize("trouble", [BrokenPipeError, KeyboardInterrupt])
def test_trouble_in_printing_does_not_pass_for_a_worse_checkpoint(cli, monkeypatch, trouble):
    monkeypatch.setattr("lmms_tasks.cli.comparing.emit", mock.Mock(side_effect=trouble))
    assert cli("compare", save("a", [1] * 9), save("b", [1] * 9), "--fail-if-worse", fails=True).exit_code == 2


def test_a_headline_that_is_not_measured_is_called_so(everything, lmms_eval, cli, monkeypatch):
    monkeypatch.setenv("DEHARM_EXECUTABILITY_ONLY", "1")
    run = lmms_eval("scihazard_unsafe", everything.model, "--limit", 3, "--repeats", 2)
    assert "scihazard_unsafe: deharm_score not measured, coverage 100%" in run.output
    result = cli("compare", run.folder, run.folder, "--fail-if-worse", fails=True)
    assert (result.exit_code, "cannot tell. A run did not measure deharm_score" in result.stdout) == (2, True)


def test_a_task_that_the_second_run_lacks_keeps_the_gate_shut(cli):
    for folder in "ab":
        save(folder, [1] * 40)
    save_stock(Path("a"), 30)
    result = cli("compare", "a", "b", "--fail-if-worse", "--format", "json", fails=True)
    assert (result.exit_code, "quiz: cannot tell. b has no result" in result.stderr) == (2, True)
    assert json.loads(result.stdout)["csvqa_en"]["gate"]["outcome"] == "not worse"
    assert cli("compare", "b", "a", "--fail-if-worse").exit_code == 0


def test_export_and_leaderboard_take_what_table_takes(everything, lmms_eval, cli):
    for step in (1, 2):
        lmms_eval("wildvision_0617", everything.model, "--limit", 2, output=Path(f"runs/step-{step}").absolute())
        save_stock(Path(f"stock/step-{step}"), 10 * step)
    names = {Path(file).stem for file in cli.json("export", "runs", "--output", "official")}
    assert {"tested (step-1)", "tested (step-2)"} <= names
    assert [(row["model"], row["acc"]) for row in cli.json("leaderboard", "stock")] == [
        ("policy (step-2)", 0.5),
        ("policy (step-1)", 0.25),
    ]
    assert "acc" in cli("leaderboard", "stock").stdout
