"""Jobs for workers, and a way to lose a real one."""

import contextlib
import os
import threading
import time

import psutil


def answer_when_told(signal_file, emit):
    emit.limit_silence(2)
    emit(os.getpid())
    while not signal_file.exists():
        time.sleep(0.02)
    return "answered"


@contextlib.contextmanager
def losing(job, *, spared=0):
    """Kill this process's workers for `job` as they start, except the first `spared`."""
    done = threading.Event()
    seen = []

    def watch():
        while not done.wait(0.005):
            for child in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if child not in seen and any(word.endswith(job) for word in child.cmdline()):
                        seen.append(child)
                        if len(seen) > spared:
                            child.kill()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    assert len(seen) > spared, f"no worker for {job} was lost"
