"""What is planned for one submodel. Workers import this, so it imports little."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vlmconvert.core.wording import listed
from vlmconvert.families import Submodel
from vlmconvert.kinds import CHANNEL_WISE, FOUR_BITS, INTEGER_FORMATS, WeightFormat

from ..source.tensors import Tensor

METHODS = ("awq", "scale_estimation", "gptq")
BY_WEIGHTS = "weight_quantization_error"
BY_ACTIVATIONS = "max_activation_variance"
NO_FALLBACK = "error"
LAYOUT_SETTINGS = ("all_layers", "backup_precision", "group_size_fallback")
"""They choose which layers get 4 bits and what the others get, and have optimum-cli's names and values."""


@dataclass(frozen=True)
class Compression:
    weights: WeightFormat
    symmetric: bool = True
    group_size: int = CHANNEL_WISE
    ratio: float = 1.0
    ignored_layers: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    sensitivity: str = BY_WEIGHTS
    layerwise: bool = False
    rotate: bool = False
    all_layers: bool = False
    backup_precision: str | None = None
    """None leaves it to NNCF."""
    group_size_fallback: str = NO_FALLBACK
    int8_activations: bool = False

    @property
    def plain(self) -> "Compression":
        """As NNCF lays the graph out."""
        return replace(self, layerwise=False, rotate=False)

    @property
    def is_calibrated(self) -> bool:
        """By NNCF."""
        return bool(self.methods) or self.sensitivity != BY_WEIGHTS or self.int8_activations

    @property
    def layout(self) -> dict[str, Any]:
        """Those of LAYOUT_SETTINGS that are not as usual."""
        usual = Compression(self.weights)
        return {key: getattr(self, key) for key in LAYOUT_SETTINGS if getattr(self, key) != getattr(usual, key)}

    def as_recipe(self) -> dict[str, Any]:
        """Only the settings that bear on this format."""
        settings: dict[str, Any] = {"weights": self.weights.value}
        if self.weights in INTEGER_FORMATS:
            settings["symmetric"] = self.symmetric
        if self.weights in FOUR_BITS:
            settings |= {"group_size": self.group_size, "ratio": self.ratio, **self.layout}
        settings |= dict.fromkeys(self.methods, True)
        if self.is_calibrated and self.ratio < 1:
            settings["sensitivity"] = self.sensitivity
        if self.int8_activations:
            settings["activations"] = WeightFormat.INT8.value
        if self.layerwise:
            settings["layerwise"] = True
        if self.layerwise or self.rotate:
            settings["rotate"] = self.rotate
        if self.ignored_layers:
            settings["ignored_layers"] = list(self.ignored_layers)
        return settings

    def __str__(self) -> str:
        if self.weights == WeightFormat.STORED:
            return "the source's precision"
        words = [self.weights.value]
        if self.weights in INTEGER_FORMATS:
            words.append("symmetric" if self.symmetric else "asymmetric")
        if self.weights in FOUR_BITS:
            words.append("channel-wise" if self.group_size == CHANNEL_WISE else f"group {self.group_size}")
            if self.ratio < 1:
                words.append(f"ratio {self.ratio:g}")
        recovery = self.methods if self.sensitivity == BY_WEIGHTS else (*self.methods, self.sensitivity)
        if self.int8_activations:
            words.append("with int8 activations")
        if recovery:
            words.append(f"with {listed(recovery)}")
        layout = [key if value is True else f"{key} {value}" for key, value in self.layout.items()]
        return ", ".join([" ".join(words), *layout, *["rotated"] * self.rotate, *["layerwise"] * self.layerwise])


@dataclass(frozen=True)
class SubmodelPlan:
    submodel: Submodel
    compression: Compression
    tensors: tuple[Tensor, ...]
    ignored: frozenset[str]
    """The names of the tensors that `ignored_layers` finds."""
    group_sizes: tuple[int, ...]
    """The usual ones that divide every layer."""
    static: bool = False
    onnx: Path | None = None
    ladder: tuple[Compression, ...] = ()
    """For `weights: auto`, the settings to try. Until one is chosen, `compression` only serves the estimates."""
    may_round_output: bool = False
    """Whether `auto` may also give the output layer 4 bits, which each token reads whole."""

    @property
    def stage(self) -> str:
        name = self.submodel.name
        is_stored = self.compression.weights == WeightFormat.STORED
        return f"Writing {name} uncompressed" if is_stored else f"Compressing {name} to {self.compression.plain}"

    @property
    def candidates(self) -> tuple[Compression, ...]:
        return self.ladder or (self.compression,)

    @property
    def may_calibrate(self) -> bool:
        return any(compression.is_calibrated for compression in self.candidates)

    @property
    def may_fit(self) -> bool:
        return any(compression.layerwise for compression in self.candidates)

    @property
    def may_rotate(self) -> bool:
        return any(compression.rotate for compression in self.candidates)

    def as_recipe(self) -> dict[str, Any]:
        return {**self.compression.as_recipe(), "static": self.static}

    @property
    def weight_count(self) -> int:
        return sum(tensor.count for tensor in self.tensors)
