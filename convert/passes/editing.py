"""What several passes do to an `openvino.Model`. Only workers call these."""

from collections.abc import Callable
from typing import Any

import numpy as np


def names_of(node: Any) -> set[str]:
    """Of an input or a constant. Any other node has none here."""
    if node.get_type_name() not in ("Parameter", "Constant"):
        return set()
    return {node.get_friendly_name(), *node.output(0).get_names()}


def feed_constant(node: Any, name: str, values: Any) -> bool:
    """Whatever reads `node` reads a new constant instead. Return whether anything does."""
    from openvino import opset13

    constant = opset13.constant(np.array(values), node.get_element_type(), name=name)
    readers = node.output(0).get_target_inputs()
    for reader in readers:
        reader.replace_source_output(constant.output(0))
    return bool(readers)


def port(model: Any, name: str) -> Any:
    return model.input(name).get_node().output(0)


def has_node(model: Any, name: str) -> bool:
    return any(node.get_friendly_name() == name for node in model.get_ops())


def node_named(model: Any, name: str) -> Any:
    return next(node for node in model.get_ops() if node.get_friendly_name() == name)


def divert(output: Any, change: Callable[[Any], Any], name: str) -> None:
    """Whatever reads `output` reads the node that `change` makes of it, which gets this name."""
    readers = output.get_target_inputs()
    node = change(output)
    node.set_friendly_name(name)
    for reader in readers:
        reader.replace_source_output(node.output(0))


def take_over(old: Any, new: Any) -> None:
    """The output `new` gets the readers and the names of `old`."""
    names = old.get_names()
    old.get_tensor().set_names(set())
    for reader in old.get_target_inputs():
        reader.replace_source_output(new)
    new.get_tensor().set_names(names)


def length_of(tensor: Any, axis: int = 0) -> Any:
    """With one axis."""
    from openvino import opset13 as op

    return op.gather(op.shape_of(tensor), [axis], 0)


def counting(length: Any) -> Any:
    """From 0, for a length with one axis or none."""
    from openvino import opset13 as op

    return op.range(np.int64(0), op.reshape(length, np.zeros(0, np.int64), False), np.int64(1), "i64")


def places_of(is_chosen: Any) -> Any:
    """As NonZero, for which the GPU plugin has no kernel on some devices. All other places go to one spare slot."""
    from openvino import opset13 as op

    ones = op.convert(is_chosen, "i64")
    count = op.reduce_sum(ones, [0], True)
    slots = op.select(is_chosen, op.cum_sum(ones, np.int64(0), exclusive=True), count)
    room = counting(op.add(count, np.int64(1)))
    return op.slice(op.scatter_update(room, slots, counting(length_of(ones)), np.int64(0)), [0], count, [1])
