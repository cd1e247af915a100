"""Experts, which a model holds fused, a checkpoint may hold apart, and the exporter may split in two."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..skeleton.model import Join
from ..source.tensors import Tensor

_APART = re.compile(r"(?P<module>.+\.experts)\.\d+\.(?P<layer>gate_proj|up_proj|down_proj)\.weight")
_FUSED_FROM = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}


@dataclass(frozen=True)
class Joined:
    tensor: Tensor
    """As the model has it."""
    join: Join | None = None
    """None if the checkpoint has it so too."""

    @property
    def holds_experts(self) -> bool:
        return len(self.tensor.shape) == 3 and ".experts." in self.tensor.name

    def halves(self) -> tuple["Joined", ...]:
        """The gate and the up projection of all experts, if this holds both, one above the other."""
        whole = self.tensor
        if not self.holds_experts or not whole.name.endswith("gate_up_proj") or whole.shape[1] % 2:
            return ()
        experts, rows, columns = whole.shape
        length = rows // 2 * columns
        pieces = self.join.pieces if self.join else [(whole.name, start) for start in range(0, whole.count, length)]
        half = replace(whole, shape=(experts, rows // 2, columns))
        return tuple(
            Joined(replace(half, name=whole.name.replace("gate_up_proj", layer)), Join(length, pieces[index::2]))
            for index, layer in enumerate(_FUSED_FROM["gate_up_proj"])
        )


def fuse_experts(tensors: Iterable[Tensor]) -> list[Joined]:
    """As transformers 5 does when it loads them. Experts that differ in shape or type are left to transformers."""
    result = []
    modules: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for tensor in tensors:
        if match := _APART.fullmatch(tensor.name):
            modules[match["module"]][tensor.name] = tensor
        else:
            result.append(Joined(tensor))
    for module, apart in modules.items():
        result += _fused(module, apart) or map(Joined, apart.values())
    return result


def _fused(module: str, apart: dict[str, Tensor]) -> list[Joined]:
    experts = -(-len(apart) // 3)
    fused = []
    for name, layers in _FUSED_FROM.items():
        names = [f"{module}.{expert}.{layer}.weight" for expert in range(experts) for layer in layers]
        if not apart.keys() >= set(names) or len({(apart[one].shape, apart[one].dtype) for one in names}) > 1:
            return []
        first = apart[names[0]]
        whole = replace(first, name=f"{module}.{name}", shape=(experts, len(layers) * first.shape[0], *first.shape[1:]))
        fused.append(Joined(whole, Join(first.count, [(one, 0) for one in names])))
    return fused
