"""The figures of a report that need no run: the prompt's budget and the memory estimate."""

from vlmconvert.families import Role
from vlmconvert.kinds import Device
from vlmconvert.modeldir import memory
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.ovms_options import fixed_cache_bytes
from vlmconvert.modeldir.token_budget import ROOM_FOR_TEXT, largest_square, photo_size
from vlmconvert.runtime.tokenizer_stages import LENGTHS, TokenizerResults

from ..report.model import Budget, Memory


def budget(model: Model, tokenizers: TokenizerResults) -> Budget:
    target = model.target
    model.layout(target.typical_image)  # there is no budget for an image that is refused
    lengths = tokenizers[LENGTHS]
    limit = model.prompt_limit
    largest: str | None = "any"
    if limit:
        per_image = (limit.tokens - lengths.bare - ROOM_FOR_TEXT) // max(1, target.images)
        largest = largest_square(model.imaging, model.settings, per_image)
    return Budget(
        images=target.images,
        image_size=str(target.typical_image),
        image_tokens=lengths.typical - lengths.bare,
        template_tokens=lengths.bare,
        limit=limit.tokens if limit else None,
        limit_name=limit.name if limit else "",
        largest_image=largest,
        photo_size=photo_size(model.imaging, model.settings),
    )


def memory_estimate(model: Model, limit: int | None) -> Memory:
    target = model.target
    language = model.graph(Role.LANGUAGE)
    layout = model.layout(target.typical_image)
    graphs = {submodel.xml: model.graph(submodel.name) for submodel in model.submodels}
    prompt, answer = memory.request_tokens(model)
    kv_cache = memory.cache_bytes(language, prompt + answer)
    requests = target.concurrency or 1
    runtime = memory.RUNTIME_BYTES + (0 if target.genai else memory.OPTIMUM_BYTES)
    if target.device == Device.CPU:
        runtime += memory.repacked_bytes(graphs.values())
    runtime += max(0, fixed_cache_bytes(model) - requests * kv_cache)
    encoder = memory.encoder_of(model)
    masks = encoder.mask_bytes(layout, target.images, target)
    logits = memory.logits_bytes(model, prompt)
    return Memory(
        weights=memory.weight_bytes(model),
        runtime=runtime,
        kv_cache=kv_cache,
        kv_cache_tokens=prompt + answer,
        per_image=encoder.encoding_bytes(layout, 1, target),
        largest_buffer=max([memory.largest_constant(graphs.items())[0], logits, *masks]),
        images=target.images,
        requests=requests,
        limit=limit,
        vision=encoder.encoding_bytes(layout, target.images, target),
        prompt=memory.prompt_bytes(model, prompt),
        encodes_in_turn=target.genai,
    )
