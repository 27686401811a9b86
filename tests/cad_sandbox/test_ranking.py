"""What the reward pays for, through a real sandbox. `scripts/benchmark cad_ladder cad_lazy` tries many more parts."""

import itertools
import pickle
import random

import numpy as np
import pytest

from cad_sandbox import Mesh, read_program
from cad_sandbox.geometry.fit import Target
from cad_sandbox.geometry.solid import Solid, block
from cad_sandbox.replies import answer_in
from judges.parsing.thinking import without_thinking
from tests.support import cad_ladders
from tests.support.cad_ladders import START, lazy_program, lazy_recipe

CUBE, BLANK = "W().box(10, 10, 10)", "W().box(80, 50, 6)"
CORNERS = [(-30, -15), (30, -15), (-30, 15), (30, 15)]
TURNED = ".rotate((0, 0, 0), (0, 0, 1), 17)"
ARC = "W().threePointArc((50, 3), (100, 0)).close().extrude(5)"
BOSS = "W().circle(8).extrude(20)"
PAIR = "W().pushPoints([(0, 0), (20, 0)]).box(10, 10, 10)"


def plate(places=CORNERS, diameter=6, blank=BLANK):
    return f"{blank}.faces('>Z').workplane().pushPoints({places}).hole({diameter})"


PLATE = plate()


def slices(count, fill):
    return f"W().rarray(10 / {count}, 1, {count}, 1).box({fill} * 10 / {count}, 10, 10, combine=False, clean=False)"


@pytest.fixture
def rewards(reward):
    """For expressions that give the target, the answers and an edit's input."""

    def score(target, *answers, before=None, by=reward):
        replies = [cad_ladders.reply(f"{START}r = {answer}") for answer in answers]
        inputs = [before and f"{START}r = {before}"] * len(answers)
        return by(replies, [f"{START}r = {target}"] * len(answers), program=inputs)

    return score


def falls(values):
    return all(upper > lower for upper, lower in itertools.pairwise(values))


@pytest.mark.parametrize(
    ("target", "answer"),
    [
        (PLATE, "W().rect(80, 50).rarray(60, 30, 2, 2).circle(3).extrude(6)"),
        (PLATE, PLATE + ".translate((5, 6, 7)).rotate((0, 0, 0), (1, 0, 0), 90)"),
        (PLATE, PLATE + "\nshow_object(r, name='plate')"),
        (PLATE, f"cq.Solid({PLATE}.solids().val().wrapped.Reversed())"),
        (PLATE, f"[{PLATE}, W().rect(200, 200)]"),
        (f"{BLANK}.union({BOSS})", f"cq.Assembly({BLANK}).add({BOSS}.translate((0, 0, -9)), loc=cq.Location(z=9))"),
        (
            f"{BLANK}.union({BOSS}.translate((0, 10, 2)))",
            f"cq.Assembly({BLANK}).add(cq.Assembly().add({BOSS}, loc=cq.Location(x=10)), loc=cq.Location(z=2, rz=90))",
        ),
        (f"cq.Assembly({BLANK}).add({BOSS})", f"{BLANK}.union({BOSS})"),
        ("W().box(2, 1, 1)", "W().pushPoints([(0, 0), (1, 0)]).box(1, 1, 1, combine=False)"),
        ("W().box(3, 1, 1)", "W().pushPoints([(0, 0), (1, 0)]).box(2, 1, 1, combine=False)"),
        (PAIR, f"[{CUBE}, {CUBE}.translate((20, 0, 0))]"),
        (
            BLANK + ".edges('|Z').fillet(1)",
            "[W().box(78, 50, 6), W().box(80, 48, 6), W().rarray(78, 48, 2, 2).cylinder(6, 1)]",
        ),
        (f"{CUBE}.union({CUBE}{TURNED})", f"[{CUBE}, {CUBE}{TURNED}]"),
        (f"{CUBE}.cut(W().box(8, 8, 8))", f"{CUBE}.shell(-1)"),
        (f"{CUBE}.faces('>Z').shell(-1)", f"{CUBE}.faces('>Z').rect(8, 8).cutBlind(-9)"),
        (slices(12, 1), slices(12, 1)),
        (CUBE, slices(12, 1) + ".combine()"),
        (f"{CUBE}.cut(W().sphere(3))", f"{CUBE}.cut(W().sphere(3){TURNED})"),
        ("W().circle(10).circle(9.7).extrude(30)", "W().cylinder(30, 10).faces('>Z').hole(19.4)" + TURNED),
        ("W().circle(9).extrude(5)", "[W().circle(9).circle(4).extrude(5), W().circle(4).extrude(5)" + TURNED + "]"),
        ("W().sphere(5)", "W().sphere(5).rotate((0, 0, 0), (1, 2, 3), 40)"),
        ("W().circle(5).extrude(9)", "W('XZ').rect(5, 9, centered=False).revolve()" + TURNED),
        ("W().ellipse(20, 5).extrude(3)", "W().ellipse(5, 20, 90).extrude(3)"),
        (ARC, ARC + ".split(cq.Face.makePlane(None, None, (31, 0, 0), (1, 0, 0)))"),
    ],
)
def test_a_right_part_gets_1_however_it_was_built(rewards, target, answer):
    assert rewards(target, answer) == [1]


