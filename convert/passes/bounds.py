"""Let Qwen's encoder take the places at which images and windows start, in place of masks over all pairs of patches.

GenAI feeds these bounds to any graph that has their inputs, and then makes no mask. optimum-intel and older releases of
GenAI know only the masks. So the graph keeps both kinds of input, and those that a runtime does not feed are empty.
"""

from typing import Any

import numpy as np

from vlmconvert.families.qwen2_vl import BOUNDS_OF_MASKS

from .editing import counting, length_of, places_of, port, take_over

END = np.array([np.iinfo(np.int64).max], np.int64)


def bounds_name(mask: str) -> str:
    """Of the node with the bounds, whichever input they come from."""
    return f"bounds of {mask}"


def mask_name(mask: str) -> str:
    """Of the node that makes this mask again, for the layers that no pass has changed."""
    return f"{mask} from its bounds"


def take_bounds(model: Any) -> None:
    """GenAI feeds the bounds of both images and windows, or neither."""
    from openvino import opset13 as op

    inputs = {name for given in model.inputs for name in given.names}
    for mask, name in BOUNDS_OF_MASKS.items():
        if mask not in inputs or name in inputs:
            continue
        fed = op.parameter([-1], np.int32, name=name)
        fed.output(0).get_tensor().set_names({name})
        model.add_parameters([fed])
        given = port(model, mask)
        readers = given.get_target_inputs()
        bounds = _bounds(length_of(port(model, "hidden_states")), given, fed)
        bounds.set_friendly_name(bounds_name(mask))
        stretch = _stretches(bounds)
        again = op.equal(op.unsqueeze(stretch, [0, 1, 2]), op.unsqueeze(stretch, [0, 1, 3]), name=mask_name(mask))
        for reader in readers:
            _attend_in_a_batch(reader.get_node(), again)


def _bounds(count: Any, mask: Any, fed: Any) -> Any:
    """A stretch starts where a patch may not see the one before it, or where the fed bounds say.

    The empty input is joined to other values at once, since the GPU plugin computes wrongly on an empty tensor.
    """
    from openvino import opset13 as op

    patches = op.unsqueeze(counting(length_of(mask, 1)), 1)
    pairs = op.concat([patches, op.maximum(op.subtract(patches, np.int64(1)), np.int64(0))], 1)
    before = op.gather_nd(op.squeeze(mask, 0), pairs)  # a Slice crashes the CPU plugin past 2**31 values
    filled = op.concat([before, op.broadcast(np.float32(0), count)], 0)
    starts = op.concat([op.less(op.slice(filled, [0], count, [1]), np.float32(-1)), np.array([True])], 0)
    stated = op.concat([np.zeros(1, np.int32), fed], 0)
    marks = op.scatter_update(
        op.convert(starts, "i32"), stated, op.broadcast(np.int32(1), op.shape_of(stated)), np.int64(0)
    )
    return places_of(op.greater(marks, np.int32(0)))


def _attend_in_a_batch(attention: Any, mask: Any) -> None:
    """With the export's three axes, the GPU plugin's general kernel gives wrong values."""
    from openvino import opset13 as op

    query, key, value, _, *scale = attention.input_values()
    mixed = op.scaled_dot_product_attention(*(op.unsqueeze(each, 0) for each in (query, key, value)), mask, *scale)
    take_over(attention.output(0), op.squeeze(mixed, 0).output(0))
    attention.input(3).replace_source_output(op.constant(np.float32(0)).output(0))


def _stretches(bounds: Any) -> Any:
    """For each patch, the number of the image or window that it lies in."""
    from openvino import opset13 as op

    ends = op.slice(bounds, [1], END, [1])
    return op.bucketize(counting(op.gather(bounds, [-1], 0)), ends, "i64", with_right_bound=False)
