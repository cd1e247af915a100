"""Which of the runtimes' faults a model has to make up for, and whether a directory does."""

from vlmconvert.families import Family, Settings, Values, submodels_of
from vlmconvert.kinds import Correction, Device
from vlmconvert.modeldir.chat_template import template_copies
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.target import Target

FOR_GENAI_ALONE = (Correction.TILE_ORDER, Correction.GRID_ORDER)
"""A graph cannot tell which runtime feeds it here, so these make a directory wrong for optimum-intel."""
SERVED_MARK = "{#- OVMS joins the parts of a message with line ends. -#}"
"""Begins a template that has the correction for OVMS."""


def sliding_window(family: Family, config: Values) -> int | None:
    """None unless some layer forgets tokens that are within the context."""
    window, is_used, context, kinds = (
        config.get(family.text_key(config, key))
        for key in ("sliding_window", "use_sliding_window", "max_position_embeddings", "layer_types")
    )
    if isinstance(kinds, list) and "sliding_attention" not in kinds:
        return None
    if type(window) is not int or is_used is False or (type(context) is int and window >= context):
        return None
    return window


def needed_corrections(family: Family, settings: Settings, target: Target) -> set[Correction]:
    """A correction that harms no path is made for every target, since a directory may be run elsewhere."""
    needed = {each for each in family.corrections if target.genai or each not in FOR_GENAI_ALONE}
    if family.genai_since and family.genai_on_npu and sliding_window(family, settings.config):
        needed.add(Correction.SLIDING_WINDOW)
    if settings.config.get(family.text_key(settings.config, "use_bidirectional_attention")) == "vision":
        needed.add(Correction.PROMPT_POSITIONS)
    if target.device == Device.NPU:  # there GenAI reads each conversation anew anyway
        needed.discard(Correction.LATER_TURNS)
    if target.genai:
        needed.add(Correction.SERVED_PROMPT)
    return needed


def has_correction(model: Model, correction: Correction) -> bool:
    """A pass leaves a layer of its own name in the graph."""
    if correction == Correction.SERVED_PROMPT:
        return next(iter(template_copies(model.directory, model.target).values()), "").startswith(SERVED_MARK)
    if correction == Correction.GRID_ORDER:
        return model.settings.has_genai_layout
    graphs = map(model.graph, submodels_of(correction))
    return all(any(layer.name == correction for layer in graph.layers.values()) for graph in graphs)


def wrong_in_runtime(family: Family, settings: Settings, target: Target) -> str | None:
    """Why no directory with these settings answers rightly in the target's runtime."""
    if target.genai:
        return None
    if fault := family.optimum_fault and family.optimum_fault(settings):
        return fault
    is_for_genai = settings.has_genai_layout and Correction.TILE_ORDER in family.corrections
    return "The graphs are fitted to the way in which GenAI lays tiles out" if is_for_genai else None
