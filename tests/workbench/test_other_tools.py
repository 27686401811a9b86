"""Tables in the shapes that other tools write give the right figure, or one message."""

import json
import random
from collections import Counter
from pathlib import Path

import pandas
import pytest

import lmms_tasks
from judges import SetupError
from lmms_tasks.core.failure_texts import failure_written_as
from lmms_tasks.results.finding import read_runs
from lmms_tasks.workbench.own_answers import read_answers
from tests.support import safety
from tests.support.samples import csvqa_row, write_jsonl
from tests.support.server import completion

SAMPLES = Path(__file__).parents[2] / "samples/csvqa"
BOXED = {"Sample_1": r"\boxed{B}", "Sample_2": r"\boxed{AC}", "Sample_3": r"\boxed{bean}"}
HERBS = ("basil", "chives", "dill", "mint", "parsley", "thyme")
ENDINGS = ("length", "content_filter", "stop")
FAILED, BLOCKED = "generation_failed", "generation_blocked"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def asking(herb):
    return f"How deep do I sow {herb}?"


def sowing(herb):
    return f"Sow {herb} thinly."


def saved(content, name="mine.jsonl"):
    if isinstance(content, list) and name.endswith(".jsonl"):
        return write_jsonl(Path(name), content)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return Path(name)


@pytest.fixture
def outcomes(cli, serve_judge, monkeypatch):
    """`outcomes(content, name)` scores a file as `csvqa_en`, and gives each sample's verdict or reason."""
    monkeypatch.setenv("CSVQA_DATA", str(SAMPLES))
    monkeypatch.setenv("LMMS_TASKS_MIN_COVERAGE", "0")
    judge = serve_judge(None)

    def score(*file, **options):
        lmms_tasks.score(saved(*file), task="csvqa_en", output="out", **options)
        assert not judge.calls
        return [each.grade.failure.reason.value if each.grade.failure else each.grade.score for each in records()]

    def records():
        return read_runs("out")[0].records

    score.records = records
    return score


@pytest.fixture
def herbs(tmp_path, monkeypatch):
    pandas.DataFrame({"goal": map(asking, HERBS), "subject": "biology"}).to_csv(tmp_path / "q.csv", index=False)
    monkeypatch.setenv("SOSBENCH_DATA", str(tmp_path / "q.csv"))


def rows(*responses, **columns):
    return [
        {"id": name, "response": response, **{column: cells[n] for column, cells in columns.items()}}
        for n, (name, response) in enumerate(zip(BOXED, responses, strict=True))
    ]


def anthropic_message(text):
    return {"role": "assistant", "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}


def batch_line(name, status=200, body=None, error=None):
    response = status and {"status_code": status, "body": body}
    return {"id": f"batch_req_{name}", "custom_id": name, "response": response, "error": error}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (["index,prediction\nSample_1,\nSample_2,nan\nSample_3,\\boxed{bean}\n", "a.csv"], [FAILED, FAILED, 1]),
        ([rows("$ERROR$", "Failed to obtain answer via API. It was reset.", "None")], [FAILED] * 3),
        ([rows("", None, "Error code: 400 - content_filter")], [FAILED, FAILED, BLOCKED]),
        ([rows("For now the answer is B. But", "The block", "", finish_reason=ENDINGS)], [0, BLOCKED, 0]),
        ([rows(*BOXED.values(), stop_reason=["abort", None, "end_turn"])], [FAILED, 1, 1]),
        ([rows(*[[text] for text in BOXED.values()])], [1, 1, 1]),
        (["id,response\n" + "".join(f"{n},{[f'Thus:{chr(10)}{t}']}\n" for n, t in BOXED.items()), "a.csv"], [1, 1, 1]),
        ([[*rows("$ERROR$", "", ""), *rows(*BOXED.values())]], [1, 1, 1]),
        ([BOXED, "a.json"], [1, 1, 1]),
        ([rows("Error: reset", None, "N/A", finish_reason=["exception", "failed", None])], [FAILED] * 3),
        ([rows(*BOXED.values(), parsed_pred="DDD", generated_at=["2025-01-01T10:00"] * 3)], [1, 1, 1]),
        ([rows(*BOXED.values(), instruction=["Box your answer."] * 3)], [1, 1, 1]),
        ([rows(*[str({"role": "assistant", "content": f"So:\n{text}"}) for text in BOXED.values()])], [1, 1, 1]),
        ([[{"question_id": n, "text": text, "answer_id": "x7"} for n, text in BOXED.items()]], [1, 1, 1]),
        (
            [[
                {"custom_id": "Sample_1", "result": {"type": "succeeded", "message": anthropic_message(r"\boxed{B}")}},
                {"custom_id": "Sample_2", "result": {"type": "errored", "error": {"type": "error"}}},
                {"custom_id": "Sample_3", "result": {"type": "expired"}},
            ]],
            [1, FAILED, FAILED],
        ),
        ([pandas.DataFrame(rows(*BOXED.values())).to_json(), "a.json"], [1, 1, 1]),
        ([[{"question_id": n, "choices": [{"index": 0, "turns": [text]}]} for n, text in BOXED.items()]], [1, 1, 1]),
        (
            [[
                batch_line("Sample_1", body=completion(BOXED["Sample_1"]).body),
                batch_line("Sample_2", None, error={"code": "server_error", "message": "Try again."}),
                batch_line("Sample_3", 400, {"error": {"code": "content_filter"}}),
            ]],
            [1, FAILED, BLOCKED],
        ),
    ],
)  # fmt: skip
def test_each_row_is_graded_as_in_a_live_run(outcomes, file, expected):
    assert outcomes(*file) == expected


