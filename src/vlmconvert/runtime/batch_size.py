"""How many questions are answered at once."""

import psutil

from vlmconvert.core.errors import UsageError
from vlmconvert.families import Role
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.memory import cache_bytes, request_tokens
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.defaults import BATCH_SIZE
from vlmconvert.runtime.sessions import Load

_SHARE_OF_FREE_MEMORY = 0.15
"""For the KV caches. A cache that grows is held twice for a moment, and the weights are still to be loaded."""


def batch_size(model: Model, load: Load, stated: int | None, max_new_tokens: int, *, has_contexts: bool) -> int:
    if obstacle := _obstacle(model, load, has_contexts):
        if stated and stated > 1:
            raise UsageError(f"Pages cannot be answered in batches {obstacle}.", "Leave --batch-size out.")
        return 1
    if stated:
        return stated
    try:
        each = cache_bytes(model.graph(Role.LANGUAGE), request_tokens(model)[0] + max_new_tokens)
    except Blocked:
        return 1
    fitting = int(_SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available / max(1, each))
    return max(1, min(fitting, model.target.concurrency or BATCH_SIZE))


def _obstacle(model: Model, load: Load, has_contexts: bool) -> str | None:
    if load.graphs or not model.target.pages_attention:
        return "except in GenAI on a CPU or a GPU"
    if model.family.answers_alone:
        return f"by {model.family.title}, whose answers would change"
    if has_contexts or load.prompter.system:  # GenAI takes a request for a batch only as one message
        return "with a system message or earlier turns"
    return None
