"""The user's own samples: a table of prompts, a folder with one, or a folder of images."""

import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from PIL.Image import Image

from vlmconvert.core.errors import UsageError, nearest
from vlmconvert.core.images import as_png, as_shown, is_image_file, is_image_name, refuse_other_medium
from vlmconvert.core.paths import FileFinder, exists, refuse_link_loop, user_path
from vlmconvert.core.wording import listed, shortened
from vlmconvert.samples.held_images import is_saved, saved
from vlmconvert.samples.records import SUFFIXES, Record
from vlmconvert.samples.sample import DEFAULT_PROMPT, Sample, seeded_sample
from vlmconvert.samples.tables import Reading, Row, Table
from vlmconvert.samples.usable import MOST_EXPLAINED, Note, UsableSamples

T = TypeVar("T")
_AS_IT_IS = Reading()
IN_MEMORY = "the rows"


def read_samples(path: Path, note: Note = lambda _: None, reading: Reading = _AS_IT_IS) -> list[Sample]:
    """`note` is told what is not used, such as a sample whose image is damaged."""
    with refusing_unreadable(path):
        path = _split_in(path, reading, note)
        file = table_in(path)
        if file is None:
            return _from_images(path, note, reading)
        finder = ImageFinder(reading.image_root or file.parent)
        table = Table(file.name, reading, finder.has)
        return _from_rows(table, rows_of_file(table, file), finder, note)


def samples_of(rows: Iterable[Mapping[str, Any]], note: Note, reading: Reading) -> list[Sample]:
    """From rows in memory, whose images may also be Pillow's."""
    finder = ImageFinder(reading.image_root or Path())
    table = Table(IN_MEMORY, reading, finder.has)
    records = (Record(f"row {number}", _as_stored(row)) for number, row in enumerate(rows, 1))
    return _from_rows(table, table.rows_of(records), finder, note)


def _as_stored(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_stored(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_stored, value))
    if isinstance(value, Image):
        return as_png(as_shown(value))
    return str(value) if isinstance(value, os.PathLike) else value


@contextlib.contextmanager
def refusing_unreadable(path: Path) -> Iterator[None]:
    refuse_link_loop(path)
    try:
        yield
    except OSError as error:
        message = f"{error.filename or path} cannot be read: {error.strerror}."
        raise UsageError(
            message, "Check the path. It may name a folder of images, a file of samples, or for `run` a PDF."
        ) from error


def rows_of_file(table: Table, path: Path) -> Generator[Row, None, None]:
    with path.open("rb") as file:
        if not file.peek(1) and path.is_fifo():
            raise UsageError(f"The pipe {path} is empty. A pipe can be read only once.", "Save the table to a file.")
        yield from table.rows_in(file)


def chosen(items: Iterable[T], reading: Reading, origin: object) -> list[T]:
    if reading.limit:
        return seeded_sample(items, reading.limit)
    taken = list(itertools.islice(items, reading.most + 1))
    if len(taken) > reading.most:
        raise UsageError(f"{origin} has too many samples: the limit is {reading.most:,}.", "Use only some of them.")
    return taken


def _visible(folder: Path) -> list[Path]:
    """Leave out the hidden files of file managers and Excel. A broken link stays in, so that it gets reported."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))


def _split_in(folder: Path, reading: Reading, note: Note) -> Path:
    """A data set's folder may hold nothing but its splits and its card."""
    entries = _visible(folder) if exists(folder) and folder.is_dir() else []
    if _tables_among(entries) or any(is_image_name(entry.name) for entry in entries):
        return folder
    named = (entry for split in reading.splits for entry in entries if entry.name.startswith(split) and entry.is_dir())
    if found := next(named, None):
        note(f"Of {folder.name}, the split {found.name} is read.")
    return found or folder


def _tables_among(entries: list[Path]) -> list[Path]:
    files = [path for path in entries if not path.is_dir()]
    found = [path for path in files if path.suffix.lower() in SUFFIXES]
    return found or [path for path in files if path.suffix.lower() in (".xlsx", ".xls", ".ods")]


def table_in(folder: Path, counts: Callable[[Path], bool] = bool) -> Path | None:
    """A file is its own table."""
    if not (exists(folder) and folder.is_dir()):
        return folder
    found = list(filter(counts, _tables_among(_visible(folder))))
    if len(found) > 1:
        raise UsageError(f"{folder} has several tables: {listed(path.name for path in found)}.", "Name one of them.")
    return next(iter(found), None)


def _from_images(folder: Path, note: Note, reading: Reading) -> list[Sample]:
    images = []
    others = []
    for path in _visible(folder):
        if not path.is_dir() and is_image_file(path):
            images.append(path)
        else:
            others.append(path)
    if not images:
        for path in others:
            refuse_other_medium(path)
        fix = "Add PNG or JPEG files, or a CSV file. Subfolders are not searched."
        raise UsageError(f"{folder} has no images and no table of prompts.", fix)
    images = chosen(images, reading, folder)
    if others:
        names = listed(f"{path.name}/" if path.is_dir() else path.name for path in others)
        note(f"In {folder.name}, only the images are used, and not {names}.")
    usable = UsableSamples(str(folder))
    for path in images:
        with usable.trying(path.name):
            usable.add(Sample(path.name, reading.prompt or DEFAULT_PROMPT, (path,)))
    return usable.reported(note)


class ImageFinder:
    """Finds the images of a table, which may have been written on Windows or macOS."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._finder = FileFinder(any_case=True)
        self._found: dict[str, Path | None] = {}
        self._missed = 0

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def path(self, name: str) -> Path:
        if path := self._find(name):
            return path
        self._missed += 1
        guess = self._nearest(name) if self._missed <= MOST_EXPLAINED else None  # slow in a large folder
        fix = (
            f"Did you mean {guess!r}?"
            if guess
            else "Name a file, relative to the table, --image-root or a recipe's image_root. URLs are not downloaded."
        )
        raise UsageError(f"there is no image {shortened(name, 200)!r}.", fix)

    def _nearest(self, name: str) -> str | None:
        wanted = self._spellings(name)[-1]
        beside = _visible(wanted.parent) if exists(wanted.parent) and wanted.parent.is_dir() else []
        return nearest(wanted.name, (file.name for file in beside if is_image_name(file.name)))

    def _find(self, name: str) -> Path | None:
        if name not in self._found:
            paths = map(self._finder.find, self._spellings(name))
            self._found[name] = next(filter(os.path.lexists, paths), None)
        return self._found[name]

    def _spellings(self, name: str) -> list[Path]:
        """The name as it is written comes first."""
        return [self._folder / name, self._folder / user_path(name.replace("\\", "/"))]


def with_saved_images(row: Row) -> Row:
    return replace(row, images=tuple(saved(each) if isinstance(each, bytes) else each for each in row.images))


def _from_rows(table: Table, rows: Iterator[Row], finder: ImageFinder, note: Note) -> list[Sample]:
    # All rows would not fit into memory with their images. For a few of them, not all images need be saved.
    light = rows if table.reading.limit else map(with_saved_images, rows)
    taken = list(map(with_saved_images, chosen(light, table.reading, table.name)))
    for remark in table.notes():
        note(remark)
    usable = UsableSamples(table.name)
    for number, row in enumerate(taken, 1):
        with usable.trying(row.place):
            images = [finder.path(str(name)) for name in row.images]
            name = row.place if any(map(is_saved, images)) else ", ".join(image.name for image in images)
            usable.add(row.sample(name or f"text {number}", images))
    return usable.reported(note)
