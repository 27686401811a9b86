"""lmms-eval's own WildVision task, on the questions in WILDVISION_DATA in place of the hub's."""

import os
from pathlib import Path

from tests.support.evaluations import switched_off
from tests.support.samples import read_jsonl


def use_built_in_task():
    """For `before=` of a run."""
    import datasets

    switched_off()
    data = Path(os.environ["WILDVISION_DATA"])
    rows = [{**row, "image": str(data.parent / row["image"])} for row in read_jsonl(data)]
    questions = datasets.Dataset.from_list(rows).cast_column("image", datasets.Image())
    datasets.load_dataset = lambda *_, **__: datasets.DatasetDict({"test500": questions})
