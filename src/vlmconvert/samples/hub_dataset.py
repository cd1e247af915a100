"""Samples from a data set on the Hub: Parquet files, or images with a table. Only the rows needed are downloaded."""

import io
import itertools
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.errors import UsageError
from vlmconvert.core.hub_names import PARQUET_COPY_FIX
from vlmconvert.core.images import is_image_name
from vlmconvert.core.progress import Step
from vlmconvert.core.repository import RemoteFile, Repository
from vlmconvert.core.wording import shortened
from vlmconvert.samples.sample import Sample
from vlmconvert.samples.tables import Reading, Row, Table
from vlmconvert.samples.usable import Note, UsableSamples

_FOR_CALIBRATION = Reading(with_answers=False)
_SPARE_ROWS = 100
"""So that a large data set without a usable row is not downloaded whole."""


def data_files(dataset: Repository, splits: tuple[str, ...] = ("train",)) -> list[str]:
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


def needs_pyarrow(dataset: Repository) -> bool:
    return data_files(dataset)[0].endswith(".parquet")


@dataclass(frozen=True)
class ReadDataset:
    dataset: Repository
    folder: Path
    """Where images that lie inside a Parquet file are saved."""
    count: int
    reading: Reading = _FOR_CALIBRATION
    splits: tuple[str, ...] = ("train",)


def read_dataset(request: ReadDataset, emit: Callable[[Step], None]) -> list[Sample]:
    """It can run as a job. A further row takes the place of an unusable one."""
    dataset = request.dataset
    request.folder.mkdir(parents=True, exist_ok=True)
    notes: list[str] = []
    rows = ((file, row) for file in data_files(dataset, request.splits) for row in _rows(request, file, notes.append))
    usable = UsableSamples(dataset.name)
    for number, (file, row) in enumerate(itertools.islice(rows, request.count + _SPARE_ROWS)):
        # Fetched first, since a failed download is no fault of the sample.
        paths = [
            _on_disk(dataset, file, image, request.folder / f"{number}-{index}")
            for index, image in enumerate(row.images)
        ]
        with usable.trying(row.place):
            if None in paths:
                fix = f"Name a data set that holds its images, or save some images to a folder. {PARQUET_COPY_FIX}"
                raise UsageError(f"{dataset.name} has no image {shortened(row.images[paths.index(None)])!r}.", fix)
            usable.add(row.sample(row.place, filter(None, paths)))
        if len(usable.samples) == request.count:
            break
    samples = usable.reported(notes.append)
    for note in notes:
        emit(Step(f"Note: {note}"))
    return samples


def _on_disk(dataset: Repository, table: str, image: bytes | str, spare_path: Path) -> Path | None:
    """None if the data set lacks the image."""
    if isinstance(image, bytes):
        spare_path.write_bytes(image)
        return spare_path
    name = posixpath.normpath(posixpath.join(posixpath.dirname(table), image))
    return dataset.fetch([name]) / name if name in dataset.sizes else None


def _rows(request: ReadDataset, file: str, note: Note) -> Iterator[Row]:
    if is_image_name(file):
        yield Row(file, request.reading.prompt or "", (posixpath.basename(file),))
        return
    table = Table(file, request.reading, is_own=False)
    rows = table.rows_in(io.BufferedReader(RemoteFile(request.dataset, file), 1 << 18))
    first = next(rows)
    for remark in table.notes():  # now, since the file may not be read to its end
        note(remark)
    yield first
    yield from rows
