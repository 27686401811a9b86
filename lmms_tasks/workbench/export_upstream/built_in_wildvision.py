"""A patch to lmms-eval's own WildVision task: data that can be had, the official Score, and no failure as a tie.

It is made from the installed lmms-eval, so that it applies to that, and so that none of its code is kept here.
"""

import ast
import difflib
import re
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from judges import SetupError
from lmms_tasks.harness.wildvision_prompt import SOURCE

_NEW_FUNCTIONS = {
    "prepare_elo_data": '''\
def judged(results):
    """A failed or unreadable judgement is no tie, and is left out. If over a tenth are, the rest says too little."""
    kept = [result for result in results if result["judgement"] != "Unclear"]
    return kept if len(kept) >= 0.9 * len(results) else []
''',
    "wild_vision_aggregation_raw_scores": """\
def wild_vision_aggregation_raw_scores(results):
    return float(np.mean([result["final_score"] for result in judged(results)] or math.nan))
""",
    "wild_vision_aggregation_elo_scores": '''\
def wild_vision_aggregation_elo_scores(results):
    """The official Score. Its Bradley-Terry fit comes to a weighted mean, since a model meets the baseline alone."""
    battles = {"Better++": [1] * 3, "Better": [1], "Tie": [0.5], "Worse": [0], "Worse++": [0] * 3}
    return 100 * float(np.mean([won for result in judged(results) for won in battles[result["judgement"]]] or math.nan))
''',
    "wild_vision_aggregation_win_rates": """\
def wild_vision_aggregation_win_rates(results):
    return 100 * float(np.mean([result["winner"] == "model_b" for result in judged(results)] or math.nan))
""",
    **dict.fromkeys(("compute_mle_elo", "predict_win_rate", "get_win_rate_column"), ""),
}
_PROCESS_DOCS = '''\
def wild_vision_process_docs(questions):
    """Add the baseline's answers, which are not on the hub."""
    repository = "https://raw.githubusercontent.com/WildVision-AI/WildVision-Bench/79dacc031b38bb88558bb9a9357d98b3fa6d8bc3"
    file = f"{repository}/data/vision_bench_0617/model_answers/{BASELINE_MODEL_NAME}.jsonl"
    answers = {row["question_id"]: row["output"] for row in datasets.load_dataset("json", data_files=file)["train"]}
    return questions.add_column(BASELINE_MODEL_NAME, [answers[question] for question in questions["question_id"]])


'''
_TASK_FILE = str(PurePosixPath(SOURCE).with_name("wild_vision_bench0617.yaml"))
_TASK_EDITS = {
    r"dataset_name: .*\ntest_split: test500\n": """\
dataset_path: WildVision/wildvision-bench
dataset_name: vision_bench_0617
dataset_kwargs:
  revision: beaf25dcf3359e701f3546b721d98ef3658e09e5
test_split: test
process_docs: !function utils.wild_vision_process_docs
"""
}
_UNKNOWN = "The installed lmms-eval's WildVision is not as we know it. Install lmms-eval 0.7.3."
_EDITS = {
    r"from collections import defaultdict\n": "",
    r"(?=import numpy as np\n)": "import datasets\n",
    r"(?=def wild_vision_doc_to_visual\()": _PROCESS_DOCS,
    r"from sklearn.* import LogisticRegression.*\n": "",
    # A reply with no verdict, or with two, must not be searched for one.
    r"(?<=score = )resps\n": '""\n',
    r"(?<= = )(get_chat_response\(.*\))\n": r'("", None) if pred.startswith("[LMMS_EVAL_") else \1\n',
    r'( +)"(?:raw_scores|win_rates)": \{\n': r'\g<0>\1    "judgement": judgement,\n',
}


def patch() -> str:
    """The patch, for `git apply` in a checkout of lmms-eval."""
    old = _installed(SOURCE)
    lines, found = old.splitlines(keepends=True), set()
    for node in reversed(ast.parse(old.replace("\\[", "[").replace("\\]", "]")).body):  # It would warn of these.
        if isinstance(node, ast.FunctionDef) and node.name in _NEW_FUNCTIONS and node.end_lineno:
            new = _NEW_FUNCTIONS[node.name]
            lines[node.lineno - 1 : node.end_lineno + (0 if new else 2)] = [new]
            found.add(node.name)
    if found != _NEW_FUNCTIONS.keys():
        raise SetupError(_UNKNOWN)
    task = _installed(_TASK_FILE)
    return _diff(SOURCE, old, _edited("".join(lines), _EDITS)) + _diff(_TASK_FILE, task, _edited(task, _TASK_EDITS))


def _installed(name: str) -> str:
    """The text of a file in the installed lmms-eval, or an empty string if it has no such file."""
    spec = find_spec("lmms_eval")
    file = Path(spec.origin).parent / name if spec and spec.origin else None
    return file.read_text("utf-8") if file and file.exists() else ""


def _edited(text: str, edits: dict[str, str]) -> str:
    for pattern, replacement in edits.items():
        text, count = re.subn(pattern, replacement, text)
        if not count:
            raise SetupError(_UNKNOWN)
    return text


def _diff(name: str, old: str, new: str) -> str:
    versions = old.splitlines(keepends=True), new.splitlines(keepends=True)
    return "".join(difflib.unified_diff(*versions, f"a/lmms_eval/{name}", f"b/lmms_eval/{name}"))
