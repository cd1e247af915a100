"""Read through a transformers processor, with the source in transformers or a directory in optimum-intel."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Image

from vlmconvert.core import upstream
from vlmconvert.core.upstream import load_completely
from vlmconvert.core.wording import shortened
from vlmconvert.evaluation import unmerged
from vlmconvert.evaluation.said import Said
from vlmconvert.evaluation.scorers import ScoredAnswer, ScoredModel, Tap
from vlmconvert.evaluation.streamed_source import load_streamed
from vlmconvert.families import Array, Role
from vlmconvert.kinds import Correction, Device
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.files import CONFIG
from vlmconvert.modeldir.generation_settings import ids_in
from vlmconvert.modeldir.model import PASSES_OFF, model_for
from vlmconvert.modeldir.patch_positions import BUILT_IN
from vlmconvert.modeldir.prompts import NO_CONTEXT, Context, Message, Prompter
from vlmconvert.runtime.load_options import EXACT
from vlmconvert.runtime.lost_errors import keeping_errors
from vlmconvert.runtime.markup import AnswerText, ids_after_answer
from vlmconvert.runtime.processing import Processing
from vlmconvert.runtime.scenarios import ordinary_image
from vlmconvert.runtime.sessions import Answer, Unsupported, rivals_in
from vlmconvert.runtime.stop_tokens import stated_stop_ids

_PER_TOKEN = {"attention_mask": 1, "token_type_ids": 0, "mm_token_type_ids": 0}
"""Inputs that grow with the text, and their value for a token of the answer."""


def _load_directory(model: ScoredModel, *, compile: bool) -> Any:
    from vlmconvert.runtime.optimum_session import load_in_optimum

    return load_in_optimum(model.folder, keeping_errors(EXACT, Device.CPU), model.trust_remote_code, compile=compile)


def _stop_ids(processing: Processing, model: ScoredModel) -> list[int]:
    """As a build gives them to its result: the source's own, and the token with which the template ends a turn."""
    tokenizer = processing.tokenizer
    stated = stated_stop_ids(model_for(open_directory(model.processor))) or ids_in(tokenizer.eos_token_id)
    added = tokenizer.added_tokens_decoder
    with contextlib.suppress(Exception):  # a model with remote code may have no template that renders
        stated += [id for id in ids_after_answer(processing, processing.prompter) if id in added][:1]
    return stated


class PromptReader:
    """Prepares a loaded model's inputs. Without one it loads the directory, whose graphs compile when first called."""

    def __init__(self, model: ScoredModel, loaded: Any = None) -> None:
        self.processing = Processing(model.processor, Prompter(model.family, False), model.trust_remote_code)
        self.model = _load_directory(model, compile=False) if loaded is None else loaded
        if imaging := model.family.imaging:
            for key in imaging.settings_in_config:
                if value := getattr(self.processing.processor.image_processor, key, None):
                    setattr(self.model.config, key, value)

    def inputs(self, text: str, images: Sequence[Image], context: Context) -> dict[str, Any]:
        messages = self.processing.prompter.asking(text, len(images), context)
        return dict(self.processing.inputs(messages, list(images), text, self.model))


