"""The sizes and settings of a language model's layers, as transformers reads them from its config."""

from dataclasses import dataclass, replace
from typing import Any

from vlmconvert.families import Family, Role
from vlmconvert.modeldir.files import CONFIG

from ..source.decoder_tensors import language_config
from ..source.older_form import for_transformers_4


@dataclass(frozen=True)
class Attending:
    """How one layer looks back."""

    frequencies: tuple[float, ...]
    amplitude: float = 1.0
    window: int | None = None


@dataclass(frozen=True)
class DecoderShape:
    heads: int
    kv_heads: int
    head_size: int
    score_scale: float
    epsilon: float
    activation: str
    layers: tuple[Attending, ...]
    position_axes: tuple[int, ...]
    """For each frequency, the axis of the positions that it takes."""
    embedding_scale: float = 1.0
    images_see_ahead: bool = False
    """The tokens of an image attend to each other both ways."""


def read_shape(config: dict[str, Any], family: Family) -> DecoderShape:
    """Runs in a worker, with the installed transformers."""
    import transformers
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    stated = language_config(for_transformers_4({CONFIG: config})[CONFIG], family)
    text = transformers.AutoConfig.for_model(**{key: value for key, value in stated.items() if key != "auto_map"})
    head_size = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    scaling = getattr(text, "rope_scaling", None) or {}
    frequencies, amplitude = ROPE_INIT_FUNCTIONS[scaling.get("rope_type", scaling.get("type", "default"))](text, "cpu")
    window = getattr(text, "sliding_window", None)
    full = Attending(tuple(frequencies.tolist()), float(amplitude))
    sliding = replace(full, window=window)
    if base := getattr(text, "rope_local_base_freq", None):
        sliding = Attending(tuple(base ** (-index / head_size) for index in range(0, head_size, 2)), window=window)
    kinds = getattr(text, "layer_types", None) or ["sliding_attention"] * text.num_hidden_layers
    ports = family.submodel(Role.LANGUAGE).inputs or ()
    return DecoderShape(
        heads=text.num_attention_heads,
        kv_heads=text.num_key_value_heads,
        head_size=head_size,
        score_scale=getattr(text, "query_pre_attn_scalar", head_size) ** -0.5,
        epsilon=text.rms_norm_eps,
        activation=getattr(text, "hidden_activation", None) or text.hidden_act,
        layers=tuple(sliding if kind == "sliding_attention" else full for kind in kinds),
        position_axes=_position_axes(scaling, len(frequencies)),
        embedding_scale=text.hidden_size**0.5
        if family.scales_embeddings
        else config.get(family.embedding_scale_key) or 1,
        images_see_ahead=any(port.needs_whole_prompt for port in ports),
    )


def _position_axes(scaling: dict[str, Any], count: int) -> tuple[int, ...]:
    sections = scaling.get("mrope_section") or [count]
    if scaling.get("mrope_interleaved"):
        return tuple(index % 3 if index < 3 * sections[index % 3] else 0 for index in range(count))
    return tuple(axis for axis, length in enumerate(sections) for _ in range(length))
