"""Settle each submodel's compression and shape: the recipe's settings, then defaults that fit it and the device."""

import re
from dataclasses import replace

from vlmconvert.core.errors import UsageError, nearest
from vlmconvert.core.wording import listed, shortened
from vlmconvert.families import Family, Role, Submodel
from vlmconvert.kinds import (
    AUTO,
    CHANNEL_WISE,
    FLOAT_FORMATS,
    FOUR_BITS,
    INTEGER_FORMATS,
    QUANTIZED,
    USUAL_FOUR_BITS,
    Device,
    WeightFormat,
)
from vlmconvert.modeldir import npu
from vlmconvert.modeldir.npu import NPU_PROMPT_LEN, NPU_RESPONSE_LEN
from vlmconvert.modeldir.target import Target

from ..recipe.model import SubmodelSettings, or_else
from ..source.model import Source
from ..source.onnx_submodel import inspect_onnx
from ..source.tensor_names import is_output_layer
from ..source.tensors import Tensor
from . import draft_head, layers, packed
from .compression import BY_ACTIVATIONS, BY_WEIGHTS, LAYOUT_SETTINGS, METHODS, NO_FALLBACK, Compression, SubmodelPlan
from .groups import USUAL_GROUP_SIZES, fitting_group_sizes, judge_mxfp4, refuse_misfit, usual_group_size
from .ladder import RECOVERY, ladder
from .layerwise import plan_layerwise
from .verdicts import Verdicts

_INT4_FROM = 1e9
"""Smaller language models lose too much in 4 bits, and are small enough in 8."""
_APPLIES_TO: dict[str, tuple[str, ...]] = {
    "symmetric": (*INTEGER_FORMATS, AUTO),
    "activations": (WeightFormat.INT8,),
    "ignored_layers": (*QUANTIZED, AUTO),
    "group_size": (*FOUR_BITS, AUTO),
    **dict.fromkeys(METHODS, (*USUAL_FOUR_BITS, AUTO)),
    "sensitivity": USUAL_FOUR_BITS,
    **dict.fromkeys(("ratio", *LAYOUT_SETTINGS), FOUR_BITS),
    "layerwise": (*FOUR_BITS, AUTO),
}


def plan_submodels(source: Source, target: Target, verdicts: Verdicts) -> tuple[SubmodelPlan, ...]:
    family = source.family
    names = [submodel.name for submodel in family.submodels]
    stems = {submodel.stem: submodel.name for submodel in family.submodels if submodel.stem}
    for name in verdicts.recipe.submodels:
        if name not in names:
            guess = stems.get(name) or nearest(name, names)
            fix = f"{f'Did you mean {guess}? ' if guess else ''}Its submodels are {listed(names, most=12)}."
            verdicts.refuse(f"submodels.{name}", f"{family.title} has no submodel {shortened(name)!r}.", fix)
    tensors: dict[str, list[Tensor]] = {name: [] for name in names}
    for tensor in source.tensors:
        if not re.search(family.unexported_tensors, tensor.name):
            tensors[source.owner_of(tensor).name].append(tensor)
    if not source.is_openvino and not any(map(is_output_layer, tensors[Role.LANGUAGE])):
        # Tied to the embeddings, and exported as a second copy.
        tensors[Role.LANGUAGE] += [
            replace(table, name=layers.OUTPUT_LAYER) for table in tensors[Role.TEXT_EMBEDDINGS][:1]
        ]
    wanted = [submodel for submodel in family.submodels if submodel.required or tensors[submodel.name]]
    for head in (submodel for submodel in family.submodels if submodel.switched_off_by and not source.is_openvino):
        if not draft_head.is_kept(head, source, verdicts, is_stored=head in wanted):
            wanted = [submodel for submodel in wanted if submodel != head]
    return tuple(_plan_one(submodel, tensors[submodel.name], source, target, verdicts) for submodel in wanted)


