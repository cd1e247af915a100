"""What ends an answer: by the generation config, and by the template."""

from vlmconvert.modeldir.files import GENERATION
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.tokenizer_inspection import probe_of
from vlmconvert.validators.subject import NotApplicable, Subject


def stop_ids(subject: Subject) -> list[int]:
    """The ids that end an answer in the target runtime."""
    values, key = subject.directory.values(GENERATION, optional=True), "eos_token_id"
    if values.get(key) is None and subject.target.genai:
        return [id for id in [probe_of(subject)[stages.IR]] if id >= 0]
    if not values.data:
        values, key = subject.config, subject.family.text_key(subject.config, key)
    stated = values.get(key)
    return [id for id in (stated if isinstance(stated, list) else [stated]) if type(id) is int]


def end_of_turn(subject: Subject) -> tuple[int, str]:
    token = probe_of(subject)[stages.CHAT].end_of_turn
    if token is None:
        raise NotApplicable("the template ends an answer with no special token")
    return token
