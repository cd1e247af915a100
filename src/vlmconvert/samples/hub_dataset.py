"""Samples from a data set on the Hub: Parquet files, or images with a table. Only the rows needed are downloaded."""

import io
import itertools
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.errors import UsageError
from vlmconvert.core.hub_names import PARQUET_COPY_FIX
from vlmconvert.core.progress import Step
from vlmconvert.core.repository import RemoteFile, Repository
from vlmconvert.core.wording import listed, shortened
from vlmconvert.core.worker_messages import Emit
from vlmconvert.samples import tables
from vlmconvert.samples.sample import Sample
from vlmconvert.samples.tables import Row
from vlmconvert.samples.usable import UsableSamples

_SPARE_ROWS = 100
"""So that a large data set without a usable row is not downloaded whole."""


def data_files(dataset: Repository) -> list[str]:
    """Of one kind, the training split first."""
    files = sorted(dataset.sizes, key=lambda file: ("train" not in file, file))
    for suffixes in ((".parquet",), (".jsonl", ".csv", ".tsv")):
        if found := [file for file in files if file.endswith(suffixes)]:
            return found
    if images := list(filter(tables.is_image_name, files)):
        return images
    fix = f"Save some of its images and prompts to a folder. {PARQUET_COPY_FIX}"
    raise UsageError(f"The data set {dataset.name} has no Parquet, JSONL or CSV file and no images.", fix)


def needs_pyarrow(dataset: Repository) -> bool:
    return data_files(dataset)[0].endswith(".parquet")


@dataclass(frozen=True)
class ReadDataset:
    dataset: Repository
    folder: Path
    """Where images that lie inside a Parquet file are saved."""
    count: int


def read_dataset(request: ReadDataset, emit: Emit[Step]) -> list[Sample]:
    """This is a job, since pyarrow may be in the cache only. A further row takes the place of an unusable one."""
    dataset = request.dataset
    request.folder.mkdir(parents=True, exist_ok=True)
    rows = ((file, row) for file in data_files(dataset) for row in _rows(dataset, file))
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
    return usable.reported(lambda note: emit(Step(f"Note: {note}")))


def _on_disk(dataset: Repository, table: str, image: bytes | str, spare_path: Path) -> Path | None:
    """None if the data set lacks the image."""
    if isinstance(image, bytes):
        spare_path.write_bytes(image)
        return spare_path
    name = posixpath.normpath(posixpath.join(posixpath.dirname(table), image))
    return dataset.fetch([name]) / name if name in dataset.sizes else None


def _rows(dataset: Repository, file: str) -> Iterator[Row]:
    if tables.is_image_name(file):
        yield Row(file, "", (posixpath.basename(file),))
    elif file.endswith(".parquet"):
        yield from _parquet_rows(dataset, file)
    else:
        data = dataset.read(file, 0, tables.MAX_BYTES)
        yield from tables.read_rows(data if len(data) == dataset.sizes[file] else data.rpartition(b"\n")[0], file)


def _parquet_rows(dataset: Repository, file: str) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(io.BufferedReader(RemoteFile(dataset, file)), pre_buffer=False)
        columns = list(filter(tables.is_known_column, table.schema_arrow.names))
        if not columns:
            message = f"{file} in {dataset.name} has no prompt or image column: {listed(table.schema_arrow.names)}."
            raise UsageError(message, "Save some of its images and prompts to a folder.")
        batches = (batch.to_pylist() for batch in table.iter_batches(16, columns=columns))
        for number, record in enumerate(itertools.chain.from_iterable(batches), 1):
            if row := tables.row_from(record, f"{file}:{number}"):
                yield row
    except pyarrow.ArrowException as error:
        raise UsageError(f"{file} in {dataset.name} is not valid Parquet: {shortened(error, 200)}") from error
