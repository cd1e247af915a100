"""The weight formats that are refused by name."""

import re
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import Repository
from vlmconvert.core.wording import counted, shortened
from vlmconvert.kinds import F64, FLOATS
from vlmconvert.modeldir.files import ADAPTER_CONFIG

from .locating import read_json
from .tensors import Tensor, safetensors_format

NAME_THE_ORIGINAL = "Name the full-precision transformers checkpoint that it was made from."
_FOREIGN = {
    ".gguf": "GGUF",
    ".onnx": "ONNX",
    ".npz": "MLX",
    ".h5": "TensorFlow",
    ".msgpack": "Flax",
    ".tflite": "TensorFlow Lite",
    ".engine": "TensorRT",
    ".pth": "a training script's own format",
    ".pt": "a training script's own format",
    ".ckpt": "a training script's own format",
}
_QUANTIZER_TENSOR = re.compile(
    r"\.(qweight|qzeros|scales|(nested_)?(absmax|quant_map)|quant_state\.\w+|SCB|W_q"
    r"|weight_(packed|format|scale\w*)|\w+_proj_blocks)$"
)
_QUANTIZED_NAME = re.compile(
    r"([-_](unsloth|bnb|[48][-_]?bit|nf4|int[48]|awq|gptq|fp8|dynamic))*"
    r"[-_](bnb|[48][-_]?bit|nf4|int[48]|awq|gptq|fp8(-dynamic)?)/?$",
    re.IGNORECASE,
)
_QUANTIZES_AS_IT_RUNS = ("bitnet",)
"""Such a model is stored in 16 bits, and is another model without its quantizer."""
QUANTIZATION_KEYS = ("quantization_config", "quantization")


def is_openvino(repository: Repository) -> bool:
    return "openvino_language_model.xml" in repository.sizes


def is_quantized_name(model: str) -> bool:
    return bool(_QUANTIZED_NAME.search(model[-200:]))


def base_of(adapter_config: dict[str, Any]) -> str:
    """What to name as the model of an adapter. A QLoRA adapter names a quantized one, which cannot be converted."""
    base = shortened(adapter_config.get("base_model_name_or_path") or "the model that it was trained on", 200)
    if is_quantized_name(base):
        return f"the 16-bit model that {base} was quantized from (probably {_QUANTIZED_NAME.sub('', base)})"
    return base


def no_weights(repository: Repository) -> UsageError:
    if ADAPTER_CONFIG in repository.sizes:
        base = base_of(read_json(repository, ADAPTER_CONFIG))
        fix = f"Name it as source.adapter, and {base} as source.model."
        return UsageError(f"{repository.name} is a LoRA adapter, not a whole model.", fix)
    for file in repository.sizes:
        if file.endswith(".safetensors"):
            refuse_mlx(repository, file)
            fix = "Restore model.safetensors.index.json, or save the model again with save_pretrained."
            message = f"{repository.name} has safetensors files, but neither model.safetensors nor an index."
            return UsageError(message, fix)
    for file in repository.sizes:
        for suffix, name in _FOREIGN.items():
            if file.endswith(suffix):
                return UsageError(
                    f"{repository.name} has its weights in {name} ({file}), which cannot be converted.",
                    NAME_THE_ORIGINAL,
                )
    return UsageError(
        f"{repository.name} holds no model weights.", "Name a folder or Hub model that save_pretrained wrote."
    )


def refuse_mlx(repository: Repository, file: str) -> None:
    if file.endswith(".safetensors") and safetensors_format(repository, file) == "mlx":
        raise UsageError(
            f"{repository.name} is an MLX conversion, whose tensors have other names and axes.", NAME_THE_ORIGINAL
        )


def stated_quantization(config: dict[str, Any]) -> str | None:
    for section in (config, *(value for value in config.values() if isinstance(value, dict))):
        if isinstance(settings := section.get("quantization_config"), dict) or "quantization" in section:
            settings = settings if isinstance(settings, dict) else {}
            unnamed = "bitsandbytes" if any("load_in_" in key for key in settings) else "MLX"
            return shortened(settings.get("quant_method") or unnamed)
    return None


def is_quantized(tensor: Tensor) -> bool:
    is_integer_weight = tensor.name.endswith(".weight") and tensor.dtype not in (*FLOATS, F64)
    return is_integer_weight or bool(_QUANTIZER_TENSOR.search(tensor.name))


def refuse_quantized(repository: Repository, config: dict[str, Any], tensors: tuple[Tensor, ...]) -> None:
    """The tensors decide: a merged QLoRA model keeps its base's quantization_config over 16-bit weights."""
    method = stated_quantization(config)
    how = f", with {method}" if method else ""
    if eight_bits := [tensor for tensor in tensors if tensor.dtype.is_fp8]:
        which = f"{counted(len(eight_bits), 'tensor')} in FP8, such as {shortened(eight_bits[0].name, 120)}"
        raise UsageError(f"{repository.name} is already quantized{how}: it has {which}.", NAME_THE_ORIGINAL)
    for tensor in tensors:
        if is_quantized(tensor):
            which = f"{shortened(tensor.name, 120)}, in {shortened(tensor.dtype.checkpoint_name)}"
            raise UsageError(f"{repository.name} is already quantized{how}: it has {which}.", NAME_THE_ORIGINAL)
    if method in _QUANTIZES_AS_IT_RUNS:
        raise UsageError(f"{repository.name} is already quantized{how}.", NAME_THE_ORIGINAL)
