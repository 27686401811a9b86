"""Answers to label, as a page or a sheet. Neither holds a verdict or the model's name."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from judges.images import encode, flatten
from lmms_tasks.core.output import inert, plain_lines
from lmms_tasks.core.parts import Data, with_turns
from lmms_tasks.core.views import Image, Text, View
from lmms_tasks.files.row import column_key
from lmms_tasks.files.writing import new_folder, write_bytes, write_text
from lmms_tasks.reporting import PICTURE_MB
from lmms_tasks.reporting.packing import as_json, packed
from lmms_tasks.reporting.page import rendered
from lmms_tasks.reporting.pictures import LONGEST_SIDE, PICTURE_ERRORS, PictureStore
from lmms_tasks.reporting.samples import Samples
from lmms_tasks.results.collection import warn_once
from lmms_tasks.workbench.audit.drawing import Pool

CELL_CHARACTERS = 16_000
"""The most characters in a cell; a longer text goes on in the next. Excel holds 32,767, an emoji counting twice."""
MENU_CHARACTERS = 255
ROW_POINTS = 300
PICTURE_PIXELS = 390
_NARROW = {"n": 5, "id": 14, "label": 16, "task": 20, "code": 28}


@dataclass(frozen=True)
class Item:
    pool: Pool
    name: str
    seed: int

    @cached_property
    def view(self) -> View:
        task, record = self.pool.task, self.pool.records[self.name]
        if self.pool.result.run.official and not (record.sample.picture or task.benchmark.private):
            picture = partial(Data.of(task).picture_of, record.sample.id)  # Official files hold none.
            record = replace(record, sample=replace(record.sample, picture=picture))
        return with_turns(self.pool.display.blind_view(record), record)

    @property
    def keys(self) -> dict[str, str]:
        """The cells that tie a label to its answer."""
        return {"id": self.name, "task": self.pool.result.table, "code": str(self.pool.code(self.name, self.seed))}


def write_page(output: Path, items: Sequence[Item], private: bool) -> None:
    store = PictureStore()
    samples = Samples([], "", store)
    listed = [{**item.keys, "item": samples.add_view(item.pool.task, item.view)} for item in items]
    samples.blocks.close()
    pictures = store.embedded(PICTURE_MB)
    warn_once(("", text) for text in [*samples.problems, *(each.problem for each in pictures if each.problem)])
    choices = {item.pool.result.table: list(item.pool.choices.items()) for item in items}
    index = {"answers": listed, "choices": choices, "ends": samples.blocks.ends, "file": f"{output.stem}-labels.csv"}
    page = rendered(
        "audit.html",
        ("store.js", "sample.js", "audit.js"),
        ("report.css", "audit.css"),
        index=packed(as_json(index)),
        blocks=samples.blocks.blocks,
        pictures=pictures,
        private=private,
    )
    write_text(output, page, private=private)


def write_csv(output: Path, items: Sequence[Item], private: bool) -> None:
    """Write the items as CSV, with their pictures in a folder beside it. A BOM tells Excel that it is UTF-8."""
    rows, pictures = _rows(items), _pictures(items)
    folder = new_folder(output.with_name(f"{output.stem}-images")) if pictures else output
    for number, jpeg in pictures.items():
        write_bytes(folder / f"{number + 1}.jpg", jpeg, private=private)
        rows[number]["image"] = f"{folder.name}/{number + 1}.jpg"
    text = io.StringIO()
    table = csv.DictWriter(text, _columns(rows))
    table.writeheader()
    table.writerows({name: inert(cell) for name, cell in row.items()} for row in rows)
    write_text(output, "\ufeff" + text.getvalue(), private=private)


def write_workbook(output: Path, items: Sequence[Item], private: bool) -> None:
    import openpyxl
    from openpyxl.drawing.image import Image as Drawing
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book, rows = openpyxl.Workbook(), _rows(items)
    sheet, letters = book.worksheets[0], {name: get_column_letter(n) for n, name in enumerate(_columns(rows), 1)}
    sheet.title, sheet.freeze_panes = "Labels", "D2"
    for name, letter in letters.items():
        sheet[f"{letter}1"], sheet[f"{letter}1"].font = name, Font(bold=True)
        sheet.column_dimensions[letter].width = _NARROW.get(name, 60)
    menus = {item.pool: DataValidation("list", formula1=f'"{",".join(item.pool.choices)}"') for item in items}
    for line, (item, row) in enumerate(zip(items, rows, strict=True), 2):
        sheet.row_dimensions[line].height = ROW_POINTS
        menus[item.pool].add(f"{letters['label']}{line}")
        for name, text in row.items():
            cell = sheet[f"{letters[name]}{line}"]
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            if text:
                cell.value = plain_lines(text).translate({0xFFFE: " ", 0xFFFF: " "})
                cell.data_type = "s"  # openpyxl would take a leading = for a formula.
    for menu in (menu for menu in menus.values() if len(menu.formula1 or "") <= MENU_CHARACTERS):
        sheet.add_data_validation(menu)
    for number, jpeg in _pictures(items).items():
        drawing = Drawing(io.BytesIO(jpeg))
        scale = min(1, PICTURE_PIXELS / max(drawing.width, drawing.height))
        drawing.width, drawing.height = round(scale * drawing.width), round(scale * drawing.height)
        sheet.add_image(drawing, f"{letters['image']}{number + 2}")
    book.save(content := io.BytesIO())
    write_bytes(output, content.getvalue(), private=private)


WRITERS: dict[str, Callable[[Path, Sequence[Item], bool], None]] = {
    ".html": write_page,
    ".csv": write_csv,
    ".xlsx": write_workbook,
}


def _rows(items: Sequence[Item]) -> list[dict[str, str]]:
    return [
        {"n": str(number), "id": item.name, "label": "", **dict(_cells(item)), **item.keys}
        for number, item in enumerate(items, 1)
    ]


def _cells(item: Item) -> Iterator[tuple[str, str]]:
    for panel in (panel for row in item.view for panel in row):
        if isinstance(panel, Image):
            yield "image", ""
        elif isinstance(panel, Text):
            title, _, remark = panel.title.partition(", ")
            text = f"{panel.text}\n\n[{remark}]" if remark else panel.text
            for part, start in enumerate(range(0, len(text) or 1, CELL_CHARACTERS), 1):
                name = column_key(title) if part == 1 else f"{column_key(title)}_part_{part}"
                yield name, text[start : start + CELL_CHARACTERS]
    yield "choices", "\n".join(f"{label}: {meaning}".rstrip(": ") for label, meaning in item.pool.choices.items())


def _columns(rows: Sequence[dict[str, str]]) -> list[str]:
    last = ["choices", "task", "code"]
    return [*dict.fromkeys(name for row in rows for name in row if name not in last), *last]


def _pictures(items: Sequence[Item]) -> dict[int, bytes]:
    """JPEG files, by the places of their items."""
    pictures, problems = {}, []
    for number, item in enumerate(items):
        for panel in (panel for panel in item.view[0] if isinstance(panel, Image)):
            try:
                image = flatten(panel.picture())
                image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
                pictures[number] = encode(image, "JPEG", quality=85)
            except PICTURE_ERRORS as error:
                problems.append((item.pool.result.table, f"a picture is left out: {error}"))
    warn_once(problems)
    return pictures
