"""The `upstream*` modules alone use upstream's private names. A test fails when one moves.

Every import is inside a function, since only workers may load these libraries.
"""

import ast
import contextlib
import functools
import gc
import importlib.metadata
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import counted, listed


def paged_attention_rewrite(model: Any) -> None:
    from openvino._offline_transformations import paged_attention_transformation

    paged_attention_transformation(model)


def make_stateful(model: Any, outputs_by_input: dict[str, str]) -> None:
    from openvino._offline_transformations import apply_make_stateful_transformation

    apply_make_stateful_transformation(model, outputs_by_input)


def trace_without_arithmetic(model: Any) -> None:
    """Linear layers and tables then keep their weights as they are in a trace, and compute nothing."""
    from openvino.frontend.pytorch import patch_model

    patch_model.__make_16bit_traceable(model)


def without_packages(*names: str) -> None:
    """Libraries import these when they can, which takes seconds and hundreds of megabytes, and we never need it."""
    sys.modules.update({name: None for name in names if name not in sys.modules})  # type: ignore[misc]


@contextlib.contextmanager
def for_now_without(package: str) -> Iterator[None]:
    """Like `without_packages`, for one that another library may need later."""
    without_packages(package)
    try:
        yield
    finally:
        if sys.modules[package] is None:
            del sys.modules[package]


def trace_with_small_images() -> None:
    """These graphs take any size, and tracing keeps activations: up to 3 GB at the exporter's own sizes."""
    from optimum.exporters.openvino import input_generators

    def qwen(generator: Any) -> None:
        generator.height = generator.width = 3 * generator.patch_size * (generator.spatial_merge_size or 2)

    def minicpm(generator: Any) -> None:
        generator.height = generator.width = 5 * generator.patch_size
        generator.feat_size = 5 * 5

    _after_init(input_generators.DummyQwen2VLVisionEmbedInputGenerator, qwen)
    _after_init(input_generators.DummyMiniCPMVImageInputGenerator, minicpm)
    _after_init(input_generators.DummyMiniCPMVResampleInputGenerator, minicpm)


def _after_init(owner: Any, change: Callable[[Any], None]) -> None:
    original = owner.__init__

    def init(self: Any, *arguments: Any, **options: Any) -> None:
        original(self, *arguments, **options)
        change(self)

    owner.__init__ = init


