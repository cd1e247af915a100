"""Run the compiler on one graph, in a process of its own: after a refusal, the next compile in a process may crash."""

import collections
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from vlmconvert.core.cache import work_folder
from vlmconvert.core.paths import link
from vlmconvert.core.progress import Progress, silent
from vlmconvert.core.watch import Watch, death
from vlmconvert.core.worker_failure import Shortage, WorkerFailure, shortage_of
from vlmconvert.core.workers import ENVIRONMENT, keep_noise
from vlmconvert.modeldir.properties import Properties
from vlmconvert.runtime.compiler import script, wine
from vlmconvert.runtime.compiler.model import Compiler, CompilerKind, Verdict

SECONDS_ALLOWED = 1800
_BLOB = "graph.blob"
_LINES_KEPT = 200
_SHARE_OF_FREE_MEMORY = 0.9


def compile_graph(
    compiler: Compiler,
    xml: Path,
    bin: Path,
    properties: Properties,
    seconds: float,
    progress: Progress = silent,
    *,
    blob: Path | None = None,
) -> Verdict:
    """`blob` is where to keep the result. Raises WorkerFailure without a verdict, as when time or memory runs out."""
    with work_folder() as work:
        verdict = work / "verdict.json"
        command, environment, paths = _invocation(compiler, xml, bin, work, progress)
        request = json.dumps(paths | {"verdict": verdict.name, "properties": properties, "blob": blob and _BLOB})
        start = time.monotonic()
        status, peak_memory, printed = _run(command, environment, work, request, seconds)
        taken = time.monotonic() - start
        stated = json.loads(verdict.read_bytes()) if verdict.exists() else None
        if stated and stated["ended"] and stated["refusal"] is None:
            if blob:
                shutil.move(work / _BLOB, blob)
            return Verdict(None, taken, peak_memory)
    said = f"{printed}\n{stated.get('refusal', '')}" if stated else printed
    if shortage_of(said) is Shortage.MEMORY:
        raise WorkerFailure("ran out of memory", shortage=Shortage.MEMORY)
    failure = death(status, peak_memory, printed[-400:])
    if stated is None or failure.shortage or (status < 0 and -status != signal.SIGABRT and -status != signal.SIGSEGV):
        raise failure
    return Verdict(said if stated["ended"] else f"{said}\nThe compiler {failure.what}.", taken, peak_memory)


def _invocation(
    compiler: Compiler, xml: Path, bin: Path, work: Path, progress: Progress
) -> tuple[list[str], dict[str, str], dict[str, str]]:
    """Return the command, its environment, and the graph's files by the names that the command can open."""
    shutil.copyfile(script.__file__, work / "compile.py")
    if compiler.kind is not CompilerKind.WINE:
        paths = {"xml": str(xml.absolute()), "bin": str(bin.absolute())}
        return [sys.executable, "-P", "compile.py"], os.environ | ENVIRONMENT, paths
    program = wine.find_wine()
    assert program
    folder = wine.provide_windows_python(program, progress)
    # The model's own path may hold characters that Windows forbids.
    link(xml, work / "graph.xml")
    link(bin, work / "graph.bin")
    command = [*wine.python_command(program, folder), "compile.py"]
    return command, wine.environment(folder) | ENVIRONMENT, {"xml": "graph.xml", "bin": "graph.bin"}


def _run(
    command: list[str], environment: dict[str, str], work: Path, request: str, seconds: float
) -> tuple[int, int, str]:
    """Return the status, the peak memory and the last lines printed."""
    lines: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=environment, cwd=work)
    assert process.stdin and process.stdout
    reader = threading.Thread(target=keep_noise, args=(process.stdout, None, lines), daemon=True)
    reader.start()
    watch = Watch(process.pid, None, int(psutil.virtual_memory().available * _SHARE_OF_FREE_MEMORY), None)
    try:
        with contextlib.suppress(OSError), process.stdin:
            process.stdin.write(request.encode())
        while process.poll() is None:
            watch.check()
            if watch.silence > seconds:
                raise WorkerFailure(f"had not finished after {seconds:g} s and was stopped")
            time.sleep(0.1)
    finally:
        process.kill()
        process.wait()
    reader.join(0.5)  # Wine's server holds the pipe open for some seconds more
    return process.returncode, watch.peak_memory, "\n".join(lines.copy())
