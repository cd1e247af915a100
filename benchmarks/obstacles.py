"""python -m benchmarks.obstacles: for each VLM type of transformers, what its default config shows against it."""

import json

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from vlmconvert.convert.generic.obstacles import Obstacle, refuse_architecture


def verdict_on(model_type: str) -> str:
    try:
        with torch.device("meta"):
            model = transformers.AutoModelForImageTextToText.from_config(transformers.AutoConfig.for_model(model_type))
    except (ImportError, AttributeError, KeyError, TypeError, ValueError):
        return "Untried: its default config makes no model here, and the tests have no checkpoint"
    try:
        refuse_architecture(model)
    except Obstacle as obstacle:
        return f"Refused early: {obstacle}"
    return "Untried: its config shows no obstacle, but the tests have no checkpoint"


print(json.dumps({name: verdict_on(name) for name in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES}))
