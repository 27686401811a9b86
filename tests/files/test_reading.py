"""A file as people save it gives the clean file's rows, or a message with file, line and cause."""

import base64
import csv
import io
import json
import os
import tracemalloc
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from judges import SetupError
from judges.images import encode
from lmms_tasks.files import row as row_module
from lmms_tasks.files import text
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.pictures import picture_in
from lmms_tasks.files.rows import read_rows
from tests.support.samples import picture

ROWS = [{"id": "007", "question": '面积是多少？, "x"; y\nz'}, {"id": "None", "question": "第二题"}]
NOISE = encode(Image.frombytes("L", (90, 90), os.urandom(8100)), "PNG")


def table(rows=ROWS, delimiter="\t", **options):
    content = io.StringIO()
    writer = csv.DictWriter(content, list(rows[0]), delimiter=delimiter, lineterminator="\n", **options)
    writer.writeheader()
    writer.writerows(rows)
    return content.getvalue()


def lines(rows=ROWS):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read(tmp_path, content, name="data.tsv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [{column: row.text(column) for column in ROWS[0]} for row in read_rows(tmp_path / name, list(ROWS[0]))]


SHOUTED = [{" Question": row["question"], "ID ": row["id"]} for row in ROWS]
FORMS = {
    "tabs": table(),
    "commas": table(delimiter=","),
    "semicolons": table(delimiter=";"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "title": f"Questions, 2025\n\n{table()}",
    "blank rows": table().replace("\nNone", "\n\n\t\nNone") + "\n\n",
    "other columns": table(SHOUTED),
    "two files joined": table(ROWS[:1]) + table(ROWS[1:]),
    "no last newline": table().rstrip(),
    "JSONL": lines(),
    "JSONL with blank lines": f"\n{lines()}".replace("}\n", "}\n \n"),
    "JSONL with other keys": lines(SHOUTED),
    "JSON array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2, ensure_ascii=False),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_in_every_encoding(tmp_path, form):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030"):
        for newline in ("\n", "\r\n", "\r"):
            assert read(tmp_path, FORMS[form].replace("\n", newline).encode(encoding)) == ROWS, (encoding, newline)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lines()[:-9], "line 2: the file ends within this record"),
        (lines().encode()[:-5], "line 2: the file ends within a character"),
        (lines(ROWS[:1]) + "{oops}\n" + lines(ROWS[1:]), "line 2: not valid JSON"),
        (lines(ROWS[:1]) + "3\n", "line 2: expected a JSON object"),
        (lines([{"id": 1}]), "line 1: question missing"),
        (lines([{"id": 1, "question": ["a"]}]), "line 1: question must be text"),
        ('{"id":' + "[" * 100_000, "line 1: nested too deeply"),
        ("id\tquestion\n1\tfine\n2", "line 3: 1 cells for 2 columns. The file is cut short"),
        ('id\tquestion\n"1\topen\n2\tswallowed\n', "line 2: 1 cells for 2 columns.*a quote is open"),
        ('id\tquestion\n1\t"open\n2\tswallowed\n', "line 2: a quote is never closed"),
        ("id,question\n1,one, two\n", "line 2: 3 cells for 2 columns"),
        ("id\tquery\n1\ta\n", "line 1: the header lacks question. It has: id, query"),
        ("id\tID\tquestion\n", "line 1: two columns are named ID"),
        ("id\tquestion\n1\tcafé crème\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("id\tquestion\n1\tréseau\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("id\tquestion\n1\tIt’s\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("id\tquestion\n1\tcafé\n".encode() + b"2\tcaf\xe9s\n", "line 3: this is not UTF-8"),
        ("id\tquestion\n1\tGröße\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("id\tquestion\n1\tGröße\n2\t“x”".encode()[:-1], "line 3: the file ends within a character"),
        (b"PK\x03\x04...", "a workbook"),
        (b"PAR1 and no more", "not a whole Parquet file"),
        ("\n", "is empty"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_is_refused(tmp_path, content, words):
    with pytest.raises(SetupError, match=f"data.tsv.*{words}"):
        read(tmp_path, content)


@pytest.mark.parametrize("question", ["→", "😊", "§¶†‡•¤¦¨©ª«¬®" * 5, "a\0b", "😊上" * 3000], ids=lambda text: text[:3])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_unusual_text_keeps_its_encoding(tmp_path, question, encoding):
    rows = [{"id": "1", "question": question}]
    assert read(tmp_path, f"id,question\n1,{question}\n".encode(encoding)) == rows


def test_a_stray_cell_in_a_workbook_is_no_row_and_takes_no_memory(tmp_path):
    book = openpyxl.Workbook()
    for cells in (ROWS[0], *(row.values() for row in ROWS)):
        book.active.append(list(cells))
    book.active["CV5000"] = "stray"  # Near enough that a reader of the whole grid fails the test and not the machine.
    book.save(tmp_path / "data.xlsx")
    tracemalloc.start()
    try:
        assert [dict(row) for row in read_rows(tmp_path / "data.xlsx", ["id"])] == ROWS
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_limits_on_lines_and_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(row_module, "MAX_CELL_CHARACTERS", 50)
    with pytest.raises(SetupError, match="line 2: question has more than 50 characters"):
        read(tmp_path, f"id\tquestion\n1\t{'x' * 60}\n")
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 50)
    with pytest.raises(SetupError, match="line 2: longer than"):
        read(tmp_path, f"id\tquestion\n1\t{'x' * 60}\n")


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs the kernel's count of bytes read")
def test_nothing_is_read_beyond_a_line_that_is_too_long(tmp_path, monkeypatch):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    monkeypatch.setattr(text, "MAX_LINE_BYTES", 1000)
    with (tmp_path / "huge.tsv").open("wb") as file:
        file.write(b"id\tquestion\n")
        file.truncate(100_000_000)
    before = bytes_read()
    with pytest.raises(SetupError, match="line 2: longer than"):
        text.read_text(tmp_path / "huge.tsv")
    assert bytes_read() - before < 10_000_000


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\r\0\ufeff"), min_size=1).map(str.strip).filter(bool),
        min_size=1,
    ),
    st.sampled_from("\t,;"),
)
def test_any_text_survives_a_table(tmp_path_factory, questions, delimiter):
    rows = [{"id": str(n), "question": question} for n, question in enumerate(questions)]
    assert read(tmp_path_factory.getbasetemp(), table(rows, delimiter)) == rows


def test_a_long_word_is_not_taken_for_an_image(tmp_path):
    rows = [{"id": "1", "question": "ACGT" * 500 + ending} for ending in ("", " and more", " 和", ", more")]
    assert read(tmp_path, table(rows)) == rows


@pytest.mark.parametrize("data", [NOISE, picture()], ids=["large", "small"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_the_forms_of_an_image_cell(tmp_path, data, encoding):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.PNG").write_bytes(data)
    plain = base64.b64encode(data).decode()
    cells = [plain, f"data:image/png;base64,{plain}", plain.rstrip("="), base64.encodebytes(data).decode(), "in\\a.PNG"]
    cells.append(base64.urlsafe_b64encode(data).decode())
    for delimiter in "\t,;":
        content = table([{"id": "第一", "image": cell, "after": "题"} for cell in cells], delimiter)
        (tmp_path / "data.csv").write_bytes(content.replace("\n", "\r\n").encode(encoding))
        rows = list(read_rows(tmp_path / "data.csv", ["id", "image"]))
        assert [(picture_in(row, "image")() == data, row["after"]) for row in rows] == [(True, "题")] * len(cells)


def test_an_image_that_a_spreadsheet_cut_is_refused(tmp_path):
    large = base64.b64encode(encode(Image.frombytes("L", (200, 200), os.urandom(40_000)), "PNG")).decode()
    (tmp_path / "data.csv").write_text(table([{"id": "1", "image": large[:32_767]}]))
    with pytest.raises(SetupError, match=r"line 2.*spreadsheets cut cells"):
        picture_in(next(read_rows(tmp_path / "data.csv", ["image"])), "image")


def test_a_folder_for_its_file(tmp_path):
    for name in ("data/A.TSV", "data/._A.TSV", "notes.txt", "~$A.tsv", "__MACOSX/A.TSV", ".ipynb_checkpoints/A.tsv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_file(tmp_path, "*.tsv") == tmp_path / "data/A.TSV"
    (tmp_path / "data/b.tsv").touch()
    with pytest.raises(SetupError, match=r"both A\.TSV and b\.tsv"):
        find_file(tmp_path, "*.tsv")
