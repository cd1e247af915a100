"""Progress on stderr: a bar on a terminal, plain lines elsewhere."""

import sys
import threading
import time
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

from vlmconvert.cli.shared import say
from vlmconvert.core.progress import Step
from vlmconvert.core.wording import byte_size, duration, printable

_SECONDS_BETWEEN_LINES = 15


@dataclass
class _Line:
    """The stage that one build is in."""

    stage: str
    began: float
    printed: float
    task: Any = None
    first_done: int = 0

    def time_left(self, step: Step, now: float) -> str:
        """For steps that take equally long."""
        made = (step.done or 0) - self.first_done
        if step.unit not in ("layers", "steps", "samples", "pages") or made < 1:
            return ""
        return f" {step.unit}, {duration((now - self.began) / made * ((step.total or 0) - (step.done or 0)))} left"


class Display:
    """`lasting` keeps a line for each finished stage. Without it, nothing stays and a pipe gets nothing."""

    def __init__(self, *, lasting: bool = True) -> None:
        self._lasting = lasting
        self._bar: Any = None
        self._lines: dict[str | None, _Line] = {}
        self._finished: set[tuple[str | None, str]] = set()
        """The checks resume after each load or compile, and that is no news."""
        self._lock = threading.Lock()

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
                for build in list(self._lines):
                    self._finish_stage(build)
            self._bar.stop()
            self._bar = None

    def _finish_stage(self, build: str | None) -> None:
        if (line := self._lines.pop(build, None)) and self._bar:
            self._bar.remove_task(line.task)
            seconds = time.monotonic() - line.began
            if self._lasting and (seconds >= 1 or (build, line.stage) not in self._finished):
                self._finished.add((build, line.stage))
                text = printable(line.stage) + (f" ({seconds:.0f} s)" if seconds >= 1 else "")
                self._bar.console.print(text, markup=False, highlight=False, style="dim")

    def __call__(self, step: Step) -> None:
        shown = byte_size if step.unit == "bytes" else "{:,}".format
        has_ended = step.unit == "builds"
        counts = step.done is not None and step.total and not has_ended
        amount = f"{shown(step.done or 0)} of {shown(step.total or 0)}" if counts else ""
        stage = f"{step.build}: {step.stage}" if step.build else step.stage
        now = time.monotonic()
        with self._lock:
            if step.build:
                self._finish_stage(None)
            if is_new := step.build not in self._lines or self._lines[step.build].stage != stage:
                self._finish_stage(step.build)
                task = self._bar and self._bar.add_task(printable(stage), total=None, amount="")
                self._lines[step.build] = _Line(stage, now, now, task, step.done or 0)
            line = self._lines[step.build]
            amount += line.time_left(step, now)
            amount += f", {step.detail}" if step.detail else ""
            if self._bar:
                self._bar.update(line.task, completed=step.done, total=step.total, amount=amount)
            elif self._lasting and (is_new or now - line.printed > _SECONDS_BETWEEN_LINES):
                say(f"{stage}: {amount}" if amount else stage, err=True)
                line.printed = now
            if has_ended:
                self._finish_stage(step.build)