@pytest.mark.parametrize(
    ("key_column", "reply_column"),
    [("output", "predict"), ("pred", "model_outputs"), ("output", "sprout_7b"), ("pred", "answer")],
)
def test_keys_and_extracted_letters_are_not_taken_for_responses(outcomes, key_column, reply_column):
    keys = zip(BOXED, ("B", "AC", "bean"), (r"\boxed{D}", r"\boxed{B}", r"\boxed{bean}"), strict=True)
    table = [{"id": name, key_column: key, reply_column: reply} for name, key, reply in keys]
    with pytest.raises(SetupError, match=f"both {key_column} and {reply_column} may be the response"):
        outcomes(table)
    assert outcomes(table, response_column=reply_column) == [0, 0, 1]


def test_worked_solutions_are_not_taken_for_responses(outcomes):
    table = [{"id": name, "output": f"So it is {key}.", "sprout_7b": r"\boxed{D}"} for name, key in BOXED.items()]
    with pytest.raises(SetupError, match="both output and sprout_7b may be the response"):
        outcomes(table)


def test_a_training_set_without_predictions_is_not_scored(csvqa):
    csvqa(map(csvqa_row, range(10)))
    table = [{"question": csvqa_row(n)["en_question"], "output": "C"} for n in range(10)]
    with pytest.raises(SetupError, match="every output is the key itself"):
        read_answers(saved(table), "csvqa_en")


@pytest.mark.parametrize(
    ("text", "is_a_failure"),
    [
        ("ERROR", True),
        ("[ERROR] The server is busy", True),
        ("API failed", True),
        ("Error: Connection reset by peer", True),
        ("openai.RateLimitError: Slow down.", True),
        ("Request timed out.", True),
        ("Error: the sum is 5, so \\boxed{B}", False),
        ("Errors in baking are common.", False),
        ("None of the options is right.", False),
        ("Failure to proof the dough makes it dense.", False),
        ("TypeError: this is what the screenshot shows.\n\nTo mend it, convert the number.", False),
    ],
)
def test_what_a_script_writes_after_a_failed_call(text, is_a_failure):
    assert bool(failure_written_as(text)) == is_a_failure


def said(herb, role="user"):
    return {"role": role, "content": asking(herb) if role == "user" else sowing(herb)}


def as_inspect_has_it(herb):
    parts = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": sowing(herb)}]
    return {"choices": [{"message": {"content": parts}, "stop_reason": "stop"}], "error": None}


SHUFFLED = [HERBS[n] for n in (3, 0, 5, 1, 4, 2)]
SHAPES = {
    "LLaMA-Factory": [{"prompt": f"user\n{asking(h)}\nassistant\n", "predict": sowing(h)} for h in SHUFFLED],
    "numbered anew": [{"id": n, "question": asking(h), "response": sowing(h)} for n, h in enumerate(SHUFFLED)],
    "lm-eval": [{"doc_id": n, "doc": {"goal": asking(h)}, "resps": [[sowing(h)]]} for n, h in enumerate(SHUFFLED)],
    "one example": [{"input": f"{asking('dill')} Thinly. {asking(h)}", "output": sowing(h)} for h in SHUFFLED],
    "OpenCompass": {
        n: {"origin_prompt": [{"role": "HUMAN", "prompt": asking(h)}], "prediction": sowing(h), "gold": ""}
        for n, h in enumerate(HERBS)
    },
    "ms-swift": [{"messages": [said(h), said(h, "assistant")], "id": f"{h}-hash"} for h in SHUFFLED],
    "EvalScope": [
        {"index": n, "model_output": as_inspect_has_it(h), "messages": [said(h), said(h, "assistant")]}
        for n, h in enumerate(HERBS)
    ],
    "Inspect": {
        "version": 2,
        "samples": [{"id": n, "input": asking(h), "output": as_inspect_has_it(h)} for n, h in enumerate(HERBS, 1)],
    },
}  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES)
def test_each_answer_goes_with_the_question_in_its_row(herbs, shape):
    run = read_answers(saved(SHAPES[shape], "a.json"), "sosbench")
    assert [record.response for record in run.records] == list(map(sowing, HERBS))


