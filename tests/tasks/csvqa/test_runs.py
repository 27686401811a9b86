"""CSVQA in real lmms-eval runs."""

import base64
import json
import math
from pathlib import Path

import pytest

from judges.images import flatten, from_data_url
from lmms_tasks.tasks.csvqa.utils import reference_letters
from tests.support.samples import csvqa_row, number_in, picture, read_jsonl
from tests.support.server import error

CASES = read_jsonl(Path(__file__).parents[2] / "vectors/csvqa_answers.jsonl")
TWELVE = [
    f"csvqa_{lang}{shown}{style}"
    for lang in ("zh", "en")
    for shown in ("", "_text", "_caption")
    for style in ("", "_direct")
]


def open_row(number, answer, **changes):
    return csvqa_row(number, question_type="open", answer=answer, **changes)


@pytest.mark.parametrize("judge_agrees", [0, 1])
def test_every_case_gets_its_careful_and_its_reference_verdict(judge_agrees, lmms_eval, serve, serve_judge, csvqa):
    csvqa(
        csvqa_row(n, answer=case["gold"], **{f"zh_{letter}": text for letter, text in case["options"].items()})
        if case["options"]
        else open_row(n, case["gold"])
        for n, case in enumerate(CASES)
    )
    judge = serve_judge(lambda call: json.dumps({"check": judge_agrees}))
    outcome = lmms_eval("csvqa_zh", serve(lambda call: CASES[number_in(call)]["response"]))

    verdicts = {"correct": 1, "incorrect": 0, "needs_judge": judge_agrees}
    careful = [verdicts[case["careful"]] for case in CASES]
    # The reference sends every open question to the judge; where ours is sure, that stands for the judge.
    reference = [
        verdicts[case["reference"]] if case["options"] else mine for case, mine in zip(CASES, careful, strict=True)
    ]
    logged = outcome.samples("csvqa_zh")
    samples = [logged[f"Math_{n}"] for n in range(len(CASES))]
    assert [sample["score"] for sample in samples] == careful
    assert [sample["details"]["reference"] for sample in samples] == reference
    figures = outcome.results["csvqa_zh"]
    assert figures["accuracy"] == pytest.approx(100 * sum(careful) / len(CASES))
    assert figures["accuracy_reference"] == pytest.approx(100 * sum(reference) / len(CASES))
    assert figures["accuracy"] - figures["accuracy_no_fallback"] == pytest.approx(100 * 3 * judge_agrees / len(CASES))
    assert {number_in(call) for call in judge.calls} == {
        n for n, c in enumerate(CASES) if c["careful"] == "needs_judge"
    }


@pytest.mark.parametrize("case", [case for case in CASES if case["options"]], ids=lambda case: case["id"])
def test_the_reference_rule(case):
    assert reference_letters(case["response"]) == (case["reference_extracted"] or "")


def test_all_twelve_tasks_in_one_call_with_captions_by_smolvlm(
    lmms_eval, serve, serve_judge, csvqa, cli, smolvlm, monkeypatch, tmp_path
):
    csvqa([csvqa_row(1)])
    assert cli.json("captions", "--model", f"hf:{smolvlm}", "--max-tokens", 6)["captions"] == 2
    captions = json.loads((tmp_path / "captions.json").read_text())["Math_1"]
    monkeypatch.setenv("CSVQA_CAPTIONS", str(tmp_path / "captions.json"))
    serve_judge(None)
    model = serve(lambda call: r"\boxed{C}")
    outcome = lmms_eval(",".join(TWELVE), model)

    assert {task: figures["accuracy"] for task, figures in outcome.results.items()} == dict.fromkeys(TWELVE, 100)
    prompts = {task: outcome.samples(task)["Math_1"]["prompt"] for task in TWELVE}
    assert sorted(call.text for call in model.calls) == sorted(prompts.values())
    with_vision = ["csvqa_zh", "csvqa_zh_direct", "csvqa_en", "csvqa_en_direct"]
    assert sorted(call.text for call in model.calls if call.images) == sorted(prompts[task] for task in with_vision)
    assert len(set(prompts.values())) == 8
    for task, prompt in prompts.items():
        assert (f"\n{captions[task[6:8]][0]}\n\n" in prompt) == ("caption" in task)
        assert ("数学" in prompt, "\nC. 36\n" in prompt, "<image>" in prompt) == ("zh" in task, True, False)
    assert all(call.parts[0]["type"] == "image_url" for call in model.calls if call.images)
    assert {(call.body["temperature"], call.body["top_p"], call.body["max_tokens"]) for call in model.calls} == {
        (1, 1, 8192)
    }


