"""Load the tokenizers and templates of a directory and report what they do. The rules judge it.

Each stage announces itself and sends its result, so a crash or a hang is pinned to its stage and the stages
before it still count.
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core.workers import Emit
from vlmconvert.families import ImageLayout
from vlmconvert.modeldir.files import TOKENIZER
from vlmconvert.modeldir.prompts import Message, Prompter, start_ids
from vlmconvert.runtime.codecs import GenAICodec, JinjaTemplate, OriginalCodec

TEMPLATE_SECONDS = 5
TOKENIZER_SECONDS = 60
MEMORY_LIMIT = 2 << 30
QUESTION, ANSWER = "What is in the picture?", "A red circle."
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


@dataclass(frozen=True)
class TokenizerRequest:
    folder: Path
    prompter: Prompter
    templates: dict[str, str]
    """By file; the runtime's own comes first."""
    special_tokens: dict[str, str]
    original: Path | None
    use_ir: bool
    markers: tuple[str, ...]
    prompts: dict[str, list[ImageLayout]]
    long_text_tokens: int
    edits_template: bool
    """Whether the runtime applies the family's `genai_template_edits`."""
    is_ovms: bool


def probe(request: TokenizerRequest, emit: Emit) -> None:
    def stage(name: str, seconds: int, work: Callable[[], Any]) -> bool:
        emit({"begin": name, "silence_limit": seconds})
        try:
            emit({"end": name, "result": work()})
        except BaseException as error:  # tokenizers reports a Rust panic as a BaseException
            emit({"end": name, "failure": f"{type(error).__name__}: {error}"[:2000]})
            return False
        return True

    inspection = _Inspection(request)
    for file in request.templates:
        stage(f"jinja:{file}", TEMPLATE_SECONDS, lambda file=file: inspection.render_copy(file))  # type: ignore[misc]
    if request.original:
        stage("original", TOKENIZER_SECONDS, inspection.load_original)
    if request.use_ir and stage("ir", TOKENIZER_SECONDS, inspection.load_ir):
        stage("truncation", TOKENIZER_SECONDS, inspection.truncation)
        if inspection.original:
            stage("encoding", TOKENIZER_SECONDS, inspection.encoding)
            stage("decoding", TOKENIZER_SECONDS, inspection.decoding)
    if inspection.codec:
        stage("markers", TOKENIZER_SECONDS, inspection.markers)
        if inspection.template and stage("chat", TEMPLATE_SECONDS, inspection.chat):
            stage("lengths", TOKENIZER_SECONDS, inspection.lengths)
            if inspection.original and request.prompter.genai:
                stage("prompt_ids", TEMPLATE_SECONDS, inspection.prompt_ids)


