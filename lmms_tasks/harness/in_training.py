"""A back end for a `transformers` model that is in memory already. lmms-eval's own all load theirs from disk."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch
from lmms_eval.api.instance import GenerationResult, TokenCounts
from lmms_eval.api.model import lmms
from lmms_eval.protocol import ChatMessages
from tqdm import tqdm

from judges import SetupError
from lmms_tasks.core.groups import collect
from lmms_tasks.harness import internals

_SAMPLING = ("temperature", "top_p", "top_k", "min_p")
_AS_THEY_ARE = ("max_new_tokens", "min_new_tokens", "num_beams", "repetition_penalty")


class InTraining(lmms):  # type: ignore[misc]
    """A back end for a loaded `transformers` model. `processor` may be a tokenizer, for a model of text alone."""

    is_simple = False

    def __init__(self, model: Any, processor: Any, batch_size: int) -> None:
        super().__init__()
        self.model, self.processor, self.batch_size = model, processor, batch_size
        self.tokenizer, self.device = getattr(processor, "tokenizer", processor), model.device
        if torch.distributed.is_initialized():
            from accelerate import Accelerator

            self.accelerator = Accelerator()
            internals.set_rank(self, self.accelerator.process_index, self.accelerator.num_processes)
        if not getattr(processor, "chat_template", None):
            raise SetupError("The model's processor has no chat template. Give one that has, as `processor`.")

    def generate_until(self, requests: Sequence[Any]) -> list[GenerationResult]:
        answers: dict[int, GenerationResult] = {}
        for alike in collect((repr(request.args[2]), place) for place, request in enumerate(requests)).values():
            for start in tqdm(range(0, len(alike), self.batch_size), desc="Model Responding"):
                places = alike[start : start + self.batch_size]
                chats = [self._chat(requests[place]) for place in places]
                answers.update(zip(places, self._answers(chats, requests[places[0]].args[2]), strict=True))
        return [answers[place] for place in range(len(requests))]

    def loglikelihood(self, requests: Sequence[Any]) -> NoReturn:
        raise SetupError("This task needs more than generate_until. Give one of lmms-eval's back ends as the model.")

    generate_until_multi_round = loglikelihood

    def _chat(self, request: Any) -> Any:
        _, doc_to_messages, _, doc_id, task, split = request.args
        return ChatMessages(messages=doc_to_messages(self.task_dict[task][split][doc_id]))

    def _answers(self, chats: Sequence[Any], generation: Mapping[str, Any]) -> list[GenerationResult]:
        inputs = self._inputs(chats).to(self.device)
        samples = bool(generation.get("temperature"))
        names = (*_AS_THEY_ARE, *(_SAMPLING if samples else ()))
        options = {"max_new_tokens": 1024} | {name: generation[name] for name in names if name in generation}
        with torch.no_grad():
            tokens = self.model.generate(**inputs, **options, do_sample=samples, use_cache=True)
        written = tokens[:, inputs.input_ids.shape[1] :].tolist()
        texts: list[str] = self.tokenizer.batch_decode(written, skip_special_tokens=True)
        stops = generation.get("until") or []
        for stop in filter(None, [stops] if isinstance(stops, str) else stops):
            texts = [text.partition(stop)[0] for text in texts]
        padding = (self.tokenizer.pad_token_id, self.tokenizer.eos_token_id)
        counts = [TokenCounts(output_tokens=sum(token not in padding for token in own)) for own in written]
        return list(map(GenerationResult, texts, counts))

    def _inputs(self, chats: Sequence[Any]) -> Any:
        images, videos, sounds = zip(*(chat.extract_media() for chat in chats), strict=True)
        reads_text_alone = self.processor is self.tokenizer
        if any(videos) or any(sounds) or (reads_text_alone and any(images)):
            raise SetupError("This task shows what the model cannot be given. Choose another task, or a back end.")
        conversations = [chat.to_hf_messages() for chat in chats]
        for message in (message for each in conversations for message in each if reads_text_alone):
            message["content"] = "".join(part["text"] for part in message["content"])
        texts = self.processor.apply_chat_template(conversations, tokenize=False, add_generation_prompt=True)
        shown = {"images": list(images)} if any(images) else {}
        padding = {"padding": True, "padding_side": "left"} if len(chats) > 1 else {}
        start = self.tokenizer.bos_token
        lacks_start = not (reads_text_alone or (start and texts[0].startswith(start)))  # As `transformers` decides it.
        return self.processor(text=texts, **shown, **padding, add_special_tokens=lacks_start, return_tensors="pt")
