"""Load a model with stand-ins for its weights, and tell which of them a constant of its graphs is."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vlmconvert.core.repository import read_range
from vlmconvert.core.upstream import load_completely
from vlmconvert.ir.floats import Array, widened
from vlmconvert.kinds import BF16, F16, F32, FLOATS, NumberType

from ..skeleton.model import Binding, Join, Unstreamable
from ..skeleton.reader import not_finite
from ..source.tensors import Tensor
from .draft_head import fill_head
from .experts import Joined, fuse_experts
from .fingerprints import Fingerprints, may_depend_on_weights
from .full_job import keep_own_types


def bytes_of(source: Path, tensor: Tensor) -> bytes:
    return read_range(source / tensor.file, tensor.offset or 0, tensor.count * tensor.dtype.size)


class StandIns:
    def __init__(self, checkpoint: Path, tensors: tuple[Tensor, ...], real: frozenset[str]) -> None:
        import transformers

        self._checkpoint = checkpoint
        self._real = real
        given = map(Joined, tensors) if transformers.__version__.startswith("4.") else fuse_experts(tensors)
        self._given = {one.tensor.name: one for one in given}
        halves = {half.tensor.name: half for one in self._given.values() for half in one.halves()}
        self._marked = {name: one for name, one in (self._given | halves).items() if name not in real}
        self._prints = Fingerprints(one.tensor for one in self._marked.values())
        self._known: list[bytes] = []
        """In f32, the vectors with real values and the buffers that the model computes from its config."""
        self._loaded: set[str] = set()

    def load(self, from_pretrained: Callable[..., Any], dtype: NumberType, options: dict[str, Any]) -> Any:
        """transformers itself renames, ties and checks the stand-ins, exactly as it would the real tensors."""
        tensors = [one.tensor for one in self._given.values()]
        state = {tensor.name: self._traced_values(tensor) for tensor in tensors}
        model = load_completely(from_pretrained, None, **options, state_dict=dict(state))
        keep_own_types(model, tensors, dtype, lambda tensor: state[tensor.name])
        self._note_loaded(model)
        return model

    def fill_draft_head(self, head: Any) -> None:
        fill_head(head, self._given.values(), lambda one: self._traced_values(one.tensor))
        self._note_loaded(head)

    def _note_loaded(self, model: Any) -> None:
        for name, values in model.state_dict(keep_vars=True).items():
            if not values.is_floating_point() or not values.numel():
                continue
            stored, element_type = _flat(values)
            if binding := self._prints.identify(stored, element_type):
                self._loaded.add(binding.tensor)
                if self._marked[binding.tensor].holds_experts:
                    self._prepare_experts(model, name, self._marked[binding.tensor])
            elif self.is_computed(stored, element_type):
                raise Unstreamable(f"transformers puts {name} together from other tensors as it loads them")
        computed = (buffer for buffer in model.buffers() if buffer.is_floating_point() and not buffer.isnan().any())
        self._known += {buffer.float().numpy().tobytes() for buffer in computed}

    def rows_of(self, table: Any, ids: list[int]) -> Any:
        """A stand-in for some rows of a table."""
        name = self.tensor_of(table)
        if name is None:
            raise Unstreamable("the token table is not one tensor of the checkpoint")
        whole = self._given[name].tensor
        width = whole.shape[1]
        rows = replace(whole, name=f"rows of {name}", shape=(len(ids), width))
        self._marked[rows.name] = Joined(rows, Join(width, [(name, id * width) for id in ids]))
        self._prints.add(rows)
        return self._stand_in(rows)

    def widen_plain_tensors(self, model: Any) -> None:
        """A trace casts to f32 all but plain linear layers and tables, and that copy would take real memory."""
        import torch

        plain = (torch.nn.Linear, torch.nn.Embedding)
        for module in (module for module in model.modules() if type(module) not in plain):
            for name, values in list(module.named_parameters(recurse=False)):
                if values.dtype != torch.float32 and (tensor := self.tensor_of(values)):
                    wide = self._stand_in(replace(self._given[tensor].tensor, dtype=F32)).reshape(values.shape)
                    setattr(module, name, torch.nn.Parameter(wide, requires_grad=False))

    def tensor_of(self, values: Any) -> str | None:
        """The checkpoint's tensor that a parameter stands in for, whole and unchanged."""
        binding = self._prints.identify(*_flat(values)) if values.is_floating_point() and values.numel() else None
        if binding is None or binding.transform != "copy" or self._marked[binding.tensor].join:
            return None
        return binding.tensor

    def bind(self, stored: Array, element_type: NumberType) -> Binding | None:
        """The weight that a flat constant is, if it is one."""
        binding = self._prints.identify(stored, element_type)
        if binding is None:
            return None
        return replace(binding, join=self._marked[binding.tensor].join)

    def is_computed(self, stored: Array, element_type: NumberType) -> bool:
        """Whether a flat constant that is no weight may have been made from a stand-in."""
        if not may_depend_on_weights(stored, element_type):
            return False
        data = widened(stored, element_type).tobytes()
        return not any(data in known for known in self._known)

    def unbound(self, bound: set[str]) -> list[str]:
        """What transformers has loaded, and no graph holds whole or in halves."""
        return sorted(name for name in self._loaded - bound if not self._is_bound_in_halves(name, bound))

    def _is_bound_in_halves(self, name: str, bound: set[str]) -> bool:
        halves = {half.tensor.name for half in self._marked[name].halves()}
        return bool(halves) and halves <= bound

    def _traced_values(self, tensor: Tensor) -> Any:
        return self._values(tensor) if tensor.name in self._real else self._stand_in(tensor)

    def _values(self, tensor: Tensor) -> Any:
        data = np.frombuffer(bytes_of(self._checkpoint, tensor), np.uint8).copy()
        values = _in_torch(data, tensor)
        if tensor.dtype in FLOATS and not values.isfinite().all():
            raise not_finite(tensor.name)
        if tensor.dtype in FLOATS and len(tensor.shape) == 1:
            self._known.append(values.float().numpy().tobytes())
        return values

    def _stand_in(self, tensor: Tensor) -> Any:
        return _in_torch(self._prints.stand_in(tensor), tensor)

    def _prepare_experts(self, model: Any, name: str, experts: Joined) -> None:
        """The exporter widens experts to f32 and splits them, and either copy would take real memory."""
        import torch

        parameter = model.get_parameter(name)
        parameter.data = self._stand_in(replace(experts.tensor, dtype=F32))
        module = model.get_submodule(name.rpartition(".")[0])
        halves = []
        for half in experts.halves():
            halves.append(torch.nn.Parameter(self._stand_in(replace(half.tensor, dtype=F32)), requires_grad=False))
            module.register_parameter(half.tensor.name.rpartition(".")[2], halves[-1])

        def chunk(count: int, dim: int = 0) -> Any:
            return halves if halves and (count, dim) == (2, -2) else torch.chunk(parameter, count, dim)

        parameter.chunk = chunk


def _flat(values: Any) -> tuple[Array, NumberType]:
    import torch

    element_type = {torch.bfloat16: BF16, torch.float16: F16}.get(values.dtype, F32)
    return values.detach().contiguous().reshape(-1).view(torch.uint8).numpy().view(element_type.storage), element_type


def _in_torch(data: Array, tensor: Tensor) -> Any:
    import torch

    return torch.from_numpy(data).view(getattr(torch, tensor.dtype.torch_name)).reshape(tensor.shape)