class ProcessorScorer:
    def __init__(self, model: ScoredModel, tap: Tap) -> None:
        self.context = NO_CONTEXT
        self._family = model.family
        self._is_checkpoint = model.is_checkpoint
        self._embeddings: list[Array] = []
        self._logits: list[Array] = []
        self._model = self._load_checkpoint(model) if model.is_checkpoint else self._load_graphs(model, tap)
        self._reader = PromptReader(model, self._model)
        self._processing = self._reader.processing
        self._text = AnswerText(self._processing, self._processing.prompter, model.processor)
        # A penalty or a stop token of the directory's own would make the two sides' answers differ.
        self._stops = _stop_ids(self._processing, model)
        self._model.generation_config = transformers.GenerationConfig(
            eos_token_id=self._stops or None, pad_token_id=self._processing.tokenizer.pad_token_id
        )

    def _load_checkpoint(self, model: ScoredModel) -> Any:
        if model.is_streamed:
            loaded = load_streamed(model.folder)
        else:
            loader = transformers.AutoModelForImageTextToText.from_pretrained
            loaded = load_completely(loader, model.folder, torch_dtype=torch.float32).eval()
        passes_off = open_directory(model.processor).values(CONFIG).items(PASSES_OFF)
        if BUILT_IN not in passes_off:
            upstream.correct_patch_positions(loaded)
        if Correction.TABLE_ORDER not in passes_off:
            upstream.correct_table_order(loaded)
        if model.adapter:
            unmerged.attach(loaded, model.adapter)
        table = loaded.get_input_embeddings()
        decoder = next(module for module in loaded.modules() if any(child is table for child in module.children()))

        def note(_: Any, __: Any, inputs: dict[str, Any]) -> None:
            if inputs.get("inputs_embeds") is not None and not self._embeddings:
                self._embeddings.append(inputs["inputs_embeds"][0].numpy().copy())

        decoder.register_forward_pre_hook(note, with_kwargs=True)
        return loaded

    def _load_graphs(self, model: ScoredModel, tap: Tap) -> Any:
        loaded = _load_directory(model, compile=True)

        def note(inputs: dict[str, Any], logits: Array) -> None:
            if not self._embeddings:
                tap.note(Role.LANGUAGE, inputs)
                self._embeddings.append(np.array(inputs["inputs_embeds"][0]))
                self._logits.append(logits[0])

        stems = {submodel.stem or submodel.name: submodel.name for submodel in model.family.submodels}
        upstream.tap_optimum_graphs(loaded, note, lambda stem, *rest: tap.call(stems[stem], *rest), stems)
        return loaded

    def _ask(self, text: str, images: Sequence[Image], most_tokens: int, *, scored: bool) -> ScoredAnswer:
        inputs = self._reader.inputs(text, images, self.context)
        try:
            output, rows = self._generate(inputs, most_tokens, scored=scored)
        except (ValueError, IndexError, RuntimeError) as error:
            if not images:
                raise
            # This raises too if the model is at fault. A source may take one image only, and an export must take all.
            ordinary = [ordinary_image()] * (1 if self._is_checkpoint else len(images))
            self._generate(self._reader.inputs(text, ordinary, NO_CONTEXT), 1)
            raise Unsupported(f"the source fails on the sample's images ({shortened(error, 120)})") from error
        tokens = output.sequences[0, inputs["input_ids"].shape[1] :].tolist()
        return ScoredAnswer(tokens, torch.cat(output.logits).numpy() if scored else np.empty(0), rows)

    def _generate(self, inputs: Any, most_tokens: int, *, scored: bool = False) -> tuple[Any, Array]:
        """The output, and the image rows of the prompt."""
        self._embeddings.clear()
        self._logits.clear()
        output = self._model.generate(
            **inputs, max_new_tokens=most_tokens, do_sample=False, return_dict_in_generate=True, output_logits=scored
        )
        ids = inputs["input_ids"][0].numpy()
        config = self._model.config
        imaging = self._family.imaging
        row_id = getattr(config, "image_token_id", None) or getattr(config, "image_token_index", None)
        if imaging and imaging.row_token:
            row_id = self._processing.tokenizer.convert_tokens_to_ids(imaging.row_token)
        rows = self._embeddings[0] if self._embeddings and len(self._embeddings[0]) == len(ids) else None
        return output, np.zeros((0, 0), np.float32) if rows is None else rows[(ids == row_id) | (ids < 0)]

    def reply(self, text: str, images: Sequence[Image], most_tokens: int) -> Said:
        tokens = self._ask(text, images, most_tokens, scored=False).tokens
        return Said(self.decode(tokens).strip(), finished=tokens[-1] in self._stops)

    def answer(self, text: str, images: Sequence[Image], most_tokens: int) -> ScoredAnswer:
        return self._ask(text, images, most_tokens, scored=True)

    def follow(self, text: str, images: Sequence[Image], tokens: list[int]) -> ScoredAnswer:
        """For a directory only: its language graph scores every position in one call."""
        inputs = self._reader.inputs(text, images, self.context)
        fed = torch.tensor([tokens[:-1]], dtype=torch.int64)
        inputs["input_ids"] = torch.cat([inputs["input_ids"], fed], 1)
        inputs.pop("position_ids", None)
        for name in inputs.keys() & _PER_TOKEN.keys():
            inputs[name] = torch.cat([inputs[name], torch.full_like(fed, _PER_TOKEN[name]).to(inputs[name].dtype)], 1)
        _, rows = self._generate(inputs, 1)
        return ScoredAnswer(tokens, self._logits[0][-len(tokens) :].copy(), rows)

    def forget(self) -> None:
        self._messages: list[Message] = []
        self._images: list[Image] = []

    def amend(self, answer: str) -> None:
        self._messages.append(self._processing.prompter.message("assistant", answer))

    def say(self, text: str, images: Sequence[Image], max_new_tokens: int) -> Answer:
        """The conversation keeps only the answer that `amend` gives it."""
        self._messages.append(self._processing.prompter.message("user", text, len(images)))
        self._images += images
        inputs = self._processing.inputs(self._messages, self._images, text, self._model)
        length = inputs["input_ids"].shape[1]
        output, _ = self._generate(inputs, max_new_tokens, scored=True)
        tokens = output.sequences[0, length:].tolist()
        rivals = tuple(rivals_in(logits[0].numpy()) for logits in output.logits)
        return Answer(self.decode(tokens), tokens, 0, length, finished=tokens[-1] in self._stops, rivals=rivals)

    def decode(self, tokens: list[int]) -> str:
        return self._text.of(tokens)
