"""Learn a model's facts from its small files, before any weight is fetched."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vlmconvert.core import upstream
from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.core.worker_messages import Emit
from vlmconvert.families.generic.native import WithinArea
from vlmconvert.modeldir.files import CONFIG

from .obstacles import Obstacle, exact_context, refuse_architecture

_BICUBIC = 3


@dataclass(frozen=True)
class Survey:
    obstacle: str = ""
    facts: dict[str, Any] | None = None
    context: int | None = None
    """The longest conversation that the graphs are right for, if the config states a longer one."""


def survey(folder: Path, emit: Emit[Step]) -> Survey:
    upstream.without_packages("sklearn", "scipy", "pandas", "triton")
    upstream.skip_garbage_collection()
    try:
        return _survey(folder)
    except Obstacle as obstacle:
        return Survey(str(obstacle))


def _survey(folder: Path) -> Survey:
    import torch
    import transformers
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    from .asking import Asker
    from .framing import with_frame
    from .matching import matching_cutting

    model_type = read_json_object(folder / CONFIG)["model_type"]
    if model_type not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        raise Obstacle(f"transformers {transformers.__version__} has no model of that type for images and text")
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(config)
    refuse_architecture(model)

    processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(processor, "image_processor") or not processor.chat_template:
        raise Obstacle("it has no processor with a chat template, which would show how an image enters a prompt")
    asker = Asker(processor)
    carried, prompts = matching_cutting(asker, model_type)
    has_three_axes = hasattr(model.base_model, "get_rope_index")
    if has_three_axes and (carried.kind != WithinArea.name or carried.image_settings["resample"] != _BICUBIC):
        raise Obstacle("GenAI gives positions in three axes only to an image that is scaled as Qwen2-VL's are")
    vision = getattr(config, "vision_config", config)
    patch = getattr(vision, "patch_size", 0)
    carried = replace(
        carried,
        patch_edge=patch if isinstance(patch, int) else patch[0],
        has_three_axes=has_three_axes,
        has_convolutions="conv" in (getattr(config.get_text_config(), "layer_types", None) or ()),
        feature_levels=len(vision.deepstack_visual_indexes)
        if hasattr(model.get_decoder(), "_deepstack_process")
        else 0,
    )
    return Survey(facts=with_frame(carried, asker, config, prompts).as_json(), context=exact_context(config))
