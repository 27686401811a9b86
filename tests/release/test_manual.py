"""What the manual shows is what is promised, so it must be there."""

import inspect
import pkgutil
import re

import lmms_tasks
from tests.support.evaluations import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("lmms_tasks/tasks/*/README.md")]
PACKAGE = r"(?:lmms_tasks|judges|cad_sandbox)"


def names_in(text):
    """Those that it writes with dots, and those that its examples import."""
    yield from re.findall(rf"(?<![\w./]){PACKAGE}(?!\.md)(?:\.\w+)+", text)
    for module, names in re.findall(rf"^from ({PACKAGE}[\w.]*) import ([\w, ]+)", text, re.MULTILINE):
        yield from (f"{module}.{name.split()[0]}" for name in names.split(","))


def test_every_name_can_be_imported():
    names = {name for page in PAGES for name in names_in(page.read_text())}
    assert {"cad_sandbox.Reward", "judges.answers.read_choice"} <= names
    for name in names:
        pkgutil.resolve_name(name)


def test_the_tables_of_the_python_api_name_what_exists():
    first_cells = re.findall(r"^\| (.+?) \|", (ROOT / "docs/python.md").read_text(), re.MULTILINE)
    shown = re.findall(r"`(\w+)(?:\((.*?)\))?`", " ".join(first_cells))
    assert {"evaluate", "Benchmark"} <= {name for name, _ in shown}
    for name, arguments in shown:
        thing = pkgutil.resolve_name(name) if re.fullmatch(PACKAGE, name) else getattr(lmms_tasks, name)
        for keyword in re.findall(r"(\w+)=", arguments):
            assert keyword in inspect.signature(thing).parameters, name


def test_every_link_leads_to_a_page_and_a_heading():
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, (page, file, anchor)
