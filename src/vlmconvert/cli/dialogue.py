"""The questions and answers of `vlmconvert run`, on the terminal."""

import contextlib
import io
import itertools
import json
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.api.run import Reply
from vlmconvert.cli.display import Display
from vlmconvert.cli.shared import report_error, say
from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import exists, find_file, user_path
from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import BLANKS
from vlmconvert.core.wording import shortened
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.conversation import hold_conversation
from vlmconvert.runtime.conversation_job import Replied
from vlmconvert.runtime.questions import Attachment, Question, attach, question_for
from vlmconvert.runtime.sessions import Load

_HELP = "Ask a question. /image FILE adds an image to it, /new starts again, and /quit ends the chat."


def _typed_path(text: str) -> Path:
    """A terminal quotes or escapes the name of a file that is dropped on it. The name as typed is tried first."""
    if not text.strip():
        raise UsageError("/image needs the name of a file.", "Type /image, a space and the name.")
    spellings = [text, text.strip(), text.strip().strip("'\"")]
    with contextlib.suppress(ValueError):
        spellings.append(" ".join(shlex.split(text)))
    paths = [find_file(user_path(spelling)) for spelling in spellings]
    return next(filter(exists, paths), paths[2])


def _is_meant_as_image(command: str) -> bool:
    """A mistyped command must not become a question. Other words may start with a slash, such as Qwen's /think."""
    return command.lower().startswith(("/im", "/iam", "/iag", "/mage", "/miage"))


@dataclass
class Dialogue:
    model: Model
    load: Load
    display: Display
    max_new_tokens: int
    is_chat: bool
    as_json: bool
    _status: int = 0
    _has_history: bool = False
    _is_in_answer: bool = False
    _asks_with_images: bool = False
    _lacks_image: bool = False
    """Whether an image was refused, alone or with its question. A model would invent what it shows."""

    def hold(self, prompt: str | None, images: list[Attachment]) -> int:
        """Return the exit status. A chat goes on after a refused line."""
        questions: Iterator[Question] = iter(())
        if prompt is not None:
            questions = self._announced(self._question(prompt, images))
            images = []
        if self.is_chat:
            questions = itertools.chain(questions, self._typed(images))
        hold_conversation(self.model, self.load, questions, self._show_reply, self.display, self._show_text)
        return self._status

    def _question(self, text: str, images: list[Attachment]) -> Question:
        self._asks_with_images = bool(images)
        question = question_for(self.model, self.load, text, images, self.max_new_tokens)
        return replace(question, continues=self._has_history)

    def _announced(self, question: Question) -> Iterator[Question]:
        self.display(Step("Reading the prompt"))
        yield question

    def _typed(self, images: list[Attachment]) -> Iterator[Question]:
        self.display.close()
        say(_HELP, err=True)
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(errors="replace")
        while (typed := self._next_line()) is not None:
            line = typed.strip(BLANKS)
            command, argument = re.split(r"\s|$", typed.lstrip(BLANKS), maxsplit=1)
            if line == "/quit":
                return
            if line == "/new":
                self._has_history = False
                self._lacks_image = False
                images = []
            elif _is_meant_as_image(command):
                images += self._attached(command, argument)
            elif line and self._lacks_image:
                self._refuse_without_image(line)
            elif line:
                try:
                    yield self._question(line, images)
                except UsageError as error:
                    self._refuse_question(error)
                images = []

    def _attached(self, command: str, argument: str) -> list[Attachment]:
        try:
            if command.lower() != "/image":
                raise UsageError(f"{command} is not a command.", "Type /image, a space and the name of a file.")
            image = attach(_typed_path(argument))
        except UsageError as error:
            self._lacks_image = True
            self._refuse(error)
            return []
        if sys.stdin.isatty():  # a person has seen the refusal, and this is their correction
            self._lacks_image = False
        return [image]

    def _refuse_without_image(self, line: str) -> None:
        """A script has not seen the refusal, so any later question of the conversation may be about that image."""
        fix = "Correct the image. Questions are answered again after /new."
        if sys.stdin.isatty():
            fix = "Add the image with /image, or ask again to go on without it."
            self._lacks_image = False
        self._refuse(UsageError(f"{shortened(line)!r} is not answered, since an image before it was refused.", fix))

    def _refuse_question(self, error: UsageError) -> None:
        self._lacks_image = self._asks_with_images
        self._refuse(error)

    @staticmethod
    def _next_line() -> str | None:
        if sys.stdin.isatty():
            say("> ", err=True, end="")
        line = sys.stdin.readline()
        return line.rstrip("\r\n") if line else None

    def _refuse(self, error: UsageError) -> None:
        if not self.is_chat:
            raise error
        self.display.close()
        status = report_error(error)
        if not sys.stdin.isatty():  # a script must learn that a line was not answered
            self._status = status

    def _show_text(self, text: str) -> None:
        text = text if self._is_in_answer else text.lstrip()
        if text and not self.as_json:
            self.display.close()
            say(text, end="")
            self._is_in_answer = True

    def _show_reply(self, replied: Replied) -> None:
        if isinstance(replied.answer, UsageError):
            self._refuse_question(replied.answer)
            return
        self.display.close()
        self._has_history = True
        self._is_in_answer = False
        reply = Reply(replied.question, replied.answer, self.load, replied.load_seconds)
        say(json.dumps(reply.to_dict()) if self.as_json else "")
        say(reply.summary, err=True)
