"""Score replies with verl's own reward managers, set up by the lines in docs/rewards.md, and compare with `Reward`.

No model is trained: that needs a GPU.
"""

import re
from pathlib import Path

import numpy as np
import torch
import verl
from benchmarks.common import Targets
from hydra import compose, initialize_config_dir
from transformers import AutoTokenizer
from verl.trainer.ppo.reward import get_custom_reward_fn, load_reward_manager
from verl.workers.reward_manager import get_reward_manager_cls

from cad_sandbox import Reward
from tests.support.cad_ladders import reply
from tests.support.evaluations import ROOT

BLANK = "import cadquery as cq\nr = cq.Workplane().box(8, 5, 1)"
TARGET, NARROW = (f"{BLANK}.faces('>Z').hole({diameter})" for diameter in (2, 1.8))
DOUBLED = f"{TARGET}.val().scale(2)"  # It is right with `rescale` alone.
REPLIES = [reply(TARGET), reply(NARROW), reply(NARROW), reply(DOUBLED), "I cannot."]
INPUTS = [None, None, NARROW, None, None]


def configuration(*more):
    lines = re.findall(r"^\+?reward\.\S+", (ROOT / "docs/rewards.md").read_text(), re.MULTILINE)
    with initialize_config_dir(str(Path(verl.__file__).parent / "trainer/config"), version_base=None):
        return compose("ppo_trainer", [*lines, *more])


def rollouts(tokenizer):
    prompts, responses = (tokenizer(texts, padding=True, return_tensors="pt") for texts in (["Build"] * 5, REPLIES))
    mask = torch.cat([prompts.attention_mask, responses.attention_mask], dim=1)
    columns = {
        "data_source": ["cad"] * len(REPLIES),
        "reward_model": [{"ground_truth": TARGET} for _ in REPLIES],
        "extra_info": [{"program": program} for program in INPUTS],
    }
    tensors = {"prompts": prompts.input_ids, "responses": responses.input_ids, "attention_mask": mask}
    return verl.DataProto.from_dict(tensors, {name: np.array(rows, dtype=object) for name, rows in columns.items()})


def main():
    targets, tokenizer = Targets(), AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    ours = Reward()(REPLIES, [TARGET] * len(REPLIES), program=INPUTS)
    print(f"verl {verl.__version__}. Ours: {np.round(ours, 4)}")

    def check(what, theirs, expected=ours):
        targets.check(f"{what}: {np.round(theirs, 4)}", np.allclose(theirs, expected, atol=1e-6))

    def in_the_loop(*overrides):
        manager, data = load_reward_manager(configuration(*overrides), tokenizer), rollouts(tokenizer)
        return [
            manager.loop.run_until_complete(manager.run_single(row))["reward_score"] for row in data.chunk(len(data))
        ]

    for name in ("naive", "dapo"):
        check(f"The reward loop's {name}", in_the_loop(f"reward.reward_manager.name={name}"))
    rescaled = Reward(rescale=True)(REPLIES, [TARGET] * len(REPLIES), program=INPUTS)
    check("With rescale", in_the_loop("+reward.custom_reward_function.reward_kwargs.rescale=True"), rescaled)
    forms = {"naive": "compute_score", "dapo": "compute_score", "batch": "compute_scores", "prime": "compute_reward"}
    for name, function in forms.items():
        score = get_custom_reward_fn(configuration(f"reward.custom_reward_function.name={function}"))
        manager = get_reward_manager_cls(name)(tokenizer, num_examine=0, compute_score=score)
        check(f"verl.workers' {name}", manager(rollouts(tokenizer)).sum(dim=1).tolist())
    targets.exit()


if __name__ == "__main__":
    main()
