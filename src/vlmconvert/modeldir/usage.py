"""Code that loads a directory and asks it a question."""

import pprint

from vlmconvert.families import Family
from vlmconvert.kinds import Device
from vlmconvert.modeldir.properties import recommended_properties, runtime_device
from vlmconvert.modeldir.target import Target


def usage_code(folder: str, family: Family, target: Target, revision: str | None = None) -> str:
    """A program that asks the directory about `photo.jpg`. With a `revision`, `folder` is a Hub id."""
    properties = pprint.pformat(recommended_properties(target), width=100, sort_dicts=False)
    place = f"snapshot_download({folder!a}, revision={revision!a})" if revision else ascii(folder)
    hub = "from huggingface_hub import snapshot_download\n" if revision else ""
    start = f"folder, device = {place}, {runtime_device(target).plugin!r}\nproperties = {properties}\n"
    start += 'image, question = Image.open("photo.jpg").convert("RGB"), "What is in the picture?"\n'
    if target.genai and target.device == Device.NPU:
        start += "# Compiling for the NPU takes minutes. With a cache, only the first start does it.\n"
        start += 'properties["DEVICE_PROPERTIES"]["NPU"]["CACHE_DIR"] = "npu-cache"\n'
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
