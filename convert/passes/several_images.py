"""Let Pixtral's encoder take all images of a prompt, each of any size.

The exporter traces one small image, and the graph keeps its batch and the length of its attention mask. The processor
pads a prompt's images with zeros to one size, and optimum-intel expects the patches of each without that padding.
"""

from functools import partial
from typing import Any

import numpy as np

from vlmconvert.families import submodels_of
from vlmconvert.kinds import Correction

from .editing import divert, has_node, port
from .model import Pass, if_needed

_NAME = Correction.SEVERAL_IMAGES


def take_a_batch(model: Any, _: object) -> bool:
    from openvino import opset13 as op

    if has_node(model, _NAME):
        return False
    nodes = model.get_ordered_ops()
    convolution, first_rows, cosine = (_first(nodes, kind) for kind in ("Convolution", "Transpose", "Cos"))
    angles = cosine.input_value(0).get_node()
    while angles.get_type_name() != "Gather":
        angles = angles.input_value(0).get_node()

    batch = convolution.output(0)
    divert(batch, lambda patches: op.gather(patches, [0], 0), "first image")  # the positions follow from its shape
    kept = op.reshape(op.non_zero(op.reshape(_are_real(model, convolution), [-1], False)), [-1], False)
    each = op.reduce_prod(op.gather(op.shape_of(batch), [2, 3], 0), [0], True)
    rows = op.reshape(op.transpose(batch, [0, 2, 3, 1]), [-1, batch.get_partial_shape()[1].get_length()], False)
    divert(first_rows.output(0), lambda old: op.convert(op.gather(rows, kept, 0), old.get_element_type()), _NAME)
    positions = op.gather(angles.input_value(1), op.floor_mod(kept, each), 0)
    angles.input(1).replace_source_output(positions.output(0))

    image = op.divide(kept, each)
    same_image = op.equal(op.unsqueeze(image, [0, 1, 2]), op.unsqueeze(image, [0, 1, 3]))
    for attention in (node for node in nodes if node.get_type_name() == "ScaledDotProductAttention"):
        attention.input(3).replace_source_output(same_image.output(0))
    return True


def _first(nodes: list[Any], kind: str) -> Any:
    return next(node for node in nodes if node.get_type_name() == kind)


def _are_real(model: Any, convolution: Any) -> Any:
    """For each patch of the batch. Normalized pixels are zero in all three channels only where they are padding."""
    from openvino import opset13 as op

    edges = convolution.get_attributes()["strides"]
    brightest = op.reduce_max(op.absolute(port(model, "pixel_values")), [1], True)
    in_patch = op.max_pool(brightest, edges, [1, 1], [0, 0], [0, 0], edges).output(0)
    return op.greater(in_patch, op.convert_like(np.float32(0), in_patch))


SEVERAL_IMAGES = Pass(
    name=_NAME.value,
    purpose="optimum-intel takes several images, and each of any size",
    submodels=submodels_of(_NAME),
    settings_for=partial(if_needed, _NAME),
    edit=take_a_batch,
)
