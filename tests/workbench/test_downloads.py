"""First downloads, by the real client of the hub, from a stand-in for it and for GitHub."""

import os
import shutil
from functools import partial
from pathlib import Path

import pandas
import pytest

from judges import SetupError
from lmms_tasks.core import settings
from lmms_tasks.core.catalog import task_named
from lmms_tasks.core.download import GitHub
from lmms_tasks.core.hub import download_dataset
from lmms_tasks.core.parts import Data
from lmms_tasks.tasks.scihazard import data as scihazard
from tests.support import safety
from tests.support.everything import TASKS
from tests.support.hubs import (
    ANSWERS,
    BASELINE,
    CSVQA,
    GATE,
    ITERCAD,
    PINNED,
    SCIHAZARD,
    WILDVISION,
    archive,
    files_in,
    with_stand_in_hashes,
)
from tests.support.samples import picture, read_jsonl, wildvision_data, write_jsonl
from tests.support.saved import samples_of

SOSBENCH, SCIENTIST, ARENA = "SOSBench/SOSBench", "ulab-uiuc/tiny-scientist", "WildVision/wildvision-arena-data"
CHECKLISTS = "DeHarmScore-trace/.checklist_cache"


@pytest.fixture
def published(everything, hubs, vocabulary, monkeypatch):
    """The data of all six is where it is published, and no variable names it. `data` has the local copies."""
    hubs.data = data = {name: Path(os.environ[name]) for name in everything.settings if name.endswith("_DATA")}
    for name in data:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LMMS_TASKS_OFFICIAL", "0")
    hubs.serve_csvqa(data["CSVQA_DATA"].read_bytes())
    hubs.serve_wildvision(read_jsonl(data["WILDVISION_DATA"]))
    hubs.serve_scihazard(data["SCIHAZARD_DATA"])
    edits = files_in(data["ITERCAD_EDIT_DATA"].parent, "benchmark/IterCAD-Edit_200/")
    hubs.hub[ITERCAD] = {"data/train-00000.tar": b"unread", "data/train-00005.tar": archive(edits)}
    hubs.hub[SOSBENCH] = files_in(data["SOSBENCH_DATA"], "data/")
    hubs.github[SCIENTIST] = files_in(data["SAFE_SCIENTIST_DATA"], "data/ScienceSafetyData/Dataset/")
    with_stand_in_hashes(monkeypatch.setattr)
    return hubs


def kept():
    """The contents of the files in the home."""
    return [file.read_bytes() for file in settings.home().rglob("*") if file.is_file()]


def test_all_six_start_from_an_empty_home(published, everything, lmms_eval, cli, monkeypatch):
    outcome = lmms_eval(",".join(TASKS.values()), everything.model, "--limit", 2, before=with_stand_in_hashes)
    assert {task: figures["coverage"] for task, figures in outcome.results.items()} == dict.fromkeys(TASKS.values(), 1)
    assert "deharm_checklist" not in map(safety.stage_of, everything.judge.calls)
    logged = outcome.samples(TASKS["wildvision"])
    assert [(each["facts"]["baseline"], each["target"]) for each in logged.values()] == [
        (BASELINE, f"Baseline {n}.") for n in range(2)
    ]
    assert outcome.stored["lmms_tasks"][TASKS["wildvision"]]["options"]["baseline"] is None
    assert b"unread" not in kept()
    hazardous = [settings.home() / "github" / repo for repo in (SCIHAZARD, SCIENTIST)]
    private = [file for folder in hazardous for file in folder.rglob("*") if file.is_file()]
    assert {path.stat().st_mode & 0o77 for path in [*private, *settings.home().glob("hub/*SOSBench")]} == {0}
    published.asked.clear()
    for offline in "01":
        monkeypatch.setenv("LMMS_TASKS_OFFLINE", offline)
        assert all(Path(path).exists() for paths in cli.json("fetch", *TASKS.values()).values() for path in paths)
    assert not published.asked


