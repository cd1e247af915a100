"""The role of each tensor in a language model's layers, for those that can be rotated and fitted layer by layer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sublayer:
    """It normalizes the residual stream, projects it, mixes, projects back and adds. Names are those within a layer."""

    norm: str
    readers: tuple[str, ...]
    """The linear layers that read the stream. Their outputs are joined in this order."""
    writer: str
    """The linear layer that writes to the stream."""
    norm_after: str = ""


ATTENTION = Sublayer(
    "input_layernorm", ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"), "self_attn.o_proj"
)
MLP = Sublayer("post_attention_layernorm", ("mlp.gate_proj", "mlp.up_proj"), "mlp.down_proj")
LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3")


@dataclass(frozen=True)
class Decoder:
    """Layers of attention with rotary positions and a gated MLP, with RMS norms."""

    projections: str = "(?!)"
    """A pattern for the weights and biases of the vision layers whose output enters the residual stream."""
    stream_rows: str = "(?!)"
    """A pattern for other tensors whose last axis lies in that stream, besides the token table."""
    model_types: tuple[str, ...] = LLAMA_LIKE
    """The language models of transformers that it may be. The first stands if config.json names none."""
    attention: Sublayer = ATTENTION
    mlp: Sublayer = MLP
    query_norm: str = "self_attn.q_norm"
    key_norm: str = "self_attn.k_norm"
    norm_offset: float = 0.0
    """Each norm multiplies by this plus its weight."""

    @property
    def sublayers(self) -> tuple[Sublayer, Sublayer]:
        return self.attention, self.mlp

    @property
    def linear_layers(self) -> tuple[str, ...]:
        return tuple(name for part in self.sublayers for name in (*part.readers, part.writer))

    @property
    def can_rotate(self) -> bool:
        """A norm after a projection weighs each channel of the stream, which a rotation would mix."""
        return not any(part.norm_after for part in self.sublayers)
