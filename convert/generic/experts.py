"""Experts in the form that OpenVINO's plugins turn back into a routed product: each one takes every token."""

from typing import Any

import torch

from .traceable import use_implementation

_NAME = "vlmconvert"


def use_stacked_experts(model: Any) -> None:
    from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

    ALL_EXPERTS_FUNCTIONS.register(_NAME, _all_experts)
    use_implementation(model.modules(), "experts", _NAME)


def _all_experts(experts: Any, tokens: torch.Tensor, chosen: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    from transformers.integrations.moe import _default_apply_gate

    def projected(states: torch.Tensor, weight: torch.Tensor, bias: str = "") -> torch.Tensor:
        result = torch.bmm(states, weight if experts.is_transposed else weight.transpose(1, 2))
        return result + getattr(experts, bias)[:, None] if experts.has_bias else result

    count = int(experts.down_proj.shape[0])
    repeated = tokens.repeat(count, 1).view(count, -1, int(tokens.shape[-1]))
    is_plain = experts.is_concatenated and not (experts.has_bias or experts.is_transposed)
    if not experts.has_gate:
        inner = experts.act_fn(projected(repeated, experts.up_proj, "up_proj_bias"))
    elif is_plain and type(experts)._apply_gate is _default_apply_gate:
        gate, up = experts.gate_up_proj.chunk(2, dim=-2)
        inner = experts.act_fn(projected(repeated, gate)) * projected(repeated, up)
    else:
        inner = experts._apply_gate(projected(repeated, experts.gate_up_proj, "gate_up_proj_bias"))
    outputs = projected(inner, experts.down_proj, "down_proj_bias").view(count, -1, int(tokens.shape[-1]))
    routing = torch.zeros(tokens.shape[0], count).scatter(1, chosen, shares.float())
    return (outputs * routing.transpose(0, 1)[..., None]).sum(0)
