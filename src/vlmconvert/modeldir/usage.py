"""Code that loads a directory and asks it a question."""

import pprint

from vlmconvert.kinds import Device
from vlmconvert.modeldir.blobs import blob_file, precompiled_for
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.properties import recommended_properties, runtime_device

_LOAD = "pipeline = openvino_genai.VLMPipeline(folder, device, **properties)"
_LOAD_BLOB = f"""\
try:  # A blob spares the first compile. Another generation, driver or OpenVINO release may refuse it.
    platform = openvino.Core().get_property(device, "DEVICE_ARCHITECTURE")
    blob = {{"BLOB_PATH": f"{{folder}}/{blob_file("{platform}")}"}}
    blob["WEIGHTS_PATH"] = f"{{folder}}/openvino_language_model.bin"
    pipeline = openvino_genai.VLMPipeline(folder, device, DEVICE_PROPERTIES={{"NPU": blob}})
except RuntimeError as error:
    print(f"Compiling the model, since no blob was loaded: {{error}}", file=sys.stderr)
    {_LOAD}"""


def usage_code(folder: str, model: Model, revision: str | None = None) -> str:
    """A program that asks the directory about `photo.jpg`. With a `revision`, `folder` is a Hub id."""
    family = model.family
    target = model.target
    properties = pprint.pformat(recommended_properties(target), width=100, sort_dicts=False)
    place = f"snapshot_download({folder!a}, revision={revision!a})" if revision else ascii(folder)
    hub = "from huggingface_hub import snapshot_download\n" if revision else ""
    start = f"folder, device = {place}, {runtime_device(target).plugin!r}\nproperties = {properties}\n"
    start += 'image, question = Image.open("photo.jpg").convert("RGB"), "What is in the picture?"\n'
    if target.genai and target.device == Device.NPU:
        start += "# Compiling for the NPU takes minutes. With a cache, only the first start does it.\n"
        start += 'properties["DEVICE_PROPERTIES"]["NPU"]["CACHE_DIR"] = "npu-cache"\n'
    if target.genai:
        has_blob = target.device == Device.NPU and precompiled_for(model.directory)
        imports = "import sys\n\n" if has_blob else ""
        return f"""\
{imports}import numpy as np
import openvino
import openvino_genai
{hub}from PIL import Image

{start}
{_LOAD_BLOB if has_blob else _LOAD}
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
