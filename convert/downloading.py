"""Download a model's weight files in the background, while the stream engine reads those that have arrived."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.paths import link
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.repository import Repository
from vlmconvert.ir.floats import Array

from .compress.reader import WeightReader
from .source.tensors import Tensor

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class ArrivingReader(WeightReader):
    def stretch(self, tensor: Tensor, start: int, count: int) -> Array:
        self.wait_for(tensor.file)
        return super().stretch(tensor, start, count)

    def wait_for(self, file: str) -> None:
        while not (self.folder / file).exists():
            if _failure_mark(self.folder).exists():
                raise VlmconvertError(f"{file} was not downloaded.", "Run the command again.")
            time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def downloading(
    repository: Repository, files: Sequence[str], folder: Path, progress: Progress
) -> Iterator[Future[None]]:
    """Each file appears in `folder` when it is whole. A failed download is raised in place of what follows from it."""
    stop = threading.Event()
    snapshot = repository.fetch([])

    def link_arrived() -> None:
        for file in files:
            if not (folder / file).exists() and not repository.missing_bytes([file]):
                link(snapshot / file, folder.with_name("arriving"))  # a link may be a copy, which takes time
                folder.with_name("arriving").replace(folder / file)

    def watch(step: Step) -> None:
        if stop.is_set():
            raise CancelledError
        link_arrived()
        progress(step)

    def download() -> None:
        try:
            repository.fetch(files, watch)
            link_arrived()
        except BaseException:
            _failure_mark(folder).touch()
            raise

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(download)
        try:
            yield result
        except Exception:
            if _failure_mark(folder).exists():
                result.result()
            raise
        finally:
            stop.set()


def _failure_mark(folder: Path) -> Path:
    """A file, since the reader waits in another process."""
    return folder.with_name("download failed")
