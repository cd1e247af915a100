"""Answer through the graphs themselves, the static ones where there are any, on any OpenVINO device."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import openvino
from PIL import ImageOps
from PIL.Image import Image, Resampling

from vlmconvert.families import Array, CallGraph, Encoded, ImageLayout, LanguageStep, Role, Size
from vlmconvert.kinds import Device
from vlmconvert.modeldir.files import ORIGINAL_TOKENIZER
from vlmconvert.modeldir.image_limits import wanted_limits
from vlmconvert.modeldir.prompts import IMAGE_ROW, NO_CONTEXT, Context
from vlmconvert.modeldir.static_set import static_file
from vlmconvert.runtime.codecs import GenAICodec, JinjaTemplate, OriginalCodec
from vlmconvert.runtime.compiler.settings import static_graph
from vlmconvert.runtime.lost_errors import keeping_errors
from vlmconvert.runtime.markup import AnswerText
from vlmconvert.runtime.sessions import Answer, Load, Stopwatch, Unsupported, refuse_schema, rivals_in


class GraphSession:
    def __init__(self, load: Load, prepare: Callable[[str, Any], None] | None = None) -> None:
        """`prepare` may change each graph before it is compiled."""
        assert load.graphs
        self._load = load
        self._setup = load.graphs
        self._prepare = prepare
        self._family = load.prompter.family
        assert self._family.encoder
        self._encoder = self._family.encoder
        self._core = openvino.Core()
        self.load_seconds = 0.0
        """It grows, since each graph is loaded when it is first called."""
        self.requests: dict[tuple[str, str], Any] = {}
        self.codec: GenAICodec | OriginalCodec
        if load.prompter.genai:
            import openvino_genai

            tokenizer = openvino_genai.Tokenizer(load.folder)
            self.codec = GenAICodec(tokenizer, load.prompter.family.edited(tokenizer.chat_template))
        else:
            template = JinjaTemplate(self._setup.template, self._setup.special_tokens)
            self.codec = OriginalCodec(load.folder / ORIGINAL_TOKENIZER, template)
        self.text = AnswerText(self.codec, load.prompter, load.folder)
        self.forget()

    def constrain(self, json_schema: str | None) -> None:
        refuse_schema(json_schema)

    def forget(self, context: Context = NO_CONTEXT) -> None:
        self._messages = self._load.prompter.opening(context)
        self._context = context
        self._layouts: list[ImageLayout] = []
        self._encoded: list[Encoded] = []

    def amend(self, answer: str) -> None:
        self._messages[-1] = self._load.prompter.message("assistant", answer)

    def _is_static(self, name: str) -> bool:
        return name in self._setup.static_submodels

    def request(self, name: str, phase: str = "") -> Any:
        key = (name, phase if self._is_static(name) else "")
        if key not in self.requests:
            watch = Stopwatch()
            submodel = self._family.submodel(name)
            load = self._load
            in_static = self._is_static(name) and (load.folder / static_file(submodel, phase)).exists()
            xml = static_file(submodel, phase) if in_static else submodel.xml
            model = self._core.read_model(load.folder / xml, load.folder / submodel.bin)
            if carried := self._family.carried:
                _set_limits(model, wanted_limits(carried, self._setup.settings.preprocessor))
            if self._prepare:
                self._prepare(name, model)
            device = load.device
            properties = load.properties
            precision = {key: value for key, value in properties.items() if key == "INFERENCE_PRECISION_HINT"}
            if device == Device.NPU and model.is_dynamic():  # the NPU takes no dynamic shapes
                device = Device.CPU
                properties = precision
            elif submodel.cpu_properties and (load.hardware == Device.CPU):
                device = Device.CPU
                properties = dict(submodel.cpu_properties) | precision
            elif device == Device.NPU and not load.stands_in_for:
                properties = properties | static_graph(self._family, submodel)
            name = load.device_name if device == load.device else device.plugin
            compiled = self._core.compile_model(model, name, keeping_errors(properties, device))
            self.requests[key] = compiled.create_infer_request()
            self.load_seconds += watch.elapsed_ms / 1000
        return self.requests[key]

    def _run(self, name: str, inputs: dict[str, Array], phase: str = "") -> list[Array]:
        outputs = self.request(name, phase).infer({port or 0: value for port, value in inputs.items()})
        return list(outputs.values())

    def embedded(
        self, text: str, images: Sequence[Image], answer: Sequence[int] = (), context: Context = NO_CONTEXT
    ) -> LanguageStep:
        """What the language model is given for a first prompt and the start of its answer."""
        self.forget(context)
        return self._next_turn(text, images, answer)

    def _next_turn(self, text: str, images: Sequence[Image], answer: Sequence[int] = ()) -> LanguageStep:
        """The whole conversation, which is read anew in each turn."""
        prompter = self._load.prompter
        setup = self._setup
        imaging = self._family.imaging
        assert imaging and imaging.layout
        if setup.shapes and self._encoder.shapes_follow_image:
            images = [ImageOps.pad(image, setup.shapes.image_size, Resampling.BICUBIC, "white") for image in images]
        earlier = len(self._layouts)
        try:
            layouts = [imaging.layout(setup.settings, Size(*image.size), n) for n, image in enumerate(images, earlier)]
        except ValueError as reason:
            raise Unsupported(f"the model refuses the image, because {reason}") from reason
        awaited = 0 if earlier else self._context.images
        messages = [*self._messages, prompter.message("user", text, len(images) - awaited, earlier + awaited)]
        ids = np.array([*prompter.conversation_tokens(self.codec, messages, [*self._layouts, *layouts]), *answer])
        if setup.shapes and len(ids) > setup.shapes.max_prompt_len:
            raise Unsupported(
                f"the prompt takes {len(ids):,} tokens, and the graphs hold {setup.shapes.max_prompt_len:,}"
            )
        self._messages = messages
        self._layouts += layouts
        self._encoded += [self._encoder.encode(CallGraph(self._run), setup.settings, image) for image in images]
        encoded = self._encoded

        is_image = ids == IMAGE_ROW
        rows = self._embed(np.where(is_image, 0, ids), "prefill")
        if encoded:
            rows[is_image] = np.concatenate([image.rows for image in encoded])
        features = np.zeros((is_image.sum(), self._encoder.feature_levels(setup.settings), rows.shape[1]), np.float32)
        if found := [image.features for image in encoded if image.features is not None]:
            features = np.concatenate(found)
        return LanguageStep(rows, self._encoder.positions(is_image, encoded), is_image, np.ones(len(rows)), features)

    def say(
        self, text: str, images: Sequence[Image], max_new_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> Answer:
        setup = self._setup
        if setup.shapes and self._messages != self._load.prompter.opening(self._context):
            raise Unsupported("the static graphs run only one turn")
        watch = Stopwatch()
        prompt = self._next_turn(text, images)
        length = len(prompt.rows)
        image_ms = watch.elapsed_ms if images else None
        model = _StaticLanguage(self) if self._is_static(Role.LANGUAGE) else _StatefulLanguage(self)
        room = setup.shapes.capacity - length if setup.shapes and self._is_static(Role.LANGUAGE) else max_new_tokens
        logits = model.step(prompt)

        tokens: list[int] = []
        rivals = []
        score = 0.0
        shown = ""
        while True:
            tokens.append(int(logits.argmax()))
            watch.note_token()
            rivals.append(rivals_in(logits))
            score -= float(np.log(np.exp(logits - logits.max()).sum()))
            finished = tokens[-1] in setup.stop_ids
            answer = self.text.of(tokens)
            last = finished or len(tokens) >= min(max_new_tokens, room)
            if on_text and (last or not answer.endswith("\ufffd")):  # a character may span several tokens
                on_text(answer[len(shown) :])
                shown = answer
            if last:
                image_tokens = int(prompt.is_image.sum())
                self._messages.append(self._load.prompter.message("assistant", answer))
                timing = watch.timing(image_ms)
                return Answer(answer, tokens, score, length, finished, image_tokens, timing, tuple(rivals))
            step = self._encoder.text_step(setup.settings, self._embed(np.array(tokens[-1:]), "decode"))
            logits = model.step(replace(step, positions=step.positions + prompt.positions[:, -1:] + len(tokens)))

    def _embed(self, ids: Array, phase: str) -> Array:
        shapes = self._setup.shapes
        length = (
            shapes.max_prompt_len
            if shapes and phase == "prefill" and self._is_static(Role.TEXT_EMBEDDINGS)
            else len(ids)
        )
        padded = self._run(Role.TEXT_EMBEDDINGS, {"": _left_padded(ids, length)[None]}, phase)[0]
        rows: Array = padded[0, -len(ids) :]
        scale = self._setup.settings.config.get(self._family.embedding_scale_key)
        return rows * np.float32(scale or 1)

    def language_inputs(self, request: Any, step: LanguageStep) -> dict[str, Array]:
        names = {name for port in request.model_inputs for name in port.names}
        ports = self._family.submodel(Role.LANGUAGE).inputs or ()
        return {port.name: port.feed(step) for port in ports if port.feed and port.name in names}


def _set_limits(model: Any, limits: dict[str, int]) -> None:
    """A comparison may see images in a lower resolution than the directory ships with."""
    for node in (node for node in model.get_ops() if node.get_friendly_name() in limits):
        for bound in ("min", "max"):
            node.set_attribute(bound, float(limits[node.get_friendly_name()]))


def _left_padded(values: Array, length: int, axis: int = 0) -> Array:
    padding = [(0, 0)] * values.ndim
    padding[axis] = (length - values.shape[axis], 0)
    return np.pad(values, padding)


class _StatefulLanguage:
    def __init__(self, session: GraphSession) -> None:
        self._session = session
        self._request = session.request(Role.LANGUAGE)
        self._length = 0
        self._request.reset_state()

    def step(self, step: LanguageStep) -> Array:
        self._length += len(step.rows)
        inputs = self._session.language_inputs(self._request, replace(step, mask=np.ones(self._length)))
        return np.asarray(self._request.infer(inputs, share_outputs=True)["logits"][0, -1]).copy()


class _StaticLanguage:
    """Everything is padded on the left, so tokens stay neighbours and a sliding window sees the right ones."""

    def __init__(self, session: GraphSession) -> None:
        self._session = session
        self._length = 0
        self._cache: dict[str, Array] = {}

    def step(self, step: LanguageStep) -> Array:
        request = self._session.request(Role.LANGUAGE, "decode" if self._cache else "prefill")
        shapes = {name: list(port.shape) for port in request.model_inputs for name in port.names}
        new = shapes["inputs_embeds"][1]
        seen = shapes["attention_mask"][1]
        self._length += len(step.rows)
        step = replace(
            step,
            rows=_left_padded(step.rows, new),
            positions=_left_padded(step.positions, new, 1),
            is_image=_left_padded(step.is_image, new),
            mask=_left_padded(np.ones(self._length), seen),
        )
        inputs = self._session.language_inputs(request, step)
        for name, present in self._cache.items():
            inputs[name] = _left_padded(present[:, :, -(seen - 1) :], seen - 1, 2)
        outputs = request.infer(inputs)
        names = [name for port in request.model_outputs for name in port.names if name.startswith("present.")]
        self._cache = {name.replace("present", "past_key_values"): outputs[name] for name in names}
        return np.asarray(outputs["logits"][0, -1])
