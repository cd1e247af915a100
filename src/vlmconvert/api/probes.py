"""The samples that `evaluate` is given: a file, a folder, a data set on the Hub, or rows in memory."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.hub_names import parse_dataset_name
from vlmconvert.core.paths import exists, refuse_link_loop, user_path
from vlmconvert.samples.hub_dataset import read_dataset
from vlmconvert.samples.own_files import IN_MEMORY, read_samples, samples_of
from vlmconvert.samples.records import SUFFIXES
from vlmconvert.samples.sample import Sample
from vlmconvert.samples.tables import Reading
from vlmconvert.samples.usable import Note

Probes = str | Path | Iterable[Mapping[str, Any]]


def title_of(probes: Probes) -> str:
    return user_path(probes).name if isinstance(probes, str | os.PathLike) else IN_MEMORY


def read_probes(probes: Probes, reading: Reading, note: Note) -> list[Sample]:
    if reading.limit is not None and reading.limit < 1:
        raise UsageError(f"The limit is {reading.limit}.", "Give a positive number of samples.")
    if not isinstance(probes, str | os.PathLike):
        return samples_of(probes, note, reading)
    path = user_path(probes)
    refuse_link_loop(path)
    named = parse_dataset_name(probes) if isinstance(probes, str) else None
    is_local = exists(path) or ("//" not in str(probes) and (exists(path.parent) or path.suffix in SUFFIXES))
    if is_local or named is None:
        return read_samples(path, note, reading)

    from vlmconvert.core.hub import open_dataset  # only a Hub data set pays for this import

    return read_dataset(open_dataset(*named), reading, note)
