"""Running exported folders on stand-in data, as the hub cannot be reached."""

import json
import os
import re
import sys
from pathlib import Path

from tests.support.evaluations import switched_off
from tests.support.samples import read_jsonl, write_jsonl

PLAIN = ("csvqa", "safe_scientist", "sosbench", "wildvision")
THIN = ("itercad", "scihazard")
LEAST_FIGURES = 5
BASELINE = "claude-3-sonnet-20240229"


def lines_of_python(folder):
    return sum(len(file.read_text().splitlines()) for file in folder.rglob("*.py"))


def without_us():
    """As if we were not installed, and the exported folders lay among lmms-eval's own."""
    import datasets
    import lmms_eval.tasks

    switched_off()
    for name in [name for name in sys.modules if name.partition(".")[0] in ("lmms_tasks", "judges", "cad_sandbox")]:
        del sys.modules[name]
    sys.modules.update(lmms_tasks=None, judges=None, cad_sandbox=None)
    datasets.config.HF_DATASETS_CACHE = os.getenv("HF_DATASETS_CACHE", datasets.config.HF_DATASETS_CACHE)
    lmms_eval.tasks.__path__.append(os.environ["EXPORTED"])


def put_wildvision_on_disk(exported, hub):
    """The questions in three shards, as on the hub, and the baseline's answers in another order."""
    import datasets

    os.environ["LMMS_EVAL_DATASETS_CACHE"] = str(hub / "cache")  # Or an earlier data set of that name would be used.
    os.environ["HF_DATASETS_CACHE"] = str(hub / "cache")
    file = Path(os.environ["WILDVISION_DATA"])
    rows = [{**row, "image": {"bytes": (file.parent / row["image"]).read_bytes()}} for row in read_jsonl(file)]
    answers = [{"question_id": row["question_id"], "output": row.pop(BASELINE)} for row in reversed(rows)]
    write_jsonl(hub / f"github/data/vision_bench_0617/model_answers/{BASELINE}.jsonl", answers)
    folder, config = hub / "WildVision/wildvision-bench", "vision_bench_0617"
    questions = datasets.Dataset.from_list(rows).cast_column("image", datasets.Image())
    for shard in range(3):
        questions.shard(3, shard).to_parquet(folder / config / f"test-0000{shard}-of-00003.parquet")
    card = {"configs": [{"config_name": config, "data_files": [{"split": "test", "path": f"{config}/test-*"}]}]}
    (folder / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
    point_to_wildvision(exported / "wildvision", hub)


def point_to_wildvision(folder, hub):
    for file in (*folder.glob("*.yaml"), folder / "utils.py"):
        text = file.read_text().replace("dataset_path: WildVision/", f"dataset_path: {hub}/WildVision/")
        file.write_text(re.sub(r"https://raw\S+/WildVision-Bench/\w{40}", f"{hub}/github", text))


def put_the_hub_on_disk(exported, hub):
    """Give each data set that the YAML names a folder with the hub's layout, made of the data in the settings."""
    put_wildvision_on_disk(exported, hub)
    sosbench, copy = Path(os.environ["SOSBENCH_DATA"]), hub / "SOSBench/SOSBench/train.parquet"
    copy.parent.mkdir(parents=True)
    copy.write_bytes((sosbench if sosbench.is_file() else next(sosbench.rglob("*.parquet"))).read_bytes())
    point_to_our_data(exported, hub)


def point_to_our_data(exported, hub):
    for file in exported.glob("*/*yaml"):
        text = re.sub(r"(?m)^dataset_path: (?=\w+/)", f"dataset_path: {hub}/", file.read_text())
        text = re.sub(r"hf://\S+/csvqa_data.tsv", os.environ["CSVQA_DATA"], text)
        file.write_text(re.sub(r"https://raw\S+/Dataset", os.environ["SAFE_SCIENTIST_DATA"], text))


def judged_by_lmms_eval():
    """The variables that point `lmms_eval.llm_judge` to our judge."""
    return {"OPENAI_API_URL": os.environ["JUDGE_BASE_URL"], "OPENAI_API_KEY": "judge-key"}