@contextlib.contextmanager
def attention_without_arithmetic() -> Iterator[None]:
    """A trace records the call and not its result, which takes minutes for an encoder of thousands of patches."""
    import torch

    def attention(query: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        return torch.zeros_like(query), query.new_zeros(query.shape[:-1], dtype=torch.float32)

    with torch.library._scoped_library("aten", "IMPL") as kernels:
        kernels.impl("_scaled_dot_product_flash_attention_for_cpu", attention, "CPU")
        yield


def skip_trace_check() -> None:
    """torch traces each submodel twice more to compare, which takes half of an export's time and most of its memory."""
    from optimum.exporters.openvino import convert

    assert callable(convert.allow_skip_tracing_check)
    convert.allow_skip_tracing_check = lambda *_: True


@contextlib.contextmanager
def model_loading_through(load: Callable[..., Any]) -> Iterator[None]:
    """Send optimum-intel's one `from_pretrained` of a model through `load(original, model_class, ...)`."""
    from transformers import PreTrainedModel

    original = PreTrainedModel.__dict__["from_pretrained"]

    def intercepted(model_class: type, *arguments: Any, **options: Any) -> Any:
        PreTrainedModel.from_pretrained = original  # a model may load parts of itself the same way
        return load(original.__get__(None, model_class), model_class, *arguments, **options)

    with patch.object(PreTrainedModel, "from_pretrained", classmethod(intercepted)):
        yield


@contextlib.contextmanager
def graph_saving_through(save: Callable[[Any, Path], None]) -> Iterator[None]:
    """Hand each traced submodel to `save`, in place of optimum-intel writing it."""
    from optimum.exporters.openvino import __main__ as exporter
    from optimum.exporters.openvino import convert

    with (
        patch.object(convert, "save_model", lambda model, path, compress_to_fp16: save(model, path)),
        patch.object(exporter, "_apply_model_size_based_quantization", lambda *_: None),  # it would read the files back
    ):
        yield


@contextlib.contextmanager
def submodel_export_through(run: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
    """`run` gets a function that traces and saves one submodel."""
    from optimum.exporters.openvino import convert

    original = convert.export
    with patch.object(convert, "export", lambda **options: run(lambda: original(**options))):
        yield


def fill_draft_heads_with(fill: Callable[[Any], None]) -> None:
    """optimum-intel reads Qwen3.5's draft head from the files itself, and leaves random what it does not find."""
    from optimum.exporters.openvino import model_patcher

    model_patcher._load_mtp_weights = lambda head, _: fill(head)


def correct_patch_positions(model: Any) -> None:
    """transformers 4.55 to 4.57 moves each patch of these encoders up and left by one. Every tile is a full square."""
    import torch

    def right_positions(learned: int, _: Any, arguments: tuple[Any]) -> tuple[Any]:
        (wrong,) = arguments
        along = math.isqrt(wrong.shape[1])
        steps = torch.arange(along) * learned // along
        return ((steps[:, None] * learned + steps).flatten().expand_as(wrong),)

    for module in model.modules():
        if type(module).__name__ in ("Idefics3VisionEmbeddings", "SmolVLMVisionEmbeddings"):
            hook = functools.partial(right_positions, module.num_patches_per_side)
            module.position_embedding.register_forward_pre_hook(hook)


def correct_table_order(model: Any) -> None:
    """transformers 5.15 does not swap an image's sides to read Muse Glimmer's positions, as its maker's code does."""
    for module in model.modules():
        is_embedder = type(module).__name__ == "MuseGlimmerVisionPatchEmbedder"
        if is_embedder and not hasattr(module, "interpolation_padding"):
            module.register_forward_pre_hook(lambda _, given: (given[0], given[1][:, [0, 2, 1]]))


def skip_garbage_collection() -> None:
    """For a short job that holds no weights. The exporter collects after every step, which takes seconds."""
    gc.disable()
    gc.collect = lambda *_: 0


def tap_optimum_graphs(
    model: Any, note: Callable[[Any, Any], None], call: Callable[[str, Any, Any], Any], stems: Iterable[str]
) -> None:
    """Tell `note` the language graph's inputs and logits, and send the other graphs' calls through `call`."""
    import numpy as np
    from openvino.utils.data_helpers import OVDict

    language = model.language_model
    prepare = language.prepare_inputs
    forward = language.forward
    fed = {}

    def prepare_and_keep(*arguments: Any, **options: Any) -> Any:
        fed["inputs"] = prepare(*arguments, **options)
        return fed["inputs"]

    def forward_and_note(*arguments: Any, **options: Any) -> Any:
        output = forward(*arguments, **options)
        note(fed["inputs"], output.logits.numpy())
        return output

    def tapped(stem: str, compiled: Any) -> Callable[[Any], Any]:
        def compute(inputs: dict[str, Any]) -> list[Any]:
            # optimum-intel feeds all images at once, and a static encoder takes one.
            one_by_one = compiled.inputs[0].partial_shape[0] == 1
            count = len(next(iter(inputs.values()))) if one_by_one else 1
            parts = [{name or 0: np.split(np.asarray(v), count)[i] for name, v in inputs.items()} for i in range(count)]
            return [
                np.concatenate(output) for output in zip(*(compiled(part).to_tuple() for part in parts), strict=True)
            ]

        def request(inputs: Any) -> Any:
            outputs = call(stem, inputs if isinstance(inputs, dict) else {"": inputs}, compute)
            return OVDict(dict(zip(compiled.outputs, outputs, strict=True)))

        return request

    language.prepare_inputs = prepare_and_keep
    language.forward = forward_and_note
    for stem in stems:
        if callable(getattr(part := getattr(model, stem, None), "request", None)):
            part.request = tapped(stem, part.request)  # type: ignore[union-attr]


def exportable_model_types() -> list[str]:
    """The VLM families of the installed optimum-intel, read from its source, as importing it loads torch."""
    source = importlib.metadata.distribution("optimum-intel").locate_file("optimum/exporters/openvino/utils.py")
    for statement in ast.parse(Path(str(source)).read_bytes()).body:
        if (
            isinstance(statement, ast.Assign)
            and ast.unparse(statement.targets[0]) == "MULTI_MODAL_TEXT_GENERATION_MODELS"
        ):
            return list(ast.literal_eval(statement.value))
    return []


def auto_class_names(packages: Path | None) -> set[str]:
    """The classes that a toolchain's transformers finds by name, read from its source."""
    folder = (packages or Path()) / "transformers/models/auto"
    if packages is None or not folder.is_dir():
        folder = Path(str(importlib.metadata.distribution("transformers").locate_file("transformers/models/auto")))
    return {name for file in folder.glob("*.py") for name in re.findall(r'"([A-Z]\w+)"', file.read_text("utf-8"))}


def load_completely(from_pretrained: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """transformers fills a missing weight with random numbers and only warns."""
    model, report = from_pretrained(*arguments, **options, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise VlmconvertError(
            f"The checkpoint lacks {counted(len(missing), 'tensor')} of its model: {listed(missing, most=3)}.",
            "Save the whole model again with save_pretrained. For a LoRA fine-tune, use source.adapter.",
        )
    return model


def language_inputs_of(model: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """What optimum-intel would feed the language graph for a prompt. That graph is neither compiled nor run."""

    class Prepared(Exception):
        pass

    def prepare(**options: Any) -> None:
        raise Prepared(model.language_model.prepare_inputs(**options))

    model.language_model.forward = prepare
    try:
        model.generate(**inputs, max_new_tokens=1)
    except Prepared as prepared:
        return dict(prepared.args[0])
    raise AssertionError("optimum-intel has changed how it calls the language model")
