"""A judge run by transformers, on a GPU or the CPU."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from packaging.version import Version

from judges.client.chat import Completion, Request, parts, text_only
from judges.images import flatten, from_data_url
from judges.outcomes import SetupError
from judges.question import Message

LEAST_VERSION = "5.4"
"""The first version of transformers whose chat templates take `processor_kwargs`."""


def sees_images(model_id: str) -> bool:
    return hasattr(transformers.AutoConfig.from_pretrained(model_id), "vision_config")


def require_version() -> None:
    if Version(transformers.__version__) < Version(LEAST_VERSION):
        raise SetupError(
            f"A judge in process needs transformers {LEAST_VERSION} or later, and {transformers.__version__} is "
            "installed. Upgrade it, or serve the judge, or score the answers later in another environment."
        )


class TransformersEngine:
    def __init__(self, model_id: str) -> None:
        require_version()
        on_gpu = torch.cuda.is_available()
        self.batch_size = 16 if on_gpu else 4
        self._name = model_id
        self._sighted = sees_images(model_id)
        loader = transformers.AutoModelForImageTextToText if self._sighted else transformers.AutoModelForCausalLM
        device = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}" if on_gpu else "cpu"
        self._model = loader.from_pretrained(model_id, dtype="auto" if on_gpu else torch.float32).to(device).eval()
        self._processor = transformers.AutoProcessor.from_pretrained(model_id)
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self._tokenizer.padding_side = "left"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        settings = requests[0]
        inputs = self._encode(requests)
        prompt_length = inputs["input_ids"].shape[1]
        room = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        if room is not None and prompt_length >= room:
            raise ValueError(f"the prompt has {prompt_length} tokens, and the model's context length is {room}")
        most = settings.max_tokens if room is None else min(settings.max_tokens, room - prompt_length)
        options: dict[str, Any] = {"do_sample": settings.temperature > 0, "pad_token_id": self._tokenizer.pad_token_id}
        if settings.temperature > 0:
            options |= {"temperature": settings.temperature, "top_p": 1.0, "top_k": 0}
        if settings.choices:
            options["prefix_allowed_tokens_fn"] = self._only(settings.choices, prompt_length)
        with torch.inference_mode():
            replies = self._model.generate(**inputs, max_new_tokens=most, **options)[:, prompt_length:]
        completions = []
        for reply, mask in zip(replies, inputs["attention_mask"], strict=True):
            length = int((reply != self._tokenizer.pad_token_id).sum())
            text = self._tokenizer.decode(reply, skip_special_tokens=True)
            completions.append(Completion(text, self._name, length >= most, int(mask.sum()), length))
        return completions

    def _encode(self, requests: Sequence[Request]) -> Any:
        conversations = [[self._message(message) for message in request.messages] for request in requests]
        padding = {"processor_kwargs": {"padding": True}} if self._sighted else {"padding": True}
        padding |= requests[0].extra_body.get("chat_template_kwargs") or {}
        inputs = self._processor.apply_chat_template(
            conversations, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt", **padding
        )
        return inputs.to(self._model.device)

    def _message(self, message: Message) -> Message:
        if not self._sighted:
            return {**message, "content": self._plain(text_only(message)["content"])}
        content = [
            {"type": "text", "text": self._plain(part["text"])}
            if "text" in part
            else {"type": "image", "image": flatten(from_data_url(part["image_url"]["url"]))}
            for part in parts(message)
        ]
        return {**message, "content": content}

    def _plain(self, text: str) -> str:
        """Break up special tokens, with which an answer could end its turn or ask for an image that is not there."""
        for token in self._tokenizer.all_special_tokens:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def _only(self, choices: Sequence[str], prompt_length: int) -> Callable[[int, Any], list[int]]:
        """At each step, allow only the tokens that go on spelling one of `choices`."""
        end = self._tokenizer.eos_token_id
        spellings = [[*self._tokenizer.encode(choice, add_special_tokens=False), end] for choice in choices]

        def allowed(_row: int, tokens: Any) -> list[int]:
            done = tokens[prompt_length:].tolist()
            return [ids[len(done)] for ids in spellings if ids[: len(done)] == done and ids != done] or [end]

        return allowed
