"""On an lmms-eval that is not as we know it, a run gives the right figures, or ends before its first request."""

import ast
import os
import re
import sys
from pathlib import Path

import pytest

import lmms_tasks
from lmms_tasks.harness import internals
from tests.support.evaluations import arguments_of
from tests.support.renaming import with_internals_renamed
from tests.support.samples import csvqa_row, number_in

FOR_LOADING = (*internals.FOR_REGISTRATION, *internals.FOR_THE_CLASS)
OF_THE_MODEL = ["lmms.task_dict", "OpenAICompatible.client"]
FIGURES = "accuracy", "accuracy_image_geometric_shapes", "coverage"
NOT_NEEDED = ["evaluator:_process_document_results", "__main__:cli_evaluate_single", "evaluator:simple_evaluate(lm)"]
# These are imported before lmms-eval is called, and so fail in the caller.
OF_EVALUATE = {
    *("api.model:lmms", "evaluator:simple_evaluate", "loggers:EvaluationTracker", "tasks:TaskManager"),
    *("protocol:ChatMessages", "utils:get_datetime_str"),
}
HARNESS = Path(lmms_tasks.__file__).with_name("harness")


@pytest.fixture
def renamed(lmms_eval, serve, serve_judge, csvqa, monkeypatch):
    csvqa([csvqa_row(n) for n in range(4)])
    serve_judge(lambda call: '{"check": 1}')
    model = serve(lambda call: [r"\boxed{A}", "Six squared.", r"\boxed{C}", r"\boxed{C}"][number_in(call)])

    def run(internal):
        monkeypatch.setenv("RENAMED", internal)
        return lmms_eval("csvqa_en", model, before=with_internals_renamed), model.calls

    return run


@pytest.mark.parametrize(
    "names",
    [*([name] for name in (*FOR_LOADING, *OF_THE_MODEL)), *(internals.FOR_A_RUN[n::4] for n in range(4))],
)
def test_without_what_we_need_the_run_stops_and_each_name_is_given(names, renamed):
    outcome, calls = renamed(" ".join(names))
    assert (outcome.returncode, calls) == (1, []), outcome.output
    lacking = re.search("lacks (.*)Install lmms-eval", outcome.output)[1]
    assert [name for name in names if re.findall(r"\w+", name)[-1] not in lacking] == []


def test_other_internals_may_change(renamed):
    outcome, _ = renamed(" ".join(NOT_NEEDED))
    assert ([outcome.results["csvqa_en"][name] for name in FIGURES], "lacks" in outcome.output) == ([75, 75, 1], False)


def test_all_that_the_harness_imports_is_checked_and_only_one_module_patches_or_reads_frames():
    checked = {re.match(r"[\w.]+:\w+", name)[0] for name in (*FOR_LOADING, *internals.FOR_A_RUN)}
    for file in HARNESS.glob("*.py"):
        source = file.read_text()
        imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
        theirs = [node for node in imports if (node.module or "").startswith("lmms_eval.")]
        names = {f"{node.module.removeprefix('lmms_eval.')}:{each.name}" for node in theirs for each in node.names}
        if file.name != "internals.py":
            assert names <= checked | OF_EVALUATE, file
            assert not re.search(r"f_locals|currentframe|_getframe|setattr|__wrapped__|\b(lm|stock)\._|lm, \"_", source)
        assert "ContextVar" not in source
        assert source.count("currentframe") == (file.name == "internals.py")


def with_an_early_task_manager():
    from tests.support import warm

    warm.forget_lmms_eval()
    from lmms_eval.tasks import TaskManager

    warm.read_built_in_tasks_once(TaskManager)
    manager = TaskManager()
    assert "csvqa_en" not in manager.all_tasks
    from lmms_eval.evaluator import simple_evaluate

    found = simple_evaluate("openai", os.environ["TESTED"], tasks=["wildvision_0617"], task_manager=manager)
    score = found["results"]["wildvision_0617"]["wv_score,none"]
    print(score, "csvqa_en" in manager.all_subtasks, manager.match_tasks(["csvqa"]))
    sys.exit()


def test_a_task_manager_that_was_made_before_the_evaluator_was_imported(
    lmms_eval, serve, serve_judge, wildvision, monkeypatch
):
    wildvision(2)
    serve_judge(lambda call: "[[B>A]]")
    monkeypatch.setenv("TESTED", arguments_of(serve(lambda call: "Mine.")))
    assert "100.0 True ['csvqa']" in lmms_eval.with_only(before=with_an_early_task_manager).output
