"""Make rows of prompts, images and answers from a file's records."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from vlmconvert.core import textfiles
from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.modeldir.prompts import NO_CONTEXT, Context
from vlmconvert.samples import accepted, columns
from vlmconvert.samples.cells import Cells
from vlmconvert.samples.choices import LETTERS, take_choices, take_optional, with_choices
from vlmconvert.samples.columns import is_blank, key_of
from vlmconvert.samples.conversations import exchanges_in, take_messages, without_marks
from vlmconvert.samples.dialects import Dialects
from vlmconvert.samples.image_cells import Image, IsFile, images_in, no_file
from vlmconvert.samples.records import Record, records_in
from vlmconvert.samples.sample import DEFAULT_PROMPT, Sample

_SURROGATE = re.compile("[\ud800-\udfff]")
_FAILED_FORMULA = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL)!)")
_OTHER_MEDIA = ("video", "videos", "audio", "audios")
_CAPTION = "text"


@dataclass(frozen=True)
class Reading:
    """How the user wants a file to be read."""

    with_answers: bool = True
    prompt: str | None = None
    """For each sample, in place of its own. Without a column for the answer, the others are that answer's fields."""
    takes_objects: bool = False
    """An answer may be a JSON object. Otherwise such a cell holds boxes or votes."""
    image_root: Path | None = None
    limit: int | None = None
    """Take a seeded sample of so many."""
    most: int = 100_000
    """Without a limit, more are refused."""
    splits: tuple[str, ...] = ("val", "test", "dev")
    """Of a data set, the first of these that it has is read."""


@dataclass(frozen=True)
class Row:
    place: str
    prompt: str
    images: tuple[Image, ...]
    answers: tuple[str, ...] = ()
    context: Context = NO_CONTEXT
    choices: tuple[str, ...] = ()
    problem: UsageError | None = None
    """Why it cannot be used."""

    @property
    def turn(self) -> str:
        """Goes after a name."""
        return f", turn {len(self.context.turns) + 1}" if self.context.turns else ""

    def refuse_unusable(self) -> None:
        if self.problem:
            raise self.problem
        if any(map(_SURROGATE.search, (self.prompt, *self.answers, *self.context.texts))):
            raise UsageError("the text holds half of a Unicode character.", "Remove it, or write it in full.")
        if failed := next(filter(_FAILED_FORMULA.fullmatch, (self.prompt, *self.answers)), None):
            raise UsageError(f"a cell holds the spreadsheet's error {failed}.", "Correct its formula.")

    def sample(self, name: str, images: Iterable[Path]) -> Sample:
        self.refuse_unusable()
        prompt = self.prompt or DEFAULT_PROMPT
        return Sample(name + self.turn, prompt, tuple(images), self.answers, self.context, self.choices)


