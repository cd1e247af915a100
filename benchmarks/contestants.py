"""One answer from each runtime, with its times and its peak memory, and the least time that the model's work takes."""

import base64
import json
import re
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import requests

from benchmarks.measuring import measure
from benchmarks.setting import FOLDER
from tests.support import llama_cpp
from tests.support.store import ROOT

PROMPT = "Convert this page to docling."


@dataclass(frozen=True)
class Answer:
    """Times are in seconds."""

    load: float
    first_token: float
    images: float | None
    tokens_per_second: float
    prompt_tokens: int
    text: str
    memory: int
    score: float | None = None
    """The summed log-probability."""


def in_openvino(model: Path, images: list[Path], tokens: int, runtime: str = "genai", **properties: object) -> Answer:
    request = {"model": model, "images": images, "tokens": tokens, "runtime": runtime, "properties": properties}
    request["logprobs"] = int(bool(properties))  # they cost time, and only a comparison in f32 needs them
    command = [sys.executable, "-m", "benchmarks.answer_once", json.dumps(request | {"prompt": PROMPT}, default=str)]
    memory = measure(command, FOLDER, PYTHONPATH=ROOT).memory
    return Answer(**json.loads((FOLDER / "last.log").read_text().splitlines()[-1]), memory=memory)


def in_llama_cpp(model: Path, images: list[Path], tokens: int) -> Answer:
    urls = (f"data:image/png;base64,{base64.b64encode(image.read_bytes()).decode()}" for image in images)
    content = [*({"type": "image_url", "image_url": {"url": url}} for url in urls), {"type": "text", "text": PROMPT}]
    request = {"messages": [{"role": "user", "content": content}], "max_tokens": tokens, "temperature": 0}
    began = time.perf_counter()
    with llama_cpp.serving(model) as (address, server):
        load = time.perf_counter() - began
        reply = requests.post(f"{address}/chat/completions", json=request, timeout=600).json()
        peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
    times, text = reply["timings"], reply["choices"][0]["message"]["content"]
    return Answer(load, times["prompt_ms"] / 1000, None, times["predicted_per_second"], times["prompt_n"], text, peak)


def typical(answers: list[Answer]) -> Answer:
    """The median of each time, and the highest peak."""
    times = ("load", "first_token", "images", "tokens_per_second")
    measured = (name for name in times if getattr(answers[0], name) is not None)
    medians = {name: float(np.median([getattr(answer, name) for answer in answers])) for name in measured}
    return replace(answers[0], **medians, memory=max(answer.memory for answer in answers))


def operations_per_second() -> float:
    """Of the CPU plugin's best matrix product: large, with 8-bit weights, and in its default precision."""
    import openvino
    from openvino import opset13 as op

    rows, width, layers = 2048, 2048, 8
    states = given = op.parameter([rows, width], np.float32)
    for layer in range(layers):
        values = np.random.default_rng(layer).integers(-127, 127, (width, width), np.int8)
        weight = op.multiply(op.convert(op.constant(values), "f32"), np.full((width, 1), 3e-4, np.float32))
        states = op.matmul(states, weight, False, True)
    request = openvino.compile_model(openvino.Model([states], [given]), "CPU").create_infer_request()
    times = []
    for _ in range(10):
        request.infer(np.ones((rows, width), np.float32))
        times.append(request.latency / 1000)
    return 2 * rows * width**2 * layers / min(times)


def needed_operations(checkpoint: Path, patches: int, images: int, prompt_tokens: int) -> float:
    """In the layers' matrix products up to the first token, for `images` images or tiles of `patches` patches each."""
    config = json.loads((checkpoint / "config.json").read_text())
    vision, text = config["vision_config"], config["text_config"]
    width = vision.get("embed_dim", vision["hidden_size"])
    depth = vision.get("depth") or vision["num_hidden_layers"]
    has_windows = "window_size" in vision
    whole = sum(index < depth for index in vision["fullatt_block_indexes"]) if has_windows else depth
    inner = vision.get("intermediate_size", 4 * width) * (3 if has_windows else 2)
    encoder = 2 * depth * width * (4 * width + inner) + 4 * width * (whole * patches + (depth - whole) * 64)
    width = text["hidden_size"]
    shared = width * text["num_key_value_heads"] // text["num_attention_heads"]
    layer = 2 * width * (2 * width + 2 * shared + 3 * text["intermediate_size"]) + 2 * width * prompt_tokens
    return images * patches * encoder + prompt_tokens * text["num_hidden_layers"] * layer
