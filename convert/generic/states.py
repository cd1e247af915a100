"""Give a traced language model the ports, the masks and the states that GenAI expects."""

from typing import Any

import numpy as np
import openvino
from openvino import opset13 as op

from vlmconvert.core import upstream
from vlmconvert.families.generic.carried import KEEPS_F16_CACHE

from .traceable import named

_HIDDEN = np.float32(-65504)
"""The lowest number of 16 bits."""
_SMALL_CACHE = 24_000
"""Values for each token. Up to here, the CPU loses more time by rounding them to 8 bits than it gains in reading."""


def stateful(graph: Any, windows: list[int | None]) -> Any:
    """The graph takes embeddings, positions, a mask for each window and the states. It puts out logits and states."""
    embeddings, positions, *others = graph.get_parameters()
    named(embeddings, "inputs_embeds")
    named(positions, "position_ids")
    attention_mask = named(op.parameter([-1, -1], np.int64), "attention_mask")
    beams = named(op.parameter([-1], np.int32), "beam_idx")
    for window, mask in zip(windows, others, strict=False):
        mask.output(0).replace(_causal_mask(attention_mask, embeddings, window).output(0))
    graph.output(0).get_tensor().set_names({"logits"})

    states = others[len(windows) :]
    names = _state_names(states)
    for state, output, (past, present) in zip(states, graph.outputs[1:], names.items(), strict=True):
        readers = named(state, past).output(0).get_target_inputs()
        output.get_tensor().set_names({present})
        reordered = op.gather(state, beams, _integer(0))
        for reader in readers:
            reader.replace_source_output(reordered.output(0))
    model = openvino.Model(graph.get_results(), [attention_mask, positions, embeddings, beams, *states], "language")
    upstream.make_stateful(model, names)
    _start_empty(model, embeddings)
    # As optimum-intel's exports have them, for the GPU.
    model.set_rt_info("f16", ["runtime_options", "KV_CACHE_PRECISION"])
    model.set_rt_info("8.0", ["runtime_options", "ACTIVATIONS_SCALE_FACTOR"])
    caches = (state.get_partial_shape() for state in states if len(state.get_partial_shape()) == 4)
    if sum(heads.get_length() * width.get_length() for _, heads, _, width in caches) <= _SMALL_CACHE:
        model.set_rt_info(True, KEEPS_F16_CACHE)
    return model


def _state_names(states: list[Any]) -> dict[str, str]:
    """The plugins know a state's kind by its name."""
    names = {}
    caches = convolutions = 0
    for state in states:
        if len(state.get_partial_shape()) == 4:
            name = f"{caches // 2}.{'value' if caches % 2 else 'key'}"
            names[f"past_key_values.{name}"] = f"present.{name}"
            caches += 1
        else:
            names[f"cache_params.past.conv.{convolutions}"] = f"cache_params.present.conv.{convolutions}"
            convolutions += 1
    return names


def _start_empty(model: Any, embeddings: Any) -> None:
    batch = op.gather(op.shape_of(embeddings), _integer([0]), _integer(0))
    for state in (node for node in model.get_ops() if node.get_type_name() == "ReadValue"):
        sides = [side.get_min_length() for side in state.get_output_partial_shape(0)]
        shape = op.concat([batch, _integer(sides[1:])], 0)
        state.set_arguments([op.broadcast(op.constant(np.float32(0)), shape)])
    model.validate_nodes_and_infer_types()


def _integer(value: Any) -> Any:
    return op.constant(np.array(value, np.int64))


def _causal_mask(attention_mask: Any, embeddings: Any, window: int | None) -> Any:
    """The rewrite to paged attention drops the mask. It finds a window only in this very chain, idle steps too."""
    total = op.gather(op.shape_of(attention_mask), _integer(1), _integer(0))
    new = op.gather(op.shape_of(embeddings), _integer(1), _integer(0))
    queries = op.unsqueeze(op.range(op.subtract(total, new), total, _integer(1), "i64"), _integer([0, 1, 3]))
    keys = op.unsqueeze(op.range(_integer(0), total, _integer(1), "i64"), _integer([0, 1, 2]))
    is_seen = op.less_equal(keys, queries)
    if window:
        always = op.constant(np.array(True))
        is_near = op.bitwise_and(always, op.greater(keys, op.add(queries, _integer(-window))))
        is_seen = op.bitwise_and(always, op.bitwise_and(is_near, is_seen))
    is_seen = op.bitwise_and(is_seen, op.unsqueeze(op.convert(attention_mask, "boolean"), _integer([1, 2])))
    is_seen = op.broadcast(is_seen, op.shape_of(is_seen), broadcast_spec="BIDIRECTIONAL")
    mask = op.select(is_seen, op.constant(np.float32(0)), op.constant(_HIDDEN))
    return op.slice(mask, _integer([0]), op.unsqueeze(total, _integer([0])), _integer([1]), _integer([3]))
