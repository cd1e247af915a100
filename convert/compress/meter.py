"""One line of progress for submodels that are written at the same time."""

import contextlib
import threading
import time
from collections.abc import Iterator

from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit


class Meter:
    """Reports the bytes that all writers have written, under the stage that began last."""

    def __init__(self, emit: Emit[Step], expected_bytes: int) -> None:
        self._emit = emit
        self._expected_bytes = expected_bytes
        self._lock = threading.Lock()
        self._stages: list[str] = []
        self._done = 0
        self._reported = 0.0
        self._has_failed = False

    @contextlib.contextmanager
    def stage(self, stage: str) -> Iterator[None]:
        """An error is shown under the last stage that was reported, so a stage that fails has the last word."""
        with self._lock:
            self._stages.append(stage)
            self._report(Step(stage))
        try:
            yield
        except Exception:
            with self._lock:
                self._report(Step(stage))
                self._has_failed = True
            raise
        with self._lock:
            self._stages.remove(stage)

    def advance(self, written: int) -> None:
        with self._lock:
            self._done += written
            if time.monotonic() - self._reported > 0.2:
                self._reported = time.monotonic()
                self._report(Step(self._stages[-1], min(self._done, self._expected_bytes), self._expected_bytes))

    def _report(self, step: Step) -> None:
        if not self._has_failed:
            self._emit(step)
