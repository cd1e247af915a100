"""Samples from a data set on the Hub: Parquet files, or images with a table. A large one is not downloaded whole."""

import io
import posixpath
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vlmconvert.core.errors import UsageError
from vlmconvert.core.hub_names import PARQUET_COPY_FIX
from vlmconvert.core.images import is_image_name
from vlmconvert.core.repository import RemoteFile, Repository
from vlmconvert.core.wording import counted, shortened
from vlmconvert.samples.held_images import saved
from vlmconvert.samples.image_cells import Image
from vlmconvert.samples.own_files import chosen, with_saved_images
from vlmconvert.samples.sample import Sample
from vlmconvert.samples.tables import Reading, Row, Table
from vlmconvert.samples.usable import Note, UsableSamples

_SPARE_ROWS = 100
"""They take the place of unusable ones."""
_FILES_TO_DRAW_FROM = 8
_BYTES_TO_DRAW_FROM = 256_000_000


def data_files(dataset: Repository, splits: tuple[str, ...]) -> list[str]:
    """Of one kind, and of the first of these splits that it has."""
    for is_wanted in (_ends_with(".parquet"), _ends_with(".jsonl", ".csv", ".tsv"), _is_json_table, is_image_name):
        if found := sorted(filter(is_wanted, dataset.sizes)):
            in_splits = ([file for file in found if split in file] for split in splits)
            return next(filter(None, in_splits), found)
    fix = f"Save some of its images and prompts to a folder. {PARQUET_COPY_FIX}"
    raise UsageError(f"The data set {dataset.name} has no Parquet, JSONL or CSV file and no images.", fix)


def _ends_with(*suffixes: str) -> Callable[[str], bool]:
    return lambda file: file.endswith(suffixes)


def _is_json_table(file: str) -> bool:
    return file.endswith(".json") and not posixpath.basename(file).startswith(("dataset_", "state."))


def read_dataset(dataset: Repository, reading: Reading, note: Note) -> list[Sample]:
    """With a limit, a seeded sample."""
    pool = _Pool(dataset, reading, note)
    drawing = replace(reading, limit=reading.limit and reading.limit + _SPARE_ROWS)
    drawn = list(enumerate(chosen(pool.rows(), drawing, dataset.name)))
    if pool.is_partial:
        note(f"{dataset.name} is large, so the samples are drawn from {counted(pool.count, 'row')} of it.")
    if reading.limit:
        random.Random(0).shuffle(drawn)
    usable = UsableSamples(dataset.name)
    numbers = []
    for number, (file, row) in drawn:
        # Fetched first, since a failed download is no fault of the sample.
        paths = [_on_disk(dataset, file, image) for image in row.images]
        with usable.trying(row.place):
            if None in paths:
                fix = f"Name a data set that holds its images, or save some images to a folder. {PARQUET_COPY_FIX}"
                raise UsageError(f"{dataset.name} has no image {shortened(row.images[paths.index(None)])!r}.", fix)
            usable.add(row.sample(row.place, filter(None, paths)))
            numbers.append(number)
        if len(usable.samples) == reading.limit:
            break
    return [sample for _, sample in sorted(zip(numbers, usable.reported(note), strict=True))]


def _on_disk(dataset: Repository, table: str, image: Image) -> Path | None:
    """None if the data set lacks the image."""
    if not isinstance(image, str):
        return saved(image) if isinstance(image, bytes) else image
    name = posixpath.normpath(posixpath.join(posixpath.dirname(table), image))
    return dataset.fetch([name]) / name if name in dataset.sizes else None


@dataclass
class _Pool:
    """The rows to draw from: all, or for a sample of a large data set the start of a few of its files."""

    dataset: Repository
    reading: Reading
    note: Note
    count: int = 0
    is_partial: bool = False

    def rows(self) -> Iterator[tuple[str, Row]]:
        files = data_files(self.dataset, self.reading.splits)
        if is_image_name(files[0]):
            yield from ((file, Row(file, self.reading.prompt or "", (posixpath.basename(file),))) for file in files)
            return
        limit = self.reading.limit
        if not limit or sum(self.dataset.sizes[file] for file in files) <= _BYTES_TO_DRAW_FROM:
            for file in files:
                for row in self._rows_of(RemoteFile(self.dataset, file)):
                    yield file, row if limit else with_saved_images(row)
            return
        self.is_partial = True
        parts = min(len(files), _FILES_TO_DRAW_FROM)
        for opened, file in enumerate(random.Random(0).sample(files, len(files)), 1):
            remote = RemoteFile(self.dataset, file)
            for row in self._rows_of(remote):
                yield file, row
                has_its_share = self.count >= limit * min(1, opened / parts)
                if has_its_share and remote.fetched > _BYTES_TO_DRAW_FROM / parts:
                    break
            if opened >= parts and self.count >= limit:
                return

    def _rows_of(self, remote: RemoteFile) -> Iterator[Row]:
        table = Table(remote.file, self.reading, is_own=False)
        for row in table.rows_in(io.BufferedReader(remote, 1 << 20)):
            if not self.count:  # now, since the file may not be read to its end
                for remark in table.notes():
                    self.note(remark)
            self.count += 1
            yield row
