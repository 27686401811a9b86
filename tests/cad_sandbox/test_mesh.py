import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cad_sandbox import Mesh, MeshError

TRIANGLES = [[[0, 0, 0], [4, 0, 0], [0, 2.5, 0]], [[0, 0, 0], [0, 0, 1], [4, 0, 0]]]
BINARY = Mesh(TRIANGLES).to_stl()
FACETS = "".join(
    "facet normal 0 0 1\n outer loop\n"
    + "".join(f"  vertex {x:e} {y} {z}\n" for x, y, z in corners)
    + " endloop\nendfacet\n"
    for corners in TRIANGLES
)
TEXT = f"solid vertex test\n{FACETS}endsolid\n".encode()


def test_sampler_matches_the_reference(vectors):
    case = vectors["sampler"]
    points = Mesh(case["triangles"]).sample(case["count"], case["seed"])
    np.testing.assert_allclose(points[:3], case["first_points"], atol=1e-14, rtol=0)
    np.testing.assert_allclose(points.mean(axis=0), case["mean_point"], atol=1e-13, rtol=0)


@pytest.mark.parametrize(
    "data",
    [BINARY, b"solid" + BINARY[5:], BINARY + b"\n", TEXT, TEXT.upper(), b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n")],
    ids=["binary", "binary called solid", "trailing newline", "text", "upper case", "BOM and CRLF"],
)
def test_stl_as_people_save_it(data):
    assert Mesh.from_stl(data).triangles.tolist() == TRIANGLES


def test_file_round_trip(tmp_path):
    Mesh(TRIANGLES).write_stl(tmp_path / "part.stl")
    assert Mesh.read_stl(tmp_path / "part.stl").triangles.tolist() == TRIANGLES


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not STL"),
        (BINARY[:-1], "cut short"),
        (TEXT[:-40], "cut short"),
        (bytes(84), "no triangles"),
        (TEXT.replace(b"2.5", b"2,5"), "line 6 is not three numbers"),
        (TEXT.replace(b"2.5", b"nan"), "not finite"),
        (TEXT.replace(b"2.5", b"1e300"), "not finite"),
        (TEXT.replace(b"  vertex", b"", 1), "three vertices"),
        (bytes(80) + b"\1\0\0\0" + bytes(50), "no area"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_cause(tmp_path, data, cause):
    (tmp_path / "bad.stl").write_bytes(data)
    with pytest.raises(MeshError, match=f"bad.stl: .*{cause}"):
        Mesh.read_stl(tmp_path / "bad.stl")


@pytest.mark.parametrize(("size", "limit"), [(84 + 50 * 1_000_001, "1,000,000"), (1 << 33, "256 MB")])
def test_files_past_a_limit_are_refused(tmp_path, size, limit):
    with (tmp_path / "huge.stl").open("wb") as file:
        file.write(bytes(80) + (1_000_001).to_bytes(4, "little"))
        file.truncate(size)
    with pytest.raises(MeshError, match=f"limit of {limit}"):
        Mesh.read_stl(tmp_path / "huge.stl")


@pytest.mark.parametrize("filler", [b" ", b"\n", b"vertex ", b"\nvertex 1"])
def test_long_repetitive_text_is_refused(filler):
    with pytest.raises(MeshError):
        Mesh.from_stl(b"solid\n" + filler * 500_000 + b"\nendsolid")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from([BINARY, TEXT]), st.integers(0, len(TEXT)), st.binary(max_size=8))
def test_damaged_stl_gives_a_sound_mesh_or_a_mesh_error(data, position, damage):
    with contextlib.suppress(MeshError):
        mesh = Mesh.from_stl(data[:position] + damage + data[position + len(damage) :])
        assert np.isfinite(mesh.sample(8)).all()
