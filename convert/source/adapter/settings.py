"""An adapter's adapter_config.json, and the variants of LoRA that cannot be merged."""

import math
import re
from dataclasses import dataclass
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import shortened
from vlmconvert.modeldir.files import ADAPTER_CONFIG

MERGE_THERE = "Merge it with PEFT in the environment that trained it, and name the result as source.model."
_NEVER_MERGES = "Train a plain LoRA adapter, since no single set of weights gives its answers."
_VARIANTS = {
    "alora_invocation_tokens": ("activated LoRA (aLoRA), which acts on some tokens only", _NEVER_MERGES),
    "arrow_config": ("Arrow routing between several adapters", _NEVER_MERGES),
    "use_qalora": ("QA-LoRA, which belongs to a quantized model", _NEVER_MERGES),
    "layer_replication": ("replicated layers", MERGE_THERE),
    "target_parameters": ("LoRA on parameters, such as fused experts", MERGE_THERE),
}
_INITIALISATIONS = ("astra_config", "corda_config", "eva_config", "loftq_config", "lora_ga_config")
"""These stay in the file of an adapter that was converted to plain LoRA, so `init_lora_weights` decides."""
_KNOWN_SWITCHES = ("use_dora", "use_rslora", "megatron_config", "runtime_config", *_INITIALISATIONS)
_LEAVES_THE_BASE = ("true", "false", "gaussian", "eva", "orthogonal", "mica", "nora")
REDUCES_THE_BASE = ("pissa", "olora")
"""These start the adapter with a part of the model's weights, which they take out of the model."""


@dataclass(frozen=True)
class AdapterSettings:
    name: str
    data: dict[str, Any]

    @property
    def start(self) -> str:
        return str(self.data.get("init_lora_weights", True)).lower()

    def names(self, key: str) -> list[str]:
        value = self.data.get(key)
        return [str(name) for name in value] if isinstance(value, list) else []

    def finds(self, key: str, module: str) -> bool:
        """As PEFT reads `target_modules` and `exclude_modules`: one pattern, or a list of the ends of names."""
        if isinstance(pattern := self.data.get(key), str):
            return self._matches(key, pattern, module)
        return any(f".{module}".endswith(f".{name}") for name in self.names(key))

    def rank(self, module: str) -> float:
        return self._for_layer("r", "rank_pattern", module)

    def scale(self, module: str) -> float:
        rank = self.rank(module)
        alpha = self._for_layer("lora_alpha", "alpha_pattern", module)
        return alpha / (math.sqrt(rank) if self.data.get("use_rslora") else rank)

    def _for_layer(self, key: str, patterns_key: str, module: str) -> float:
        patterns = self.data.get(patterns_key)
        if not isinstance(patterns, dict):
            patterns = {}
        value = self.data.get(key, 8)
        for pattern, own in patterns.items():
            if self._matches(patterns_key, rf"(.*\.)?({pattern})", module):
                value = own
                break
        if type(value) not in (int, float) or not math.isfinite(value):
            raise self.unusable(key, f"{shortened(value)!r} is not a number")
        return float(value)

    def _matches(self, key: str, pattern: str, module: str) -> bool:
        try:
            return bool(re.fullmatch(pattern, module))
        except re.error as error:
            raise self.unusable(key, f"it is not a valid pattern ({error})") from error

    def unusable(self, key: str, reason: str) -> UsageError:
        return UsageError(f"{key} in {ADAPTER_CONFIG} of {self.name} is unusable: {reason}.", "Restore the file.")


def refuse_variant(settings: AdapterSettings) -> None:
    name = settings.name
    if settings.data.get("peft_type") != "LORA":
        if str(settings.data.get("peft_type") or "LORA").strip().upper() == "LORA":
            raise settings.unusable("peft_type", "it must be exactly LORA")
        message = f"{name} is a {shortened(settings.data.get('peft_type'))} adapter, and only LoRA is merged."
        raise UsageError(message, "Merge it with PEFT, and name the result as source.model.")
    for key in filter(settings.data.get, settings.data):
        if key in _VARIANTS:
            what, fix = _VARIANTS[key]
            raise UsageError(f"{name} sets {key}, for {what}, and so cannot be merged.", fix)
        # PEFT names the switch of each new variant so, and an unknown one may change the arithmetic.
        if (key.startswith("use_") or key.endswith("_config")) and key not in _KNOWN_SWITCHES:
            raise UsageError(
                f"{name} sets {shortened(key)}, a variant of LoRA that cannot be merged here.", MERGE_THERE
            )
    if settings.start not in (*_LEAVES_THE_BASE, *REDUCES_THE_BASE):
        raise UsageError(
            f"{name} has init_lora_weights: {shortened(settings.start)}, so it was trained on changed base weights "
            "that cannot be computed again, and cannot be merged.",
            "Name the changed model as source.model and set init_lora_weights to true, or save the adapter with "
            "path_initial_model_for_weight_conversion.",
        )
