"""Tell the special tokens that frame a conversation from those that are part of an answer, as DocTags and boxes are."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from vlmconvert.modeldir.chat_template import special_tokens_in
from vlmconvert.modeldir.directory import Blocked, open_directory
from vlmconvert.modeldir.files import CONFIG, GENERATION, SPECIAL_TOKENS, TOKENIZER_CONFIG
from vlmconvert.modeldir.generation_settings import ids_in
from vlmconvert.modeldir.prompts import Codec, Prompter

_FRAMING = re.compile(r"(bos|eos|pad|unk|[be]o[ai]|(image|video|audio|vision)\w*)_token(_id|_index)?")
"""The keys of such tokens in a model's settings."""
_WORDS = "A red circle."
_LONGEST_TEXT = 20000
_LONGEST_ENDING = 8


def framing_ids(codec: Codec, prompter: Prompter, folder: Path) -> frozenset[int]:
    """The special tokens that start, stop or pad a text, that mark an image, or that the template puts round a turn."""
    named, ids = stated_frame(folder)
    imaging = prompter.family.imaging
    marks = "".join((*imaging.markers, *imaging.other_marks)) if imaging else ""
    for text in (*named, marks, _conversation(codec, prompter)):
        ids += codec.encode(text[:_LONGEST_TEXT]) if text else []
    return frozenset(id for id in set(ids) if is_special(codec, id))


def stated_frame(folder: Path) -> tuple[list[str], list[int]]:
    """The tokens and the ids that a model's settings name for those purposes."""
    directory = open_directory(folder)
    named: list[str] = []
    ids: list[int] = []
    for file in (TOKENIZER_CONFIG, SPECIAL_TOKENS, GENERATION, CONFIG):
        with contextlib.suppress(Blocked):
            settings = {key: value for key, value in directory.values(file).data.items() if _FRAMING.fullmatch(key)}
            named += special_tokens_in(settings).values()
            ids += [id for value in settings.values() for id in ids_in(value) if 0 <= id < 1 << 31]
    return named, ids


def _conversation(codec: Codec, prompter: Prompter) -> str:
    """With a system message, since the template's own may show the markup that it asks for."""
    question = prompter.message("user", _WORDS, images=1)
    turns = [question, prompter.message("assistant", _WORDS), question]
    for messages in ([prompter.message("system", _WORDS), *turns], turns, [question]):
        with contextlib.suppress(Exception):  # a template may raise whatever it likes
            return codec.render(messages)
    return ""


def is_special(codec: Codec, id: int) -> bool:
    return not codec.decode([id]) and bool(codec.decode([id], special=True).strip())


def ids_after_answer(codec: Codec, prompter: Prompter) -> list[int]:
    """The first tokens that the template writes after an answer."""
    turns = [prompter.message("user", "What is it?"), prompter.message("assistant", _WORDS)]
    _, answer, ending = codec.render(turns, generation_prompt=False).rpartition(_WORDS)
    return codec.encode(ending or " ")[:_LONGEST_ENDING] if answer else []


class AnswerText:
    """Spells an answer with its markup, and without its frame."""

    def __init__(self, codec: Codec, prompter: Prompter, folder: Path) -> None:
        self._codec = codec
        self._frame = framing_ids(codec, prompter, folder)

    def shows(self, id: int) -> bool:
        return id not in self._frame

    def of(self, ids: Iterable[int]) -> str:
        return self._codec.decode(list(filter(self.shows, ids)), special=True)
