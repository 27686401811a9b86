"""Data, shards and the official files. None of it needs CadQuery."""

import io
import json
import subprocess
import sys
import tarfile

import pytest

from judges import SetupError
from judges.client import checkpoint_state
from lmms_tasks.results.finding import read_runs
from lmms_tasks.tasks.itercad import shards
from tests.support.hubs import files_in
from tests.support.itercad import edit_data
from tests.support.samples import read_jsonl, write_jsonl
from tests.support.saved import samples_of


def samples(kind="edit"):
    return samples_of(f"itercad_{kind}")


def test_commands_load_the_benchmark_without_heavy_modules():
    code = "import sys, lmms_tasks.tasks.itercad.utils; print({'numpy', 'cad_sandbox'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_files_as_windows_saves_them(edit):
    path = edit(2)
    clean = samples()
    rows = [{name.upper(): str(v).replace("/", "\\") for name, v in row.items()} for row in read_jsonl(path)]
    path.write_text(json.dumps(rows, indent=1), encoding="utf-16")
    for file in path.parent.glob("code/*"):
        file.write_text(file.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    assert samples() == clean


def test_the_fallbacks_of_the_official_fields(edit):
    path = edit(1)
    (row,) = read_jsonl(path)
    changes = {"uid": None, "source_file": "a/b", "variant_idx": 2.0, "instruction_quantitative": ""}
    changes |= {"instruction_qualitative": "Thicker.", "target_stl_path": "", "gt_stl_path": "stl/0.stl"}
    write_jsonl(path, [row | changes])
    (sample,) = samples()
    assert (sample.id, sample.facts["mesh"]) == ("a_b_v2", str(path.parent / "stl/0.stl"))
    assert "```\n\n### Editing Instruction:\nThicker.\n\n" in sample.prompt


def test_a_few_broken_samples_stay_and_many_stop_the_run(draw):
    folder = draw(10).parent
    (folder / "stl/3.stl").unlink()
    assert "line 4: gt_stl_normalized_path" in samples("draw")[3].fault
    for number in range(4, 9):
        (folder / f"images/{number}.png").write_text("no picture")
    with pytest.raises(SetupError, match=r"6 of the 10 rows .* cannot be used.*line 4"):
        samples("draw")


def shard(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if content is None:
                member.type, member.linkname = tarfile.SYMTYPE, "elsewhere"
            member.size = len(content or b"")
            archive.addfile(member, io.BytesIO(content or b""))
    return path


@pytest.fixture
def members(tmp_path):
    folder = edit_data(tmp_path / "benchmark/IterCAD-Edit_200", 2).parent
    return {str(file.relative_to(tmp_path)): file.read_bytes() for file in sorted(folder.rglob("*.*"))}


@pytest.mark.parametrize("split", [False, True])
def test_only_the_shard_before_is_fetched_and_only_if_the_last_falls_short(members, tmp_path, hubs, split):
    early = dict([members.popitem()]) if split else {}
    shard(tmp_path / "hub/data/train-00003.tar", {"SFT/a.txt": b"training"})
    shard(tmp_path / "hub/data/train-00004.tar", {"SFT/a.txt": b"training", **early})
    shard(tmp_path / "hub/data/train-00005.tar", {"RL/link": None, **members})
    hubs.hub[shards.REPOSITORY] = files_in(tmp_path / "hub")
    assert all(sample.facts["mesh"] for sample in [*samples(), *samples()])
    assert any("00004" in path for path in hubs.asked) == split
    assert not [file for file in (tmp_path / "home").rglob("*") if file.name in ("a.txt", "link")]
    with pytest.raises(SetupError, match=r"IterCAD-Draw_1k.jsonl is in neither.*\n.*ITERCAD_DRAW_DATA"):
        samples("draw")
    assert not any("00003" in path for path in hubs.asked)


@pytest.mark.parametrize(
    ("extra", "limit", "words"),
    [
        ({"IterCAD-Edit_200/../../../escaped": b"x"}, {}, "no plain file"),
        ({"IterCAD-Edit_200/link": None}, {}, "no plain file"),
        ({}, {"MAX_MEMBER_BYTES": 100}, "larger than"),
        ({}, {"MAX_MEMBERS": 3}, "more than 3 files"),
        ({}, {"MAX_TOTAL_BYTES": 1000}, "files or"),
        ({}, {"MAX_MEMBERS_SEEN": 3}, "more than 3 members"),
    ],
)
def test_unsafe_and_oversized_shards_are_refused(members, tmp_path, monkeypatch, extra, limit, words):
    monkeypatch.setenv("ITERCAD_EDIT_DATA", str(shard(tmp_path / "shards/a.tar", members | extra).parent))
    for name, value in limit.items():
        monkeypatch.setattr(shards, name, value)
    with pytest.raises(SetupError, match=words):
        samples()
    assert not list(tmp_path.rglob("escaped"))


def test_a_shard_that_is_cut_short_is_refused_until_it_is_whole(members, tmp_path, monkeypatch):
    path = shard(tmp_path / "a.tar", members)
    monkeypatch.setenv("ITERCAD_EDIT_DATA", str(path))
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(SetupError, match="Download it again"):
        samples()
    shard(path, members)
    assert len(samples()) == 2


def ran(distance):
    return {"status": "exec_success", "response": "", "code": "r = 1", "chamfer_distance": distance}


def test_official_files_are_scored_by_the_official_rule_and_written_back(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("LMMS_TASKS_MIN_COVERAGE", "0.5")
    failed, done = {"status": "exec_error", "code": "x", "exec_message": "NameError"}, {"status": "done_by_model"}
    played = [("a", [ran(0.002)]), ("b", [ran(0.00011), failed, done]), ("c", [ran(0), failed])]
    played += [("d", [ran(0), {"status": "api_error", "error": "timeout"}]), ("a", [ran(0)])]
    rows = [{"uid": uid, "task_type": "edit", "level": 1, "all_turns_data": turns} for uid, turns in played]
    write_jsonl(tmp_path / "in/results_my_model_edit_1.jsonl", rows)
    write_jsonl(tmp_path / "in/failed_my_model_edit_1.jsonl", [{"uid": "e", "status": "skip", "reason": "no_code"}])
    figures = cli.json("score", "in")["itercad_edit"]
    expected = {"auc_tr": (0.42375 + 0.73875) / 4, "mean_cd": 1.055, "avg_turns": 2, "stale_rate": 0.25}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert (figures["coverage"], figures["success_rate"]) == (0.8, 0.5)

    cli("export", "in", "--output", "out")
    failures, metrics, results = sorted((tmp_path / "out/results_my_model_unified").iterdir())
    assert [(row["status"], row["final_cd"], row["turns"]) for row in read_jsonl(results)][2] == ("success", 0, 2)
    assert [row["uid"] for row in read_jsonl(failures)] == ["e"]
    written = json.loads(metrics.read_text())
    assert (written["failed_rate"], written["auc_tr_num_points"]) == (0.5, 401)
    assert written["successful_metrics"]["max_cd"] == 0.002
    assert cli.json("score", "out")["itercad_edit"] == figures
    assert {row["model"] for row in cli.json("leaderboard", "in", "--published")} > {"my_model", "GPT-5"}

    monkeypatch.setenv("ITERCAD_AUC_MIN_CD", "0.01")
    assert cli.json("score", "in")["itercad_edit"]["auc_tr"] == 0.5


@pytest.mark.parametrize("turns", ["none", [{"status": "fine"}], [ran("near")]])
def test_a_damaged_official_file_names_its_line(tmp_path, turns):
    write_jsonl(tmp_path / "results_m_IterCAD-Draw_1.jsonl", [{"uid": "a", "all_turns_data": turns}])
    with pytest.raises(SetupError, match="line 1"):
        read_runs(tmp_path)


def test_weights_saved_anew_are_another_model(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"old")
    before = checkpoint_state(tmp_path)
    (tmp_path / "notes.txt").touch()
    assert checkpoint_state(tmp_path) == before
    (tmp_path / "model.safetensors").write_bytes(b"newer")
    assert checkpoint_state(tmp_path) != before
    assert checkpoint_state("org/model") == checkpoint_state("x" * 5000) == checkpoint_state("") == []
