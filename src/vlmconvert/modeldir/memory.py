"""Estimate the memory that running a directory takes, from its graphs. docs/performance.md has its error."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from vlmconvert.families import Carried, ImageLayout, Role
from vlmconvert.ir.graph import Graph, parse_shape
from vlmconvert.ir.weights import weights_of
from vlmconvert.kinds import F16, F32, Device, Speedup
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.npu import NPU_PREFILL_CHUNK
from vlmconvert.modeldir.speedups import FOR_THE_CPU, speedups_in
from vlmconvert.modeldir.static_set import static_files
from vlmconvert.modeldir.target import Target
from vlmconvert.modeldir.token_budget import ROOM_FOR_TEXT

RUNTIME_BYTES = 300_000_000
OPTIMUM_BYTES = 800_000_000
"""What torch and transformers add."""
TEXT_TOKENS = 4 * ROOM_FOR_TEXT
ANSWER_TOKENS = 256
_NPU_LENGTH_STEP = 64
# How many tensors of a layer's own width, and of its widest inner width, are alive at once.
_NARROW_TENSORS = 16
_WIDE_TENSORS = 4
# How many copies are alive at once in optimum-intel, and of the pixels also around a loop.
_PIXEL_COPIES = 3
LOGITS_COPIES = 2
_SCALING_BYTES = 55
"""For each pixel of an image that GenAI hands to the generic form."""


@dataclass(frozen=True)
class Layers:
    """What decides a submodel's activations. The plan reads it from a checkpoint, and the checks from a graph."""

    matrices: tuple[tuple[int, ...], ...]
    """The shape of each linear layer."""

    def activations(self, tokens: int, device: Device) -> int:
        """By the shapes that repeat, which leaves out an output layer or a merger's last step."""
        usual = [shape for shape, count in Counter(self.matrices).items() if count > 1 and all(shape)]
        narrow = min(map(max, usual), default=0)
        wide = max(map(max, usual), default=0)
        size = F16.size if device == Device.GPU else F32.size  # Intel's laptop CPUs have no bf16
        return size * tokens * (_NARROW_TENSORS * narrow + _WIDE_TENSORS * wide)


@dataclass(frozen=True)
class Encoder(Layers):
    patch_edge: int | None
    masks: int
    """How many square attention masks it has."""
    joins_images: bool = False
    """It takes all images of a prompt at once, and makes one more mask if there are several."""
    speedups: Collection[str] = ()
    scales_images: bool = False
    """It takes an image in its own size."""

    def mask_bytes(self, layout: ImageLayout, images: int, target: Target) -> list[int]:
        """Each spans all images of a prompt. optimum-intel makes them even for a graph that can do without."""
        count = self.masks + (self.joins_images and images > 1)
        if target.genai:
            count -= sum(speedup in self.speedups for speedup in FOR_THE_CPU)
        return [F32.size * (images * self._patches(layout)[1]) ** 2 for _ in range(count)]

    def encoding_bytes(self, layout: ImageLayout, images: int, target: Target) -> int:
        """For the images of one prompt. GenAI takes them one by one, unless a mask joins them."""
        sequences, length = self._patches(layout)
        in_turn = Speedup.IMAGE_BY_IMAGE in self.speedups or (target.genai and not (self.masks or self.joins_images))
        at_once = sequences * (min(1, images) if in_turn else images)
        if Speedup.TILE_BY_TILE in self.speedups:
            at_once = min(1, at_once)
        copies = 1 if target.genai and not self.speedups else _PIXEL_COPIES
        pixels = copies * F32.size * math.prod(_input_shape(layout))
        activations = self.activations(at_once * length, target.device)
        scaling = self.scales_images * min(1, images) * _SCALING_BYTES * math.prod(target.typical_image)
        return scaling + images * pixels + activations + sum(self.mask_bytes(layout, images, target))

    def _patches(self, layout: ImageLayout) -> tuple[int, int]:
        """How many sequences it attends over, and their length."""
        shape = _input_shape(layout)
        if len(shape) <= 3:  # the processor has cut the patches, and the last axis holds the pixels of each
            return 1, shape[-2]
        if not self.patch_edge:
            raise Blocked("the vision graph does not show its patch size")
        return shape[0], shape[2] * shape[3] // self.patch_edge**2


