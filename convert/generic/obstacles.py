"""What in a model's architecture keeps GenAI from running it, as its config and its classes show it."""

import inspect
import re
from typing import Any

from vlmconvert.core.wording import listed

_LAYERS = ("full_attention", "sliding_attention", "chunked_attention", "conv")
_BOTH_WAYS = re.compile(r"block_sequence_ids|token_type_ids_mask_function")
_CROSS = re.compile(r"Cross\w*Att", re.IGNORECASE)


class Obstacle(Exception):
    """The message completes "because ..."."""


def refuse_architecture(model: Any) -> None:
    """`model` needs no weights."""
    config = model.config
    text = config.get_text_config()
    if config.is_encoder_decoder:
        raise Obstacle("it has an encoder and a decoder, and GenAI's pipeline for VLMs runs only a decoder")
    decoder = model.get_decoder()
    if any(_CROSS.search(type(module).__name__) for module in decoder.modules()):
        raise Obstacle("its images enter by cross-attention, and GenAI can only put them into the prompt")
    if other := sorted(set(getattr(text, "layer_types", None) or ()) - set(_LAYERS)):
        raise Obstacle(f"it has layers of the kind {listed(other)}, whose state the generic exporter cannot keep")
    may_attend_both_ways = _BOTH_WAYS.search(inspect.getsource(inspect.getmodule(model) or type(model)))
    if may_attend_both_ways and getattr(text, "use_bidirectional_attention", True):
        raise Obstacle("an image's tokens attend both ways, and GenAI tells a generic graph nothing of where they are")
    if getattr(text, "attn_logit_softcapping", None) or any(name.endswith(".sinks") for name in decoder.state_dict()):
        raise Obstacle("its attention caps its scores or has sinks, which the generic exporter cannot write")
    if not hasattr(model, "get_image_features") and not hasattr(model.base_model, "get_image_features"):
        raise Obstacle("its class has no get_image_features, by which the exporter finds the encoder")


def exact_context(config: Any) -> int | None:
    """The length past which the model changes its attention in a way that a traced graph does not."""
    text = config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or {}
    lengths = [getattr(text, "attention_chunk_size", None)]
    if rope.get("rope_type") == "longrope":
        lengths.append(rope.get("original_max_position_embeddings"))
    return min(filter(None, lengths), default=None)
