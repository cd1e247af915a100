"""The generation of an NPU, from its code name, its number or the name on a laptop's box."""

import re

from vlmconvert.core.wording import listed, shortened
from vlmconvert.kinds import Npu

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
