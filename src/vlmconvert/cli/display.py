"""Progress on stderr: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from types import TracebackType
from typing import Any, Self

from vlmconvert.cli.shared import say
from vlmconvert.core.progress import Step
from vlmconvert.core.wording import byte_size, printable

_SECONDS_BETWEEN_LINES = 15


class Display:
    """`lasting` keeps a line for each finished stage. Without it, nothing stays and a pipe gets nothing."""

    def __init__(self, *, lasting: bool = True) -> None:
        self._lasting = lasting
        self._bar: Any = None
        self._stage: str | None = None
        self._began = self._printed = time.monotonic()

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich import console, progress  # rich honours NO_COLOR

            self._bar = progress.Progress(
                progress.SpinnerColumn(),
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(bar_width=24),
                progress.TextColumn("{task.fields[amount]}"),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close(finished=error is None)

    def close(self, *, finished: bool = True) -> None:
        if self._bar:
            if finished:
                self._finish_stage()
            self._bar.stop()
            self._bar = None

    def _finish_stage(self) -> None:
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
            if self._lasting:
                seconds = time.monotonic() - self._began
                line = printable(self._stage or "") + (f" ({seconds:.0f} s)" if seconds >= 1 else "")
                self._bar.console.print(line, markup=False, highlight=False, style="dim")

    def __call__(self, step: Step) -> None:
        shown = byte_size if step.unit == "bytes" else "{:,}".format
        amount = f"{shown(step.done)} of {shown(step.total)}" if step.done is not None and step.total else ""
        is_new, now = step.stage != self._stage, time.monotonic()
        if self._bar:
            if is_new:
                self._finish_stage()
                self._bar.add_task(printable(step.stage), total=None, amount="")
            self._bar.update(self._bar.task_ids[0], completed=step.done, total=step.total, amount=amount)
        elif self._lasting and (is_new or now - self._printed > _SECONDS_BETWEEN_LINES):
            say(f"{step.stage}: {amount}" if amount else step.stage, err=True)
            self._printed = now
        if is_new:
            self._stage, self._began = step.stage, now
