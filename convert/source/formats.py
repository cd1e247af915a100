"""Which files hold a repository's weights, and the formats that are refused by name."""

from typing import Any

from vlmconvert.convert.source.locating import read_json
from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import Repository
from vlmconvert.core.wording import listed, shortened

_ORIGINAL = "Name the full-precision transformers checkpoint that it was made from."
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


def is_openvino(repository: Repository) -> bool:
    return "openvino_language_model.xml" in repository.sizes


def weight_files(repository: Repository) -> tuple[list[str], str | None]:
    """The files that transformers would load, and their index."""
    for single in ("model.safetensors", "pytorch_model.bin"):
        index = f"{single}.index.json"
        if single in repository.sizes:
            return [single], None
        if index in repository.sizes:
            weight_map = read_json(repository, index).get("weight_map")
            shards = sorted(set(map(str, weight_map.values()))) if isinstance(weight_map, dict) else []
            if absent := [shard for shard in shards if shard not in repository.sizes] or not shards:
                what = listed(absent, most=3) if isinstance(absent, list) else "any shard in its index"
                raise UsageError(f"{repository.name} lacks {shortened(what, 200)}.", "Download the checkpoint again.")
            return shards, index
    raise _no_weights(repository)


def _no_weights(repository: Repository) -> UsageError:
    if "adapter_config.json" in repository.sizes:
        base = read_json(repository, "adapter_config.json").get("base_model_name_or_path") or "its base model"
        fix = f"Name it as source.adapter, and {shortened(base, 200)} as source.model."
        return UsageError(f"{repository.name} is a LoRA adapter, not a whole model.", fix)
    for file in repository.sizes:
        for suffix, name in _FOREIGN.items():
            if file.endswith(suffix):
                return UsageError(
                    f"{repository.name} has its weights in {name} ({file}), which cannot be converted.", _ORIGINAL
                )
    if any(file.endswith(".safetensors") for file in repository.sizes):
        fix = "Restore model.safetensors.index.json, or save the model again with save_pretrained."
        return UsageError(f"{repository.name} has safetensors files, but neither model.safetensors nor an index.", fix)
    return UsageError(
        f"{repository.name} holds no model weights.", "Name a folder or Hub model that save_pretrained wrote."
    )


def refuse_quantized(repository: Repository, config: dict[str, Any]) -> None:
    sections = [config, *(value for value in config.values() if isinstance(value, dict))]
    for section in sections:
        if isinstance(settings := section.get("quantization_config"), dict) or "quantization" in section:
            settings = settings if isinstance(settings, dict) else {}
            unnamed = "bitsandbytes" if any(key.startswith("load_in_") for key in settings) else "MLX"
            method = shortened(settings.get("quant_method") or unnamed)
            raise UsageError(f"{repository.name} is already quantized, with {method}.", _ORIGINAL)