def _input_shape(layout: ImageLayout) -> list[int]:
    return [layout.usual_axis if size is None else size for size in layout.encoder_input]


def _matrices(graph: Graph) -> tuple[tuple[int, ...], ...]:
    return tuple(
        (weight.reader.input(0).axis(-1) or 0, next(iter(weight.reader.outputs.values())).axis(-1) or 0)
        for weight in weights_of(graph)
        if weight.reader.type == "MatMul" and weight.reader.outputs
    )


def carried_encoder(carried: Carried, matrices: tuple[tuple[int, ...], ...], speedups: Collection[str]) -> Encoder:
    return Encoder(matrices, carried.patch_edge, 0, carried.has_three_axes, speedups, not carried.has_three_axes)


def encoder_of(model: Model) -> Encoder:
    graph = model.graph(model.family.vision_attention_in)
    if model.family.carried:
        return carried_encoder(model.family.carried, _matrices(graph), speedups_in(graph))
    ports = model.family.submodel(model.family.vision_attention_in).inputs or ()
    kernels = (layer.input(1).axis(-1) for layer in model.graph(Role.VISION).of_type("Convolution"))
    masks = sum(port.is_square_mask and bool(graph.input(port.name)) for port in ports)
    return Encoder(_matrices(graph), next(kernels, None), masks, speedups=speedups_in(graph))


def logits_bytes(model: Model, tokens: int) -> int:
    """GenAI cuts the graph to the last token's logits. optimum-intel gets those of every token of a prompt."""
    logits = model.graph(Role.LANGUAGE).output()
    if model.target.genai or logits is None:
        return 0
    return F32.size * (logits.axis(1) or tokens) * (logits.axis(-1) or 0)


def prompt_bytes(model: Model, tokens: int) -> int:
    """The language model's activations while it reads a prompt."""
    activations = Layers(_matrices(model.graph(Role.LANGUAGE))).activations(tokens, model.target.device)
    return activations + LOGITS_COPIES * logits_bytes(model, tokens)


def cache_bytes(language: Graph, tokens: int) -> int:
    """A state with a dynamic length grows by the token; a recurrent one does not."""
    shapes = (parse_shape(state.data.get("variable_shape", "...")) or () for state in language.of_type("ReadValue"))
    return sum(F16.size * math.prod(tokens if size is None else size for size in shape[1:]) for shape in shapes)


def repacked_bytes(graphs: Iterable[Graph]) -> int:
    """The CPU plugin lays each linear layer out anew, and the mapped file stays resident beside that copy."""
    linear = (weight for graph in graphs for weight in weights_of(graph) if weight.reader.type == "MatMul")
    return sum(weight.values.size for weight in linear)


def largest_constant(graphs: Iterable[tuple[str, Graph]]) -> tuple[int, str]:
    """Take graphs with their files, and return the size and the file."""
    sizes = ((constant.size, file) for file, graph in graphs for constant in graph.constants)
    return max(sizes, default=(0, ""))


def weight_bytes(model: Model) -> int:
    """On the NPU, each static graph holds its own copy. GenAI uses none of them."""
    directory = model.directory
    runs_static = model.target.device == Device.NPU and not model.target.genai
    total = 0
    for submodel in model.submodels:
        copies = sum(file in directory.sizes for file in static_files(submodel)) if runs_static else 1
        total += max(1, copies) * directory.sizes.get(submodel.bin, 0)
    return total


def request_tokens(model: Model) -> tuple[int, int]:
    """Of the prompt and of the answer, for the target's usual request. The NPU plugin rounds both up."""
    target = model.target
    prompt = target.max_prompt_len or target.images * model.layout(target.typical_image).rows + TEXT_TOKENS
    answer = target.min_response_len or ANSWER_TOKENS
    if target.device != Device.NPU or not target.genai:
        return prompt, answer
    is_chunked = model.family.npu_prefills_in_chunks and prompt > NPU_PREFILL_CHUNK
    step = NPU_PREFILL_CHUNK if is_chunked else _NPU_LENGTH_STEP
    return math.ceil(prompt / step) * step, math.ceil(answer / _NPU_LENGTH_STEP) * _NPU_LENGTH_STEP
