"""Small data sets in each benchmark's format."""

import base64
import csv
import io
import json
import re
from pathlib import Path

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


def csvqa_row(number, **changes):
    """A choice question whose answer is C, and whose text names its number."""
    options = dict(zip("ABCD", ["16", "24", "36", "48"], strict=True))
    return {
        "id": f"Math_{number}",
        "zh_question": f"<image>第{number}题：面积是多少？",
        "en_question": f"<image>Exercise {number}: what is the area?",
        "image_type": "Geometric Shapes",
        "image": base64.b64encode(picture()).decode(),
        **{f"{language}_{letter}": text for language in ("zh", "en") for letter, text in options.items()},
        "answer": "C",
        "question_type": "multiple-choice",
        "category": "Math",
        "difficulty": "easy",
        "zh_explanation": "六乘六。",
        "en_explanation": "Six times six.",
        **changes,
    }


def csvqa_data(folder, rows, delimiter="\t"):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "csvqa_data.tsv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(csvqa_row(0)), delimiter=delimiter, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return folder / "csvqa_data.tsv"


def number_in(call):
    """Which of the questions above a request is about."""
    return int(re.search(r"(?:Question |Exercise |第)(\d+)", call.text)[1])


def encode_number(number):
    """A picture whose width is a number, for a scripted server to read with `number_shown`."""
    return picture(size=(number + 1, 8))


def number_shown(call):
    return Image.open(io.BytesIO(base64.b64decode(call.images[0].partition(",")[2]))).width - 1


def tiktoken_vocabulary(folder):
    """A folder for TIKTOKEN_CACHE_DIR, from a package that only the tests need."""
    import tiktoken_ext

    (source,) = [file for root in tiktoken_ext.__path__ for file in Path(root).rglob("cl100k_base.tiktoken")]
    (folder / "vocabulary").mkdir()
    (folder / "vocabulary/9b5ad71b2ce5302211f9c61530b329a4922fc6a4").symlink_to(source)
    return folder / "vocabulary"
