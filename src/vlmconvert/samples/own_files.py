"""The user's own samples: a table of prompts, a folder with one, or a folder of images."""

from collections.abc import Callable
from pathlib import Path

from vlmconvert.core.errors import UsageError, nearest
from vlmconvert.core.images import open_image, refuse_other_medium
from vlmconvert.core.paths import exists, find_file, user_path
from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.samples import tables
from vlmconvert.samples.sample import DEFAULT_PROMPT, MOST_SAMPLES, Sample

Note = Callable[[str], None]


def read_samples(path: Path, note: Note = lambda _: None) -> list[Sample]:
    """Every image is opened, so a bad one is refused before the build starts. `note` is told what is not used."""
    try:
        table = _table_in(path) if exists(path) and path.is_dir() else path
        samples = _from_table(table, note) if table else _from_images(path, note)
    except OSError as error:
        raise UsageError(
            f"{path} cannot be read: {error.strerror}.", "Name a folder, or a JSONL or CSV file."
        ) from error
    if len(samples) > MOST_SAMPLES:
        raise UsageError(f"{path} has {len(samples):,} samples, and the limit is {MOST_SAMPLES:,}.", "Keep a part.")
    for image in dict.fromkeys(image for sample in samples for image in sample.images):
        open_image(image)
    return samples


def _visible(folder: Path) -> list[Path]:
    """Without what file managers and Excel leave."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")) and path.is_file())


def _table_in(folder: Path) -> Path | None:
    files = _visible(folder)
    found = [path for path in files if path.suffix.lower() in tables.SUFFIXES]
    found = found or [path for path in files if path.suffix.lower() in (".xlsx", ".xls", ".ods")]
    if len(found) > 1:
        raise UsageError(f"{folder} has several tables: {listed(path.name for path in found)}.", "Name one of them.")
    return next(iter(found), None)


def _from_images(folder: Path, note: Note) -> list[Sample]:
    files = _visible(folder)
    images = [path for path in files if tables.is_image_name(path.name)]
    others = [path for path in files if not tables.is_image_name(path.name)]
    if not images:
        for path in others:
            refuse_other_medium(path)
        raise UsageError(f"{folder} has no pictures and no table of prompts.", "Add PNG or JPEG files, or a CSV file.")
    if others:
        note(f"Of {folder.name}, only the images are used, and not {listed(path.name for path in others)}.")
    return [Sample(path.name, DEFAULT_PROMPT, (path,)) for path in images]


def _from_table(table: Path, note: Note) -> list[Sample]:
    with table.open("rb") as file:
        rows = tables.read_rows(file.read(tables.MAX_BYTES + 1), table.name, is_own=True)
    if unused := dict.fromkeys(column for row in rows for column in row.unused_columns):
        names = listed(repr(shortened(column, 40)) for column in unused)
        note(f"{table.name} has {counted(len(unused), 'column')} that vlmconvert does not use: {names}.")
    samples = []
    for number, row in enumerate(rows, 1):
        images = tuple(_image_path(str(name), table.parent, row.place) for name in row.images)
        name = ", ".join(image.name for image in images) or f"text {number}"
        samples.append(Sample(name, row.prompt or DEFAULT_PROMPT, images, row.answers))
    return samples


def _image_path(name: str, folder: Path, place: str) -> Path:
    """As Windows and macOS would find it, on which the table may have been written."""
    for spelling in (name, name.replace("\\", "/")):
        path = find_file(folder / user_path(spelling), any_case=True)
        if exists(path):
            return path.absolute()
    beside = [file.name for file in _visible(path.parent)] if exists(path.parent) and path.parent.is_dir() else []
    guess = nearest(path.name, filter(tables.is_image_name, beside))
    fix = f"Did you mean {guess}?" if guess else "Name a file, relative to the table. Addresses are not downloaded."
    raise UsageError(f"{place}: there is no picture {shortened(name, 200)!r}.", fix)
