"""Read Muse Glimmer's learned positions with the image's height and width swapped, as its maker's code does.

transformers 5.15 and optimum-intel do not swap them. transformers 5.27 does.
"""

from functools import partial
from typing import Any

from vlmconvert.families import submodels_of
from vlmconvert.kinds import Correction

from .editing import has_node
from .model import Pass, if_needed

_NAME = Correction.TABLE_ORDER


def swap_sides(model: Any, _: Any) -> bool:
    from openvino import opset13 as op

    if has_node(model, _NAME):
        return False
    # The exporter makes floats of these four for the table alone: (row + 0.5) * (side / height), and so for columns.
    casts = [node for node in model.get_ordered_ops() if _makes_floats_of_a_list(node)]
    places = [node for node in casts if _readers(node)[0].get_type_name() == "Add"]
    column, row = sorted(places, key=lambda node: node.input_value(0).get_node().get_type_name() != "Subtract")
    height, width = (_side_that_scales(place, casts) for place in (row, column))
    rows, columns, heights, widths = (node.input_value(0) for node in (row, column, height, width))
    index = op.add(op.multiply(rows, widths), columns, name=_NAME)
    row.input(0).replace_source_output(op.divide(index, heights).output(0))
    column.input(0).replace_source_output(op.floor_mod(index, heights).output(0))
    height.input(0).replace_source_output(widths)
    width.input(0).replace_source_output(heights)
    return True


def _readers(node: Any) -> list[Any]:
    return [reader.get_node() for reader in node.output(0).get_target_inputs()]


def _makes_floats_of_a_list(node: Any) -> bool:
    if node.get_type_name() != "Convert" or len(node.get_output_partial_shape(0)) != 1:
        return False
    return bool(node.get_element_type().is_real() and node.get_input_element_type(0).get_type_name() == "i64")


def _side_that_scales(place: Any, casts: list[Any]) -> Any:
    (product,) = _readers(_readers(place)[0])
    nodes = [product.input_value(1).get_node()]
    while nodes[0] not in casts:
        nodes += [value.get_node() for value in nodes.pop(0).input_values()]
    return nodes[0]


TABLE_ORDER = Pass(
    name=_NAME.value,
    purpose="each patch gets the learned position that the model was trained with",
    submodels=submodels_of(_NAME),
    settings_for=partial(if_needed, _NAME),
    edit=swap_sides,
)
