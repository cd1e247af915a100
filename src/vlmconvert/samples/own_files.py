"""The user's own samples: a table of prompts, a folder with one, or a folder of images."""

import os
from pathlib import Path

from vlmconvert.core.errors import UsageError, nearest
from vlmconvert.core.images import is_image_file, is_image_name, refuse_other_medium
from vlmconvert.core.paths import FileFinder, exists, refuse_link_loop, user_path
from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.samples import tables
from vlmconvert.samples.sample import DEFAULT_PROMPT, MOST_SAMPLES, Sample
from vlmconvert.samples.usable import MOST_EXPLAINED, Note, UsableSamples


def read_samples(path: Path, note: Note = lambda _: None, *, with_answers: bool = True) -> list[Sample]:
    """`note` is told what is not used, such as a sample whose image is damaged."""
    refuse_link_loop(path)
    try:
        table = _table_in(path) if exists(path) and path.is_dir() else path
        return _from_table(table, note, with_answers) if table else _from_images(path, note)
    except OSError as error:
        message = f"{error.filename or path} cannot be read: {error.strerror}."
        raise UsageError(message, "Name a readable folder of images, or a JSONL or CSV file.") from error


def _refuse_too_many(count: int, origin: Path) -> None:
    if count > MOST_SAMPLES:
        message = f"{origin} has too many samples: the limit is {MOST_SAMPLES:,}."
        raise UsageError(message, "Use only some of them.")


def _visible(folder: Path) -> list[Path]:
    """Leave out the hidden files of file managers and Excel. A broken link stays in, so that it gets reported."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))


def _table_in(folder: Path) -> Path | None:
    files = [path for path in _visible(folder) if not path.is_dir()]
    found = [path for path in files if path.suffix.lower() in tables.SUFFIXES]
    found = found or [path for path in files if path.suffix.lower() in (".xlsx", ".xls", ".ods")]
    if len(found) > 1:
        raise UsageError(f"{folder} has several tables: {listed(path.name for path in found)}.", "Name one of them.")
    return next(iter(found), None)


def _from_images(folder: Path, note: Note) -> list[Sample]:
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
    _refuse_too_many(len(images), folder)
    if others:
        names = listed(f"{path.name}/" if path.is_dir() else path.name for path in others)
        note(f"In {folder.name}, only the images are used, and not {names}.")
    usable = UsableSamples(str(folder))
    for path in images:
        with usable.trying(path.name):
            usable.add(Sample(path.name, DEFAULT_PROMPT, (path,)))
    return usable.reported(note)


class _Images:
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
        fix = f"Did you mean {guess!r}?" if guess else "Name a file, relative to the table. URLs are not downloaded."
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


def _from_table(table: Path, note: Note, with_answers: bool) -> list[Sample]:
    with table.open("rb") as file:
        data = file.read(tables.MAX_BYTES + 1)
    if not data and table.is_fifo():
        raise UsageError(f"The pipe {table} is empty. A pipe can be read only once.", "Save the table to a file.")
    found = _Images(table.parent)
    rows = tables.read_rows(
        data, table.name, is_own=True, with_answers=with_answers, is_file=found.has, most=MOST_SAMPLES + 1
    )
    _refuse_too_many(len(rows), table)
    if unused := dict.fromkeys(column for row in rows for column in row.unused_columns):
        names = listed(repr(shortened(column, 40)) for column in unused)
        note(f"{table.name} has {counted(len(unused), 'column')} that vlmconvert does not use: {names}.")
    usable = UsableSamples(table.name)
    for number, row in enumerate(rows, 1):
        with usable.trying(row.place):
            images = [found.path(str(name)) for name in row.images]
            usable.add(row.sample(", ".join(image.name for image in images) or f"text {number}", images))
    return usable.reported(note)
