"""A judge run by vLLM in this process."""

from collections.abc import Mapping, Sequence
from typing import Any

import vllm
from packaging.version import Version
from transformers import AutoConfig

from judges.client.chat import Completion, Request

OLDER_CONTEXT = 32_768


class VllmEngine:
    batch_size = 1024  # vLLM schedules within a batch itself.

    def __init__(self, model_id: str, engine_args: Mapping[str, Any]) -> None:
        self._name = model_id
        usual = {"generation_config": "vllm", "max_model_len": _context_that_fits(model_id)}
        self._llm = vllm.LLM(model=model_id, **{**usual, **engine_args})

    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        settings = requests[0]
        choices = list(settings.choices)
        extra = {name: value for name, value in settings.extra_body.items() if name != "response_format"}
        template = {"chat_template_kwargs": extra.pop("chat_template_kwargs", None)}
        sampling = vllm.SamplingParams(
            **{"temperature": settings.temperature, "max_tokens": settings.max_tokens, **extra},
            structured_outputs=vllm.sampling_params.StructuredOutputsParams(choice=choices) if choices else None,
        )
        conversations = [list(request.messages) for request in requests]
        completions = []
        for result in self._llm.chat(conversations, sampling, use_tqdm=False, **template):
            reply = result.outputs[0]
            if reply.finish_reason not in ("stop", "length"):
                raise RuntimeError(f"vLLM ended the reply with {reply.finish_reason}")
            tokens = len(result.prompt_token_ids), len(reply.token_ids)
            completions.append(Completion(reply.text, self._name, reply.finish_reason == "length", *tokens))
        return completions


def _context_that_fits(model_id: str) -> int:
    """The `max_model_len` with which vLLM can load the model.

    By default vLLM fails to load unless the whole context fits. Recent versions take -1 for as much as fits.
    """
    if Version(vllm.__version__) >= Version("0.32"):
        return -1
    config = AutoConfig.from_pretrained(model_id).get_text_config()
    return min(OLDER_CONTEXT, int(getattr(config, "max_position_embeddings", OLDER_CONTEXT)))
