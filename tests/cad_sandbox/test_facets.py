"""The reward against STL files that CadQuery's own exporter wrote, at many tolerances."""

import subprocess
import sys

import pytest

from cad_sandbox import Mesh
from tests.support.cad_ladders import START, reply

DISC = "W().circle(40).extrude(5)"
BORED = DISC + ".faces('>Z').workplane().polarArray(30, 0, 360, 5).hole(4)"
BLOCK = "W().box(40, 30, 20)"
# The part, its exporter's settings, and parts that are wrong.
CASES = {
    "flange": (
        BORED,
        "0.5, 1.0",
        [
            BORED.replace("hole(4)", "hole(4.4)"),
            BORED.replace("circle(40)", "circle(39.5)"),
            BORED.replace("extrude(5)", "extrude(5.1)"),
            BORED.replace("360, 5", "216, 4"),
            BORED + ".cut(W().circle(1).extrude(5))",
            BORED + ".cut(W(origin=(0, 0, 4.5)).rect(9, 9).extrude(1))",
            BORED + ".cut(W(origin=(0, 0, 2)).circle(39).extrude(0.01))",
        ],
    ),
    "ball": ("W().sphere(5)", "0.1, 0.5, ascii=True", ["W().sphere(4.95)", "W().sphere(5).cut(W().sphere(4.99))"]),
    "thin tube": ("W().circle(10).circle(9.8).extrude(30)", "0.5, 1.0", ["W().circle(10).circle(9.7).extrude(30)"]),
    "crossed bore": ("W().cylinder(30, 8).cut(W('XZ').cylinder(30, 4))", "0.1, 0.5", ["W().cylinder(30, 8)"]),
    "rounded": (BLOCK + ".edges().fillet(3)", "0.1, 0.5", [BLOCK + ".edges().fillet(3.5)"]),
    "eight facets": ("W().circle(0.11).extrude(0.08)", "0.9, 0.5, relative=False", ["W().circle(0.105).extrude(0.08)"]),
    "hexagon": ("W().polygon(6, 20).extrude(5)", "0.1, 0.5", ["W().circle(10).extrude(5)"]),
    "chamfer": (BLOCK + ".edges('|Z').chamfer(2)", "0.1, 0.5", [BLOCK + ".edges('|Z').fillet(2)"]),
}


@pytest.fixture(scope="module")
def meshes(full_isolation, tmp_path_factory):
    """Written in another process, so that the tests' own never imports CadQuery."""
    folder = tmp_path_factory.mktemp("meshes")
    lines = [f"{part}.val().exportStl('{name}.stl', {settings})" for name, (part, settings, _) in CASES.items()]
    subprocess.run([sys.executable, "-c", START + "\n".join(lines)], cwd=folder, check=True)
    return folder


def rewards(reward, target, *parts):
    return reward([reply(f"{START}r = {part}") for part in parts], [target] * len(parts))


@pytest.mark.parametrize("name", CASES)
def test_only_the_right_part_gets_1(reward, meshes, name):
    part, _, wrong = CASES[name]
    right, *others = rewards(reward, meshes / f"{name}.stl", part + ".translate((3, 2, 1))", *wrong)
    assert right == 1 > max(others)


def test_a_coarse_mesh_may_be_normalised_and_y_up(rewards_like, meshes, tmp_path):
    y_up = Mesh.read_stl(meshes / "flange.stl").triangles[..., [0, 2, 1]] * [1, 1, -1]
    Mesh(y_up / 80 + 0.5).write_stl(tmp_path / "unit.stl")
    right, wrong = rewards(rewards_like(rescale=True), tmp_path / "unit.stl", BORED, CASES["flange"][2][0])
    assert right == 1 > wrong
