"""What several passes do to an `openvino.Model`. Only workers call these."""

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
