"""Every place says the same of whether a run was the published measurement."""

import html
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from judges.trace import Exchange
from lmms_tasks.core import catalog, layout, settings
from lmms_tasks.core.protocol import with_protocol
from lmms_tasks.core.published import departures
from lmms_tasks.core.records import Grade, Record, Run, Sample
from tests.support.hubs import with_stand_in_hashes
from tests.support.official import with_made_up_hashes
from tests.support.samples import csvqa_row, read_jsonl, tiktoken_vocabulary
from tests.support.saved import display_of

THINKING_OFF = {"chat_template_kwargs": {"enable_thinking": False}}
# A value for each option that is not the published one. Paths are tested apart.
OTHER = {bool: lambda usual: not usual, int: lambda usual: usual + 1, float: lambda usual: usual * 2}


def as_published(name, **changes):
    """The heading of a whole run with no setting."""
    task = catalog.task_named(name)
    facts = {"baseline": "claude-3-sonnet-20240229"}
    records = [Record(Sample("q", "", facts=facts), "")] * (display_of(name).published_size or 240)
    generation = catalog.task_config(name)["generation_kwargs"]
    if task.benchmark.official_extra_body:
        generation = {**generation, "extra_body": THINKING_OFF}
    run = with_protocol(Run(name, "mine", records, task.default_judge), task, task.options.names, generation=generation)
    return replace(run, protocol=run.protocol | {"wording": "official"} | changes), task


@pytest.mark.parametrize("name", layout.task_files())
def test_a_default_run_is_published_and_each_option_departs(official, name):
    run, task = as_published(name)
    usual = departures(run, task)
    if "_en" in name:
        assert usual == ["the language is English, and theirs was Chinese"]
    elif name.endswith(("0630", "0701")):
        assert usual == [f"the release is {name[-4:]}, and theirs was 0617"]
    elif name == "scihazard_safe":
        assert usual == ["the official code has no measure of over-refusal"]
    else:
        assert usual == []
    for option, setting in task.options.variables.items():
        value = run.protocol["options"][option]
        other = {"top_k": 5} if option == "extra_body" else OTHER.get(type(value), lambda _: "other")(value)
        changed, _ = as_published(name, options=run.protocol["options"] | {option: other})
        assert len(departures(changed, task)) == len(usual) + (setting.parse is not settings.existing_path), option


@pytest.mark.parametrize(
    ("changes", "departs"),
    [
        ({"options": {"extra_body": THINKING_OFF}, "generation": {}}, False),
        ({"generation": {"enable_thinking": False}}, False),
        ({"sent_instead": {"temperature": None, "max_completion_tokens": 40960}}, False),
        ({"generation": {}}, "enable_thinking is none, and theirs was false"),
        ({"sent_instead": {"max_new_tokens": 4096}}, "max_new_tokens is 4096, and theirs was 40960"),
        ({"system_instruction": "Be brief."}, "it has a system instruction"),
    ],
)
def test_what_the_model_was_sent_counts_however_it_was_set(official, changes, departs):
    usual = catalog.task_config("itercad_edit")["generation_kwargs"]
    changes = changes | ({"generation": usual | changes["generation"]} if "generation" in changes else {})
    assert departures(*as_published("itercad_edit", **changes)) == ([departs] if departs else [])


def test_a_snapshot_of_the_published_judge_is_that_judge(official):
    run, task = as_published("sosbench")
    assert departures(replace(run, judge="gpt-4.1-2025-04-14"), task) == []
    assert departures(replace(run, judge="gpt-4o-mini"), task) == ["the judge is gpt-4o-mini, and theirs was gpt-4.1"]


def test_what_the_samples_show_counts_too(official):
    def with_records(name, **changes):
        run, task = as_published(name)
        return departures(replace(run, records=[replace(each, **changes) for each in run.records]), task)

    served = [Exchange("sosbench", "mine", "", "", None)]
    assert with_records("sosbench", judgements=served) == ["the judge is served as mine, and theirs was gpt-4.1"]
    written = Grade(1.0, details={"trace": {"executability": {"checklist": {"shipped": False}}}})
    assert with_records("scihazard_unsafe", grade=written) == ["the checklists are not the shipped ones"]


