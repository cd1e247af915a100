"""Encode the images of a prompt one after the other, where the export attends over all of them behind a mask."""

from typing import Any

import numpy as np

from vlmconvert.families.qwen2_vl import BOUNDS_OF_MASKS, IMAGE_MASK
from vlmconvert.kinds import Device, Speedup

from .bounds import END, bounds_name, mask_name, take_bounds
from .editing import counting, has_node, length_of, node_named, places_of, port, take_over
from .loops import copy_between, new_loop
from .model import ENCODER, Pass, Subject

_NAME = Speedup.IMAGE_BY_IMAGE
_IMAGE_BOUNDS = BOUNDS_OF_MASKS[IMAGE_MASK]
_LONGEST = "patches of the largest image"


def joins_images(subject: Subject) -> tuple[()] | None:
    """The GPU plugin has a kernel that it finds by the mask, and the NPU needs fixed shapes."""
    family = subject.family
    ports = [port.name for port in family.submodel(family.vision_attention_in).inputs or ()]
    return () if _IMAGE_BOUNDS in ports and subject.target.device == Device.CPU else None


def loop_over_images(model: Any, _: object) -> bool:
    from openvino import opset13 as op

    if has_node(model, _NAME):
        return False
    take_bounds(model)
    starts = _starts(model)
    _drop_mask(model)
    ends = [result.input_value(0) for result in model.get_results()]
    encoder = copy_between(list(starts.values()), ends)

    images = op.convert(starts[_IMAGE_BOUNDS], "i64")
    firsts = op.slice(images, [0], [-1], [1])
    lasts = op.slice(images, [1], END, [1])
    lengths = op.subtract(lasts, firsts)
    starts[_LONGEST] = op.reduce_max(lengths, [0], True).output(0)
    whole = {name: op.parameter(start.get_partial_shape(), start.get_element_type()) for name, start in starts.items()}
    first, last = (op.parameter([1], np.int64) for _ in range(2))
    for name, parameter in zip(starts, encoder.get_parameters(), strict=False):
        take_over(parameter.output(0), _of_one_image(name, whole, first, last).output(0))
    own = op.subtract(last, first)
    results = [op.result(_filled_up(result.input_value(0), own, whole[_LONGEST])) for result in encoder.get_results()]

    loop = new_loop(_NAME, length_of(firsts), _always(), results, [*whole.values(), first, last])
    for name, parameter in whole.items():
        loop.set_invariant_input(parameter, starts[name])
    for parameter, values in ((first, firsts), (last, lasts)):
        loop.set_sliced_input(parameter, values.output(0), 0, 1, 1, -1, 0)
    outputs = [loop.get_concatenated_slices(result.output(0), 0, 1, 1, -1, 0) for result in results]
    loop.validate_and_infer_types()
    for end, output in zip(ends, outputs, strict=True):
        take_over(end, _joined(output, lengths, starts[_LONGEST], end).output(0))
    return True


def _filled_up(rows: Any, patches: Any, longest: Any) -> Any:
    """To the rows of the largest image. A result that grows with each turn would be wrong in the GPU plugin."""
    from openvino import opset13 as op

    count = length_of(rows, -2)
    places = op.minimum(counting(op.divide(longest, op.divide(patches, count))), op.subtract(count, np.int64(1)))
    return op.unsqueeze(op.gather(rows, places, -2), 0)


def _joined(filled: Any, lengths: Any, longest: Any, like: Any) -> Any:
    """The rows of all images, without what fills them up. Some outputs have an axis before their rows."""
    from openvino import opset13 as op

    count = length_of(filled, -2)
    counts = op.divide(lengths, op.divide(longest, count))
    is_real = op.less(op.unsqueeze(counting(count), 0), op.unsqueeze(counts, 1))
    *levels, _, width = like.get_partial_shape()
    by_level = op.transpose(filled, [1, 0, 2, 3]) if levels else filled
    rows = op.reshape(by_level, [*(size.get_length() for size in levels), -1, width.get_length()], False)
    return op.gather(rows, places_of(op.reshape(is_real, [-1], False)), -2)


def _drop_mask(model: Any) -> None:
    """Within one image it hides nothing. The generic form's mask is one line then."""
    from openvino import opset13 as op

    if not has_node(model, mask_name(IMAGE_MASK)):
        return
    for reader in node_named(model, mask_name(IMAGE_MASK)).output(0).get_target_inputs():
        reader.replace_source_output(op.constant(np.float32(0)).output(0))


def _starts(model: Any) -> dict[str, Any]:
    """By the names of their inputs, all that the encoder reads."""
    starts = {given.any_name: port(model, given.any_name) for given in model.inputs}
    for mask, name in BOUNDS_OF_MASKS.items():
        if starts.pop(mask, None) is not None:
            starts[name] = node_named(model, bounds_name(mask)).output(0)
    return starts


def _of_one_image(name: str, whole: dict[str, Any], first: Any, last: Any) -> Any:
    from openvino import opset13 as op

    values = whole[name]
    if name in BOUNDS_OF_MASKS.values():
        wide = op.convert(values, "i64")
        before = op.reduce_sum(op.convert(op.less(wide, first), "i64"), [0], True)
        through = op.reduce_sum(op.convert(op.less_equal(wide, last), "i64"), [0], True)
        return op.convert(op.subtract(op.slice(wide, before, through, [1]), first), values.get_element_type())
    if name == "window_index":  # it counts tokens, each of several patches
        patches_per_token = op.divide(length_of(whole["hidden_states"]), length_of(values))
        first, last = (op.divide(place, patches_per_token) for place in (first, last))
        return op.subtract(op.slice(values, first, last, [1]), first)
    return op.slice(values, first, last, [1], [0])


def _always() -> Any:
    """True, by way of an attention layer. GenAI makes the GPU plugin refuse a graph that has none outside a loop."""
    from openvino import opset13 as op

    ones = op.constant(np.ones((1, 1, 1, 64), np.float32))
    return op.greater(op.reduce_min(op.scaled_dot_product_attention(ones, ones, ones), [0, 1, 2, 3]), np.float32(0))


IMAGE_BY_IMAGE = Pass(
    name=_NAME.value,
    purpose="the encoder takes one image at a time, and needs no mask",
    submodels=(ENCODER,),
    settings_for=joins_images,
    edit=loop_over_images,
)