def test_captions_resume_and_a_missing_one_is_named_before_generation(
    lmms_eval, serve, serve_judge, csvqa, cli, monkeypatch, tmp_path
):
    csvqa([csvqa_row(1), csvqa_row(2, image=base64.b64encode(picture("blue")).decode())])
    blue = base64.b64encode(picture("blue")).decode()
    captioner = serve_judge(
        lambda call: error(400) if blue in call.images[0] and "English" in call.text else "A square."
    )
    (tmp_path / "notes.json").write_text('{"rye": {"grams": "500"}}')
    assert "ever overwritten" in cli("captions", "--model", "any", "--output", "notes.json", fails=True).stderr
    assert cli.json("captions", "--model", "any", fails=True)["missing"] == 1
    assert not any("Exercise" in call.text for call in captioner.calls)
    monkeypatch.setenv("CSVQA_CAPTIONS", str(tmp_path))
    model = serve(lambda call: r"\boxed{C}")
    outcome = lmms_eval("csvqa_en_caption", model)
    assert (outcome.results["csvqa_en_caption"]["coverage"], list(map(number_in, model.calls))) == (0.5, [1])
    assert "no en caption for Math_2" in outcome.output.split("lmms-tasks: Answering")[0]

    captioner.script = lambda call: "Blue."
    assert cli.json("captions", "--model", "any")["missing"] == 0
    assert len(captioner.calls) == 5
    assert json.loads((tmp_path / "captions.json").read_text())["Math_2"] == {"zh": ["A square."], "en": ["Blue."]}


def test_breakdowns_fallback_and_explanation_check(lmms_eval, serve, serve_judge, csvqa, monkeypatch):
    csvqa(
        [
            csvqa_row(0, difficulty="medium", image_type="Diagrams, Tables", answer="C,A"),
            csvqa_row(1, difficulty="middle", image_type="Illustrations", category="physics"),
            csvqa_row(2, difficulty="hard", en_explanation=""),
            open_row(3, "007"),
            csvqa_row(4),
        ]
    )
    monkeypatch.setenv("CSVQA_CHECK_EXPLANATIONS", "1")
    answers = [r"\boxed{A,C}", "Six squared {answer} [q2].", r"\boxed{C}", r"\boxed{007}", r"\boxed{D}"]

    def verdict(call):
        return json.dumps({"sound": number_in(call) != 1} if "Six times six" in call.text else {"check": 1})

    judge = serve_judge(verdict)
    model = serve(lambda call: answers[number_in(call)])
    figures = lmms_eval("csvqa_en", model).results["csvqa_en"]
    assert math.isnan(figures.pop("accuracy_biology"))
    assert math.isnan(figures.pop("accuracy_chemistry"))
    assert figures == pytest.approx(
        {"accuracy": 80, "accuracy_no_fallback": 60, "accuracy_reference": 60, "coverage": 1}
        | {"accuracy_math": 75, "accuracy_physics": 100, "accuracy_multiple_choice": 75, "accuracy_open": 100}
        | {"accuracy_easy": 50, "accuracy_middle": 100, "accuracy_hard": 100}
        | {
            "accuracy_image_illustrations": 100,
            "accuracy_image_tables": 100,
            "accuracy_image_geometric_shapes": 200 / 3,
        }
        | {"sound_reasoning": 200 / 3, "sound_reasoning_multiple_choice": 50, "sound_reasoning_open": 100}
        | {"sound_reasoning_coverage": 1, "accuracy_bound_low": 80, "accuracy_bound_high": 80}
        | {"truncation_rate": 0, "n_too_long": 0}
    )
    (fallback,) = [call.text for call in judge.calls if "answer key" in call.text]
    assert "what is the area?\nA. 16\nB. 24\nC. 36" in fallback
    assert "Six squared {answer} [q2]." in fallback

    monkeypatch.setenv("JUDGE_MODEL", "broken")
    monkeypatch.setenv("CSVQA_JUDGE_FALLBACK", "0")
    judge.script = lambda call: "Hm."
    figures = lmms_eval("csvqa_en", model).results["csvqa_en"]
    assert (figures["accuracy"], figures["coverage"], figures["sound_reasoning_coverage"]) == (60, 1, 0)
    assert math.isnan(figures["sound_reasoning"])


def test_the_group_and_what_the_model_is_shown(lmms_eval, serve, serve_judge, csvqa):
    transparent = base64.b64encode(picture((0, 0, 0, 0), mode="RGBA")).decode()
    csvqa([csvqa_row(0, image=transparent, en_A="None", en_B="N/A", en_C="", en_D="<image>1.50")])
    serve_judge(None)
    model = serve(lambda call: r"\boxed{C}" if "Exercise" in call.text else "")
    results = lmms_eval("csvqa", model).results
    assert [results[task]["accuracy"] for task in ("csvqa", "csvqa_zh", "csvqa_en")] == [50, 0, 100]
    (english,) = [call for call in model.calls if "Exercise" in call.text]
    assert "\nA. None\nB. N/A\nC. \nD. 1.50\n" in english.text
    assert flatten(from_data_url(english.images[0])).getpixel((0, 0)) == (255, 255, 255)


def test_an_image_that_is_cut_short_is_not_shown_in_part(lmms_eval, serve, serve_judge, csvqa):
    csvqa([csvqa_row(0), csvqa_row(1, image=base64.b64encode(picture(size=(300, 300))[:-300]).decode())])
    serve_judge(None)
    samples = lmms_eval("csvqa_en", serve(lambda call: r"\boxed{C}")).samples("csvqa_en")
    assert [samples[f"Math_{n}"]["reason"] for n in (0, 1)] == [None, "bad_data"]
