"""Real models' replies, as a browser shows them."""

import re
import unicodedata
from collections import Counter

from lmms_tasks.reporting.page import ASSETS
from lmms_tasks.reporting.prose import prose_html
from tests.support.samples import read_jsonl

SIGNS = {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "lt": "<", "gt": ">", "leqslant": "⩽"}
SIGNS |= {"geqslant": "⩾", "approx": "≈"}
COMMAND = re.compile(r"\\\\\[\d+\w\w\]|\\\\|\\begin\{array\}\{[^}]*\}|\\(?:begin|end)\{[^}]*\}|\\([a-zA-Z]+)")
SHOWN = """texts => texts.map(text => {
    document.body.firstChild.innerHTML = text;
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), shown = [];
    while (walker.nextNode())
        if (walker.currentNode.parentElement.checkVisibility({visibilityProperty: true}))
            shown.push(walker.currentNode.data);
    return shown.join(" ");
})"""


def significant(text):
    """A command of LaTeX counts as the sign that it draws, if that compares."""
    text = unicodedata.normalize("NFKC", COMMAND.sub(lambda command: SIGNS.get(command[1], ""), text))
    return Counter(re.findall(r"[^\W_]|[<>=≤≥≠⩽⩾≈%#*]", text.replace("∗", "*").replace("**", "")))


def real_texts(data):
    texts = [row["reply"] for file in sorted(data.glob("choice-replies/*.jsonl")) for row in read_jsonl(file)]
    for row in (row for file in sorted(data.glob("wildvision-texts/**/*.jsonl")) for row in read_jsonl(file)):
        texts += [row.get("instruction"), row.get("output")]
        texts += [game.get("judgment") or game.get("judgement") for game in row.get("games", ())]
    return list(filter(None, dict.fromkeys(texts)))


def losses(texts, browser):
    """For each text that is formatted, the characters with a meaning that the page does not show."""
    formatted = {text: markup for text in texts if (markup := prose_html(text)) is not None}
    page = browser.new_page()
    page.set_content(f'<style>{(ASSETS / "report.css").read_text()}</style><body><div class="prose"></div>')
    shown = page.evaluate(SHOWN, list(formatted.values()))
    page.close()
    return {text: significant(text) - significant(own) for text, own in zip(formatted, shown, strict=True)}
