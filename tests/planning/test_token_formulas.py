"""The predicted length of a prompt against the real processors' and against GenAI's own count."""

import functools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.support.store import FAMILIES
from vlmconvert.families import Size, family_of
from vlmconvert.modeldir import token_budget
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.runtime.codecs import GenAICodec, JinjaTemplate, OriginalCodec

TEXT = "What is this?"
SIDES = st.one_of(st.integers(30, 700), st.integers(2, 48).map(lambda steps: 14 * steps))  # halves round differently
IMAGES = st.lists(st.builds(Size, SIDES, SIDES), min_size=0, max_size=2)
WITH_PROCESSOR = [
    name for name in FAMILIES if not family_of(name).remote_code and family_of(name).transformers.allows("4.57.6")
]
IN_GENAI = [name for name in FAMILIES if family_of(name).genai_since]


def predicted(subject, codec, sizes):
    layouts = [subject.imaging.layout(subject.settings, size, index) for index, size in enumerate(sizes)]
    return Prompter(subject.family, subject.target.genai).length(codec, TEXT, layouts)


@functools.cache
def with_processor(folder):
    import transformers

    codec = OriginalCodec(folder / "tokenizer.json", JinjaTemplate((folder / "chat_template.jinja").read_text(), {}))
    return (
        model_for(open_directory(folder), runtime="optimum"),
        codec,
        transformers.AutoProcessor.from_pretrained(folder),
    )


@pytest.mark.parametrize("family", WITH_PROCESSOR)
@settings(max_examples=60)
@given(sizes=IMAGES)
@example(sizes=[Size(4032, 3024)])
@pytest.mark.slow
def test_against_transformers(store, family, sizes):
    subject, codec, processor = with_processor(store.export(family))
    message = Prompter(subject.family, False).message("user", TEXT, len(sizes))
    prompt = processor.apply_chat_template([message], add_generation_prompt=True)

    images = [Image.new("RGB", size) for size in sizes]
    lacks_start = not prompt.startswith(processor.tokenizer.bos_token or "\0")
    inputs = processor(text=prompt, images=images or None, add_special_tokens=lacks_start)

    assert predicted(subject, codec, sizes) == len(inputs["input_ids"][0])


@functools.lru_cache(1)
def with_genai(folder):
    import openvino_genai

    pipeline = openvino_genai.VLMPipeline(folder, "CPU")
    return model_for(open_directory(folder)), GenAICodec(pipeline.get_tokenizer()), pipeline


@pytest.mark.parametrize("family", IN_GENAI)
@settings(max_examples=25)
@given(sizes=IMAGES)
@example(sizes=[Size(4032, 3024)])
@example(sizes=[Size(70, 126), Size(336, 336)])
def test_against_genai(store, family, sizes):
    import openvino

    subject, codec, pipeline = with_genai(store.export(family))
    images = [openvino.Tensor(np.zeros((size.height, size.width, 3), np.uint8)) for size in sizes]

    result = pipeline.generate(TEXT, images=images, max_new_tokens=1)

    lost_start = family in ("llava", "llava_next")  # TOK009
    assert predicted(subject, codec, sizes) - lost_start == result.perf_metrics.get_num_input_tokens()


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl", "phi3_v", "minicpmv", "llava_next", "idefics3"])
@settings(max_examples=150)
@given(
    size=st.builds(Size, st.integers(200, 6000), st.integers(200, 6000)).filter(lambda s: max(s) < 4 * min(s)),
    share=st.floats(0.5, 0.99),
)
def test_a_cap_holds_for_every_size(store, family, size, share):
    subject = model_for(open_directory(store.export(family)))
    imaging, before = subject.imaging, subject.settings
    allowed = int(token_budget.costliest(imaging, before)[1] * share)

    changes = token_budget.cap_for(imaging, before, allowed)

    assert changes
    assert (
        token_budget.estimated_tokens(imaging, imaging.layout(token_budget.with_changes(before, changes), size, 0))
        <= allowed
    )
