"""Whether the language model is rotated and rounded layer by layer."""

import re
from dataclasses import dataclass

from vlmconvert.families import Role, Submodel
from vlmconvert.kinds import WeightFormat

from ..recipe.model import SubmodelSettings, or_else
from ..source.decoder_tensors import UnknownDecoder, decoder_tensors, language_config
from ..source.model import Source
from .compression import METHODS, NO_FALLBACK
from .verdicts import Verdicts


@dataclass(frozen=True)
class Layerwise:
    fits: bool = False
    rotates: bool = False


def plan_layerwise(
    submodel: Submodel, weights: WeightFormat | None, stated: SubmodelSettings, source: Source, verdicts: Verdicts
) -> Layerwise:
    """`weights` is None for `auto`, which tries the method unless the recipe speaks of NNCF's."""
    key = f"submodels.{submodel.name}"
    recipe = verdicts.recipe

    def rule_out(setting: str, reason: str) -> None:
        if not stated.switched_on([setting]):
            return
        # A shipped recipe or a matrix states it for other settings than these.
        if recipe.is_shipped or recipe.is_variant:
            verdicts.note(f"{key}.{setting} has no effect, because {reason}.")
        else:
            verdicts.refuse(f"{key}.{setting}", f"{setting} cannot be used, because {reason}.", f"Leave {setting} out.")

    if reason := unfit_source(source) if submodel.role == Role.LANGUAGE else "it is for the language model":
        rule_out("layerwise", reason)
        rule_out("rotate", reason)
        return Layerwise()
    fits = or_else(stated.layerwise, weights is None and not stated.among(METHODS))
    if fits and (reason := _against_fitting(weights, stated)):
        rule_out("layerwise", reason)
        fits = False
    rotates = or_else(stated.rotate, fits)
    if rotates and not fits and weights is None:
        rule_out("rotate", "`auto` rotates only with layerwise")
        rotates = False
    if rotates and (reason := _against_rotating(source, verdicts)):
        rule_out("rotate", reason)
        if stated.rotate is None:
            verdicts.note(f"The language model is not rotated, because {reason}.")
        rotates = False
    if rotates and not fits and weights in (WeightFormat.INT4, WeightFormat.NF4) and not stated.gptq:
        verdicts.note("Without layerwise, rotation makes 4-bit weights worse.")
    return Layerwise(fits, rotates)


def unfit_source(source: Source) -> str | None:
    """Why it can neither be rotated nor rounded layer by layer, if so."""
    if source.is_openvino:
        return "it needs the checkpoint, and the source is an OpenVINO directory"
    try:
        decoder_tensors(source.tensors, source.family)
        language_config(source.config, source.family)
    except UnknownDecoder as reason:
        return str(reason)
    return None


def _against_fitting(weights: WeightFormat | None, stated: SubmodelSettings) -> str | None:
    obstacles = {
        f"it makes int4 weights, and not {weights}": weights not in (None, WeightFormat.INT4),
        "it makes symmetric weights": stated.symmetric is False,
        "it takes no ratio below 1": (stated.ratio or 1) < 1,
        "it rounds the decoder's layers alone, and takes no all_layers": stated.all_layers,
        "it takes one group size for all layers": stated.group_size_fallback not in (None, NO_FALLBACK),
        "it takes the place of awq, scale_estimation and gptq": stated.switched_on(METHODS),
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _against_rotating(source: Source, verdicts: Verdicts) -> str | None:
    family = source.family
    assert family.decoder
    if not family.decoder.can_rotate:
        return f"{family.title} has a norm after each projection, with which a rotation is not exact"
    if any(stated.onnx for stated in verdicts.recipe.submodels.values()):
        return "a submodel from ONNX cannot be rotated with it"
    patterns = family.decoder.projections, family.decoder.stream_rows
    if not any(re.search(pattern, tensor.name) for pattern in patterns for tensor in source.tensors):
        return "the layer that projects its images is not one that vlmconvert knows"
    return None
