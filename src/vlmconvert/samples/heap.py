"""The pages of a file of samples, a PDF, a TIFF or a folder of those. A page is opened only when its turn comes."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL.Image import Image

from vlmconvert.core.errors import UsageError
from vlmconvert.core.images import decode_image, is_image_file, open_image, tiff_pages
from vlmconvert.core.repository import read_range
from vlmconvert.core.wording import listed
from vlmconvert.modeldir.prompts import NO_CONTEXT, Context
from vlmconvert.samples.own_files import ImageFinder, refusing_unreadable, rows_of_file, table_in
from vlmconvert.samples.pdf import SeenAs, count_pages, render
from vlmconvert.samples.sample import DEFAULT_PROMPT
from vlmconvert.samples.tables import Reading, Row, Table
from vlmconvert.samples.usable import Note


@dataclass(frozen=True)
class Page:
    name: str
    """A file's path within the heap, or a row's place in its table."""
    number: int | None
    """Within a PDF or a TIFF, from 1."""
    prompt: str
    version: object
    """Changes when the input does."""
    open_images: Callable[[], list[Image]]
    """Raises UsageError."""
    context: Context = NO_CONTEXT

    @property
    def id(self) -> str:
        return hashlib.sha256(ascii((self.name, self.number, self.prompt, self.version)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Heap:
    path: Path
    reading: Reading
    seen_as: SeenAs
    output: Path
    """It may lie in the folder."""

    def pages(self, note: Note) -> Iterator[Page]:
        """Each call gives the same."""
        with refusing_unreadable(self.path):
            if self.path.is_fifo():
                raise UsageError(f"{self.path} is a pipe, and the samples are read twice.", "Save them to a file.")
            table = None if _is_document(self.path) else table_in(self.path, self._has_samples)
            if table:
                yield from self._of_table(table, note)
            elif self.path.is_dir():
                yield from self._of_folder(note)
            else:
                yield from self._of_document(self.path, self.path.name)

    def _has_samples(self, table: Path) -> bool:
        """A folder of scans may also hold a list of another kind, or earlier answers."""
        rows = rows_of_file(Table(table.name, self.reading), table)
        with contextlib.suppress(UsageError), contextlib.closing(rows):
            return bool(next(rows).images)
        return False

    def _of_folder(self, note: Note) -> Iterator[Page]:
        others = []
        for folder, subfolders, names in os.walk(self.path, onerror=_raise):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            for path in (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))):
                name = path.relative_to(self.path).as_posix()
                if _is_document(path):
                    yield from self._of_document(path, name)
                elif path.absolute() != self.output.absolute():
                    others.append(name)
        if others:
            note(f"In {self.path.name}, only images and PDFs are read, and not {listed(others)}.")

    def _of_document(self, path: Path, name: str) -> Iterator[Page]:
        prompt = self.reading.prompt or DEFAULT_PROMPT
        size = _size(path)
        try:
            if _is_pdf(path):
                openers = [partial(render, path, index, self.seen_as) for index in range(count_pages(path))]
            else:
                openers = [partial(open_image, path, frame) for frame in tiff_pages(path)]
        except UsageError as error:
            yield Page(name, None, prompt, size, partial(_raise, error))
            return
        for number, opener in enumerate(openers, 1):
            yield Page(name, number, prompt, size, partial(_alone, opener))
        if not openers:
            yield Page(name, None, prompt, size, lambda: [open_image(path)])

    def _of_table(self, path: Path, note: Note) -> Iterator[Page]:
        finder = ImageFinder(self.reading.image_root or path.parent)
        table = Table(path.name, self.reading, finder.has)
        for number, row in enumerate(rows_of_file(table, path), 1):
            names = [image for image in row.images if isinstance(image, str)]
            version = number, row.context, names, [len(image) for image in row.images if isinstance(image, bytes)]
            name = (", ".join(names) or row.place) + row.turn
            yield Page(name, None, row.prompt or DEFAULT_PROMPT, version, partial(_of_row, row, finder), row.context)
        for remark in table.notes():
            note(remark)


def _of_row(row: Row, finder: ImageFinder) -> list[Image]:
    row.refuse_unusable()
    return [
        decode_image(each, row.place) if isinstance(each, bytes) else open_image(finder.path(str(each)))
        for each in row.images
    ]


def _alone(open_one: Callable[[], Image]) -> list[Image]:
    return [open_one()]


def _raise(error: Exception) -> list[Image]:
    raise error


def _size(path: Path) -> int | None:
    with contextlib.suppress(OSError):
        return path.stat().st_size
    return None


def _is_pdf(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.is_file() and (read_range(path, 0, 4) == b"%PDF" or path.suffix.lower() == ".pdf")
    return path.suffix.lower() == ".pdf"


def _is_document(path: Path) -> bool:
    return not path.is_dir() and (_is_pdf(path) or is_image_file(path))