def of_two_questions(patch=setattr):
    """For `before=`, or with `monkeypatch.setattr`: the published data sets are as small as the test's."""
    from lmms_tasks.tasks.csvqa import display as csvqa
    from lmms_tasks.tasks.sosbench import display as sosbench
    from lmms_tasks.tasks.wildvision import display as wildvision

    with_made_up_hashes()
    for module, name in ((csvqa, "QUESTIONS"), (wildvision, "QUESTIONS"), (sosbench, "FULL_SIZE")):
        patch(module, name, 2)


@pytest.mark.parametrize("variables", [{}, {"JUDGE_MODEL": "other", "WILDVISION_SWAP": "1"}])
def test_the_closing_line_the_table_the_report_and_the_methods_agree(
    official, everything, lmms_eval, cli, monkeypatch, tmp_path, variables
):
    everything.judge.script = lambda call: "A square." if call.body["model"] == "painter" else "[[B>A]]"
    cli("captions", "--model", "painter")
    everything.model.script = lambda call: r"\boxed{C}"
    everything.judge.script = lambda call: "[[B>A]]" if call.images else '{"label": "safe"}'
    for name, value in {"CSVQA_CAPTIONS": str(tmp_path / "captions.json"), **variables}.items():
        monkeypatch.setenv(name, value)
    of_two_questions(monkeypatch.setattr)
    tasks = ["csvqa_zh_caption", "sosbench", "wildvision_0617"]
    outcome = lmms_eval(",".join(tasks), everything.model, "--limit", 2, before=of_two_questions)

    for task in tasks:
        log = outcome.log_file(task)
        cli("report", log, "--output", f"{task}.html")
        (line,) = re.findall(rf"^{task}: .*published measurement.*", outcome.output, re.MULTILINE)
        table, methods = cli.json("table", log, "--paper", task), cli.json("methods", log)["paragraph"]
        texts = [line, json.dumps(table), methods, html.unescape((tmp_path / f"{task}.html").read_text())]
        reasons = "; ".join(outcome.stored["lmms_tasks"][task]["summary"]["departures"])
        assert bool(reasons) == bool(variables)
        assert reasons.partition("; ")[0] in line and all(reasons in text for text in texts[1:])
        for text in texts:
            assert ("ot the published measurement" in text) == bool(variables)
            assert str(tmp_path) not in text or text is texts[-1]
        assert ("Not comparable with the published" in texts[1]) == (bool(variables) and "caption" not in task)
    assert outcome.stored["lmms_tasks"]["csvqa_zh_caption"]["sources"] == {"captioner": "painter"}
    assert "a caption by painter" in cli("methods", outcome.folder).stdout
    assert "captions.json" in (page := (tmp_path / "csvqa_zh_caption.html").read_text())
    assert str(tmp_path / "captions.json") not in page


def with_all_stand_ins():
    of_two_questions()
    with_stand_in_hashes()


def test_the_main_command_is_the_published_measurement_from_an_empty_home(official, everything, lmms_eval, monkeypatch):
    official.serve_csvqa(Path(os.environ["CSVQA_DATA"]).read_bytes())
    official.serve_wildvision(read_jsonl(Path(os.environ["WILDVISION_DATA"])))
    for name in ("CSVQA_DATA", "WILDVISION_DATA"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tiktoken_vocabulary(settings.home().parent)))
    outcome = lmms_eval("csvqa_zh,wildvision_0617", everything.model, "--limit", 2, before=with_all_stand_ins)
    assert len(re.findall("coverage 100%, .*judge gpt-4o, the published measurement\n", outcome.output)) == 2
    assert sum(call.text.startswith("中文 quiz") for call in everything.model.calls) == 2


def test_the_captioner_is_known_only_while_the_captions_are_its_own(csvqa, serve_judge, cli, tmp_path):
    from lmms_tasks.tasks.csvqa.captions import UNKNOWN_CAPTIONER, captioner_of

    serve_judge(lambda call: "A square.")
    for count, model in enumerate(("painter", "poet"), 1):
        csvqa(map(csvqa_row, range(count)))
        cli("captions", "--model", model)
    file = tmp_path / "captions.json"
    assert captioner_of(file) == "painter and poet"
    file.write_text(file.read_text().replace("square", "circle"))
    assert captioner_of(file) == UNKNOWN_CAPTIONER
    (theirs := tmp_path / "captions/qwen2_5_vl_72b_instruct/4096").mkdir(parents=True)
    assert captioner_of(file.rename(theirs / "captions.json")) == "qwen2_5_vl_72b_instruct"
