"""Trace the language model of any VLM. It runs without a cache, and our attention function adds the past."""

from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
import transformers

from vlmconvert.families import Carried

from . import complex_numbers
from .obstacles import Obstacle
from .states import stateful
from .traceable import Call, converted, named, spread, use_implementation

_NAME = "vlmconvert_language"
_BATCH, _PAST, _NEW = 2, 3, 5
_conv1d = torch.nn.functional.conv1d


@dataclass(frozen=True)
class _Causal:
    """Stands for a mask."""

    window: int | None


def _kind_of_mask(local_size: int | None = None, config: Any = None, **_: Any) -> _Causal:
    is_chunk = local_size == getattr(config, "attention_chunk_size", None)  # the plan ends a conversation before it
    return _Causal(None if is_chunk else local_size)


@dataclass
class _Memory:
    """In a first run it notes which states and masks the model needs. In the trace it is given them."""

    states: list[torch.Tensor] | None = None
    masks: dict[int | None, torch.Tensor] = field(default_factory=dict)
    new_states: list[torch.Tensor] = field(default_factory=list)
    windows: list[int | None] = field(default_factory=list)
    embeddings: Any = None

    def _after_past(self, new: torch.Tensor, axis: int) -> torch.Tensor:
        return new if self.states is None else torch.cat([self.states[len(self.new_states)], new], axis)

    def attend(self, _: Any, query: Any, key: Any, value: Any, attention_mask: Any = None, **options: Any) -> Any:
        if not isinstance(attention_mask, _Causal) or any(options.get(n) is not None for n in ("softcap", "s_aux")):
            raise Obstacle("its attention has a mask, a cap or sinks of its own")
        self.windows.append(attention_mask.window)
        for states in (key, value):
            self.new_states.append(self._after_past(states, -2))
        key, value = (spread(states, int(query.shape[1])) for states in self.new_states[-2:])
        mask = self.masks.get(attention_mask.window)
        mixed = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=options.get("scaling"))
        return mixed.transpose(1, 2).contiguous(), None

    def convolve(self, states: Any, weight: Any, bias: Any = None, **options: Any) -> Any:
        """A causal convolution of each channel, whose state is its last inputs."""
        channels, _, taps = map(int, weight.shape)
        if self.states is None:
            self.new_states.append(torch.zeros(_BATCH, channels, taps))
            return _conv1d(states, weight, bias, **options)
        # The NPU's pipeline pads a prompt with zeros. With paged attention there is no mask that would show them.
        is_token = self.embeddings.abs().amax(-1) > 0
        joined = self._after_past(states * is_token[:, None], -1)
        self.new_states.append(joined[:, :, -taps:])
        result = _conv1d(joined, weight, groups=channels)[:, :, 1:]
        return result if bias is None else result + bias[:, None]


def _logits(model: Any, carried: Carried, memory: _Memory, embeddings: Any, positions: Any) -> torch.Tensor:
    transformers.AttentionInterface.register(_NAME, memory.attend)
    memory.embeddings = embeddings
    width = int(embeddings.shape[-1]) // (1 + carried.feature_levels)
    own, *features = embeddings.split(width, -1) if carried.feature_levels else [embeddings]

    def with_features(_: Any, arguments: Any, options: dict[str, Any]) -> Any:
        return arguments, options | {"deepstack_visual_embeds": features} if features else options

    with (
        complex_numbers.as_pairs(),
        patch.object(torch.nn.functional, "conv1d", memory.convolve),
        model.get_decoder().register_forward_pre_hook(with_features, with_kwargs=True),
    ):
        logits: torch.Tensor = model(inputs_embeds=own, position_ids=positions, use_cache=False).logits
    return logits


def language_graph(model: Any, carried: Carried) -> Any:
    decoder = model.get_decoder()
    transformers.AttentionMaskInterface.register(_NAME, _kind_of_mask)
    use_implementation(decoder.modules(), "attn", _NAME)
    decoder._deepstack_process = lambda states, _, features: states + features  # they are zeros for text

    embeddings = torch.zeros(_BATCH, _NEW, embedding_width(model, carried))
    axes = [3] * carried.has_three_axes
    positions = torch.arange(_PAST, _PAST + _NEW).expand(*axes, _BATCH, _NEW).contiguous()
    needed = _Memory()
    _logits(model, carried, needed, embeddings, positions)
    if not needed.windows:
        raise Obstacle("its layers do not take the attention function that transformers lets a caller set")
    windows = list(dict.fromkeys(needed.windows))
    masks = [torch.zeros(_BATCH, 1, _NEW, _PAST + _NEW) for _ in windows]
    states = [(state[:, :, :_PAST] if state.ndim == 4 else state).clone() for state in needed.new_states]

    def step(embeddings: Any, positions: Any, *others: Any) -> Any:
        memory = _Memory(list(others[len(windows) :]), dict(zip(windows, others, strict=False)))
        return _logits(model, carried, memory, embeddings, positions), *memory.new_states

    shapes = [[-1, -1, embeddings.shape[-1]], [*axes, -1, -1], *[[-1, 1, -1, -1]] * len(windows)]
    shapes += [[-1, each.shape[1], *[-1] * (each.ndim == 4), each.shape[-1]] for each in states]
    graph = converted(Call(step, model=model), [embeddings, positions, *masks, *states], shapes)
    return stateful(graph, windows)


def embedding_width(model: Any, carried: Carried) -> int:
    return int(model.get_input_embeddings().embedding_dim) * (1 + carried.feature_levels)


def text_embeddings_graph(model: Any, carried: Carried) -> Any:
    table = model.get_input_embeddings()
    beside = embedding_width(model, carried) - table.embedding_dim

    def embed(ids: torch.Tensor) -> Any:
        return torch.nn.functional.pad(table(ids), (0, beside)) if beside else table(ids)

    graph = converted(Call(embed, embed_tokens=table), [torch.ones(_BATCH, _NEW, dtype=torch.int64)], [[-1, -1]])
    named(graph.get_parameters()[0], "input")
    graph.output(0).get_tensor().set_names({"inputs_embeds"})
    return graph
