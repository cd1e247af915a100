"""The worker's side of `workers.run_worker`."""

import importlib
import json
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from typing import Any

import psutil

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.workers import is_out_of_memory


def _die_with(parent_id: int) -> None:
    """A worker whose parent was killed must not go on writing."""
    try:
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    except psutil.NoSuchProcess:
        pass
    os._exit(1)


def main() -> None:
    job, parent_id = sys.argv[1], int(sys.argv[2])
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    threading.Thread(target=_die_with, args=(parent_id,), daemon=True).start()

    # Libraries print from C++ too, so the channel is moved off descriptor 1.
    channel = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    channel_lock = threading.Lock()

    def send(message: dict[str, Any]) -> None:
        sys.stdout.flush()
        with channel_lock:
            print(json.dumps(message), file=channel, flush=True)

    try:
        request = pickle.load(sys.stdin.buffer)
        module, function = job.split(":")
        send({"result": getattr(importlib.import_module(module), function)(request, lambda e: send({"event": e}))})
    except VlmconvertError as error:
        traceback.print_exc()
        send({"refusal": {"message": error.message, "fix": error.fix, "usage": isinstance(error, UsageError)}})
    except Exception as error:
        traceback.print_exc()
        send({"error": f"{type(error).__name__}: {error}", "out_of_memory": is_out_of_memory(error)})
    os._exit(0)  # tearing down torch and OpenVINO takes seconds, and at times crashes


if __name__ == "__main__":
    main()
