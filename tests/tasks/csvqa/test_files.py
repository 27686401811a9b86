"""CSVQA's table, and the files of its own evaluator."""

import json

import openpyxl
import pytest

from judges import SetupError
from lmms_tasks.tasks.csvqa.data import REVISION
from tests.support.figures import same_figures
from tests.support.samples import csvqa_row, number_in, read_jsonl, write_jsonl
from tests.support.saved import samples_of
from tests.support.server import error


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"difficulty": "tricky"}, "line 3: difficulty is 'tricky', but easy, middle or hard was expected"),
        ({"category": "Art"}, "line 3: category is 'Art'"),
        ({"question_type": "essay"}, "line 3: question_type is 'essay'"),
        ({"answer": "36"}, "line 3: the answer to a multiple-choice question must be letters from A to D, not '36'"),
        ({"zh_question": " "}, "line 3: zh_question is empty"),
        ({"image": "bm90IGFuIGltYWdl"}, "line 3: the image cell is unusable: it is not an image"),
        ({"image": ""}, "line 3: image is empty"),
        ({"id": "Math_0"}, "line 3: line 2 has the id 'Math_0' too"),
    ],
)
def test_the_loader_says_what_it_did_not_expect(csvqa, changes, words):
    csvqa([csvqa_row(0), csvqa_row(1, **changes)])
    sound, odd = samples_of("csvqa_zh")
    assert (sound.fault, words in odd.fault) == ("", True)


def test_without_data_or_network_the_cure_is_named():
    with pytest.raises(SetupError, match=r"Skywork/CSVQA.*lmms-tasks fetch.*\n.*CSVQA_DATA"):
        _ = samples_of("csvqa_zh")


def test_a_fetched_copy_of_the_hubs_data_is_used_offline(csvqa, monkeypatch, tmp_path):
    repo = tmp_path / "home/hub/datasets--Skywork--CSVQA"
    for folder in ("refs", f"snapshots/{REVISION}"):
        (repo / folder).mkdir(parents=True)
    (repo / "refs/main").write_text(REVISION)
    csvqa([csvqa_row(0)]).rename(repo / "snapshots" / REVISION / "csvqa_data.tsv")
    monkeypatch.delenv("CSVQA_DATA")
    assert [sample.id for sample in samples_of("csvqa_en")] == ["Math_0"]


def test_official_files_written_by_us_read_back(lmms_eval, serve, serve_judge, csvqa, cli, tmp_path):
    rows = [csvqa_row(n, difficulty=["easy", "medium"][n % 2], image_type="Tables,Charts") for n in range(11)]
    csvqa([*rows, csvqa_row(11, question_type="open", answer="12", category="Biology")])
    answers = {0: r"\boxed{\text{A}, \text{C}}", 1: "Six squared.", 2: "Whatever.", 3: r"\boxed{36}", 11: "A dozen."}
    serve_judge(lambda call: error(400) if number_in(call) == 2 else '{"check": 1}')
    model = serve(lambda call: answers.get(number_in(call), r"\boxed{C}"))
    first = lmms_eval("csvqa_zh_text_direct", model, name="m")
    log = first.log_file("csvqa_zh_text_direct")
    renamed = [{**line, "lmms_tasks": {**line["lmms_tasks"], "model": "=1+1"}} for line in read_jsonl(log)]
    second = write_jsonl(tmp_path / "second" / log.name, renamed)
    cli("export", first.folder, second, "--output", "official")

    figures = {**first.results["csvqa_zh_text_direct"], "truncation_rate": None}  # Official files do not say.
    read_back = cli.json("leaderboard", "official")
    assert [(row.pop("model"), row.pop("task")) for row in read_back] == [
        (m, "csvqa_zh_text_direct") for m in ("=1+1", "m")
    ]
    assert read_back[1].pop("rank") == "1 to 2"  # Each has an unscored sample.
    assert read_back[1] == same_figures(figures)
    responses = tmp_path / "official/outputs_direct/q/zh/m/csvqa_data_zh_direct_eval.jsonl"
    assert cli.json("score", responses) == {"csvqa_zh_text_direct": same_figures(figures)}

    scored = tmp_path / "official/outputs_direct/gpt-4o/q/zh"
    hints = read_jsonl(scored / "m/hint.jsonl")
    assert [(row["hit"], row.get("model_answer")) for row in hints[:4]] == [
        (0, "AC"),
        (1, None),
        (None, None),
        (1, "C"),
    ]
    analysis = json.loads((scored / "m/analysis.json").read_text())
    assert analysis["overall"] == {"acc": 0.9091, "total": 11, "correct": 10}
    assert analysis["question_type"]["open"] == {"acc": 1, "total": 1, "correct": 1}
    assert analysis["subject"]["Math"]["difficulty"]["middle"] == {"acc": 1, "total": 5, "correct": 5}
    assert analysis["image_type"]["Charts"]["subject"]["Math"]["total"] == 10
    header, *lines = openpyxl.load_workbook(scored / "summary_zh.xlsx")["Sheet1"].iter_rows()
    assert [cell.value for cell in header] == [
        *("model_name", "overall", "multiple-choice", "open", "easy", "middle", "hard"),
        *("Math", "Physics", "Chemistry", "Biology", "Tables", "Charts", "Geometric Shapes"),
    ]
    assert [(line[0].value, line[0].data_type, line[1].value) for line in lines] == [
        ("m", "s", 0.9091),
        ("=1+1", "s", 0.9091),
    ]


def test_an_official_responses_file_is_scored_afresh_each_time(cli, serve_judge, tmp_path):
    def row(name, response, answer, kind="multiple-choice"):
        prompt = "<image>\nA physics exercise. Which gas?\nA. CO2\nB. NH3\nC. H2O\nD. SO2. Give the answer."
        turns = [{"from": "human", "value": prompt}, {"from": "gpt", "value": response}]
        kinds = {"question_type": kind, "category": "Physics", "image_type": "Photos", "difficulty": "medium"}
        return {"id": name, "conversations": turns, "image": "x.jpg", "answer": answer, **kinds}

    judge = serve_judge(None)
    file = tmp_path / "outputs/8192/c_q/captioner/4096/en/m/csvqa_data_en_eval.jsonl"
    rows = [row("a", r"\boxed{A}", "D"), row("b", r"\boxed{12}", 12, "open"), row("c", "", "A")]
    write_jsonl(file, rows)
    assert cli.json("score", "outputs")["csvqa_en_caption"]["accuracy"] == pytest.approx(100 / 3)
    write_jsonl(file, [*rows, row("a", r"\boxed{SO_2}", "D")])
    assert cli.json("score", "outputs")["csvqa_en_caption"]["accuracy"] == pytest.approx(200 / 3)
    assert judge.calls == judge.preflights == []
