"""What the NPU takes: weight formats and prompt lengths."""

from dataclasses import dataclass

from vlmconvert.core.wording import listed
from vlmconvert.kinds import CHANNEL_WISE, USUAL_FOUR_BITS, Npu, NumberType, WeightFormat

GROUP_MULTIPLE = 64


@dataclass(frozen=True)
class NpuFormat:
    weights: WeightFormat | NumberType
    symmetric: bool
    group_size: int

    @property
    def refused_by(self) -> tuple[Npu, ...]:
        """The generations whose compiler does not take it. `npu-formats` of the benchmarks compiles each case."""
        if self.weights == WeightFormat.NF4:
            return (Npu.METEOR_LAKE,)
        if self.weights == WeightFormat.INT4 and not self.symmetric:
            return (Npu.LUNAR_LAKE,) if self.group_size == CHANNEL_WISE else tuple(Npu)
        return ()

    def refusal(self, npus: tuple[Npu, ...]) -> str | None:
        """Say why it fails on one of `npus`. If none is stated, only a format that fails on all is refused."""
        if len(self.refused_by) == len(Npu):
            return (
                "Meteor Lake's compiler refuses asymmetric int4 weights in groups, and no other is known to take them."
            )
        refusing = [npu.label for npu in self.refused_by if npu in npus]
        if not refusing:
            return None
        name = "nf4" if self.weights == WeightFormat.NF4 else "asymmetric int4"
        return f"The NPU's compiler does not take these {name} weights for {listed(refusing)}."

    def advice(self, npus: tuple[Npu, ...], *, mixed: bool) -> str | None:
        """Say what speaks against a format that is not refused."""
        if not npus and (refusal := self.refusal(self.refused_by)):
            return refusal
        if self.weights not in USUAL_FOUR_BITS:
            return f"Intel's NPU guide asks for symmetric int4 or nf4 weights, not {self.weights}; this may be slow."
        if self.weights == WeightFormat.INT4 and not self.symmetric:
            return "Intel's NPU guide asks for symmetric weights."
        if mixed:
            return "Intel's NPU guide asks for every layer in 4 bits (ratio 1.0), and some here are not."
        if self.weights == WeightFormat.NF4 and self.group_size != CHANNEL_WISE:
            return "Intel's NPU guide asks for nf4 channel-wise."
        if self.group_size != CHANNEL_WISE and self.group_size % GROUP_MULTIPLE:
            return (
                "With an older driver the NPU plugin unpacks the weights itself, and then takes only groups of a "
                f"multiple of {GROUP_MULTIPLE}. These have {self.group_size}."
            )
        return None


NPU_PROMPT_LEN = 1024
NPU_RESPONSE_LEN = 128

NPU_PREFILL_CHUNK = 1024

NPU_CHANNEL_WISE_FROM = 5e9
"""Intel's NPU guide advises groups up to about this size."""