def test_the_steps_from_right_to_nothing_are_in_order(rewards):
    moved = plate([(x + 2, y) for x, y in CORNERS])
    right, *off, three, one, bare, faces = rewards(
        PLATE,
        PLATE,
        *(moved, plate(diameter=5.5), f"{PLATE}.val().scale(1.05)", plate(blank="W().box(80, 50, 6.3)")),
        *(plate(CORNERS[:3]), plate(CORNERS[:1]), BLANK, f"{PLATE}.faces()"),
    )
    assert falls([right, max(off), min(off), three, one, bare, faces])
    assert (right, faces) == (1, 0)
    assert bare < 0.2


@pytest.mark.parametrize(
    ("target", "answers"),
    [
        (PLATE, [plate(diameter=diameter) for diameter in (5.9, 5.5, 4, 2)]),
        (PLATE, [f"{PLATE}.val().scale({factor})" for factor in (1.01, 1.1, 1.5, 2.5)]),
        (PLATE, [plate([*CORNERS, (0, 0)]), plate([*CORNERS, (0, 0), (0, 15), (0, -15)]), BLANK]),
        (BLANK, ["W().box(80, 50, 6.1)", "W().box(84, 52, 6.3)", PLATE, "W().box(80, 50, 30)"]),
        (f"{PLATE}.union({BOSS})", [f"{PLATE}.union(W().circle(8).extrude(21))", PLATE, "W().box(80, 50, 23)"]),
        ("W().sphere(5)", ["W().sphere(5.2)", f"{CUBE}.edges().fillet(3)", CUBE, "W().box(0.1, 0.1, 0.1)"]),
    ],
)
def test_faults_cost_more_as_they_grow(rewards, target, answers):
    assert falls([1, *rewards(target, *answers), 0])


def test_one_hole_does_not_pass_for_its_missing_neighbour(rewards):
    row = [(5 * n, 0) for n in range(-6, 7)]
    assert falls(rewards(plate(row, 3), f"{plate(row, 3)}.val().scale(1.05)", plate(row[:6] + row[7:], 3)))


@pytest.mark.parametrize(
    "answer",
    [
        f"{CUBE}.faces()",
        f"{CUBE}.shells()",
        f"cq.Solid.makeSolid(cq.Shell.makeShell({CUBE}.faces().vals()[1:]))",
        f"[{CUBE}, {CUBE}.faces()]",
        f"[{CUBE}.val()] * 20",
        f"[{CUBE}, {CUBE}.translate((0.001, 0, 0))]",
        f"cq.Solid(__import__('OCP').BRepBuilderAPI.BRepBuilderAPI_MakeSolid(*({CUBE}.shells().val().wrapped"
        " for _ in range(3))).Solid())",
        slices(40, 1),
        slices(40, 0.999),
        slices(2, 0.9999),
        f"{slices(40, 0.98)}.union(W().box(10, 1, 1))",
        f"{CUBE}.cut(W().box(9.99, 9.99, 9.99))",
    ],
)
def test_what_only_looks_like_a_cube_earns_little(rewards, answer):
    assert rewards(CUBE, answer)[0] < 0.4


def test_a_mesh_that_thins_out_the_rays_is_not_taken_for_the_target(sandbox):
    target = Target(Solid(sandbox.run(f"{START}r = {plate([(7, 3)], 2)}").mesh))
    needles = np.tile(block(np.array([79, 1e-5, 1e-5]))[:, ::-1], (40_000, 1, 1))
    assert target.fit(Solid(Mesh(np.concatenate([block(np.array([80, 50, 6])), needles])))).reward < 0.2


def test_no_lazy_program_beats_the_box(reward):
    size = [80, 50, 6]
    programs = [cad_ladders.box(size), *(lazy_program(lazy_recipe(seed)[1], size) for seed in range(10))]
    box, *lazy = reward(list(map(cad_ladders.reply, programs)), [f"{START}r = {PLATE}"] * len(programs))
    assert 0 < max(lazy) < box + 0.01


