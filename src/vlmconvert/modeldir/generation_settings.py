"""What the settings in generation_config.json do to an answer, and which of them GenAI refuses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
_SWITCHES = ("do_sample", "ignore_eos", "echo", "include_stop_str_in_output")
_NUMBERS = (
    *_PENALTIES,
    *("max_length", "max_new_tokens", "min_new_tokens", "num_return_sequences", "temperature", "top_p", "top_k"),
    *("min_p", "num_beams", "num_beam_groups", "diversity_penalty", "length_penalty", "no_repeat_ngram_size"),
    *("assistant_confidence_threshold", "num_assistant_tokens", "max_ngram_size"),
)
_NEUTRAL: dict[str, Any] = {
    "repetition_penalty": 1,
    "encoder_repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "ignore_eos": False,
    "stop_strings": [],
    "bad_words_ids": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "sequence_bias": [],
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
    "exponential_decay_length_penalty": None,
}


def ids_in(value: object) -> list[int]:
    """A setting such as `eos_token_id` holds one id or a list."""
    return [id for id in (value if isinstance(value, list) else [value]) if type(id) is int]


def steering(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that change a greedy answer. Each runtime applies some of them, and in a way of its own."""
    return {key: settings[key] for key, neutral in _NEUTRAL.items() if settings.get(key) not in (None, neutral)}


@dataclass(frozen=True)
class Refused:
    """A setting that transformers takes and GenAI does not. Without it, GenAI runs."""

    key: str
    reason: str
    """Completes "GenAI ..."."""
    is_certain: bool = True
    """Whether every call meets it."""


def refused_by_genai(settings: dict[str, Any], context_length: int | None, *, on_npu: bool) -> Iterator[Refused]:
    stated = {key: value for key, value in settings.items() if value is not None}
    for key in sorted(stated.keys() & {*_NUMBERS, *_SWITCHES}):
        if not isinstance(stated[key], bool if key in _SWITCHES else int | float):
            del stated[key]
            yield Refused(key, f"needs {'true or false' if key in _SWITCHES else 'a number'} there")

    penalties = [key for key in _PENALTIES if stated.get(key, _NEUTRAL[key]) != _NEUTRAL[key]]
    for key in penalties:
        if stated[key] <= 0 if key == "repetition_penalty" else abs(stated[key]) > 2:
            yield Refused(key, "refuses a penalty of that size")
    can_sample = stated.get("temperature", 1) > 0 and 0 < stated.get("top_p", 1) <= 1 and stated.get("min_p", 0) < 1
    if stated.get("do_sample") and not can_sample:
        yield Refused("do_sample", "cannot sample with this temperature, top_p or min_p")
    if stated.get("num_beams", 1) > 1 and (obstacle := _against_beams(stated, penalties, on_npu)):
        yield Refused("num_beams", f"has no beam search {obstacle}")
    for key in ("assistant_confidence_threshold", "max_ngram_size"):
        if stated.get(key):
            yield Refused(key, "takes that for speculative decoding, and fails or hangs")
    if stated.get("max_new_tokens", math.inf) < max(1, stated.get("min_new_tokens", 0)):
        yield Refused("max_new_tokens", "needs at least 1 and at least min_new_tokens")
    if stated.get("num_return_sequences", 1) != 1:
        yield Refused("num_return_sequences", "then refuses a call that asks for a greedy answer", is_certain=False)
    if stated.get("max_length", math.inf) < (context_length or math.inf):
        yield Refused("max_length", "then refuses a prompt of that length, even with max_new_tokens", is_certain=False)


def _against_beams(stated: dict[str, Any], penalties: list[str], on_npu: bool) -> str | None:
    groups = max(1, stated.get("num_beam_groups", 1))
    if on_npu:
        return "on the NPU"
    if penalties:
        return f"with {penalties[0]}"
    if stated.get("do_sample"):
        return "with do_sample"
    if stated.get("no_repeat_ngram_size") == 0:
        return "with a no_repeat_ngram_size of 0"
    if stated["num_beams"] % groups or bool(stated.get("diversity_penalty")) != (groups > 1):
        return "with this num_beam_groups and diversity_penalty"
    return None