class _Inspection:
    def __init__(self, request: TokenizerRequest) -> None:
        self.request = request
        self.prompter = request.prompter
        self.template: JinjaTemplate | None = None
        self.original: OriginalCodec | None = None
        self.ir: GenAICodec | None = None
        self.cut_at = math.inf

    @property
    def codec(self) -> GenAICodec | OriginalCodec | None:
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

    def load_original(self) -> dict[str, Any]:
        assert self.request.original
        self.original = OriginalCodec(self.request.original, self.template)
        added = {token.content: id for id, token in self.original.tokenizer.get_added_tokens_decoder().items()}
        return {"size": self.original.tokenizer.get_vocab_size(with_added_tokens=False), "added": added}

    def load_ir(self) -> dict[str, Any]:
        import openvino_genai

        tokenizer = openvino_genai.Tokenizer(self.request.folder)
        template = next(iter(self.request.templates.values()), "")
        self.ir = GenAICodec(
            tokenizer, self.prompter.family.edited(template) if self.request.edits_template else template
        )
        self.ir.encode(QUESTION)
        return {"eos": tokenizer.get_eos_token_id()}

    def _words(self) -> dict[int, str]:
        """Readable tokens from all over the vocabulary."""
        assert self.original
        size = self.original.tokenizer.get_vocab_size(with_added_tokens=False)
        texts = {id: self.original.decode([id]) for id in range(0, size, max(1, size // _WORDS_COMPARED))}
        return {id: text for id, text in texts.items() if text.strip().isalpha()}

    def encoding(self) -> list[list[Any]]:
        assert self.original and self.ir
        original, ir = self.original, self.ir
        samples = {**SAMPLES, "words from its vocabulary": " ".join(word.strip() for word in self._words().values())}
        pairs = ([name, original.encode(text), ir.encode(text)] for name, text in samples.items())
        differing = [pair for pair in pairs if pair[1] != pair[2] and len(pair[1]) <= self.cut_at]
        added = sorted(original.tokenizer.get_added_tokens_decoder().items())
        for id, token in [entry for entry in added if entry[1].special][:256]:
            if id in original.encode(token.content) and id not in (ids := ir.encode(token.content)):
                return [*differing, [f"the special token {token.content}", [id], ids]]
        return differing

    def decoding(self) -> list[list[Any]]:
        assert self.original and self.ir
        samples = {name: self.original.encode(text) for name, text in SAMPLES.items()}
        samples["words from its vocabulary"] = list(self._words())
        pairs = ([name, self.original.decode(ids), self.ir.decode(ids)] for name, ids in samples.items())
        # transformers may close the gap before punctuation, and the IR follows its setting.
        return [pair for pair in pairs if pair[1] != pair[2] and _tidied(pair[1]) != pair[2]]

    def truncation(self) -> list[int]:
        """How many tokens a long text should give at least, and how many it gave."""
        assert self.ir
        words = self.request.long_text_tokens
        if (tokens := len(self.ir.encode("a " * words))) < words:
            self.cut_at = tokens
        return [words, tokens]

    def markers(self) -> dict[str, list[int]]:
        assert self.codec
        codec = self.codec
        # Doubling shows what the marker itself takes; SentencePiece may put a space token before the first.
        return {marker: codec.encode(marker * 2)[len(codec.encode(marker)) :] for marker in self.request.markers}

    def chat(self) -> dict[str, Any]:
        assert self.codec
        codec, message = self.codec, self.prompter.message
        first, reply = message("user", QUESTION), message("assistant", ANSWER)
        with_images = [codec.render([message("user", QUESTION, images)]) for images in range(3)]
        answered = codec.render([first, reply], generation_prompt=False)
        second: list[Message] = [first, reply, message("user", "And what else?")]
        ending = codec.encode(answered.rpartition(ANSWER)[2] or " ")[:8] if ANSWER in answered else []
        return {
            "first_turn": with_images[0][-20000:],
            "second_turn": codec.render(second)[-20000:],
            "placeholders": [self.prompter.placeholders(prompt) for prompt in with_images],
            "special_after_answer": [[id, codec.decode([id], special=True)] for id in ending if self._is_special(id)],
        }

    def _is_special(self, id: int) -> bool:
        assert self.codec
        text = self.codec.decode([id], special=True).strip()
        added = self.original is not None and id in self.original.tokenizer.get_added_tokens_decoder()
        return bool(text) and (added or not self.codec.decode([id]))

    def lengths(self) -> dict[str, int]:
        assert self.codec
        prompt = self.codec.render([self.prompter.message("user", "")])
        surplus = 0
        if self.request.is_ovms:  # it lets the tokenizer add its special tokens, whatever the template has written
            surplus = len(self.codec.encode(prompt, special=True)) - len(self.prompter.encode(self.codec, prompt))
        prompts = self.request.prompts.items()
        return {name: self.prompter.length(self.codec, "", layouts) + surplus for name, layouts in prompts}

    def prompt_ids(self) -> dict[str, list[int]]:
        """A question's ids by the maker's way, and by GenAI's two."""
        assert self.original and self.ir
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
        return {
            "maker": maker.encode(self.original, makers_prompt),
            "start": start_ids(self.original),
            "string": self.ir.encode(prompt, special=self.prompter.family.always_adds_start),
            "history": self.ir.encode(prompt, special=True),
        }


def _tidied(text: str) -> str:
    for mark in (".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"):
        text = text.replace(f" {mark}", mark)
    return text
