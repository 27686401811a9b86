"""The decoding steps that real vLLM takes for answers as long as a real model's on WildVision. Needs vLLM.

The model is tiny, with random weights, and each answer is held to its recorded length. The engine has 64 slots. The
baseline hands it all requests at once. Stock lmms-eval sends the same requests by its own loop.
"""

import argparse
import json
import os
import re
import statistics

import torch
import transformers
from lmms_eval.evaluator import simple_evaluate
from lmms_eval.models import get_model
from vllm import SamplingParams

from scripts.benchmarks.common import Targets, workspace
from tests.support.evaluations import SHARED, with_lmms_evals_own_requests
from tests.support.samples import csvqa_data, csvqa_row, read_jsonl
from tests.support.tiny_models import byte_tokenizer

SLOTS, BATCH_SIZES, LIMIT = 64, (1, 16, 64), 1.15


def recorded_lengths():
    """Of the model whose longest answers stand out from its others by the median amount."""
    files = sorted((SHARED / "data/wildvision-labels").rglob("model_answers/*.jsonl"))
    models = [[max(1, row["token_len"]) for row in read_jsonl(file)] for file in files]
    return sorted(models, key=lambda lengths: max(lengths) / statistics.mean(lengths))[len(models) // 2]


def tiny_model(folder):
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}{% endfor %}"
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(**sizes, vocab_size=len(tokenizer), max_position_embeddings=8192)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


class Counted:
    """Counts an engine's steps and tokens, and holds each answer to its length."""

    def __init__(self, client, lengths):
        self.steps = self.tokens = 0
        engine, tokenizer = client.llm_engine, client.get_tokenizer()
        add, step = engine.add_request, engine.step

        def add_request(name, prompt, sampling, *arguments, **options):
            number = int(re.search(r"Exercise (\d+)", tokenizer.decode(prompt["prompt_token_ids"]))[1])
            sampling.max_tokens, sampling.ignore_eos = lengths[number], True
            return add(name, prompt, sampling, *arguments, **options)

        def counted_step():
            outputs = step()
            self.steps += 1
            self.tokens += sum(len(each.outputs[0].token_ids) for each in outputs if each.finished)
            return outputs

        engine.add_request, engine.step, self._total = add_request, counted_step, sum(lengths)

    def of(self, work):
        self.steps = self.tokens = 0
        result = work()
        assert self.tokens == self._total, (self.tokens, self._total)
        return self.steps, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=int, default=500)
    lengths, targets = recorded_lengths()[: parser.parse_args().answers], Targets()
    print(f"{len(lengths)} answers of {statistics.mean(lengths):.0f} tokens on average, and at most {max(lengths)}")
    with workspace() as folder:
        os.environ["CSVQA_DATA"] = str(csvqa_data(folder, map(csvqa_row, range(len(lengths)))))
        options = {} if torch.cuda.is_available() else {"dtype": "float32"}
        options |= {"max_num_seqs": SLOTS, "max_model_len": 8192, "enforce_eager": True, "disable_log_stats": True}
        lm = get_model("vllm")(model=str(tiny_model(folder / "model")), gpu_memory_utilization=0.3, **options)
        counted = Counted(lm.client, lengths)

        def run(batch_size):
            lm.batch_size_per_gpu = batch_size
            chosen = {"tasks": ["csvqa_en_text"], "predict_only": True, "gen_kwargs": "max_new_tokens=4096"}
            return counted.of(lambda: simple_evaluate(model=lm, **chosen)["samples"]["csvqa_en_text"])

        ours = {size: run(size) for size in BATCH_SIZES}
        messages = [[{"role": "user", "content": each["arguments"][0]}] for each in ours[1][1]]
        at_once, _ = counted.of(lambda: lm.client.chat(messages, [SamplingParams() for _ in messages], use_tqdm=False))
        with_lmms_evals_own_requests()
        for size in reversed(BATCH_SIZES):
            counts = {"ours": ours[size][0], "stock lmms-eval": run(size)[0], "all at once": at_once}
            targets.at_most(f"--batch_size {size}, steps {json.dumps(counts)}", ours[size][0] / at_once, LIMIT, "x")
    targets.exit()


if __name__ == "__main__":
    main()
