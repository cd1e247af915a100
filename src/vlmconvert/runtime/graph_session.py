"""Answer through the graphs themselves, the static ones where there are any, on any OpenVINO device."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import openvino
from PIL import ImageOps
from PIL.Image import Image, Resampling

from vlmconvert.families import Size
from vlmconvert.kinds import Device
from vlmconvert.modeldir.files import ORIGINAL_TOKENIZER
from vlmconvert.modeldir.prompts import IMAGE_ROW
from vlmconvert.modeldir.static_set import encoder_module, static_file
from vlmconvert.runtime.codecs import GenAICodec, JinjaTemplate, OriginalCodec
from vlmconvert.runtime.encoders import Array, Encoded
from vlmconvert.runtime.sessions import Answer, Load, Unsupported


class GraphSession:
    def __init__(self, load: Load, prepare: Callable[[str, Any], None] | None = None) -> None:
        """`prepare` may change each graph before it is compiled."""
        assert load.graphs
        self._load, self._setup, self._prepare = load, load.graphs, prepare
        self._family = load.prompter.family
        self._encoder = importlib.import_module(str(encoder_module(self._family)))
        self._core = openvino.Core()
        self.requests: dict[tuple[str, str], Any] = {}
        self.codec: GenAICodec | OriginalCodec
        if load.prompter.genai:
            import openvino_genai

            tokenizer = openvino_genai.Tokenizer(load.folder)
            self.codec = GenAICodec(tokenizer, load.prompter.family.edited(tokenizer.chat_template))
        else:
            template = JinjaTemplate(self._setup.template, self._setup.special_tokens)
            self.codec = OriginalCodec(load.folder / ORIGINAL_TOKENIZER, template)
        self.forget()

    def forget(self) -> None:
        self._has_answered = False

    def _is_static(self, name: str) -> bool:
        return name in self._setup.static_submodels

    def _request(self, name: str, phase: str = "") -> Any:
        key = (name, phase if self._is_static(name) else "")
        if key not in self.requests:
            submodel, load = self._family.submodel(name), self._load
            in_static = self._is_static(name) and (load.folder / static_file(submodel, phase)).exists()
            xml = static_file(submodel, phase) if in_static else submodel.xml
            model = self._core.read_model(load.folder / xml, load.folder / submodel.bin)
            if self._prepare:
                self._prepare(name, model)
            device, properties = load.device, load.properties
            precision = {key: value for key, value in properties.items() if key == "INFERENCE_PRECISION_HINT"}
            if device == Device.NPU and model.is_dynamic():  # the NPU takes no dynamic shapes
                device, properties = Device.CPU, precision
            elif name == "resampler" and (device == Device.CPU or "NPUW_DEVICES" in properties):
                # With its fused kernels, OpenVINO 2026.4's CPU plugin gets a static resampler right only once.
                device, properties = Device.CPU, {"SNIPPETS_MODE": "DISABLE", **precision}
            compiled = self._core.compile_model(model, device.plugin, properties)
            self.requests[key] = compiled.create_infer_request()
        return self.requests[key]

    def _run(self, name: str, inputs: dict[str, Array], phase: str = "") -> Array:
        outputs = self._request(name, phase).infer({port or 0: value for port, value in inputs.items()})
        return np.asarray(outputs[0])

    def embedded(self, text: str, images: Sequence[Image], answer: Sequence[int] = ()) -> tuple[Array, Array, Array]:
        """The language model's rows for a prompt and the start of its answer, their positions, and which are images."""
        setup, imaging = self._setup, self._family.imaging
        assert imaging and imaging.layout
        if setup.shapes and self._encoder.ONE_SIZE:
            images = [ImageOps.pad(image, setup.shapes.image_size, Resampling.BICUBIC, "white") for image in images]
        layouts = [imaging.layout(setup.settings, Size(*image.size), index) for index, image in enumerate(images)]
        ids = np.array([*self._load.prompter.tokens(self.codec, text, layouts), *answer])
        if setup.shapes and len(ids) > setup.shapes.max_prompt_len:
            raise Unsupported(
                f"the prompt takes {len(ids):,} tokens, and the graphs hold {setup.shapes.max_prompt_len:,}"
            )
        encoded = [self._encoder.encode(self._run, setup.settings, image) for image in images]

        is_image = ids == IMAGE_ROW
        rows = self._embed(np.where(is_image, 0, ids), "prefill")
        if encoded:
            rows[is_image] = np.concatenate([image.rows for image in encoded])
        return rows, _positions(is_image, encoded), is_image

    def say(
        self, text: str, images: Sequence[Image], max_new_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> Answer:
        if self._has_answered:
            raise Unsupported("the static graphs are driven for one turn")
        self._has_answered, setup = True, self._setup
        rows, positions, is_image = self.embedded(text, images)
        model = _StaticLanguage(self) if self._is_static("language") else _StatefulLanguage(self)
        room = setup.shapes.capacity - len(rows) if setup.shapes and self._is_static("language") else max_new_tokens
        logits = model.step(rows, positions, is_image)

        tokens: list[int] = []
        score, shown = 0.0, ""
        while True:
            tokens.append(int(logits.argmax()))
            score -= float(np.log(np.exp(logits - logits.max()).sum()))
            finished, answer = tokens[-1] in setup.stop_ids, self.codec.decode(tokens)
            last = finished or len(tokens) >= min(max_new_tokens, room)
            if on_text and (last or not answer.endswith("\ufffd")):  # a character may span several tokens
                on_text(answer[len(shown) :])
                shown = answer
            if last:
                return Answer(answer, tokens, score, len(rows), finished, int(is_image.sum()))
            position = np.full((3, 1), positions.max() + len(tokens))
            logits = model.step(self._embed(np.array(tokens[-1:]), "decode"), position, np.zeros(1, bool))

    def _embed(self, ids: Array, phase: str) -> Array:
        shapes = self._setup.shapes
        length = (
            shapes.max_prompt_len if shapes and phase == "prefill" and self._is_static("text_embeddings") else len(ids)
        )
        rows: Array = self._run("text_embeddings", {"": _left_padded(ids, length)[None]}, phase)[0, -len(ids) :]
        return rows * np.float32(self._setup.settings.config.get("scale_emb") or 1)

    def language(self, phase: str) -> Any:
        return self._request("language", phase)


def _left_padded(values: Array, length: int, axis: int = 0) -> Array:
    padding = [(0, 0)] * values.ndim
    padding[axis] = (length - values.shape[axis], 0)
    return np.pad(values, padding)


def _positions(is_image: Array, images: list[Encoded]) -> Array:
    """Time, height and width for each token. They are equal, except within an image that has a grid."""
    positions = np.tile(np.arange(len(is_image)), (3, 1))
    rows_before = 0
    for image in images:
        if image.grid:
            start = int(np.flatnonzero(is_image)[rows_before])
            end = start + len(image.rows)
            places = np.indices((1, image.grid.height, image.grid.width)).reshape(3, -1)
            positions[:, start:end] = positions[0, start] + places
            positions[:, end:] -= len(image.rows) - max(image.grid)
        rows_before += len(image.rows)
    return positions


def language_inputs(request: Any, rows: Array, positions: Array, is_image: Array, mask: Array) -> dict[str, Array]:
    ranks = {name: len(port.partial_shape) for port in request.model_inputs for name in port.names}
    inputs = {
        "inputs_embeds": rows[None],
        "attention_mask": mask[None].astype(np.int64),
        "position_ids": (positions[:, None] if ranks["position_ids"] == 3 else positions[:1]).astype(np.int64),
        "token_type_ids": is_image[None].astype(np.int64),
        "beam_idx": np.zeros(1, np.int32),
    }
    return {name: value for name, value in inputs.items() if name in ranks}


class _StatefulLanguage:
    def __init__(self, session: GraphSession) -> None:
        self._request, self._length = session.language(""), 0
        self._request.reset_state()

    def step(self, rows: Array, positions: Array, is_image: Array) -> Array:
        self._length += len(rows)
        inputs = language_inputs(self._request, rows, positions, is_image, np.ones(self._length))
        return np.asarray(self._request.infer(inputs, share_outputs=True)["logits"][0, -1]).copy()


class _StaticLanguage:
    """Everything is padded on the left, so tokens stay neighbours and a sliding window sees the right ones."""

    def __init__(self, session: GraphSession) -> None:
        self._session, self._length = session, 0
        self._cache: dict[str, Array] = {}

    def step(self, rows: Array, positions: Array, is_image: Array) -> Array:
        request = self._session.language("decode" if self._cache else "prefill")
        shapes = {name: list(port.shape) for port in request.model_inputs for name in port.names}
        new, seen = shapes["inputs_embeds"][1], shapes["attention_mask"][1]
        self._length += len(rows)
        padded = _left_padded(rows, new), _left_padded(positions, new, 1), _left_padded(is_image, new)
        inputs = language_inputs(request, *padded, _left_padded(np.ones(self._length), seen))
        for name, present in self._cache.items():
            inputs[name] = _left_padded(present[:, :, -(seen - 1) :], seen - 1, 2)
        outputs = request.infer(inputs)
        names = [name for port in request.model_outputs for name in port.names if name.startswith("present.")]
        self._cache = {name.replace("present", "past_key_values"): outputs[name] for name in names}
        return np.asarray(outputs["logits"][0, -1])
