"""Wall time, CPU time, peak memory and disk of a command and all its children."""

import contextlib
import math
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.2


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    memory: int
    disk: int
    """The most that the disk held beyond what the command left on it."""
    wall_range: tuple[float, float] | None = None
    """The fastest and the slowest of several runs."""
    was_stopped: bool = False


def median_of(run: Callable[[], Cost], runs: int) -> Cost:
    """The run with the median time, and the highest peak of memory among all."""
    costs = sorted((run() for _ in range(runs)), key=lambda cost: cost.wall)
    wall_range = (costs[0].wall, costs[-1].wall) if runs > 1 else None
    return replace(costs[runs // 2], memory=max(cost.memory for cost in costs), wall_range=wall_range)


def measure(command: list[object], folder: Path, *, stop_after: float = math.inf, **environment: object) -> Cost:
    """Temporary files go to `folder`'s disk too, so that they are counted. `stop_after` is in seconds."""
    os.sync()
    (temporary := folder / "tmp").mkdir(exist_ok=True)
    variables = {**os.environ, "TMPDIR": temporary, "OPENVINO_TELEMETRY_OPTOUT": 1, **environment}
    memory, fullest, began = 0, 0, time.monotonic()
    with (folder / "last.log").open("w") as log:
        process = psutil.Popen(
            list(map(str, command)), stdout=log, stderr=subprocess.STDOUT, env={k: str(v) for k, v in variables.items()}
        )
        sampled, was_stopped = 0.0, False
        while (ended := os.wait4(process.pid, os.WNOHANG))[0] == 0:
            if time.monotonic() - sampled > SAMPLE_SECONDS:
                sampled = time.monotonic()
                with contextlib.suppress(psutil.Error):
                    memory = max(memory, sum(member.memory_info().rss for member in (process, *process.children(True))))
                fullest = max(fullest, shutil.disk_usage(folder).used)
            if not was_stopped and time.monotonic() - began > stop_after:
                process.terminate()
                was_stopped = True
            time.sleep(0.02)
    wall, (_, status, usage) = time.monotonic() - began, ended
    if status and not was_stopped:
        raise SystemExit(f"{command} failed:\n{(folder / 'last.log').read_text()[-2000:]}")
    # The kernel's own record catches one process's peak between two samples.
    memory = max(memory, usage.ru_maxrss * 1024)
    disk = max(0, fullest - shutil.disk_usage(folder).used)
    return Cost(wall, usage.ru_utime + usage.ru_stime, memory, disk, was_stopped=was_stopped)
