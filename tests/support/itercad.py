"""IterCAD data sets of any size, and scripted models that play them.

Sample n is a box of its own size. A Draw picture tells n by its width, and an Edit instruction names it.
"""

import base64
import io
import json
import re

from PIL import Image

from cad_sandbox import Mesh
from tests.support.samples import picture, write_jsonl

BROKEN = "import cadquery as cq\nr = cq.Workplane().boxx(1, 2, 3)"
CUBE = "import cadquery as cq\nr = cq.Workplane().box(10, 10, 10)"
DONE = "<thinking>It is right.</thinking><DONE>"

_LEAST_WIDTH = 16


def size_of(number):
    return 20 + number % 50, 10 + number // 50 % 50, 4 + number // 2500


def program(number):
    """A right answer to sample `number`. It takes a few milliseconds."""
    return f"import cadquery as cq\nr = cq.Workplane().box{size_of(number)}"


def box_mesh(size):
    corners = [[size[axis] * (index >> axis & 1) for axis in range(3)] for index in range(8)]
    faces = [(0, 2, 3, 1), (4, 5, 7, 6), (0, 1, 5, 4), (2, 6, 7, 3), (0, 4, 6, 2), (1, 3, 7, 5)]
    return Mesh([[corners[i] for i in triangle] for a, b, c, d in faces for triangle in ((a, b, c), (a, c, d))])


def normalised(mesh):
    points = mesh.triangles.reshape(-1, 3)
    return Mesh((mesh.triangles - points.min(axis=0)) / (points.max(axis=0) - points.min(axis=0)).max())


def draw_data(folder, count=3, *, mesh=lambda n: box_mesh(size_of(n)), drawing=None):
    """`d<n>` for each n. `mesh` and `drawing` (PNG bytes) are functions of n. Needs no CadQuery."""
    drawing = drawing or (lambda n: picture("white", size=(_LEAST_WIDTH + n, 8)))
    rows = [
        {
            "uid": f"d{n}",
            "qid": f"q{n}",
            "gt_view_path": _write(folder, f"images/{n}.png", drawing(n)),
            "gt_stl_normalized_path": _write(folder, f"stl/{n}.stl", normalised(mesh(n)).to_stl()),
        }
        for n in range(count)
    ]
    return write_jsonl(folder / "IterCAD-Draw_1k.jsonl", rows)


def edit_data(folder, count=3, *, mesh=lambda n: box_mesh(size_of(n)), before=lambda n: CUBE, after=program):
    """`e<n>_v0` for each n. With `mesh=None` the target programs are the only ground truth."""
    rows = [
        {
            "uid": f"e{n}",
            "variant_idx": 0,
            "source_file": f"e{n}.py",
            "input_code_path": _write(folder, f"code/{n}_input.py", before(n).encode()),
            "target_code_path": _write(folder, f"code/{n}_target.py", after(n).encode()),
            "target_stl_path": _write(folder, f"stl/{n}.stl", mesh(n).to_stl()) if mesh else "",
            "instruction_quantitative": f"Turn it into part {n}.",
            "level": 1 + n % 2,
            "transform_type": ("scale", "add feature")[n % 3 == 2],
        }
        for n in range(count)
    ]
    return write_jsonl(folder / "IterCAD-Edit_200.jsonl", rows)


def real_parts(folder):
    """CAD-Coder's parts, each with `program`, `step` and `image`."""
    rows = [json.loads(line) for line in (folder / "parts.jsonl").read_text().splitlines()]
    return [
        {"program": row["program"] + "r = solid", "step": folder / row["step"], "image": folder / row["image"]}
        for row in rows
    ]


def real_data(folder, parts, sandbox, *, drawn=False):
    """A Draw and an Edit set. The edit is to mend a part that has a block added. `drawn`: full-size drawings."""
    results = [sandbox.read_step(part["step"], draw=drawn) for part in parts]

    def drawing(n):
        return numbered(results[n].drawing if drawn else parts[n]["image"].read_bytes(), n)

    def with_block(n):
        return f"{parts[n]['program']}\nr = r.union(cq.Workplane().box(0.5, 0.5, 2))"

    common = {"count": len(parts), "mesh": lambda n: results[n].mesh}
    return (
        draw_data(folder / "draw", drawing=drawing, **common),
        edit_data(folder / "edit", before=with_block, after=lambda n: parts[n]["program"], **common),
    )


def numbered(png, number):
    """Any picture, with the number in the colour of its first pixel."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.putpixel((0, 0), (0, *divmod(number, 256)))
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def sample_number(call):
    if not call.images:
        return int(re.search(r"into part (\d+)", call.text)[1])
    image = Image.open(io.BytesIO(base64.b64decode(call.images[0].partition(",")[2])))
    width = image.width
    image._size, image.tile = (width, 1), [image.tile[0]._replace(extents=(0, 0, width, 1))]  # Decode one row.
    red, high, low = image.getpixel((0, 0))
    return width - _LEAST_WIDTH if red else 256 * high + low


def turn_number(call):
    """From 0. A simple back end gets the conversation as one text."""
    return sum(message["role"] == "assistant" for message in call.messages) or call.text.count("\n\nAssistant:\n")


def answer(code):
    return f"<thinking>A plan.</thinking>\n```python\n{code}\n```"


def following(*replies):
    """A model that gives these replies in turn, and then the last again. Each is a text, or a function of n."""

    def script(call):
        reply = replies[min(turn_number(call), len(replies) - 1)]
        return reply(sample_number(call)) if callable(reply) else reply

    return script


def error_fix_done(right=program):
    return following(answer(BROKEN), lambda n: answer(right(n)), DONE)


def right_at_once(right=program):
    return following(lambda n: answer(right(n)), DONE)


def _write(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)
    return name
