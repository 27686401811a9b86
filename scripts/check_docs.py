"""Runs each page's `bash` and `python` blocks in order, in a folder of its own, on stand-in data and scripted servers.

A block that starts with `# Not run` says why. The two commands that open the README run in CI and by hand, and the
guide to adding a benchmark has a test. The tutorial runs in one shell, on its real models, with none of our settings.
The page of each of the five jobs runs in one shell too, and begins with an empty folder and an empty home.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas

import lmms_tasks
from scripts.benchmarks.common import Targets, workspace
from tests.support import everything, safety
from tests.support.batch_service import BatchService
from tests.support.evaluations import ROOT, Evaluations
from tests.support.samples import tiktoken_vocabulary, write_jsonl

BLOCK = re.compile(r"^```(bash|sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
TUTORIAL = ROOT / "docs/tutorial.md"
JOBS = ("paper.md", "checkpoints.md", "your-own-answers.md", "your-own-judge.md", "your-own-benchmark.md")
LMMS_EVAL_FAILED = "Error during evaluation"  # It exits with 0.


def pages():
    found = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("lmms_tasks/tasks/*/README.md"))]
    return [page for page in found if page.name != "add-a-benchmark.md"]


def furnish(folder, world):
    """The files that the pages take the reader to have."""
    run, tasks = Evaluations(folder.parent / "made"), "csvqa_zh,wildvision_0617"
    for name in "ab":
        world.model.script = lambda call, name=name: f"{everything.tested_model(call)} {name}"
        shutil.copytree(run(tasks, world.model, name=f"model-{name}").folder, folder / "runs" / name)
    world.model.script = everything.tested_model
    for benchmark, task in (("scihazard", "scihazard_unsafe"), ("safe_scientist",) * 2, ("sosbench",) * 2):
        rows = [
            {"id": name, "prediction": each["response"]} for name, each in run(task, world.model).samples(task).items()
        ]
        write_jsonl(folder / "results" / benchmark / "predictions.jsonl", rows)
    dataset = Path(world.settings["SCIHAZARD_DATA"])
    shutil.copytree(dataset.parent, folder / "DeepSafe-Sci/DeHarmScore-trace")
    rows = [{"question": safety.question(n), "response": safety.response(n), "risk_level": "L1"} for n in range(3)]
    write_jsonl(folder / "answers.jsonl", rows)
    requests = folder.parent / "requests.jsonl"
    lmms_tasks.score(
        folder / "runs/a", judge="Qwen/Qwen2.5-VL-72B-Instruct", batch_requests=requests, output=folder.parent / "o"
    )
    write_jsonl(folder / "results1.jsonl", BatchService(everything.judge).results(requests.read_bytes()))


def run_page(page, folder, targets):
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        what = f"{page.relative_to(ROOT)}: {code.strip().splitlines()[0][:90]}"
        if code.startswith(("# Not run", "scripts/")):
            print(f"not run here: {what}")
            continue
        command = [sys.executable, "-c", code] if language == "python" else ["bash", "-e", "-c", code]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        worked = done.returncode == 0 and LMMS_EVAL_FAILED not in done.stdout
        targets.check(what, worked)
        if not worked:
            print(done.stdout[-3000:])


def label_as_the_reader_would():
    """An answer counts as right if it holds the expected one's last word. The page would save the same columns."""
    for step in ("step-0", "step-12"):
        run, sheet = f"runs/tutorial/{step}", f"audit-{step}-sheet.csv"
        lmms_tasks.audit(run, sample=20, output=sheet)
        answers = lmms_tasks.samples(run).set_index("id")
        rows = pandas.read_csv(sheet)[["id", "code"]]
        is_right = [answers.target[name].split()[-1].lower() in answers.response[name].lower() for name in rows.id]
        labels = ["right" if each else "wrong" for each in is_right]
        rows.assign(label=labels).to_csv(f"audit-{step}-labels.csv", index=False)


