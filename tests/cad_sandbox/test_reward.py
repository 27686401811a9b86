"""How trainers call the reward, through a real sandbox."""

import multiprocessing
import os
import pickle

import pytest

from cad_sandbox import GroundTruth, Mesh, Reward, Sandbox, SandboxError, compute_reward, compute_score, compute_scores
from cad_sandbox.process import slots
from tests.support.cad_programs import write_step

BLANK = "W().box(80, 50, 6)"
PLATE = BLANK + ".faces('>Z').workplane().rect(60, 30, forConstruction=True).vertices().hole(6)"
OPTIONS = {"workers": 2, "timeout": 5}


def program(value):
    return f"import cadquery as cq\nW = cq.Workplane\nr = {value}\n"


def reply(value):
    return f"<think>A plate.</think>\n```python\n{program(value)}```"


def test_no_shape_gives_0_and_the_parts_say_why(reward):
    completions = ["A plate.", reply("1 / 0"), reply("None"), reply("__import__('time').sleep(99)"), reply(PLATE)]
    logged = {}
    rewards = reward(completions=completions, target=[program(PLATE)] * 5, prompts=[], log_metric=logged.__setitem__)
    assert rewards == [0, 0, 0, 0, 1]
    parts = {"has_code": 0.8, "has_shape": 0.2, "size": 0.2, "volume": 0.2, "surface": 0.2, "integrity": 0.2}
    assert logged == {f"cad_reward/{name}": value for name, value in parts.items()}
    assert reward.score(completions[1:2], [program(PLATE)])[0].message.startswith("ZeroDivisionError")
    assert reward(completions=[reply(BLANK + ".faces('>Z')")], target=[program(PLATE)]) == [0]
    assert reward(completions=[], target=[]) == []


def test_of_a_chat_the_assistants_latest_program_counts(reward):
    right, wrong = ({"role": "assistant", "content": reply(value)} for value in (PLATE, "None"))
    in_parts = {"role": "assistant", "content": [{"type": "text", "text": reply(PLATE)}]}
    chats = [
        [right],
        [in_parts],
        [wrong, right, wrong | {"role": "tool"}, {"role": "assistant", "content": None}],
        [right, wrong],
        [right | {"role": "user"}],
    ]
    assert reward(completions=chats, target=[program(PLATE)] * 5) == [1, 1, 1, 0, 0]


def test_a_target_may_be_a_file_and_is_read_again_when_it_changes(reward, sandbox, tmp_path):
    stl, step = tmp_path / "part.STL", tmp_path / "part.step"
    write_step(program(PLATE), step)
    sandbox.run(program(PLATE)).mesh.write_stl(stl)
    assert reward(completions=[reply(PLATE)] * 3, target=[stl, str(stl), str(step)]) == [1, 1, 1]
    Mesh(sandbox.run(program(PLATE)).mesh.triangles / 100).write_stl(stl)
    os.utime(stl, (0, 0))
    assert reward(completions=[reply(PLATE)], target=[stl])[0] < 0.01
    rescaling = Reward(rescale=True, **OPTIONS)
    assert rescaling(completions=[reply(PLATE)], target=[stl]) == [1]
    rescaling.close()


def test_a_step_file_may_hold_a_part_as_its_shell(reward, tmp_path):
    tray = BLANK + ".faces('>Z').shell(-1)"
    write_step(program(tray), tmp_path / "tray.step")
    assert reward([reply(tray)], [tmp_path / "tray.step"]) == [1]


def test_an_stl_files_coarse_facets_cost_nothing(reward, sandbox, tmp_path):
    sandbox.run(program("W().sphere(5)")).mesh.write_stl(tmp_path / "ball.stl")
    assert reward([reply("W().sphere(5).rotate((0, 0, 0), (1, 2, 3), 40)")], [tmp_path / "ball.stl"]) == [1]


def test_each_target_is_prepared_once(reward, monkeypatch):
    ran, run = [], Sandbox.run
    monkeypatch.setattr(Sandbox, "run", lambda self, code, **options: ran.append(code) or run(self, code, **options))
    target = program("W().box(7, 8, 9)")
    for _ in range(2):
        reward(completions=[reply(BLANK)] * 4, target=[target] * 4)
    assert (ran.count(target), len(ran)) == (1, 9)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (["missing.stl"], "missing.stl cannot be read"),
        ([program("1 / 0")], "ZeroDivisionError"),
        ([program(BLANK + ".faces('>Z')")], "holds no solid"),
        ([5], "not 5"),
        ([], "same length"),
        ("x", "same length"),
    ],
)
def test_a_bad_target_is_an_error_and_not_a_0(reward, target, message):
    with pytest.raises(ValueError, match=message):
        reward(completions=["No code."], target=target)


