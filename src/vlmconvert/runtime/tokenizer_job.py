"""Load the tokenizers and templates of a directory and report what they do. The rules judge it.

Each stage announces itself and sends its result, so a crash or a hang is pinned to its stage and the stages
before it still count.
"""

import contextlib
import functools
import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core import upstream
from vlmconvert.core.worker_messages import Emit
from vlmconvert.families import ImageLayout
from vlmconvert.modeldir.files import TOKENIZER
from vlmconvert.modeldir.prompts import Message, Prompter, start_ids
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.codecs import GenAICodec, JinjaTemplate, OriginalCodec
from vlmconvert.runtime.markup import framing_ids, ids_after_answer, is_special
from vlmconvert.runtime.tokenizer_stages import (
    QUESTION,
    Chat,
    Difference,
    Lengths,
    PromptIds,
    Stage,
    Truncation,
    Vocabulary,
    stage_needs,
)

ANSWER = "A red circle."
PLAIN_SAMPLE = "plain English"
SAMPLES = {
    PLAIN_SAMPLE: "The picture shows 3 red circles and a blue square, doesn't it?",
    "accents": "Où est la façade? Die Straße ist grün. Mañana.",
    "Cyrillic": "Что изображено на фотографии?",
    "Chinese": "请描述这张图片里的内容。",
    "Japanese": "この写真には何が写っていますか",
    "Korean": "사진에 무엇이 있나요?",
    "Arabic": "ماذا يوجد في الصورة؟",
    "Devanagari": "इस तस्वीर में क्या है?",
    "emoji": "A cat 🐈 and a family 👨‍👩‍👧 🇳🇱",
    "whitespace": "one  two\tthree\n\nfour \n five   ",
    "a leading space": " indented",
    "code": 'if (x[0] <= 1.5e-3) { return "a_b"; } // 1234567',
}
_WORDS_COMPARED = 400
_SPECIAL_TOKENS_COMPARED = 256


@dataclass(frozen=True)
class TokenizerRequest:
    folder: Path
    prompter: Prompter
    templates: dict[str, str]
    """By file; the runtime's own comes first."""
    special_tokens: dict[str, str]
    original: Path | None
    unavailable: frozenset[Stage[Any]]
    """The stages whose files are missing or faulty."""
    markers: tuple[str, ...]
    prompts: dict[str, list[ImageLayout]]
    """By the field of `Lengths` that each measures."""
    long_text_tokens: int
    edits_template: bool
    """Whether the runtime applies the family's `genai_template_edits`."""
    is_ovms: bool


@dataclass(frozen=True)
class StageEnded:
    stage: Stage[Any]
    result: Any = None
    failure: str | None = None


def load_libraries() -> None:
    """For a worker that waits for its request."""
    upstream.without_packages("openvino.tools.ovc")
    for library in ("tokenizers", "openvino_genai", "openvino_tokenizers"):
        importlib.import_module(library)


def probe(request: TokenizerRequest, emit: Emit[Stage[Any] | StageEnded]) -> None:
    inspection = _Inspection(request)
    work: dict[Stage[Any], Callable[[], Any]] = {
        **{stages.rendering(file): functools.partial(inspection.render_copy, file) for file in request.templates},
        stages.ORIGINAL: inspection.load_original,
        stages.IR: inspection.load_ir,
        stages.TRUNCATION: inspection.truncation,
        stages.ENCODING: inspection.encoding,
        stages.DECODING: inspection.decoding,
        stages.FRAME: inspection.framing,
        stages.SPECIAL_DECODING: inspection.special_decoding,
        stages.DROPPED_MARKUP: inspection.dropped_markup,
        stages.MARKERS: inspection.markers,
        stages.CHAT: inspection.chat,
        stages.LENGTHS: inspection.lengths,
        stages.PROMPT_IDS: inspection.prompt_ids,
    }
    succeeded: set[Stage[Any]] = set()
    for stage, needs in stage_needs(list(request.templates), genai=request.prompter.genai).items():
        if stage in request.unavailable or not succeeded.issuperset(needs):
            continue
        emit(stage)
        emit.limit_silence(stage.seconds)
        try:
            emit(StageEnded(stage, work[stage]()))
            succeeded.add(stage)
        except BaseException as error:  # tokenizers reports a Rust panic as a BaseException
            emit(StageEnded(stage, failure=f"{type(error).__name__}: {error}"[:2000]))


