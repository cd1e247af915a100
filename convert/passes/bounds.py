"""Let Qwen's encoder take the places at which images and windows start, in place of masks over all pairs of patches.

GenAI feeds these bounds to any graph that has their inputs, and then makes no mask. optimum-intel and older releases of
GenAI know only the masks. So the graph keeps both kinds of input, and those that a runtime does not feed are empty.
"""

from typing import Any

import numpy as np

from vlmconvert.families.qwen2_vl import BOUNDS_OF_MASKS

from .editing import counting, length_of, places_of, port

END = np.array([np.iinfo(np.int32).max], np.int64)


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
        bounds = op.concat([op.convert(fed, "i64"), _read_from(given)], 0, name=bounds_name(mask))
        stretch = stretches(bounds)
        again = op.equal(op.unsqueeze(stretch, [0, 1]), op.unsqueeze(stretch, [0, 2]), name=mask_name(mask))
        for reader in readers:
            reader.replace_source_output(again.output(0))


def _read_from(mask: Any) -> Any:
    """A stretch starts at each patch that may not see the one before it."""
    from openvino import opset13 as op

    count = length_of(mask, 1)
    patches = counting(count)
    pairs = op.concat([op.unsqueeze(each, 1) for each in (patches, op.maximum(op.subtract(patches, _ONE), _ZERO))], 1)
    is_hidden = op.less(op.gather_nd(op.squeeze(mask, 0), pairs), op.convert_like(np.float32(-1), mask))
    starts = places_of(op.logical_or(is_hidden, op.equal(patches, _ZERO)))
    return op.concat([starts, op.slice(count, [0], op.minimum(count, _ONE), [1])], 0)


def stretches(bounds: Any) -> Any:
    """For each patch, the number of the image or window that it lies in."""
    from openvino import opset13 as op

    ends = op.slice(bounds, [1], END, [1])
    return op.bucketize(counting(op.gather(bounds, [-1], 0)), ends, "i64", with_right_bound=False)


_ZERO = np.int64(0)
_ONE = np.int64(1)