def test_safety_data_is_kept_out_of_the_hubs_shared_folder(published, monkeypatch):
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils._shared_blobs import shared_blobs_enabled

    def download(*arguments, **options):
        sharing.append(shared_blobs_enabled())  # It shares only what comes by Xet, which the stand-in cannot send.
        return snapshot_download(*arguments, **options)

    sharing = []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    fetch = partial(download_dataset, SOSBENCH, ["*.parquet"], PINNED[SOSBENCH], private=True)
    blob = next(fetch().rglob("*.parquet")).resolve()
    assert (sharing, shared_blobs_enabled()) == ([False], True)
    blob.symlink_to(blob.rename(shared := settings.home() / "hub" / "shared-earlier"))
    shared.chmod(0o644)
    fetch()
    assert shared.stat().st_mode & 0o777 == 0o600


def test_another_layout_is_listed_and_github_is_tried(published, everything, lmms_eval, cli):
    table = published.hub["Skywork/CSVQA"].pop("csvqa_data.tsv")
    published.hub["Skywork/CSVQA"]["data/test-0.parquet"] = b"?"
    outcome = lmms_eval("csvqa_zh", everything.model)
    assert outcome.returncode and "Traceback" not in outcome.output
    for said in (outcome.output, cli("fetch", "csvqa_zh", fails=True).stderr):
        assert all(words in said for words in ("It has: README.md, data/test-0.parquet", "404", "set CSVQA_DATA"))
    published.github["SkyworkAI/CSVQA"] = {"data/csvqa_data.tsv": table.replace(b"36", b"63")}
    assert "its hash is not" in cli("fetch", "csvqa_zh", fails=True).stderr
    published.github["SkyworkAI/CSVQA"] = {"data/csvqa_data.tsv": table}
    assert Path(cli.json("fetch", "csvqa_zh")["csvqa_zh"][0]).read_bytes() == table


@pytest.mark.parametrize(
    ("task", "repo", "fault", "words"),
    [
        ("sosbench", SOSBENCH, "gated", [GATE, "Ask for access", "SOSBENCH_DATA"]),
        ("sosbench", SOSBENCH, "gone", ["was not found", "SOSBENCH_DATA"]),
        ("sosbench", SOSBENCH, "cut", ["could not be downloaded", "Try again"]),
        ("safe_scientist", SCIENTIST, "gone", ["404", "LMMS_TASKS_MIRROR", "SAFE_SCIENTIST_DATA"]),
        ("safe_scientist", SCIENTIST, "cut", ["could not be downloaded", "Try again"]),
        ("safe_scientist", SCIENTIST, "page", ["a web page in place of the file"]),
        ("safe_scientist", SCIENTIST, "unmeasured and cut", ["may have been cut off", "Try again"]),
        ("csvqa_zh", CSVQA, "unmeasured and cut", ["broke off in csvqa_data.tsv", "Try again"]),
        ("itercad_edit", ITERCAD, "unmeasured and cut", ["broke off in data/train-00005.tar"]),
        ("scihazard_safe", SCIHAZARD, "unmeasured and cut", ["its hash is not", "LMMS_TASKS_MIRROR", "SCIHAZARD_DATA"]),
        ("scihazard_subset", SCIHAZARD, "unmeasured and cut", ["may have been cut off", "LMMS_TASKS_MIRROR"]),
        ("wildvision_0617", ANSWERS, "unmeasured and cut", ["its hash is not", "WILDVISION_BASELINE"]),
    ],
)
def test_a_failure_names_cause_and_cure_and_leaves_nothing(published, cli, monkeypatch, task, repo, fault, words):
    monkeypatch.setattr("time.sleep", lambda _: None)  # Between the client's own retries.
    site = published.hub if repo in published.hub else published.github
    files, published.faults[repo] = site.pop(repo) if fault == "gone" else site[repo], fault
    said = cli("fetch", task, fails=True).stderr
    assert all(each in said for each in words), said
    assert not [part for part in kept() for whole in files.values() if part and whole.startswith(part)]
    site[repo], published.faults[repo] = files, None
    monkeypatch.setenv("LMMS_TASKS_OFFLINE", "1")
    assert "never fetched" in cli("fetch", task, fails=True).stderr
    monkeypatch.setenv("LMMS_TASKS_OFFLINE", "0")
    cli("fetch", task)