class _Inspection:
    """A stage is run only after those that load what it needs."""

    original: OriginalCodec
    ir: GenAICodec

    def __init__(self, request: TokenizerRequest) -> None:
        self.request = request
        self.prompter = request.prompter
        self.template: JinjaTemplate | None = None
        self.added: dict[int, Any] = {}
        self.cut_at = math.inf
        self.frame: frozenset[int] = frozenset()

    @property
    def codec(self) -> GenAICodec | OriginalCodec:
        """The one that the target runtime uses."""
        return self.ir if self.prompter.genai else self.original

    def render_copy(self, file: str) -> list[str | None]:
        """Parse a copy, and render it with content as a string and as parts, so that copies can be compared."""
        template = JinjaTemplate(self.request.templates[file], self.request.special_tokens)
        if file == next(iter(self.request.templates)):
            self.template = template
        renderings: list[str | None] = []
        for content in (QUESTION, [{"type": "image"}, {"type": "text", "text": QUESTION}]):
            renderings.append(None)
            with contextlib.suppress(Exception):  # many templates take one form of content only
                turns = [("user", content), ("assistant", content), ("user", content)]
                renderings[-1] = template.render([{"role": role, "content": said} for role, said in turns])[:20000]
        return renderings

    def load_original(self) -> Vocabulary:
        assert self.request.original
        self.original = OriginalCodec(self.request.original, self.template)
        self.added = self.original.tokenizer.get_added_tokens_decoder()
        added = {token.content: id for id, token in self.added.items()}
        return Vocabulary(self.original.tokenizer.get_vocab_size(with_added_tokens=False), added)

    def load_ir(self) -> int:
        import openvino_genai

        tokenizer = openvino_genai.Tokenizer(self.request.folder)
        template = next(iter(self.request.templates.values()), "")
        self.ir = GenAICodec(
            tokenizer, self.prompter.family.edited(template) if self.request.edits_template else template
        )
        self.ir.encode(QUESTION)
        return int(tokenizer.get_eos_token_id())

    def _words(self) -> dict[int, str]:
        """Readable tokens from all over the vocabulary."""
        size = self.original.tokenizer.get_vocab_size(with_added_tokens=False)
        texts = {id: self.original.decode([id]) for id in range(0, size, max(1, size // _WORDS_COMPARED))}
        return {id: text for id, text in texts.items() if text.strip().isalpha()}

    def encoding(self) -> list[Difference]:
        samples = {**SAMPLES, "words from its vocabulary": " ".join(word.strip() for word in self._words().values())}
        differing = []
        for name, text in samples.items():
            expected = self.original.encode(text)
            actual = self.ir.encode(text)
            if expected != actual and len(expected) <= self.cut_at:
                differing.append(Difference(name, expected, actual, is_certain=name == PLAIN_SAMPLE))
        carried = self.prompter.family.carried
        rewritten = carried.carrier.tokens if carried else ()
        for id, token in self._special_tokens().items():
            if token in rewritten:  # no prompt may hold one, since it stands for an image
                continue
            if id in self.original.encode(token) and id not in (ids := self.ir.encode(token)):
                return [*differing, Difference(f"the special token {token}", [id], ids, is_certain=True, token_id=id)]
        return differing

    def _special_tokens(self) -> dict[int, str]:
        added = sorted(self.added.items())
        return dict([(id, token.content) for id, token in added if token.special][:_SPECIAL_TOKENS_COMPARED])

    def special_decoding(self) -> list[Difference]:
        tokens = self._special_tokens()
        # An older detokenizer drops special tokens whatever it is asked.
        spells_them = bool(tokens and self.ir.decode(list(tokens), special=True).strip())
        differing = []
        for id, token in tokens.items():
            shown = self.ir.decode([id]).strip()
            if shown and (shown != token.strip() or id in self.frame):
                differing.append(Difference(token, "", shown, is_certain=True, token_id=id))
            elif spells_them and (spelled := self.ir.decode([id], special=True).strip()) != token.strip():
                differing.append(Difference(token, token, spelled, is_certain=True, token_id=id))
        return differing

    def framing(self) -> frozenset[int]:
        self.frame = framing_ids(self.original, self.prompter, self.request.folder)
        return self.frame

    def dropped_markup(self) -> list[Difference]:
        return [
            Difference(token, token, "", is_certain=False, token_id=id)
            for id, token in self._special_tokens().items()
            if id not in self.frame and token.strip() and not self.ir.decode([id])
        ]

    def decoding(self) -> list[Difference]:
        samples = {name: self.original.encode(text) for name, text in SAMPLES.items()}
        samples["words from its vocabulary"] = list(self._words())
        differing = []
        for name, ids in samples.items():
            expected = self.original.decode(ids)
            actual = self.ir.decode(ids)
            # transformers may close the gap before punctuation, and the IR follows its setting.
            if actual not in (expected, _tidied(expected)):
                differing.append(Difference(name, expected, actual, is_certain=name == PLAIN_SAMPLE))
        return differing

    def truncation(self) -> Truncation:
        words = self.request.long_text_tokens
        if (tokens := len(self.ir.encode("a " * words))) < words:
            self.cut_at = tokens
        return Truncation(words, tokens)

    def markers(self) -> dict[str, list[int]]:
        codec = self.codec
        # Doubling shows what the marker itself takes; SentencePiece may put a space token before the first.
        return {marker: codec.encode(marker * 2)[len(codec.encode(marker)) :] for marker in self.request.markers}

    def chat(self) -> Chat:
        codec = self.codec
        message = self.prompter.message
        first = message("user", QUESTION)
        reply = message("assistant", ANSWER)
        with_images = [codec.render([message("user", QUESTION, images)]) for images in range(3)]
        second: list[Message] = [first, reply, message("user", "And what else?")]
        ending = ids_after_answer(codec, self.prompter)
        special = ((id, codec.decode([id], special=True).strip()) for id in ending if self._is_special(id))
        return Chat(
            first_turn=with_images[0][-20000:],
            second_turn=codec.render(second)[-20000:],
            placeholders=[self.prompter.placeholders(prompt) for prompt in with_images],
            end_of_turn=next(special, None),
        )

    def _is_special(self, id: int) -> bool:
        return is_special(self.codec, id) or (id in self.added and bool(self.codec.decode([id]).strip()))

    def lengths(self) -> Lengths:
        prompt = self.codec.render([self.prompter.message("user", "")])
        surplus = 0
        if self.request.is_ovms:  # it lets the tokenizer add its special tokens, whatever the template has written
            surplus = len(self.codec.encode(prompt, special=True)) - len(self.prompter.encode(self.codec, prompt))
        prompts = self.request.prompts.items()
        return Lengths(**{name: self.prompter.length(self.codec, "", layouts) + surplus for name, layouts in prompts})

    def prompt_ids(self) -> PromptIds:
        copies = self.request.templates
        # transformers never reads the copy in the IR, which may be a simplified one.
        template = next((text for file, text in copies.items() if file != TOKENIZER), next(iter(copies.values())))
        maker = Prompter(self.prompter.family, genai=False)
        jinja = JinjaTemplate(template, self.request.special_tokens)
        makers_prompt = ""
        with contextlib.suppress(Exception):
            makers_prompt = jinja.render([maker.message("user", QUESTION)])
        if QUESTION not in makers_prompt or repr(QUESTION) in makers_prompt:  # the template reads strings only
            makers_prompt = jinja.render([self.prompter.message("user", QUESTION)])
        prompt = self.ir.render([self.prompter.message("user", QUESTION)])
        return PromptIds(
            maker=maker.encode(self.original, makers_prompt),
            string=self.ir.encode(prompt, special=self.prompter.family.always_adds_start),
            history=self.ir.encode(prompt, special=True),
            start=start_ids(self.original),
        )


def _tidied(text: str) -> str:
    for mark in (".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"):
        text = text.replace(f" {mark}", mark)
    return text
