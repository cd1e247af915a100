"""What NNCF will do with each tensor, judged by its name and shape."""

import fnmatch
import re

from vlmconvert.families import Submodel

from ..source.tensor_names import is_output_layer
from ..source.tensors import Tensor

OUTPUT_LAYER = "lm_head.weight"
_TABLE = re.compile(r"(embed(ding)?s?|embed_tokens\w*|wte)\.weight$")


def is_matrix(tensor: Tensor) -> bool:
    return sum(size > 1 for size in tensor.shape) >= 2


def is_expert(name: str) -> bool:
    return ".experts." in name


def takes_four_bits(tensor: Tensor, submodel: Submodel, *, all_layers: bool = False) -> bool:
    """Convolutions never do. The output layer and tables inside a larger submodel do with `all_layers`."""
    if submodel.is_table or (all_layers and (is_output_layer(tensor) or _TABLE.search(tensor.name))):
        return len(tensor.shape) == 2
    is_linear = len(tensor.shape) == 2 or (len(tensor.shape) == 3 and is_expert(tensor.name))
    return (
        tensor.is_linear is not False
        and is_linear
        and is_matrix(tensor)
        and not is_output_layer(tensor)
        and not _TABLE.search(tensor.name)
    )


def matches(pattern: str, tensor: Tensor) -> bool:
    """`layers.1` finds `model.layers.1.mlp.up_proj.weight`, and not `layers.10`."""
    return fnmatch.fnmatchcase(f".{tensor.name}.", f"*.{pattern.strip('.')}.*")
