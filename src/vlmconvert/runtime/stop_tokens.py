"""The ids that end an answer in the target runtime."""

from vlmconvert.modeldir.files import GENERATION
from vlmconvert.modeldir.generation_settings import ids_in
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.tokenizer_stages import TokenizerResults

_KEY = "eos_token_id"


def stated_stop_ids(model: Model) -> list[int] | None:
    """None where GenAI asks the tokenizer instead."""
    generation = model.directory.values(GENERATION, optional=True)
    stated = generation.get(_KEY)
    if stated is None and model.target.genai:
        return None
    if not generation.data:
        stated = model.config.get(model.family.text_key(model.config, _KEY))
    return ids_in(stated)


def stop_ids(model: Model, tokenizers: TokenizerResults) -> list[int]:
    stated = stated_stop_ids(model)
    if stated is not None:
        return stated
    end = tokenizers[stages.IR]
    return [end] if end >= 0 else []