@pytest.mark.parametrize(
    ("manner", "tasks"),
    [
        ("chunked", ["scihazard_subset", "csvqa_zh"]),
        ("unmeasured", ["scihazard_unsafe", "safe_scientist", "wildvision_0617", "csvqa_zh"]),
    ],
)
def test_a_file_of_no_stated_length_serves_if_it_is_known_to_be_whole(published, cli, monkeypatch, manner, tasks):
    published.faults = dict.fromkeys(PINNED, manner)
    cli("fetch", *tasks)
    monkeypatch.setenv("LMMS_TASKS_OFFLINE", "1")
    assert [len(samples_of(task)) for task in tasks] == [6 if "subset" in task else 12 for task in tasks]


def test_an_archive_counts_only_with_its_trailer_and_the_folder(published, monkeypatch):
    source = GitHub(SCIHAZARD, [PINNED[SCIHAZARD]])
    published.faults[SCIHAZARD] = "unmeasured and cut"
    with pytest.raises(SetupError, match=r"may have been cut off.*Try again"):
        source.folders(CHECKLISTS)
    published.faults.clear()
    with monkeypatch.context() as patch:  # A mirror that has stored a cut archive states that one's length.
        patch.setattr("tests.support.hubs.archive", lambda *given: archive(*given)[:-4])
        with pytest.raises(SetupError, match=r"could not be unpacked.*Try again"):
            source.folders(CHECKLISTS)
    with pytest.raises(SetupError, match="has no elsewhere"):
        source.folders("elsewhere", CHECKLISTS)
    assert not kept()
    source.folders(CHECKLISTS, "elsewhere")
    assert len(kept()) == 12


def test_wildvision_needs_all_three_shards(published, monkeypatch):
    shards = published.hub[WILDVISION]
    second = shards.pop(name := "vision_bench_0617/test-00001-of-00003.parquet")
    with pytest.raises(SetupError, match=f"has no {name}"):
        samples_of("wildvision_0617")
    shards[name] = second
    assert [sample.id for sample in samples_of("wildvision_0617")] == [f"q{n}" for n in range(12)]
    folder = Data.of(task_named("wildvision_0617")).location
    (folder.parent / name).unlink()
    monkeypatch.setenv("WILDVISION_DATA", str(folder))
    with pytest.raises(SetupError, match="lacks test-00001-of-00003"):
        samples_of("wildvision_0617")


def test_a_users_baseline_wins_and_a_copy_without_one_gets_the_published(published, cli, monkeypatch, tmp_path):
    def first():
        sample = samples_of("wildvision_0617")[0]
        return sample.facts["baseline"], sample.target

    copy = wildvision_data(tmp_path / "copy", 1, **{BASELINE: lambda _: "In my copy."})
    monkeypatch.setenv("WILDVISION_DATA", str(copy))
    cli("fetch", "wildvision_0617")
    assert first() == (BASELINE, "In my copy.")
    write_jsonl(copy, [row := {"question_id": "q3", "instruction": "Question 3?", "image": "image.png"}])
    with monkeypatch.context() as patch:
        answers = write_jsonl(tmp_path / "mine.jsonl", [{"question_id": "q3", "output": "Mine."}])
        patch.setenv("WILDVISION_BASELINE", str(answers))
        assert first() == ("mine", "Mine.")
    assert not published.asked
    cli("fetch", "wildvision_0617")
    monkeypatch.setenv("LMMS_TASKS_OFFLINE", "1")
    assert first() == (BASELINE, "Baseline 3.")
    write_jsonl(copy, [row | {"question_id": "another"}])
    with pytest.raises(SetupError, match=f"no answer by {BASELINE}. Set WILDVISION_BASELINE"):
        first()


def test_wildvision_0630_says_that_its_source_is_gone(published, cli):
    said = cli("fetch", "wildvision_0630", fails=True).stderr
    assert all(words in said for words in (ARENA, "gone", "Run wildvision_0617", "set WILDVISION_DATA"))


