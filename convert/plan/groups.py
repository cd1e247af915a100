"""Choose a group size that divides a submodel's layers, and refuse one that does not."""

from typing import Any

from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.kinds import CHANNEL_WISE, FOUR_BITS, MX_GROUP_SIZE, WeightFormat
from vlmconvert.modeldir import npu

from ..source.tensors import Tensor
from .compression import NO_FALLBACK
from .verdicts import Verdicts

USUAL_GROUP_SIZES = (128, 64, 32)


def fitting_group_sizes(grouped: list[Tensor], *, on_npu: bool) -> tuple[int, ...]:
    usable = [size for size in USUAL_GROUP_SIZES if not (on_npu and size % npu.GROUP_MULTIPLE)]
    return tuple(size for size in usable if grouped and all(tensor.shape[-1] % size == 0 for tensor in grouped))


def usual_group_size(weights: WeightFormat, tensors: list[Tensor], fitting: tuple[int, ...], *, on_npu: bool) -> int:
    if weights == WeightFormat.MXFP4:
        return MX_GROUP_SIZE
    if weights not in FOUR_BITS or not fitting:
        return CHANNEL_WISE
    is_large = sum(tensor.count for tensor in tensors) > npu.NPU_CHANNEL_WISE_FROM
    return CHANNEL_WISE if on_npu and (is_large or weights == WeightFormat.NF4) else fitting[0]


def _offer(fitting: tuple[int, ...]) -> str:
    return (
        f"Use group_size: {fitting[0]}, or -1 for channel-wise." if fitting else "Use group_size: -1, for channel-wise."
    )


def refuse_misfit(
    group_size: int, grouped: list[Tensor], fitting: tuple[int, ...], key: str, verdicts: Verdicts
) -> None:
    misfits = [tensor for tensor in grouped if group_size != CHANNEL_WISE and tensor.shape[-1] % group_size]
    if misfits:
        channels = listed(sorted({tensor.shape[-1] for tensor in misfits}))
        message = (
            f"group_size {group_size} does not divide the {channels} input channels of "
            f"{counted(len(misfits), 'layer')}, such as {shortened(misfits[0].name, 120)}."
        )
        fix = f"{_offer(fitting)} Left out, it is chosen to fit. `group_size_fallback: adjust` chooses it by layer."
        verdicts.refuse(f"{key}.group_size", message, fix)


def judge_mxfp4(group_size: int, layout: dict[str, Any], grouped: list[Tensor], key: str, verdicts: Verdicts) -> None:
    always = f"mxfp4 always has groups of {MX_GROUP_SIZE}"
    fallback = layout.get("group_size_fallback", NO_FALLBACK)
    misfit = next((tensor for tensor in grouped if tensor.shape[-1] % MX_GROUP_SIZE), None)
    if group_size != MX_GROUP_SIZE:
        verdicts.refuse(f"{key}.group_size", f"{always}.", "Leave group_size out.")
    if fallback == "adjust":
        verdicts.refuse(f"{key}.group_size_fallback", f"{always}, so they cannot be adjusted.", "Use ignore.")
    if misfit and fallback == NO_FALLBACK:
        message = (
            f"{always}, which do not divide the {misfit.shape[-1]} input channels of {shortened(misfit.name, 120)}."
        )
        verdicts.refuse(f"{key}.weights", message, "Set group_size_fallback: ignore, or use int4.")
