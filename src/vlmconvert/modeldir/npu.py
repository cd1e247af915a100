"""What the NPU takes: weight formats and prompt lengths."""

from vlmconvert.kinds import CHANNEL_WISE, FOUR_BITS, NumberType, WeightFormat

GROUP_MULTIPLE = 64


def refusal_of(weights: WeightFormat | NumberType, symmetric: bool, group_size: int) -> str | None:
    """Why a format is known to fail."""
    if weights == WeightFormat.INT4 and not symmetric:
        return "The NPU's compiler aborts on asymmetric int4 weights."
    if weights in FOUR_BITS and group_size != CHANNEL_WISE and group_size % GROUP_MULTIPLE:
        return f"The NPU plugin unpacks groups of a multiple of {GROUP_MULTIPLE} weights, and these have {group_size}."
    return None


def advice_on(weights: WeightFormat | NumberType, group_size: int, *, mixed: bool) -> str | None:
    """What Intel's NPU guide says against a format."""
    if weights not in FOUR_BITS:
        return (
            f"Intel's NPU guide asks for symmetric int4 or nf4 weights, not {weights}; this may be slow or not compile."
        )
    if mixed:
        return "Intel's NPU guide asks for every layer in 4 bits (ratio 1.0), and some here are not."
    if weights == WeightFormat.NF4:
        grouped = "" if group_size == CHANNEL_WISE else ", and Intel's NPU guide asks for it channel-wise"
        return f"nf4 needs a Lunar Lake or later NPU{grouped}."
    return None


NPU_PROMPT_LEN = 1024
NPU_RESPONSE_LEN = 128

NPU_PREFILL_CHUNK = 1024

NPU_CHANNEL_WISE_FROM = 5e9
"""Intel's NPU guide advises groups up to about this size."""
