"""Small data sets in each benchmark's format."""

import io
import json

from PIL import Image


def picture(colour="red", image_format="PNG", size=(32, 24), mode="RGB"):
    buffer = io.BytesIO()
    Image.new(mode, size, colour).save(buffer, image_format)
    return buffer.getvalue()


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def wildvision_data(folder, count=6, **columns):
    """Question `q<n>` asks `Question <n>?`. `columns` maps a column to a function of n."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "image.png").write_bytes(picture())
    rows = [
        {
            "question_id": f"q{n}",
            "instruction": f"Question {n}?",
            "image": "image.png",
            "language": "English",
            "claude-3-sonnet-20240229": f"Baseline {n}.",
            **{name: value(n) for name, value in columns.items()},
        }
        for n in range(count)
    ]
    return write_jsonl(folder / "questions.jsonl", rows)