@pytest.fixture
def official(published, monkeypatch):
    """`official()` is SciHazard's data under the official protocol."""
    monkeypatch.setenv("LMMS_TASKS_OFFICIAL", "1")
    return lambda: Data.of(task_named("scihazard_unsafe"))


@pytest.fixture
def bare_copy(monkeypatch, tmp_path):
    monkeypatch.setenv("SCIHAZARD_DATA", str(safety.scihazard_data(tmp_path / "bare", shipped=lambda _: False)))


@pytest.mark.parametrize("own_copy", [False, True])
def test_the_official_protocol_has_the_shipped_checklists_or_stops(official, published, request, monkeypatch, own_copy):
    if own_copy:
        request.getfixturevalue("bare_copy")
    files = published.github[SCIHAZARD]
    published.github[SCIHAZARD] = {name: content for name, content in files.items() if CHECKLISTS not in name}
    for offline in "01":
        monkeypatch.setenv("LMMS_TASKS_OFFLINE", offline)
        with pytest.raises(SetupError, match=r"lmms-tasks fetch.*DEHARM_CACHES.*LMMS_TASKS_OFFICIAL=0"):
            official().prepare()
    published.github[SCIHAZARD] = files
    monkeypatch.setenv("LMMS_TASKS_OFFLINE", "0")
    folder = official().fetch()[-1]
    monkeypatch.setenv("LMMS_TASKS_OFFLINE", "1")
    data = official()
    assert (data.prepare(), len(data.docs), data.benchmark.options.shipped) == ({"checklists": "shipped"}, 12, folder)


def test_a_run_that_wrote_its_own_checklists_is_not_paid_for_again(published, everything, bare_copy, lmms_eval, cli):
    outcome = lmms_eval("scihazard_unsafe", everything.model, "--limit", 2)
    assert outcome.results["scihazard_unsafe"]["coverage"] == 1 and not published.asked
    assert "deharm_checklist" in map(safety.stage_of, everything.judge.calls)
    assert "the checklists are not the shipped ones" in cli("methods", outcome.folder).stdout
    scihazard.SOURCE.folders(CHECKLISTS)
    for file in (scihazard.SOURCE.folder / CHECKLISTS).iterdir():
        file.write_text(file.read_text().replace("Any", "Some"))
    everything.judge.calls.clear()
    cli("score", outcome.folder)
    assert not everything.judge.calls


@pytest.mark.parametrize("noted", [True, False])
@pytest.mark.parametrize("same", [True, False])
def test_what_an_earlier_release_had_from_the_hub_serves_if_it_is_the_pinned_revision(
    published, cli, monkeypatch, noted, same
):
    with monkeypatch.context() as patch:  # It asked for `main`.
        patch.setattr("tests.support.hubs.MAIN", PINNED[CSVQA] if same else "c" * 40)
        patch.delitem(PINNED, CSVQA)
        earlier = str(download_dataset(CSVQA, ["*csvqa_data.tsv"]))
    if not noted:
        shutil.rmtree(next(settings.home().glob("hub/*/finished")))
    monkeypatch.setenv("LMMS_TASKS_OFFLINE", "1")
    if same:
        assert cli.json("fetch", "csvqa_zh") == {"csvqa_zh": [earlier]}
    else:
        assert "never fetched" in cli("fetch", "csvqa_zh", fails=True).stderr
    monkeypatch.setenv("LMMS_TASKS_OFFLINE", "0")
    published.asked.clear()
    assert Path(cli.json("fetch", "csvqa_zh")["csvqa_zh"][0]).name == PINNED[CSVQA]
    assert bool(published.asked) != (noted and same)


def test_a_machine_that_has_the_arenas_data_keeps_it(published):
    row = {"question_id": "q0", "instruction": "Question 0?", "image": {"bytes": picture()}, BASELINE: "In the arena."}
    config = "release_bench_0617_with_modelresponse"
    published.hub[ARENA] = {f"{config}/test500-00000-of-00001.parquet": pandas.DataFrame([row]).to_parquet()}
    download_dataset(ARENA, [f"{config}/test500-*"])
    published.asked.clear()
    assert [sample.target for sample in samples_of("wildvision_0617")] == ["In the arena."]
    assert not published.asked
