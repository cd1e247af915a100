"""Estimate the memory to answer and to compare with the source, from a checkpoint's shapes and its image settings.

The terms are those of the estimate that `validate` makes from the graphs, for a CPU without bf16.
"""

import contextlib
from dataclasses import dataclass, replace

from vlmconvert.core.errors import UsageError
from vlmconvert.families import ImageLayout, Role, Settings, Size, UnusableValue
from vlmconvert.kinds import F16, F32, Checks, Device, Runtime
from vlmconvert.modeldir import memory, token_budget
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.target import Target
from vlmconvert.samples.sample import Sample, facts_of

from ..source.model import Source
from . import layers
from .compression import SubmodelPlan
from .model import Needs
from .needs import proof_memory, reference_memory, streams_reference
from .prompt import as_exported, image_cap
from .quality import QualityPlan

_BUILT_IN_IMAGES = (Size(448, 448), 2)
"""The size and the number of the images in the largest built-in probe."""


@dataclass(frozen=True)
class _Request:
    layout: ImageLayout | None
    """None where it is not known how the family takes such an image."""
    images: int
    answer_tokens: int
    prompt_limit: int = 0

    @property
    def prompt_tokens(self) -> int:
        rows = self.images * self.layout.rows if self.layout else 0
        return self.prompt_limit or rows + memory.TEXT_TOKENS


@dataclass(frozen=True)
class Generating:
    source: Source
    submodels: tuple[SubmodelPlan, ...]
    target: Target
    speedups: tuple[str, ...]

    def for_one_image(self, settings: Settings, size: Size) -> int:
        """Beside the weights."""
        return self._in_flight(_Request(self._layout(settings, size), 1, memory.ANSWER_TOKENS), self.target.runtime)

    def added_to(self, needs: Needs, shipped: Settings, quality: QualityPlan, checks: Checks) -> Needs:
        """`shipped` are the image settings that the result will have."""
        target = self.target
        layout = self._layout(shipped, target.typical_image)
        answer_tokens = target.min_response_len or memory.ANSWER_TOKENS
        stated = _Request(layout, target.images, answer_tokens, target.max_prompt_len or 0)
        generating = self._answering(stated, target.runtime, needs)
        comparing = self._comparing(quality, shipped, needs) if checks == Checks.QUALITY else 0
        comparing = max(comparing, proof_memory(self.source))
        checking = comparing if checks == Checks.STATIC else max(generating, comparing)
        return replace(needs, generating=generating, comparing=comparing, check_memory=checking)

    def _comparing(self, quality: QualityPlan, shipped: Settings, needs: Needs) -> int:
        """The source, the result and the task's score each have a worker, one after the other."""
        cap = image_cap(self.source, quality.image_tokens)
        capped = token_budget.with_changes(as_exported(self.source.settings(False)), cap)
        shown = {_BUILT_IN_IMAGES} if quality.probes is None else set(map(_images_of, quality.probes))
        peaks = []
        for size, count in shown:
            request = _Request(self._layout(capped, size), count, quality.answer_tokens)
            peaks.append(self._answering(request, Runtime.OPTIMUM, needs))
            if not streams_reference(self.source):
                peaks.append(int(reference_memory(self.source)) + self._in_flight(request, Runtime.OPTIMUM))
        for size, count in {_images_of(probe) for probe in quality.probes or () if probe.answers}:
            request = _Request(self._layout(shipped, size), count, quality.answer_tokens)
            peaks.append(self._answering(request, self.target.runtime, needs))
        return max(peaks, default=0)

    def _answering(self, request: _Request, runtime: Runtime, needs: Needs) -> int:
        libraries = memory.RUNTIME_BYTES + (0 if runtime.uses_genai else memory.OPTIMUM_BYTES)
        # The CPU plugin lays each linear layer out anew, and the mapped file stays beside that copy.
        weights = (needs.output[p.submodel.name] * (1 if p.submodel.is_table else 2) for p in self.submodels)
        return libraries + sum(weights) + self._in_flight(request, runtime)

    def _in_flight(self, request: _Request, runtime: Runtime) -> int:
        """What one request takes beside the weights."""
        tokens = request.prompt_tokens
        total = memory.Layers(self._matrices(Role.LANGUAGE)).activations(tokens, Device.CPU)
        total += (tokens + request.answer_tokens) * self._cache_per_token()
        if not runtime.uses_genai:
            tables = filter(layers.is_matrix, self._part(Role.TEXT_EMBEDDINGS).tensors)
            vocabulary = max((table.shape[0] for table in tables), default=0)
            total += memory.LOGITS_COPIES * F32.size * tokens * vocabulary
        if request.layout:
            with contextlib.suppress(Blocked):
                total += self._encoder().encoding_bytes(
                    request.layout, request.images, Target(Device.CPU, runtime, image_size=self.target.image_size)
                )
        return total

    def _layout(self, settings: Settings, size: Size) -> ImageLayout | None:
        imaging = self.source.family.imaging
        with contextlib.suppress(ValueError):  # the plan has said that such an image is refused
            return imaging.layout(settings, size, 0) if imaging and imaging.layout else None
        return None

    def _part(self, name: str) -> SubmodelPlan:
        return next(part for part in self.submodels if part.submodel.name == name)

    def _matrices(self, name: str) -> tuple[tuple[int, ...], ...]:
        part = self._part(name)
        linear = (tensor for tensor in part.tensors if layers.takes_four_bits(tensor, part.submodel))
        return tuple(tensor.shape[-2:] for tensor in linear)

    def _encoder(self) -> memory.Encoder:
        name = self.source.family.vision_attention_in
        if self.source.carried:
            return memory.carried_encoder(self.source.carried, self._matrices(name), self.speedups)
        kernels = (tensor.shape[-1] for tensor in self._part(Role.VISION).tensors if _is_patch_kernel(tensor.shape))
        masks = sum(port.is_square_mask for port in self._part(name).submodel.inputs or ())
        return memory.Encoder(self._matrices(name), next(kernels, None), masks, speedups=self.speedups)

    def _cache_per_token(self) -> int:
        config = self.source.settings(False).config

        def count(key: str, default: int | None = None) -> int:
            return config.count(self.source.family.text_key(config, key), default)

        with contextlib.suppress(UnusableValue):  # a config may leave its sizes to its class
            heads = count("num_attention_heads")
            width = count("num_key_value_heads", heads) * count("head_dim", count("hidden_size") // heads)
            return 2 * F16.size * count("num_hidden_layers") * width
        return 0


def _is_patch_kernel(shape: tuple[int, ...]) -> bool:
    """It reads the three colours."""
    return len(shape) == 4 and shape[1] == 3


def _images_of(probe: Sample) -> tuple[Size, int]:
    """The size of the largest, and their number."""
    sizes = []
    for path in probe.images:
        with contextlib.suppress(UsageError):  # such a probe is not run
            sizes.append(Size(*facts_of(path).size))
    return max(sizes, key=lambda size: size.width * size.height, default=_BUILT_IN_IMAGES[0]), len(sizes)
