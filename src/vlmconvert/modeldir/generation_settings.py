"""What the settings in generation_config.json do to an answer."""

from typing import Any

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