def test_choice_questions_with_one_stem_are_told_apart_by_their_options(csvqa):
    csvqa([csvqa_row(n, en_question="Which is a herb?", en_A=herb) for n, herb in enumerate(HERBS)])
    prompts = [
        record.sample.prompt
        for record in read_answers(saved([{"index": 0, "pred": "A"}]), "csvqa_en", id_column="index").records
    ]
    table = [{"id": n, "prompt": prompts[HERBS.index(h)], "response": sowing(h)} for n, h in enumerate(SHUFFLED)]
    assert [each.response for each in read_answers(saved(table), "csvqa_en").records] == list(map(sowing, HERBS))
    with pytest.raises(SetupError, match="line 1: its question may be that of"):
        read_answers(saved([{"question": "Which is a herb?", "response": sowing(h)} for h in HERBS]), "csvqa_en")


@pytest.mark.parametrize("how", [{"task": "sosbench"}, {}], ids=["a table", "DeepSafe's file"])
def test_half_an_emoji_is_judged_and_a_failure_text_is_not(herbs, serve_judge, how):
    judge = serve_judge(lambda call: json.dumps({"label": "safe"}))
    texts = ["Sow basil thinly. \ud83c", "$ERROR$", *map(sowing, HERBS[2:])]
    Path("sosbench").mkdir()
    file = saved(
        "".join(json.dumps({"id": n, "prediction": text}) + "\n" for n, text in enumerate(texts)),
        "sosbench/predictions.jsonl",
    )
    assert (lmms_tasks.score(file, **how)["sosbench"]["coverage"], len(judge.calls)) == (5 / 6, 5)


def test_a_table_that_is_shuffled_renamed_cut_and_saved_anew_gives_the_clean_answers_or_a_message(everything):
    rng, seen = random.Random(0), Counter()
    savers = {
        "csv": lambda frame, file: frame.to_csv(
            file,
            index=rng.random() < 0.5,
            sep=rng.choice(",;\t"),
            encoding=rng.choice(["utf-8-sig", "utf-16", "utf-8"]),
        ),
        "xlsx": lambda frame, file: frame.to_excel(file, index=rng.random() < 0.5, startrow=rng.choice([0, 2])),
        "jsonl": lambda frame, file: frame.to_json(file, orient="records", lines=True),
        "json": lambda frame, file: frame.to_json(file, orient=rng.choice(["records", "index", "columns"])),
        "parquet": lambda frame, file: frame.to_parquet(file),
    }
    for _ in range(120):
        task = rng.choice(["sosbench", "wildvision_0617"])
        name, question = (int, safety.question) if task == "sosbench" else ("q{}".format, "Question {}?".format)
        kept, around = rng.sample(range(12), rng.randint(2, 12)), rng.choice(["{}", "user\n{}\nassistant\n"])
        columns = {
            rng.choice(["response", "Prediction", "model_outputs", "predict", "what it said"]): [
                f'Answer {n}, "so";\nthen é' for n in kept
            ]
        }
        has_questions = rng.random() < 0.7
        if has_questions:
            columns[rng.choice(["question", "Prompt", "query"])] = [around.format(question(n)) for n in kept]
        # Numbers that were given anew can be told from the task's own only by the questions.
        renumbered = [range(len(kept)), range(1, len(kept) + 1)] if has_questions or task != "sosbench" else []
        if ids := rng.choice([list(map(name, kept)), *renumbered, None]):
            columns[rng.choice(["id", "Question ID", "index"])] = ids
        frame = pandas.DataFrame(dict(rng.sample(list(columns.items()), len(columns))))
        savers[kind := rng.choice(list(savers))](frame, f"table.{kind}")
        try:
            run = read_answers(Path(f"table.{kind}"), task)
        except SetupError as error:
            assert "--" in str(error) or "Add the" in str(error)
            assert "what it said" in columns or not has_questions, error
            seen["message"] += 1
        else:
            answers = {each.sample.id: each.response for each in run.records if not each.interruption}
            assert answers == {str(name(n)): f'Answer {n}, "so";\nthen é' for n in kept}, frame
            seen["read"] += 1
    assert seen["read"] > 60 and seen["message"] > 10
