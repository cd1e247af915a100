"""python -m benchmarks.answer_once REQUEST: load a model as a user's program does, answer, and print the figures.

It imports nothing of vlmconvert, so that the process has only the runtime's memory.
"""

import json
import sys
import time

import numpy as np
from PIL import Image


def in_genai(request, images):
    import openvino
    import openvino_genai

    began = time.perf_counter()
    pipeline = openvino_genai.VLMPipeline(request["model"], "CPU", **request["properties"])
    load = time.perf_counter() - began
    tensors = [openvino.Tensor(np.array(image)) for image in images]
    options = {"max_new_tokens": request["tokens"], "do_sample": False, "logprobs": request["logprobs"]}
    result = pipeline.generate(request["prompt"], images=tensors, **options)
    counters = result.perf_metrics
    return {
        "load": load,
        "first_token": counters.get_ttft().mean / 1000,
        "images": counters.get_prepare_embeddings_duration().mean / 1000,
        "tokens_per_second": 1000 / counters.get_tpot().mean,
        "prompt_tokens": counters.get_num_input_tokens(),
        "text": result.texts[0],
        "score": result.scores[0],
    }


class Clock:
    """As transformers' streamer, which gets the prompt first."""

    def __init__(self):
        self.stamps = []

    def put(self, _):
        self.stamps.append(time.perf_counter())

    def end(self):
        pass


def in_optimum(request, images):
    from optimum.intel import OVModelForVisualCausalLM
    from transformers import AutoProcessor

    began = time.perf_counter()
    processor = AutoProcessor.from_pretrained(request["model"])
    model = OVModelForVisualCausalLM.from_pretrained(request["model"], ov_config=request["properties"])
    asked = time.perf_counter()
    encode, encoded = model.get_multimodal_embeddings, Clock()

    def timed(*arguments, **options):
        embeddings = encode(*arguments, **options)
        encoded.put(None)
        return embeddings

    model.get_multimodal_embeddings = timed
    content = [*[{"type": "image"}] * len(images), {"type": "text", "text": request["prompt"]}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(text=prompt, images=images, add_special_tokens=False, return_tensors="pt")
    length, clock = inputs["input_ids"].shape[1], Clock()
    output = model.generate(**inputs, max_new_tokens=request["tokens"], do_sample=False, streamer=clock)
    _, first, *others = clock.stamps
    return {
        "load": asked - began,
        "first_token": first - asked,
        "images": encoded.stamps[0] - asked,
        "tokens_per_second": len(others) / (others[-1] - first),
        "prompt_tokens": length,
        "text": processor.decode(output[0, length:]),
    }


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    answer = {"genai": in_genai, "optimum": in_optimum}[request["runtime"]]
    print(json.dumps(answer(request, [Image.open(path).convert("RGB") for path in request["images"]])))
