"""Read single tensors of a checkpoint into torch. Runs in workers."""

import mmap
import zipfile
from pathlib import Path
from typing import Any

from vlmconvert.kinds import FLOATS

from ..source.tensors import Tensor


class TensorReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pickled: dict[str, dict[str, Any]] = {}
        """The last file that was read, which cannot be opened for one tensor."""

    def view(self, tensor: Tensor) -> Any:
        """Without a copy where the file allows it. The memory is given back when the result is dropped."""
        import torch

        if tensor.offset is None or tensor.dtype not in FLOATS:
            return self.read(tensor)
        lead = tensor.offset % mmap.ALLOCATIONGRANULARITY
        length = lead + tensor.count * tensor.dtype.size
        with (self._folder / tensor.file).open("rb") as file:
            pages = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_COPY, offset=tensor.offset - lead)
        return torch.frombuffer(pages, dtype=getattr(torch, tensor.dtype.torch_name), offset=lead).reshape(tensor.shape)

    def read(self, tensor: Tensor) -> Any:
        import safetensors
        import torch

        path = self._folder / tensor.file
        if path.suffix == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                return file.get_tensor(tensor.name).clone()
        if tensor.file not in self._pickled:
            self._pickled = {tensor.file: torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))}
        return self._pickled[tensor.file][tensor.name].detach().clone(memory_format=torch.contiguous_format)