def _plan_one(
    submodel: Submodel, tensors: list[Tensor], source: Source, target: Target, verdicts: Verdicts
) -> SubmodelPlan:
    key = f"submodels.{submodel.name}"
    stated = verdicts.recipe.submodels.get(submodel.name, SubmodelSettings())
    if submodel.switched_off_by:
        stated = draft_head.usable_settings(stated, key, verdicts)
    onnx = stated.onnx.path if stated.onnx else None
    if onnx and source.carried:
        verdicts.refuse(f"{key}.onnx", "The generic exporter takes no submodel from ONNX.", "Leave onnx out.")
    elif onnx:
        try:
            tensors = inspect_onnx(onnx, submodel, source)
        except UsageError as error:
            verdicts.refuse(f"{key}.onnx", error.message, error.fix)
    on_npu = submodel.role == Role.LANGUAGE and target.device == Device.NPU
    static = or_else(stated.static, target.device == Device.NPU)
    if packing := source.stored.packing:
        stated = packed.keeping_settings(stated, tensors, packing, key, verdicts, on_npu=on_npu)

    weights, stated = _weight_format(submodel, tensors, stated, verdicts, on_npu=on_npu, static=static)
    patterns = tuple(stated.ignored_layers or ())
    ignored = _ignored(patterns, tensors, key, verdicts)
    if weights not in FLOAT_FORMATS:
        ignored |= _never_compressed(source.family, tensors, verdicts)
    if packing and weights in FOUR_BITS:
        ignored |= packed.left_in_floats(submodel, tensors, packing, verdicts)
    layout = stated.among(LAYOUT_SETTINGS)
    all_layers = bool(stated.all_layers)
    compressed = (tensor for tensor in tensors if tensor.name not in ignored)
    grouped = [tensor for tensor in compressed if layers.takes_four_bits(tensor, submodel, all_layers=all_layers)]
    fitting = fitting_group_sizes(grouped, on_npu=on_npu)
    layerwise = plan_layerwise(submodel, weights, stated, source, verdicts)
    symmetric = or_else(stated.symmetric, on_npu or submodel.role != Role.LANGUAGE or bool(weights and layerwise.fits))
    methods, sensitivity = _recovery(stated, () if weights else RECOVERY, submodel, key, verdicts)

    rungs: tuple[Compression, ...] = ()
    if weights is None:
        sizes = (stated.group_size,) if stated.group_size else (CHANNEL_WISE, *fitting[:1])
        refuse_misfit(sizes[-1], grouped, fitting, key, verdicts)
        compression = Compression(WeightFormat.INT8, symmetric, ignored_layers=patterns)
        # Intel's NPU guide asks for every layer in 4 bits.
        rungs = ladder(compression, sizes if grouped else (), methods, layerwise, may_mix=not on_npu)
    else:
        falls_back = stated.group_size_fallback not in (None, NO_FALLBACK)
        usable = USUAL_GROUP_SIZES if falls_back else fitting
        group_size = stated.group_size or usual_group_size(weights, tensors, usable, on_npu=on_npu)
        if weights == WeightFormat.MXFP4:
            judge_mxfp4(group_size, layout, grouped, key, verdicts)
        elif not falls_back:
            refuse_misfit(group_size, grouped, fitting, key, verdicts)
        ratio = float(stated.ratio or 1)
        compression = Compression(
            weights, symmetric, group_size, ratio, patterns, methods, sensitivity, layerwise.fits, layerwise.rotates
        )
        compression = replace(compression, **layout)
        if stated.activations == WeightFormat.INT8:
            _judge_activations(submodel, symmetric, key, verdicts)
            compression = replace(compression, int8_activations=True)
    if on_npu:
        _judge_for_npu(rungs[0] if rungs else compression, target, key, verdicts)
    may_round_output = bool(rungs) and submodel.role == Role.LANGUAGE and not on_npu and stated.all_layers is None
    return SubmodelPlan(submodel, compression, tuple(tensors), ignored, fitting, static, onnx, rungs, may_round_output)


def _weight_format(
    submodel: Submodel,
    tensors: list[Tensor],
    stated: SubmodelSettings,
    verdicts: Verdicts,
    *,
    on_npu: bool,
    static: bool,
) -> tuple[WeightFormat | None, SubmodelSettings]:
    """Return the format, or None for `auto`, and the stated settings that have an effect on it."""
    key = f"submodels.{submodel.name}"
    is_large = submodel.role == Role.LANGUAGE and sum(tensor.count for tensor in tensors) > _INT4_FROM
    weights = stated.weights or (WeightFormat.INT4 if on_npu or is_large else WeightFormat.INT8)
    if static and submodel.static_needs_floats:
        if stated.weights in (None, AUTO):
            weights = WeightFormat.FP16
        elif weights in QUANTIZED:
            message = f"OpenVINO cannot compile a static {submodel.name} with {weights} weights for the CPU."
            verdicts.refuse(f"{key}.weights", message, "Use weights: fp16, or static: false.")
    if weights in FOUR_BITS and tensors and not any(layers.takes_four_bits(tensor, submodel) for tensor in tensors):
        verdicts.note(f"{submodel.name} has no linear layer, and NNCF keeps convolutions in int8, so it is int8.")
        weights = WeightFormat.INT8
        stated = SubmodelSettings(symmetric=stated.symmetric, ignored_layers=stated.ignored_layers)
    idle = stated.among(setting for setting, formats in _APPLIES_TO.items() if weights not in formats)
    if weights == AUTO and stated.all_layers is False:  # it keeps the search from the output layer
        del idle["all_layers"]
    for setting in idle:
        verdicts.note(f"{key}.{setting} has no effect on {weights} weights.")
    return None if weights == AUTO else WeightFormat(weights), stated.without(idle)