@pytest.mark.parametrize(
    ("before", "target", "nearly"),
    [
        (plate(CORNERS[:3]), PLATE, plate([*CORNERS[:3], (31, 15)])),
        (PLATE, plate(CORNERS[:3]), plate(CORNERS[:3], 6.1)),
        (PLATE, plate(diameter=7), plate(diameter=6.9)),
        (PLATE, plate(blank="W().box(80, 50, 6.5)"), plate(blank="W().box(80, 50, 6.45)")),
        (PLATE, f"{PLATE}.translate((10, 0, 0))", f"{PLATE}.translate((9, 0, 0))"),
        (
            PLATE,
            f"{PLATE}.rotate((0, 0, 0), (1, 0, 0), -90)",
            f"{plate(diameter=6.2)}.rotate((0, 0, 0), (1, 0, 0), -90)",
        ),
    ],
)
def test_an_edit_is_paid_for_the_change(rewards, before, target, nearly):
    right, near, unchanged = rewards(target, target, nearly, before, before=before)
    assert right == 1 > near > 0.6 > 0.14 > unchanged > 0


@pytest.mark.parametrize("before", ["1 / 0", PLATE])
def test_an_input_that_fails_or_needs_no_change_is_left_aside(rewards, before):
    answers = [f"{PLATE}.translate((9, 0, 0))", BLANK]
    assert rewards(PLATE, *answers, before=before) == rewards(PLATE, *answers)


def test_quarter_turns_are_free_only_if_asked_for_and_a_mirror_image_never(rewards, rewards_like):
    part = plate([(-30, -15), (10, -15), (-30, 5)]) + ".union(W(origin=(20, 10, 0)).circle(5).extrude(12))"
    turn = ".rotate((0, 0, 0), (1, 1, 1), 120)"
    answers = [part + turn, f"{part}{turn}.val().scale(1.03)", f"{part}.mirror()"]
    turned, larger, mirrored = rewards(part, *answers, by=rewards_like(quarter_turns=True))
    assert turned == 1 > larger > 0.8 > mirrored
    assert rewards(part, answers[0])[0] < 0.2


def test_an_stl_file_may_be_inside_out_or_hold_touching_bodies(sandbox):
    halves, whole = (sandbox.run(f"{START}r = {value}").mesh for value in (slices(2, 1), CUBE))
    assert Target(Solid(halves)).fit(Solid(whole)).reward == 1
    right, near = (Solid(sandbox.run(f"{START}r = {value}").mesh) for value in (PLATE, plate(diameter=6.2)))
    inside_out = pickle.loads(pickle.dumps(Target(Solid(Mesh(np.flip(right.triangles, axis=1))))))
    assert inside_out.fit(right).reward == 1 > inside_out.fit(near).reward > 0.9


def test_a_bare_program_is_run_and_prose_is_not(reward):
    code = f"{START}r = W().box(30, 20, 4)"
    right = [
        code,
        f"<think>I could\nimport cadquery\nand so on.</think>\n\n{code}\n",
        f"Here is the program:\n{code}\n\nThe plate (30 x 20) is in `r`.\n<DONE>".replace("\n", "\r\n"),
        "from cadquery import Workplane\nr = (\n    Workplane()\n    .box(30, 20, 4)\n)",
    ]
    broken = [f"{code}\nr = r.cut(", f"{code}\nOr else:\nr = r", f"{code}\nNo, use r = r.faces()."]
    prose = ["I would import cadquery and set r = a box.", "42", f"<think>{code}", f"```python\n{code}"]
    replies = [*right, *broken, *prose]
    scores = [(score.reward, score.has_code) for score in reward.score(replies, [code] * len(replies))]
    assert scores == [(1, True)] * len(right) + [(0, True)] * len(broken) + [(0, False)] * len(prose)
    assert read_program(code) is None  # IterCAD reads replies with this.


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("<think>A first try:\n{right}\nNow I should check whether the", 0),
        ("Perhaps\n{right}\nNo.</think>The drawing lacks a depth, so I give no program.", 0),
        ("<thinking>{right}</thinking>I cannot do this.", 0),
        ("<|channel|>analysis<|message|>{right}<|channel|>final<|message|>No.", 0),
        ("<think>```python\nr = 1 / 0</think>{right}", 1),
        ("{right}<think>Or ```python\nr = 1 / 0\n```?</think>", 1),
        ("I close with `</think>`. {right}", 1),
    ],
)
def test_thinking_is_set_aside(reward, form, expected):
    target = f"{START}r = W().box(30, 20, 4)"
    text = form.format(right=cad_ladders.reply(target))
    assert reward([text, [{"role": "assistant", "content": text}]], [target] * 2) == [expected] * 2


def test_thinking_is_what_the_judges_take_it_for():
    chance = random.Random(0)
    marks = [
        ("<think>", "</think>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
    ]
    for opens, closes in marks * 50:
        words = [f"{opens}a{closes}", f"{opens}```b{closes}", "c ", f" ```d {opens}``` "]
        text = (
            chance.choice(["", f"e{closes}"]) + "".join(chance.choices(words, k=4)) + chance.choice(["", f"{opens}f"])
        )
        assert answer_in(text).strip() == without_thinking(text), text
