"""Export a model with the generic exporter, from stand-in weights or from the whole checkpoint."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core import upstream
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Step
from vlmconvert.core.upstream import load_completely
from vlmconvert.core.worker_messages import Emit
from vlmconvert.families import Family
from vlmconvert.kinds import NumberType

from ..generic.obstacles import Obstacle
from ..skeleton.model import Unstreamable
from ..source.tensors import Tensor
from ..source.weight_files import tensors_in
from ..weights.tensor_reader import TensorReader
from .binding import save_skeleton
from .full_job import keep_own_types
from .stand_ins import StandIns


@dataclass(frozen=True)
class GenericTrace:
    source: Path
    output: Path
    family: Family
    dtype: NumberType


@dataclass(frozen=True)
class WeightlessGenericTrace:
    trace: GenericTrace
    checkpoint: Path
    tensors: tuple[Tensor, ...]
    real: frozenset[str]


def trace_generic_weightless(request: WeightlessGenericTrace, emit: Emit[Any]) -> str | None:
    """Emits the path of each skeleton when it is whole. Returns why the model cannot be streamed, if it cannot."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # torch's idle threads would spin on the core that streams
    upstream.skip_garbage_collection()
    trace = request.trace
    model_class, options = _loading(trace)
    try:
        stand_ins = StandIns(request.checkpoint, request.tensors, request.real)
        model = stand_ins.load(model_class.from_pretrained, trace.dtype, options)
        stand_ins.widen_plain_tensors(model)
        for file, graph in _graphs(model, trace.family, stand_ins.rows_of, emit):
            save_skeleton(graph, stand_ins, trace.output / file).save()
            emit(trace.output / file)
    except Unstreamable as reason:
        return str(reason)
    return None


def trace_generic(request: GenericTrace, emit: Emit[Step]) -> None:
    import openvino

    model_class, options = _loading(request)
    model = load_completely(model_class.from_pretrained, request.source, **options)
    keep_own_types(model, tensors_in(request.source), request.dtype, TensorReader(request.source).read)
    for file, graph in _graphs(model, request.family, lambda table, ids: table[ids], emit):
        openvino.save_model(graph, request.output / file, compress_to_fp16=False)


def _loading(request: GenericTrace) -> tuple[Any, dict[str, Any]]:
    upstream.without_packages("sklearn", "scipy", "pandas", "triton", "nncf")
    import transformers

    config = transformers.AutoConfig.from_pretrained(request.source, trust_remote_code=False)
    model_class = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)]
    return model_class, {"config": config, "dtype": request.dtype.torch_name}


def _graphs(model: Any, family: Family, rows_of: Any, emit: Emit[Step]) -> Any:
    from ..generic.graphs import graphs_of

    emit(Step("Tracing the submodels"))
    try:
        yield from graphs_of(model.eval(), family, rows_of)
    except Obstacle as obstacle:
        raise VlmconvertError(
            f"{family.title} cannot run in GenAI, because {obstacle}.", "Use another model."
        ) from None