def _recovery(
    stated: SubmodelSettings, usual: tuple[str, ...], submodel: Submodel, key: str, verdicts: Verdicts
) -> tuple[tuple[str, ...], str]:
    """The calibrated methods, and how layers are ranked."""
    if submodel.is_table:
        for setting in stated.switched_on((*METHODS, "sensitivity")):
            verdicts.note(f"{key}.{setting} has no effect on a lookup table.")
        return (), BY_WEIGHTS
    methods = tuple(method for method in METHODS if stated.among(METHODS).get(method, method in usual))
    if (stated.ratio or 1) < 1:
        return methods, stated.sensitivity or (BY_ACTIVATIONS if methods else BY_WEIGHTS)
    if stated.sensitivity:
        verdicts.note(f"{key}.sensitivity has no effect without a ratio below 1.")
    return methods, BY_WEIGHTS


def _ignored(patterns: tuple[str, ...], tensors: list[Tensor], key: str, verdicts: Verdicts) -> frozenset[str]:
    matrices = list(filter(layers.is_matrix, tensors))
    ignored = set()
    for pattern in patterns:
        found = {tensor.name for tensor in matrices if layers.matches(pattern, tensor)}
        if not found:
            examples = listed((tensor.name.removesuffix(".weight") for tensor in matrices), most=4)
            fix = f"Give whole parts of a name, with * as a wildcard. The layers are {examples}."
            verdicts.refuse(f"{key}.ignored_layers", f"No layer of this submodel matches {shortened(pattern)!r}.", fix)
        if experts := sorted(filter(layers.is_expert, found)):
            message = f"{shortened(pattern)!r} finds experts, such as {shortened(experts[0], 120)}."
            fix = "Name other layers. The graph holds the experts fused, under names of its own."
            verdicts.refuse(f"{key}.ignored_layers", message, fix)
        ignored |= found
    return frozenset(ignored)


def _never_compressed(family: Family, tensors: list[Tensor], verdicts: Verdicts) -> frozenset[str]:
    matrices = filter(layers.is_matrix, tensors)
    names = sorted(tensor.name for tensor in matrices if re.search(family.uncompressed_tensors, tensor.name))
    if names:
        verdicts.note(f"As with optimum-cli, the build leaves {listed(names, most=1)} uncompressed.")
    return frozenset(names)


def _judge_activations(submodel: Submodel, symmetric: bool, key: str, verdicts: Verdicts) -> None:
    if submodel.takes_tokens or submodel.is_table:
        message = f"int8 activations are for the submodels that compute on an image, and {submodel.name} does not."
        verdicts.refuse(f"{key}.activations", message, "Set it for the vision encoder.")
    elif not symmetric:
        verdicts.refuse(f"{key}.symmetric", "With int8 activations, the weights are symmetric.", "Leave it out.")


def _judge_for_npu(compression: Compression, target: Target, key: str, verdicts: Verdicts) -> None:
    format = npu.NpuFormat(compression.weights, compression.symmetric, compression.group_size)
    mixed = compression.ratio < 1 or bool(compression.ignored_layers)
    if refusal := format.refusal(target.npus):
        if compression.weights == WeightFormat.INT4:
            verdicts.refuse(f"{key}.symmetric", refusal, "Set symmetric: true.")
        else:
            verdicts.refuse(f"{key}.weights", refusal, "Use weights: int4.")
    elif advice := format.advice(target.npus, mixed=mixed):
        verdicts.note(advice)


def plan_static(
    family: Family, target: Target, submodels: tuple[SubmodelPlan, ...], verdicts: Verdicts
) -> tuple[Target, tuple[SubmodelPlan, ...]]:
    """Which submodels become static, and the lengths that they need."""
    wanted = [part.submodel.name for part in submodels if part.static]
    if not wanted:
        return target, submodels
    if not family.can_be_static:
        itself = (
            " On the NPU, GenAI makes the language model static as it loads it." if target.device == Device.NPU else ""
        )
        verdicts.note(f"vlmconvert has no static graphs for {family.title}, so {listed(wanted)} stay dynamic.{itself}")
        return target, tuple(replace(part, static=False) for part in submodels)
    if dynamic := [part.submodel.name for part in submodels if part.static and part.submodel.stays_dynamic]:
        verdicts.note(f"{dynamic[0]} takes images of any size, so it stays dynamic, and an NPU cannot run it.")
        submodels = tuple(replace(part, static=False) if part.submodel.stays_dynamic else part for part in submodels)
        if not any(part.static for part in submodels):
            return target, submodels
    if target.max_prompt_len is None:
        verdicts.note(f"Static graphs need a prompt limit, so prompt.max_prompt_len is {NPU_PROMPT_LEN:,}.")
    limit = target.max_prompt_len or NPU_PROMPT_LEN
    response = target.min_response_len or NPU_RESPONSE_LEN
    return replace(target, max_prompt_len=limit, min_response_len=response), submodels
