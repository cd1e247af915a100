"""What a checkpoint's quantization_config says about its packed layers, in each quantizer's own words."""

from dataclasses import dataclass
from typing import Any

from vlmconvert.core.wording import shortened
from vlmconvert.kinds import CHANNEL_WISE

GPTQ = "gptq"
AWQ = "awq"
AUTO_ROUND = "auto-round"
QUANTIZERS = (GPTQ, AWQ, AUTO_ROUND)
_TITLES = {GPTQ: "GPTQ", AWQ: "AWQ", AUTO_ROUND: "AutoRound"}
_FORMATS = {
    (GPTQ, "gptq"): (GPTQ, 1),
    (GPTQ, "gptq_v2"): (GPTQ, 0),
    (AWQ, "gemm"): (AWQ, 0),
    (AUTO_ROUND, "auto_round:auto_gptq"): (GPTQ, 1),
    (AUTO_ROUND, "auto_round:gptq"): (GPTQ, 1),
    (AUTO_ROUND, "auto_round:gptqmodel"): (GPTQ, 0),
    (AUTO_ROUND, "auto_round"): (GPTQ, 0),
    (AUTO_ROUND, "auto_round:auto_awq"): (AWQ, 0),
    (AUTO_ROUND, "auto_round:awq"): (AWQ, 0),
}
"""For each quantizer's name of a format, the layout and the offset of the zero points."""
_INTEGER_TYPES = ("int", "int_sym", "int_asym")
_ROTATIONS = ("rotation_config", "spinquant_config")
_FLOAT_BITS = (16, 32)


@dataclass(frozen=True)
class Scheme:
    quantizer: str
    layout: str
    """GPTQ packs neighbouring inputs into a word, and AWQ neighbouring outputs."""
    zero_point_offset: int
    """GPTQ's first format stores each zero point less one."""
    group_size: int
    symmetric: bool

    def __str__(self) -> str:
        groups = "channel-wise" if self.group_size == CHANNEL_WISE else f"group {self.group_size}"
        return f"{_TITLES[self.quantizer]}, int4 {'symmetric' if self.symmetric else 'asymmetric'} {groups}"


def stated_scheme(settings: dict[str, Any]) -> Scheme:
    """The defaults are transformers'. Raises ValueError."""
    scheme = _scheme(settings)
    exceptions = settings.get("extra_config") or {}
    if not isinstance(exceptions, dict) or not all(isinstance(own, dict) for own in exceptions.values()):
        raise ValueError("its extra_config does not give settings for each layer")
    for layer, own in exceptions.items():
        _refuse_other_scheme(layer, settings | {key: value for key, value in own.items() if value is not None}, scheme)
    return scheme


def _scheme(settings: dict[str, Any]) -> Scheme:
    quantizer = settings["quant_method"]
    group_size = settings.get("group_size", 128)
    if settings.get("bits", 4) != 4:
        raise ValueError(f"it has {shortened(settings['bits'])} bits, and not 4")
    if settings.get("data_type", "int") not in _INTEGER_TYPES:
        raise ValueError(f"its data_type is {shortened(settings['data_type'])}, and not int")
    if settings.get("desc_act") and not settings.get("static_groups") and group_size != CHANNEL_WISE:
        raise ValueError("with desc_act, the inputs of a group are not neighbours, as OpenVINO needs them")
    if type(group_size) is not int or not (group_size > 0 or group_size == CHANNEL_WISE):
        raise ValueError(f"its group_size is {shortened(group_size)}")
    _refuse_changed_inputs(settings)
    layout, offset = _format(settings)
    # AWQ has no symmetric form, but some quantizers write theirs with every zero point in the middle.
    return Scheme(quantizer, layout, offset, group_size, bool(settings.get("sym", quantizer != AWQ)))


def _format(settings: dict[str, Any]) -> tuple[str, int]:
    quantizer = settings["quant_method"]
    # AutoRound's has no default, since its formats have equal shapes and differ in their zero points.
    name = {
        GPTQ: settings.get("checkpoint_format") or settings.get("format") or "gptq",
        AWQ: settings.get("version") or settings.get("format") or "gemm",
        AUTO_ROUND: settings.get("packing_format") or "not stated",
    }[quantizer]
    name = str(name).lower()
    if (quantizer, name) in _FORMATS:
        return _FORMATS[quantizer, name]
    if quantizer == AUTO_ROUND:
        raise ValueError(f"its packing_format is {shortened(name)}")
    raise ValueError(f"it is laid out for the {shortened(name)} kernel")


def _refuse_changed_inputs(settings: dict[str, Any]) -> None:
    """The weights were fitted to such inputs, and the graph would feed them plain ones."""
    if settings.get("act_bits") not in (None, *_FLOAT_BITS):
        raise ValueError(f"its activations have {shortened(settings['act_bits'])} bits")
    for key in filter(settings.get, _ROTATIONS):
        raise ValueError(f"with its {key}, inputs are rotated as the model runs")


def _refuse_other_scheme(layer: str, settings: dict[str, Any], usual: Scheme) -> None:
    """A submodel has one 4-bit format. A layer that stays in floats is no obstacle."""
    try:
        if settings.get("bits") in _FLOAT_BITS:
            _refuse_changed_inputs(settings)
        elif (own := _scheme(settings)) != usual:
            raise ValueError(f"it has other settings ({own}) than the rest ({usual})")
    except ValueError as cause:
        raise ValueError(f"by the extra_config for {shortened(layer, 120)}, {cause}") from None