@dataclass
class Table:
    name: str
    reading: Reading
    is_file: IsFile = no_file
    is_own: bool = True
    """In the user's own table, an unknown column may hold the prompts under another name."""
    _unused: dict[str, None] = field(default_factory=dict)
    _answer_columns: dict[str, str] = field(default_factory=dict)
    _has_captions: bool = False

    def rows_in(self, file: io.BufferedReader) -> Iterator[Row]:
        return self.rows_of(records_in(file, self.name))

    def rows_of(self, records: Iterable[Record]) -> Iterator[Row]:
        seen: set[str] = set()
        count = 0
        dialects = Dialects(self.name)
        for record in (replace(each, cells=dialects.renamed(each.cells)) for each in records):
            if not isinstance(record.cells, dict) or not any(map(columns.is_known, record.cells)):
                message = f"{record.place}: {shortened(record.cells)} has no prompt and no image."
                raise UsageError(message, columns.NAME_THEM)
            seen.update(map(str, record.cells))
            for row in self._rows(record, dialects):
                count += 1
                yield row
        self._refuse_unknown_prompt(seen)
        if not count:
            raise UsageError(f"{self.name} has no rows.", "Give each sample a line with `image` and `prompt`.")

    def notes(self) -> Iterator[str]:
        if self._has_captions:
            yield f"In {self.name}, the column 'text' is taken as the caption, and so as the accepted answer."
        if self._unused:
            names = listed(repr(shortened(column, 40)) for column in self._unused)
            yield f"{self.name} has {counted(len(self._unused), 'column')} that vlmconvert does not use: {names}."

    def _rows(self, record: Record, dialects: Dialects) -> list[Row]:
        try:
            cells = Cells(replace(record, cells=dialects.rewritten(record.cells)))
            if not all(is_blank(cells.take(key)) for key in _OTHER_MEDIA):
                raise UsageError("it has a video or audio.", "Use samples with text and images.")
            images = list(images_in(list(map(cells.take, cells.keys_like(columns.IMAGE.fullmatch))), self.is_file))
            # A row that holds its image may also name the file that it came from.
            images = [image for image in images if isinstance(image, bytes)] or images
            system = cells.take_text(*columns.SYSTEM) or None
            messages = take_messages(cells)
            exchanges = [] if messages is None else list(exchanges_in(messages, images, system, self.is_file))
        except UsageError as problem:
            return [Row(record.place, "", (), problem=problem)]
        rows = [Row(cells.place, e.prompt, e.images, tuple(filter(None, [e.answer])), e.context) for e in exchanges]
        if not rows:
            rows = [self._plain_row(cells, tuple(images), Context(system))]
        elif not rows[-1].answers:
            rows[-1] = replace(rows[-1], answers=self._answers(cells, columns.REPLY))
        self._unused |= {cells.names[key]: None for key, cell in cells.left.items() if not is_blank(cell)}
        rows = [row for row in rows if row.prompt or row.images]
        if self.reading.prompt:
            rows = [replace(row, prompt=with_choices(self.reading.prompt, row.choices)) for row in rows[:1]]
        return rows if self.reading.with_answers else [replace(row, answers=()) for row in rows]

    def _plain_row(self, cells: Cells, images: tuple[Image, ...], context: Context) -> Row:
        is_of_images = PurePosixPath(self.name).stem == "metadata" or any(isinstance(each, bytes) for each in images)
        has_caption = bool(images and (is_of_images or self.reading.prompt)) and _CAPTION in cells.left
        asked = self._question(cells, [key for key in columns.PROMPT if key != _CAPTION or not has_caption])
        question, marked = without_marks(asked)
        question = question.strip()
        images = images or tuple(filter(None, marked))
        choices = take_choices(cells) if question else ()
        hint = take_optional(cells, "hint") if choices else ""
        prompt = with_choices("\n".join(filter(None, (hint, question))), choices)

        replies = (*columns.REPLY, _CAPTION) if has_caption and not question else columns.REPLY
        if type(cells.left.get("answer")) is int and 0 <= cells.left["answer"] < len(choices):
            answers: tuple[str, ...] = (LETTERS[cells.take("answer")],)
        elif self.reading.prompt and not cells.keys_like(lambda key: columns.ANSWER.fullmatch(key) or key in replies):
            answers = _as_fields(cells)
        else:
            answers = self._answers(cells, replies)
        self._has_captions |= has_caption and _CAPTION not in cells.left
        return Row(cells.place, prompt, images, answers, context, choices)

    @staticmethod
    def _question(cells: Cells, keys: list[str]) -> str:
        prompt = cells.take(*keys)
        if isinstance(prompt, list | dict):
            raise UsageError(f"{cells.place}: the prompt is a list or a mapping.", "Write it as text.")
        parts = "" if prompt is None else str(prompt), cells.take_text("input") if "instruction" in cells.names else ""
        return "\n".join(parts).translate(textfiles.TYPOGRAPHY)

    def _answers(self, cells: Cells, replies: tuple[str, ...]) -> tuple[str, ...]:
        found = [each for key in cells.keys_like(columns.ANSWER.fullmatch) for each in self._answers_in(cells, key)]
        for key in (key for key in replies if key in cells.left and not found):
            is_text = isinstance(cells.left[key], str)  # one answer, whatever it holds
            found += filter(None, [cells.take_text(key)]) if is_text else self._answers_in(cells, key)
        return tuple(found)

    def _answers_in(self, cells: Cells, key: str) -> list[str]:
        cell = cells.left[key]
        if not self.reading.with_answers:
            answers: list[str] | None = []
        elif isinstance(cell, dict) and self.reading.takes_objects:
            answers = [json.dumps(cell, ensure_ascii=False, default=str)]
        else:
            is_typed = cells.is_typed or isinstance(cell, list)
            answers = (accepted.in_json_value if is_typed else accepted.in_csv_cell)(cell, cells.place)
        if answers is not None:
            cells.take(key)
        if answers and columns.ANSWER.fullmatch(key):
            self._answer_columns[key.rstrip("s0123456789")] = cells.names[key]
            self._refuse_rival_columns()
        return answers or []

    def _refuse_rival_columns(self) -> None:
        """`answer1` and `answer2` belong together. A `label` beside them may hold anything."""
        if len(self._answer_columns) > 1:
            names = listed(repr(shortened(column.strip(), 40)) for column in self._answer_columns.values())
            raise UsageError(
                f"{self.name} has several columns that could hold the answer: {names}.",
                "Rename those that do not hold it. If all do, call them answer1, answer2 and so on.",
            )

    def _refuse_unknown_prompt(self, seen: set[str]) -> None:
        unknown = sorted(column for column in seen if column.strip() and not columns.is_known(column))
        is_clear = not set(map(key_of, seen)).isdisjoint((*columns.PROMPT, *columns.CONVERSATION, "caption"))
        if self.is_own and unknown and not is_clear and not self.reading.prompt:
            raise UsageError(
                f"{self.name} has no column `prompt`, but has {listed(map(shortened, unknown))}.",
                "Rename the column that holds the prompts, or give one for all with --prompt. "
                "To have each image described, add an empty column `prompt`.",
            )


def _as_fields(cells: Cells) -> tuple[str, ...]:
    fields = {cells.names[key].strip(): cells.take(key) for key in cells.keys_like(bool)}
    return () if all(map(is_blank, fields.values())) else (json.dumps(fields, ensure_ascii=False, default=str),)
