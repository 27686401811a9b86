"""What a back end really asks of its model, and how each reply ends. lmms-eval passes on neither."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from judges import Reason, Unscored
from judges.parsing.thinking import without_thinking
from lmms_tasks.episodes.journal import Reply

Arguments = Mapping[str, Any]

_ONLY_FOR_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "seed", "do_sample")
_WITHOUT_EFFECT = {"num_beams": 1, "n": 1, "repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
_COMPLETE, _CUT_OFF = re.compile("stop|end_turn|unspecified|none"), re.compile("length|max_tokens|context_window")
_BLOCKED = re.compile("safety|refusal|recitation|prohibited|blocklist|spii")


def sent_instead(wanted: Arguments, sent: Arguments) -> dict[str, object]:
    """The arguments that were not sent as wanted, each with the value that was sent. Both use lmms-eval's names.

    What makes no difference to the reply is left out.
    """
    samples = bool(sent.get("do_sample", sent.get("temperature") != 0))
    is_greedy = not (samples or wanted.get("temperature", wanted.get("do_sample")))
    sent = {**_WITHOUT_EFFECT, **sent, "do_sample": samples}
    ignored = ("until", *(_ONLY_FOR_SAMPLING if is_greedy else ()))
    compared = {name: value for name, value in wanted.items() if value is not None and name not in ignored}
    return {name: sent.get(name) for name, value in compared.items() if sent.get(name) != value}


class Watch:
    """Observes one call of a back end: what it sends to its model, and how each reply ends.

    `wrappers` has a wrapper for each kind of model, which makes the call and notes it.
    """

    def __init__(self, lm: Any, wanted: Arguments, *, alone: bool) -> None:
        self._lm, self._wanted, self._alone = lm, wanted, alone
        self._sent: Arguments | None = None
        self._endings: dict[str, str] = {}
        self._rows: list[tuple[str, bool]] = []
        self.wrappers: dict[str, Callable[..., Any]] = {
            "vllm": self._vllm,
            "gemini": self._gemini,
            "anthropic": self._anthropic,
            "transformers": self._transformers,
        }

    @property
    def got_only_silence(self) -> bool:
        return self._alone and "" in self._endings

    def completed(self, reply: Reply) -> Reply | Unscored:
        """`reply`, with what was seen of it. It ends at the first `until`, which several back ends ignore."""
        if self._sent is not None:
            reply = replace(reply, sent_instead=sent_instead(self._wanted, self._sent))
        stops = [stops] if isinstance(stops := self._wanted.get("until") or [], str) else stops
        if ends := [reply.text.index(stop) for stop in stops if stop and stop in reply.text]:
            return replace(reply, text=reply.text[: min(ends)], cut_off=False)
        if self._rows:
            return replace(reply, cut_off=self._is_cut_off(reply.text.strip()))
        if (ending := self._endings.get(reply.text, "").lower().rpartition(".")[2]) == "":
            return reply
        if _COMPLETE.search(ending) or _CUT_OFF.search(ending):
            return replace(reply, cut_off=bool(_CUT_OFF.search(ending)))
        reason = Reason.GENERATION_BLOCKED if _BLOCKED.search(ending) else Reason.GENERATION_FAILED
        return Unscored(reason, f"the reply ended with {ending}")

    def _is_cut_off(self, text: str) -> bool | None:
        """Whether the generated row that gave `text` was cut off, or None if that is in doubt.

        Back ends change a row's text, as by cutting thinking off, and sort a batch. So rows are matched by their ends.
        """
        same = {cut_off for row, cut_off in self._rows if self._alone or without_thinking(row) == text}
        alike = {cut_off for row, cut_off in self._rows if row.strip().endswith(text[-50:])}
        if len(same) > 1:
            return None
        return any(same or alike)

    def _vllm(self, call: Any, *arguments: Any, **options: Any) -> Any:
        chosen = options.get("sampling_params") or arguments[1]
        sampling = chosen[0] if isinstance(chosen, list) else chosen
        sent = {name: getattr(sampling, name, None) for name in self._wanted if name != "do_sample"}
        if "messages" in options and "enable_thinking" in self._wanted:
            options["chat_template_kwargs"] = {"enable_thinking": self._wanted["enable_thinking"]}
            sent |= options["chat_template_kwargs"]
        self._sent = {**sent, "max_new_tokens": sampling.max_tokens, "temperature": sampling.temperature}
        results = call(*arguments, **{**options, "use_tqdm": False})
        self._endings |= {result.outputs[0].text: str(result.outputs[0].finish_reason) for result in results}
        return results

    def _gemini(self, call: Any, **options: Any) -> Any:
        self._sent = {**vars(options["config"]), "max_new_tokens": options["config"].max_output_tokens}
        response = call(**options)
        for candidate in response.candidates or ():
            # In a batch, several replies may be blank for different reasons. The back end's tag tells those.
            if response.text or "STOP" in str(candidate.finish_reason) or "MAX_TOKENS" in str(candidate.finish_reason):
                self._endings[response.text or ""] = str(candidate.finish_reason)
        return response

    def _anthropic(self, call: Any, *arguments: Any, **options: Any) -> Any:
        self._sent = {**options, "max_new_tokens": options["max_tokens"]}
        message = call(*arguments, **options)
        self._endings[getattr(next(iter(message.content), None), "text", "")] = str(message.stop_reason)
        return message

    def _transformers(self, call: Any, *arguments: Any, **options: Any) -> Any:
        output = call(*arguments, **options)
        usual = getattr(self._lm.model, "generation_config", None)
        chosen = options.get("generation_config") or usual
        sent = {**{name: getattr(chosen, name, None) for name in (*self._wanted, "do_sample")}, **options}
        sent["enable_thinking"] = getattr(self._lm, "enable_thinking", None)  # It is an argument of the back end.
        plain = {name: value for name, value in sent.items() if isinstance(value, int | float | str)}
        self._sent = {"do_sample": False, **plain}
        tokenizer = getattr(self._lm, "tokenizer", None)
        if getattr(output, "ndim", 0) == 2 and hasattr(tokenizer, "decode") and (limit := sent.get("max_new_tokens")):
            self._rows = _rows(
                output, options.get("input_ids", next(iter(arguments), None)), options, limit, tokenizer, usual
            )
        return output


def _rows(
    output: Any, prompt: Any, options: Arguments, limit: int, tokenizer: Any, usual: Any
) -> list[tuple[str, bool]]:
    """Each row's text, and whether it was still going at the token limit. Some models leave the prompt out of a row."""
    start = prompt.shape[1] if prompt is not None and output[:, : prompt.shape[1]].tolist() == prompt.tolist() else 0
    stops = [
        each for name in ("eos_token_id", "pad_token_id") for each in (options.get(name), getattr(usual, name, None))
    ]
    ends = {token for each in stops for token in (each if isinstance(each, list) else [each])}
    rows = output[:, start:].tolist()
    return [
        (tokenizer.decode(row, skip_special_tokens=True), len(row) >= limit and row[-1] not in ends) for row in rows
    ]
