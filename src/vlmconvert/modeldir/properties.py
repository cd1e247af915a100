"""The properties to load a directory with, and code that does so."""

import json
import pprint
from typing import Any

from vlmconvert.families import Family
from vlmconvert.modeldir.target import Target

Properties = dict[str, Any]


def recommended_properties(target: Target) -> Properties:
    if target.device == "gpu":
        # Unless told, the GPU quantizes the KV cache, and optimum-intel keeps a cache in the model's directory.
        return {"KV_CACHE_PRECISION": "f16"} | ({} if target.genai else {"CACHE_DIR": ""})
    if target.device == "npu" and target.genai:
        # Nested, since the CPU plugin, which runs the vision submodels, refuses these names.
        lengths = {"MAX_PROMPT_LEN": target.max_prompt_len, "MIN_RESPONSE_LEN": target.min_response_len}
        return {"DEVICE_PROPERTIES": {"NPU": lengths}}
    return {}


def runtime_device(target: Target) -> str:
    return "CPU" if target.device == "npu" and not target.genai else target.device.upper()


def merged(base: Properties, changes: Properties) -> Properties:
    both = {
        key for key in base.keys() & changes.keys() if isinstance(base[key], dict) and isinstance(changes[key], dict)
    }
    return base | changes | {key: merged(base[key], changes[key]) for key in both}


def parse_properties(assignments: tuple[str, ...]) -> Properties:
    """From `KEY=VALUE`, where dots in the key nest and a value may be JSON. Raises ValueError."""
    properties: Properties = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key:
            raise ValueError(f"{assignment!r} is not KEY=VALUE")
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            value = text
        for name in reversed(key.strip().split(".")):
            value = {name: value}
        properties = merged(properties, value)
    return properties


def usage_code(folder: str, family: Family, target: Target, revision: str | None = None) -> str:
    """A program that asks the directory about `photo.jpg`. With a `revision`, `folder` is a Hub id."""
    properties = pprint.pformat(recommended_properties(target), width=100, sort_dicts=False)
    place = f"snapshot_download({folder!a}, revision={revision!a})" if revision else ascii(folder)
    hub = "from huggingface_hub import snapshot_download\n" if revision else ""
    start = f"folder, device = {place}, {runtime_device(target)!r}\nproperties = {properties}\n"
    start += 'image, question = Image.open("photo.jpg").convert("RGB"), "What is in the picture?"\n'
    if target.genai:
        return f"""\
import numpy as np
import openvino
import openvino_genai
{hub}from PIL import Image

{start}
pipeline = openvino_genai.VLMPipeline(folder, device, **properties)
print(pipeline.generate(question, images=[openvino.Tensor(np.array(image))], max_new_tokens=100))
"""
    trust = ", trust_remote_code=True" if family.remote_code else ""
    # Without a template on the processor, optimum-intel writes a prompt of its own.
    template = "processor.chat_template = tokenizer.chat_template\n" if family.remote_code else ""
    return f"""\
# Needs transformers {family.transformers}.
{hub}from optimum.intel import OVModelForVisualCausalLM
from PIL import Image
from transformers import AutoProcessor, AutoTokenizer

{start}
model = OVModelForVisualCausalLM.from_pretrained(folder, device=device, ov_config=properties{trust})
processor = AutoProcessor.from_pretrained(folder{trust})
tokenizer = AutoTokenizer.from_pretrained(folder{trust})
{template}\
inputs = model.preprocess_inputs(question, image, processor, tokenizer, model.config)
output = model.generate(**inputs, max_new_tokens=100)
print(tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
"""
