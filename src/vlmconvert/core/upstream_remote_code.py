"""Make the code that comes with a model work with the installed libraries. This uses upstream's private names."""

import copy
import sys
import typing
from types import SimpleNamespace
from typing import Any


def restore_star_imports() -> None:
    """MiniCPM-V's code of 2024, which fine-tunes carry, gets `List` from a star import that torch no longer serves."""
    import torch.nn.functional

    torch.nn.functional.List = typing.List  # noqa: UP006


def skip_video_table(model_class: type) -> None:
    """MiniCPM-V 4.5's resampler takes 3 GB to make a table of 72,000 moments. No exported graph uses it."""
    resampler = getattr(sys.modules[model_class.__module__], "Resampler", None)
    if resampler and hasattr(resampler, "_set_temporal_pos_cache"):
        resampler._set_temporal_pos_cache = lambda *_: None


def use_own_encoder_config(model: Any) -> None:
    """For Phi-3-vision, optimum-intel would ask the Hub for the config of the encoder that `model` already holds."""
    from optimum.exporters.openvino import model_configs

    encoders = [module for name, module in model.named_modules() if name.endswith("vision_embed_tokens.img_processor")]
    if not encoders:
        return
    original = model_configs.AutoConfig.from_pretrained

    def from_pretrained(name: str, **options: Any) -> Any:
        if name == model.config.img_processor["model_name"]:
            return SimpleNamespace(vision_config=copy.deepcopy(encoders[0].config))
        return original(name, **options)

    model_configs.AutoConfig = SimpleNamespace(from_pretrained=from_pretrained)