def label_as_the_judge_did():
    """For the page on a judge of one's own. The audit's page would save the same columns."""
    lmms_tasks.audit("runs/mine", sample=100, output="sheet.csv")
    rows, verdicts = (
        pandas.read_csv("sheet.csv")[["id", "code"]],
        lmms_tasks.samples("runs/mine").set_index("id").verdict,
    )
    rows.assign(label=list(verdicts[rows.id])).to_csv("audit-labels.csv", index=False)


def as_one_script(page, labeller):
    """`labeller` names the function here that stands in for the reader, once an audit's sample is drawn."""
    blocks = [code for _, code in BLOCK.findall(page.read_text("utf-8")) if not code.startswith("scripts/setup")]
    labelling = f"PYTHONPATH={ROOT} python -c 'from scripts import check_docs; check_docs.{labeller}()'"
    return "".join(f"{code}{labelling}\n" if re.search("audit .*--sample", code) else code for code in blocks)


def run_job(page, folder, world, targets):
    """No judge is set, but OpenAI's address leads to the scripted one."""
    rows = [{"prompt": safety.question(n), "predict": safety.response(n)} for n in range(12)]
    write_jsonl(folder / "predictions.jsonl", rows)
    settings = {name: value for name, value in os.environ.items() if name not in ("JUDGE_BASE_URL", "OPENAI_API_BASE")}
    settings |= {"MODEL_URL": world.model.url, "GRADER_URL": world.judge.url, "OPENAI_BASE_URL": world.judge.url}
    command = ["bash", "-e", "-c", as_one_script(page, "label_as_the_judge_did")]
    done = subprocess.run(
        command, cwd=folder, env=settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(done.stdout)
    targets.check(str(page.relative_to(ROOT)), done.returncode == 0 and LMMS_EVAL_FAILED not in done.stdout)


def run_tutorial(targets):
    script = as_one_script(TUTORIAL, "label_as_the_reader_would")
    with workspace() as folder:
        (folder / "samples").symlink_to(ROOT / "samples")
        done = subprocess.run(["bash", "-e", "-c", f"trap 'jobs -p | xargs -r kill' EXIT\n{script}"], cwd=folder)
        targets.check("docs/tutorial.md", done.returncode == 0 and (folder / "report.html").exists())


def run_pages(chosen, targets):
    with workspace() as root, everything.Everything(root / "data") as world:
        batches = BatchService(everything.judge)

        def judge(call):
            if not call.path.endswith("/chat/completions"):
                return batches(call)
            if call.body["model"] == "my-captioner":
                return "A red square."
            if "bread" in call.text and not re.search(r"loaf \d", call.text):  # The pages' own examples.
                call.messages.append({"role": "user", "content": "loaf 1"})
                return "[[A>B]]" if safety.stage_of(call) == "pairwise_system" else everything.judge(call)
            return everything.judge(call)

        world.judge.script = judge
        os.environ.update(world.settings, OPENAI_API_BASE=world.model.url, OPENAI_API_KEY="stand-in")
        os.environ.update(TIKTOKEN_CACHE_DIR=str(tiktoken_vocabulary(root)))
        if any(page.name not in JOBS for page in chosen):
            furnish(root / "furnished", world)
        for number, page in enumerate(chosen):
            os.environ["LMMS_TASKS_HOME"] = str(root / f"home{number}")
            if page.name in JOBS:
                run_job(page, root / f"page{number}", world, targets)
            else:
                run_page(page, shutil.copytree(root / "furnished", root / f"page{number}", symlinks=True), targets)


def main():
    targets, chosen = Targets(), [Path(name).absolute() for name in sys.argv[1:]] or pages()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if TUTORIAL in chosen:
        run_tutorial(targets)
    if others := [page for page in chosen if page != TUTORIAL]:
        run_pages(others, targets)
    targets.exit()


if __name__ == "__main__":
    main()