def test_a_failure_of_the_sandbox_is_not_a_0_and_is_not_remembered(reward, monkeypatch):
    def fail(*_):
        raise OSError("no processes left")

    call = {"completions": [reply("W().box(4, 5, 6)")], "target": [program("W().box(4, 5, 6)")]}
    with monkeypatch.context() as patch:
        patch.setattr("cad_sandbox.process.client.Server.perform", fail)
        with pytest.raises(SandboxError, match="no processes left"):
            reward(**call)
    assert reward(**call) == [1]


def test_it_works_after_pickling_and_on_both_sides_of_a_fork(reward):
    arguments = [reply(PLATE)], [program(PLATE)]
    assert pickle.loads(pickle.dumps(reward))(*arguments) == [1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(reward, arguments) == [1]
    assert reward(*arguments) == [1]


def test_ground_truth_can_be_pickled(sandbox):
    mesh = sandbox.run(program(PLATE)).mesh
    assert pickle.loads(pickle.dumps(GroundTruth(mesh))).chamfer(mesh) == 0


def test_rows_of_other_tasks_get_none(reward):
    logged = {}
    assert reward(["42", reply(PLATE)], [None, program(PLATE)], logged.__setitem__, [None, None]) == [None, 1]
    assert logged["cad_reward/has_code"] == 1
    assert reward(["42"], [None], pytest.fail) == [None]


@pytest.mark.parametrize("options", [{"variable": "my part"}, {"workers": 0}])
def test_a_bad_argument_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Reward(**options)


def test_the_forms_for_verl(reward):
    call = {"data_source": "cad", "solution_str": reply(PLATE), "ground_truth": program(PLATE), "extra_info": {}}
    scores = compute_score(**call, reward_router_address=None, **OPTIONS)
    assert scores == dict.fromkeys(["score", "has_code", "has_shape", "size", "volume", "surface", "integrity"], 1.0)
    wider = PLATE.replace("hole(6)", "hole(7)")
    row = ["cad", reply(wider), program(PLATE), {"program": program(wider)}]
    (expected,) = reward([row[1]], [row[2]], program=[program(wider)])
    assert compute_reward(*row, **OPTIONS) == expected < 0.14
    batch = compute_scores(*zip(row, call.values(), strict=True), **OPTIONS)
    assert [each["score"] for each in batch] == [expected, 1]
    with pytest.raises(ValueError, match="ground_truth is None"):
        compute_score("maths", "42", None)
    with pytest.raises(ValueError, match="Leave version out"):
        compute_score(**call, version=1)


@pytest.mark.parametrize(
    ("usable", "launcher", "share"),
    [
        (64, {}, 64),
        (32, {"LOCAL_WORLD_SIZE": "8"}, 4),
        (2, {"LOCAL_WORLD_SIZE": "8"}, 1),
        (64, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 16),
        (64, {"SLURM_STEP_TASKS_PER_NODE": "8(x2)"}, 8),
        (8, {"SLURM_STEP_TASKS_PER_NODE": "8(x2)"}, 8),
    ],
)
def test_a_nodes_processes_share_its_cores(monkeypatch, tmp_path, usable, launcher, share):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(usable))
    monkeypatch.setattr(os, "environ", launcher)
    monkeypatch.setattr(slots, "_CONTROL_GROUPS", tmp_path)
    assert slots.share_of_cores() == share


@pytest.mark.parametrize(
    ("membership", "files", "share"),
    [
        ("0::/", {"cpu.max": "800000 100000"}, 4),
        ("0::/", {"cpu.max": "max 100000"}, 96),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/box", {"pod/cpu.max": "750000 100000", "pod/box/cpu.max": "max 100000"}, 4),
        ("4:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "800000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 96),
    ],
)
def test_two_processes_share_a_containers_quota(monkeypatch, tmp_path, membership, files, share):
    for name, text in {"membership": f"5:cpuset:/other\n{membership}", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(os, "cpu_count", lambda: 192)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(192))
    monkeypatch.setattr(os, "environ", {"LOCAL_WORLD_SIZE": "2"})
    monkeypatch.setattr(slots, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(slots, "_MEMBERSHIPS", tmp_path / "membership")
    assert slots.share_of_cores() == share
