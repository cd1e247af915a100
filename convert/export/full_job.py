"""Export every submodel through optimum-intel, uncompressed and in the checkpoint's own precision."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core import upstream, upstream_processors, upstream_remote_code
from vlmconvert.core.progress import Step
from vlmconvert.core.upstream import load_completely
from vlmconvert.core.worker_messages import Emit
from vlmconvert.evaluation import unmerged
from vlmconvert.families import plain_name
from vlmconvert.kinds import F32, FLOATS, NumberType

from ..source.tensors import Tensor
from ..source.weight_files import tensors_in
from ..weights.tensor_reader import TensorReader
from .draft_head import fill_from_files


@dataclass(frozen=True)
class Trace:
    source: Path
    output: Path
    dtype: NumberType
    trust_remote_code: bool
    adapter: Path | None = None
    """PEFT runs it unmerged, for a reference that transformers cannot run without its maker's code."""


def import_less(request: Trace, *unneeded: str) -> None:
    if not request.trust_remote_code:
        upstream.without_packages("sklearn", "onnx", "datasets", "pandas", *unneeded)


def keep_own_types(model: Any, tensors: Iterable[Tensor], dtype: NumberType, read: Callable[[Tensor], Any]) -> None:
    """transformers casts every tensor to one type. Those that a trainer kept in another get their values back."""
    others = [tensor for tensor in tensors if tensor.dtype in FLOATS and tensor.dtype != dtype]
    if dtype == F32 or not others:
        return
    loaded = {plain_name(name): values for name, values in model.state_dict(keep_vars=True).items()}
    for tensor in others:
        if (values := loaded.get(plain_name(tensor.name))) is not None and values.shape == tensor.shape:
            values.data = read(tensor)


def trace(request: Trace, emit: Emit[Step]) -> None:
    import_less(request)

    def load(from_pretrained: Callable[..., Any], _: Any, *arguments: Any, **options: Any) -> Any:
        model = load_completely(from_pretrained, *arguments, **options)
        keep_own_types(model, tensors_in(request.source), request.dtype, TensorReader(request.source).read)
        if request.adapter:
            unmerged.attach(model, request.adapter)
        return model

    upstream.fill_draft_heads_with(lambda head: fill_from_files(head, request.source))
    export_through(request, load, emit)


def export_through(request: Trace, load: Callable[..., Any], emit: Emit[Step]) -> None:
    """`load` gets the model class's `from_pretrained`, the class, and the arguments."""
    from optimum.exporters.openvino import main_export
    from optimum.intel import OVConfig

    def announced(from_pretrained: Callable[..., Any], model_class: type, *arguments: Any, **options: Any) -> Any:
        emit(Step("Loading the model"))
        if request.trust_remote_code:
            upstream_remote_code.keep_tensor_names(model_class)
            upstream_remote_code.tell_folder(model_class, str(request.source))
            upstream_remote_code.skip_video_table(model_class)
        model = load(from_pretrained, model_class, *arguments, **options)
        upstream_remote_code.use_own_encoder_config(model)
        emit(Step("Tracing the submodels"))
        return model

    if request.trust_remote_code:
        upstream_remote_code.restore_removed_names()
        upstream_remote_code.follow_indirect_imports()
    upstream.skip_trace_check()
    upstream.trace_with_small_images()
    upstream_processors.share_tokenizers()
    with upstream.model_loading_through(announced), upstream_processors.processors_last():
        main_export(
            str(request.source),
            request.output,
            task="image-text-to-text",
            library_name="transformers",
            trust_remote_code=request.trust_remote_code,
            ov_config=OVConfig(),  # without one, large submodels are compressed unasked
            model_loading_kwargs={"torch_dtype": request.dtype.torch_name},
        )
