"""Save tensors as a checkpoint while they are computed. Runs in workers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vlmconvert.kinds import BF16, F16, F32, FLOATS, NumberType, WeightFormat

from ..source.tensors import Tensor
from ..source.weight_files import MERGED_SHARD_BYTES, write_index


def changed_type(tensor: Tensor, weights: WeightFormat | None) -> NumberType:
    """bf16 would round away much of a small change, so a result that is finer than the model keeps its precision."""
    if tensor.dtype not in FLOATS:
        return tensor.dtype
    if weights == WeightFormat.FP32 or len(tensor.shape) < 2:
        return F32
    return F16 if weights == WeightFormat.FP16 and tensor.dtype == BF16 else tensor.dtype


def save_shards(tensors: Iterable[tuple[str, Any]], folder: Path) -> None:
    from safetensors.torch import save_file

    files: dict[str, str] = {}
    shard: dict[str, Any] = {}

    def flush() -> None:
        file = f"merged-{len(files) + len(shard):05}.safetensors"
        save_file(shard, folder / file, {"format": "pt"})
        files.update(dict.fromkeys(shard, file))
        shard.clear()

    for name, values in tensors:
        shard[name] = values
        if sum(values.nbytes for values in shard.values()) > MERGED_SHARD_BYTES:
            flush()
    if shard:
        flush()
    write_index(folder / "model.safetensors.index.json", files)
