"""Move a part of a graph into a loop."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np


def ancestors(ends: Sequence[Any], starts: Container[Any]) -> dict[str, Any]:
    """By their names, the nodes that compute `ends` from `starts` and from whatever else those depend on."""
    found = {}
    pending = list(ends)
    while pending:
        output = pending.pop()
        node = output.get_node()
        if node.get_name() not in found and output not in starts:
            found[node.get_name()] = node
            pending += node.input_values()
    return found


def copy_between(starts: Sequence[Any], ends: Sequence[Any]) -> Any:
    """A model of its own, with an input for each start. It shares the bytes of its constants with the original."""
    from openvino import Model
    from openvino import opset13 as op

    parameters = [op.parameter(start.get_partial_shape(), start.get_element_type()) for start in starts]
    readers = [start.get_target_inputs() for start in starts]
    _connect(readers, [parameter.output(0) for parameter in parameters])
    copy = Model([op.result(end) for end in ends], parameters).clone()
    _connect(readers, starts)
    for output in (output for node in copy.get_ops() for output in node.outputs()):
        output.get_tensor().set_names(set())
    return copy


def _connect(readers: Sequence[Any], outputs: Sequence[Any]) -> None:
    for its_readers, output in zip(readers, outputs, strict=True):
        for reader in its_readers:
            reader.replace_source_output(output)


def new_loop(name: str, turns: Any, may_start: Any, results: list[Any], parameters: list[Any]) -> Any:
    from openvino import Model
    from openvino import opset13 as op

    goes_on = op.result(op.constant(np.True_))
    loop = op.loop(turns.output(0), may_start.output(0))
    loop.set_function(Model([*results, goes_on], parameters))
    loop.set_special_body_ports([-1, len(results)])
    loop.set_friendly_name(name)
    return loop
