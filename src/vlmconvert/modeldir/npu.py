"""What the NPU takes, and its generation by its code name, its number or the name on a laptop's box."""

import re
from dataclasses import dataclass

from vlmconvert.core.wording import listed, shortened
from vlmconvert.kinds import CHANNEL_WISE, USUAL_FOUR_BITS, Npu, NumberType, WeightFormat

GROUP_MULTIPLE = 64
_TRADE_WORDS = re.compile(r"\((r|tm)\)|[®™]|intel|core|ultra|processor|plus")
_NAMES = {
    Npu.METEOR_LAKE: r"meteorlake|mtl|arrowlake|arl|(npu)?3720",
    Npu.LUNAR_LAKE: r"lunarlake|lnl|(npu)?4000|[579]?2\d\dv",
    Npu.PANTHER_LAKE: r"pantherlake|ptl|(npu)?5010",
}
_ULTRA_MODELS = {
    Npu.METEOR_LAKE: r"series1|[579]?(1\d\d[hu]l?|2\d\d(h|hx|u|s|k|kf|f|t))",
    Npu.PANTHER_LAKE: r"series3|x?[579]?3\d\dh|x?[579]3\d\d",
}
"""Processors without "Ultra" have such numbers too, and another NPU or none."""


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


def parse_npu(text: str) -> Npu:
    """Take `lunar-lake`, `4000` or `Core Ultra 7 258V`. Raises ValueError."""
    name = text[:100].lower()
    word = re.sub(r"[\W_]+", "", _TRADE_WORDS.sub("", name))
    if npu := _named(word, _NAMES):
        return npu
    choices = listed(Npu, "or")
    if npu := _named(word, _ULTRA_MODELS):
        if "ultra" in name:
            return npu
        raise ValueError(
            f"{shortened(text, 60)!r} is not the name of a Core Ultra, and other Core processors have no NPU or one "
            f"that vlmconvert does not compile for; give the whole name with Ultra, or {choices}"
        )
    if word == "series2":
        raise ValueError("Core Ultra Series 2 has two NPUs: lunar-lake if its number ends in V, and else meteor-lake")
    raise ValueError(
        f"{shortened(text, 60)!r} is not an NPU generation; give {choices}, or a name such as Core Ultra 7 258V"
    )


def _named(word: str, patterns: dict[Npu, str]) -> Npu | None:
    return next((npu for npu, pattern in patterns.items() if re.fullmatch(pattern, word)), None)
