"""Trace a model through optimum-intel with stand-in weights, and write a skeleton of each submodel."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vlmconvert.core import upstream
from vlmconvert.core.progress import Step
from vlmconvert.core.repository import read_range
from vlmconvert.core.textfiles import write_json
from vlmconvert.core.upstream import load_completely
from vlmconvert.core.wording import listed, shortened
from vlmconvert.core.worker_messages import Emit
from vlmconvert.kinds import BF16, F16, F32, FLOATS, NumberType
from vlmconvert.modeldir.files import CONFIG

from ..compress.skeleton import Unstreamable
from ..source.tensors import Tensor
from .fingerprints import Fingerprints, may_depend_on_weights
from .full_job import Trace, export_through, import_less, keep_own_types

LEARNED = "learned.json"
"""Which keys of the exported config.json are tensors."""


@dataclass(frozen=True)
class WeightlessTrace:
    trace: Trace
    checkpoint: Path
    tensors: tuple[Tensor, ...]
    unused: str
    """A pattern for the tensors that the family's graphs may leave out."""


def integer_bytes(source: Path, tensor: Tensor) -> bytes:
    """Integers are indices and masks, not weights. They go into the graph, and so into the cache's key."""
    return read_range(source / tensor.file, tensor.offset or 0, tensor.count * tensor.dtype.size)


def trace_weightless(request: WeightlessTrace, emit: Emit[Step]) -> str | None:
    """Returns why the model cannot be streamed, if it cannot."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # torch's idle threads would spin on the core that streams
    import_less(request.trace)
    upstream.skip_garbage_collection()
    tracer = _Tracer(request)
    try:
        with upstream.graph_saving_through(tracer.save):
            export_through(request.trace, tracer.load, emit)
        tracer.check_all_are_bound()
    except Unstreamable as reason:
        return str(reason)
    return None


class _Tracer:
    def __init__(self, request: WeightlessTrace) -> None:
        self.request = request
        self.prints = Fingerprints(request.tensors)
        self.bound: set[str] = set()
        self.loaded: set[str] = set()
        self.buffers: set[bytes] = set()

    def load(self, from_pretrained: Callable[..., Any], model_class: Any, folder: str, **options: Any) -> Any:
        """transformers itself renames, ties and checks the stand-ins, exactly as it would the real tensors."""
        import torch

        state = {}
        for tensor in self.request.tensors:
            if tensor.dtype in FLOATS:
                values = torch.from_numpy(self.prints.stand_in(tensor)).view(getattr(torch, tensor.dtype.torch_name))
            else:
                data = integer_bytes(self.request.checkpoint, tensor)
                values = torch.from_numpy(np.frombuffer(data, tensor.dtype.storage).copy())
            state[tensor.name] = values.reshape(tensor.shape)
        model = load_completely(from_pretrained, None, **options, state_dict=dict(state))
        keep_own_types(model, self.request.tensors, self.request.trace.dtype, lambda tensor: state[tensor.name])
        model.config.name_or_path = folder

        for name, values in model.state_dict().items():
            if values.is_floating_point() and values.numel():
                element_type = {torch.bfloat16: BF16, torch.float16: F16}.get(values.dtype, F32)
                stored = values.contiguous().reshape(-1).view(torch.uint8).numpy().view(element_type.storage)
                if binding := self.prints.identify(stored, element_type):
                    self.loaded.add(binding.tensor)
                elif may_depend_on_weights(stored, element_type):
                    raise Unstreamable(f"transformers puts {name} together from other tensors as it loads them")
        computed = (buffer for buffer in model.buffers() if buffer.is_floating_point() and not buffer.isnan().any())
        self.buffers = {buffer.float().numpy().tobytes() for buffer in computed}
        return model

    def save(self, model: Any, path: Path) -> None:
        from .hollow import constants_of, save_hollow

        self._bind_config()
        weights = []
        for constant in constants_of(model):
            element_type = NumberType.from_ir(constant.get_element_type().get_type_name())
            if element_type not in FLOATS or not constant.get_byte_size():
                continue
            stored = constant.data.reshape(-1).view(element_type.storage)
            if binding := self.prints.identify(stored, element_type):
                weights.append((constant, binding))
                self.bound.add(binding.tensor)
            elif may_depend_on_weights(stored, element_type) and stored.tobytes() not in self.buffers:
                raise Unstreamable(f"the constant {shortened(constant.get_friendly_name())!r} is computed from weights")
        skeleton = save_hollow(model, weights, Path(path))
        for slot in skeleton.slots():  # the bodies of loops, which the walk above does not enter
            if slot.id is None and slot.type in FLOATS:
                stored = np.frombuffer(read_range(skeleton.literals, slot.offset, slot.size), slot.type.storage)
                if len(stored) and may_depend_on_weights(stored, slot.type):
                    raise Unstreamable(f"the constant {shortened(slot.name)!r} in a loop depends on weights")
        skeleton.save()

    def _bind_config(self) -> None:
        output = self.request.trace.output
        if (output / LEARNED).exists():
            return
        config = json.loads((output / CONFIG).read_bytes())
        learned = {}
        for key, value in config.items():
            if "NaN" not in json.dumps(value):
                continue
            values = np.array(value if isinstance(value, list) else [0], np.float32)
            if not (binding := self.prints.identify(values.reshape(-1), F32)) or binding.transform != "copy":
                raise Unstreamable(f"{key} in config.json is computed from weights")
            learned[key] = {"tensor": binding.tensor, "shape": values.shape}
            self.bound.add(binding.tensor)
        write_json(output / CONFIG, {**config, **dict.fromkeys(learned)})
        write_json(output / LEARNED, learned)

    def check_all_are_bound(self) -> None:
        """A tensor that transformers does not load is unused. For any other, the family has to say so."""
        if unbound := sorted(name for name in self.loaded - self.bound if not re.search(self.request.unused, name)):
            raise Unstreamable(f"no constant of the graphs is {listed(unbound, 'or', most=3)}")


def save_processors(request: Trace, emit: Emit[Step]) -> None:
    """The small files alone, for a fine-tune whose graphs are cached but whose tokenizer or template is its own."""
    request.output.mkdir()
    upstream.save_processors(request.source, request.output, request.trust_remote_code)
