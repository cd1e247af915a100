"""All graphs of a loaded model."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch

from vlmconvert.core import upstream
from vlmconvert.families import Family, Role

from .experts import use_stacked_experts
from .language import language_graph, text_embeddings_graph
from .vision import cells_graph, vision_graph


def graphs_of(model: Any, family: Family, rows_of: Callable[[Any, list[int]], Any]) -> Iterator[tuple[str, Any]]:
    """Each file's name and graph, the largest first. `rows_of` gives some rows of a table as a tensor of their own."""
    carried = family.carried
    assert carried
    separators = None
    if ids := carried.frame.separator_ids:
        separators = copy.copy(model.get_input_embeddings())  # it may scale its rows
        separators._parameters = {"weight": torch.nn.Parameter(rows_of(separators.weight, ids), requires_grad=False)}
        separators.padding_idx = None
        upstream.trace_without_arithmetic(separators)
    _widen_tables_of_the_encoder(model)
    upstream.correct_patch_positions(model)
    use_stacked_experts(model)
    upstream.trace_without_arithmetic(model)
    with torch.no_grad(), upstream.attention_without_arithmetic():
        yield family.submodel(Role.LANGUAGE).xml, language_graph(model, carried)
        yield family.submodel(Role.TEXT_EMBEDDINGS).xml, text_embeddings_graph(model, carried)
        yield family.submodel(Role.VISION).xml, vision_graph(model, carried, separators)
    if carried.has_three_axes:
        yield family.submodels[-1].xml, cells_graph(carried)


def _widen_tables_of_the_encoder(model: Any) -> None:
    """A model may read such a table's weight itself. Of a 16-bit one, the trace would show it a placeholder."""
    of_language = {model.get_input_embeddings(), *model.get_decoder().modules()}
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding) and module not in of_language:
            module.float()
