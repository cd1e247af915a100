"""Rewrite settings that transformers 5 saved, for the families that export with transformers 4.

Version 4 does not know `rope_parameters`. It would take a default `rope_theta` and export a model that answers
wrongly, without a word.
"""

from typing import Any

from vlmconvert.modeldir.files import CONFIG, PREPROCESSOR, PROCESSOR, TOKENIZER_CONFIG, VIDEO_PREPROCESSOR

Json = dict[str, Any]
NESTED_SETTINGS = {"image_processor": PREPROCESSOR, "video_processor": VIDEO_PREPROCESSOR}
"""The sections of processor_config.json that transformers 4 keeps in files of their own."""


def for_transformers_4(files: dict[str, Json]) -> dict[str, Json]:
    """Settings in the older form pass unchanged."""
    files = {**files, CONFIG: _config(files[CONFIG])}
    if TOKENIZER_CONFIG in files:
        files[TOKENIZER_CONFIG] = _tokenizer_config(files[TOKENIZER_CONFIG])
    processor = files[PROCESSOR] = dict(files.get(PROCESSOR, {}))
    for key, file in NESTED_SETTINGS.items():
        if isinstance(nested := processor.pop(key, None), dict):
            owner = {key: processor[key] for key in ["processor_class"] if key in processor}
            files[file] = {**nested, **owner}
    return {file: data for file, data in files.items() if data or file != PROCESSOR}


def _config(config: Json) -> Json:
    config = {
        key: _config(value) if key.endswith("_config") and isinstance(value, dict) else value
        for key, value in config.items()
    }
    rope = config.pop("rope_parameters", None)
    if not isinstance(rope, dict):
        return config
    if isinstance(local := rope.get("sliding_attention"), dict) and "rope_theta" in local:  # Gemma 3
        config["rope_local_base_freq"] = local["rope_theta"]
    rope = (
        dict(rope.get("full_attention") or rope) if "full_attention" in rope or "sliding_attention" not in rope else {}
    )
    config |= {key: rope.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    plain = all(key in ("rope_type", "type") and value == "default" for key, value in rope.items())
    return config | {"rope_scaling": None if plain else rope}


def _tokenizer_config(config: Json) -> Json:
    config = {key: value for key, value in config.items() if key not in ("backend", "is_local")}
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
        config.setdefault("model_input_names", ["input_ids", "attention_mask"])
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    if named := config.pop("model_specific_special_tokens", None):
        config["extra_special_tokens"] = named
    return config
