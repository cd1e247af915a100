"""Make the code that comes with a model work with the installed libraries. This uses upstream's private names."""

import copy
import sys
import typing
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def restore_removed_names() -> None:
    """Fine-tunes carry the makers' code as it was when they were trained."""
    import torch.nn.functional
    import transformers

    torch.nn.functional.List = typing.List  # noqa: UP006  # MiniCPM-V gets it from a star import
    transformers.LogitsWarper = transformers.LogitsProcessor  # MiniCPM-o names it in annotations


def follow_indirect_imports() -> None:
    """From a folder, transformers copies only the modules that a module imports itself, and then misses theirs."""
    from transformers import dynamic_module_utils

    check_packages = dynamic_module_utils.check_imports

    def check_imports(file: str) -> list[str]:
        check_packages(file)
        return [Path(module).stem for module in dynamic_module_utils.get_relative_import_files(file)]

    dynamic_module_utils.check_imports = check_imports


def keep_tensor_names(model_class: Any) -> None:
    """MAIRA-2 inherits LLaVA's table of new tensor names but keeps the old ones, so no tensor would be loaded."""
    model_class._checkpoint_conversion_mapping = vars(model_class).get("_checkpoint_conversion_mapping", {})


def tell_folder(model_class: Any, folder: str) -> None:
    """Weights that come from memory leave the config without a path, and MiniCPM-o loads its processor from there."""
    original = model_class.__init__

    def init(model: Any, config: Any, *arguments: Any, **options: Any) -> None:
        config.name_or_path = folder
        original(model, config, *arguments, **options)

    model_class.__init__ = init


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
