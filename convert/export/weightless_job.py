"""Trace a model through optimum-intel with stand-in weights, and write a skeleton of each submodel."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vlmconvert.core import upstream, upstream_processors
from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import write_json
from vlmconvert.core.wording import counted, listed
from vlmconvert.core.worker_messages import Emit
from vlmconvert.kinds import F32
from vlmconvert.modeldir.files import CONFIG

from ..skeleton.model import Unstreamable
from ..source.tensors import Tensor
from .binding import save_skeleton
from .full_job import Trace, export_through, import_less
from .repeating import Irregular, Stack, repeat_layers
from .shallow import EqualLayers, equal_layers_in, first_layers_of
from .stand_ins import StandIns

LEARNED = "learned.json"
"""Which keys of the exported config.json are tensors."""


@dataclass(frozen=True)
class WeightlessTrace:
    trace: Trace
    checkpoint: Path
    tensors: tuple[Tensor, ...]
    real: frozenset[str]
    """The tensors that are traced with their values, and so become part of the graphs."""
    unused: str
    """A pattern for the tensors that the family's graphs may leave out."""


def trace_weightless(request: WeightlessTrace, emit: Emit[Any]) -> str | None:
    """Emits the path of each skeleton when it is whole. Returns why the model cannot be streamed, if it cannot."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # torch's idle threads would spin on the core that streams
    import_less(request.trace, "nncf", "scipy", "triton")
    upstream.skip_garbage_collection()
    tracer = _Tracer(request, emit)
    upstream.fill_draft_heads_with(tracer.stand_ins.fill_draft_head)
    try:
        with (
            upstream.submodel_export_through(tracer.export),
            upstream.graph_saving_through(tracer.save),
            upstream.attention_without_arithmetic(),
        ):
            export_through(request.trace, tracer.load, emit)
        tracer.check_all_are_bound()
    except Unstreamable as reason:
        return str(reason)
    return None


class _Tracer:
    def __init__(self, request: WeightlessTrace, on_saved: Callable[[Path], None]) -> None:
        self.request = request
        self._on_saved = on_saved
        self.stand_ins = StandIns(request.checkpoint, request.tensors, request.real)
        self._bound: set[str] = set()
        self._equal_layers: list[EqualLayers] = []
        self._cut_short: list[Stack] = []
        self._model: Any = None
        self._loaded_names: set[str] = set()

    def load(self, from_pretrained: Callable[..., Any], model_class: Any, folder: str, **options: Any) -> Any:
        model = self.stand_ins.load(from_pretrained, self.request.trace.dtype, options)
        model.config.name_or_path = folder
        self._equal_layers = equal_layers_in(model, self.stand_ins.tensor_of)
        self._model = model
        self._loaded_names = set(dict(model.named_parameters()))
        return model

    def export(self, export_submodel: Callable[[], Any]) -> Any:
        try:
            self._cut_short = [layers.stack for layers in self._equal_layers]
            with first_layers_of(self._equal_layers):
                return export_submodel()
        except Irregular as reason:
            print(f"Tracing every layer, because {reason}.")
        self._cut_short = []
        return export_submodel()

    def save(self, model: Any, path: Path) -> None:
        self._check_nothing_loaded_later()
        self._bind_config()
        skeleton = repeat_layers(save_skeleton(model, self.stand_ins, Path(path)), self._cut_short)
        self._bound |= {binding.tensor for binding in skeleton.bindings.values()}
        skeleton.save()
        self._on_saved(skeleton.xml)

    def _check_nothing_loaded_later(self) -> None:
        """nanoLLaVA's code may fetch its encoder from another repository, whose values no cache key covers."""
        if not self.request.trace.trust_remote_code:
            return
        if later := set(dict(self._model.named_parameters())) - self._loaded_names:
            raise Unstreamable(f"the model's code takes {counted(len(later), 'tensor')} from outside the checkpoint")

    def _bind_config(self) -> None:
        output = self.request.trace.output
        if (output / LEARNED).exists():
            return
        config = json.loads((output / CONFIG).read_bytes())
        learned = {}
        for key, value in config.items():
            if "NaN" not in json.dumps(value):
                continue
            # transformers 5 writes a NaN as {"__float__": "NaN"}.
            numbers = json.loads(json.dumps(value), object_hook=lambda _: np.nan)
            values = np.array(numbers if isinstance(numbers, list) else [0], np.float32)
            if not (binding := self.stand_ins.bind(values.reshape(-1), F32)) or binding.transform != "copy":
                raise Unstreamable(f"{key} in config.json is computed from weights")
            self._bound.add(binding.tensor)
            learned[key] = {"tensor": binding.tensor, "shape": values.shape}
        write_json(output / CONFIG, {**config, **dict.fromkeys(learned)})
        write_json(output / LEARNED, learned)

    def check_all_are_bound(self) -> None:
        """A tensor that transformers does not load is unused. For any other, the family has to say so."""
        unbound = [name for name in self.stand_ins.unbound(self._bound) if not re.search(self.request.unused, name)]
        if unbound:
            raise Unstreamable(f"no constant of the graphs is {listed(unbound, 'or', most=3)}")


def save_processors(request: Trace, emit: Emit[Step]) -> None:
    """The small files alone, for a fine-tune whose graphs are cached but whose tokenizer or template is its own."""
    upstream_processors.save_processors(request.source, request.output, request.trust_remote_code)
