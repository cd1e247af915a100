"""The worker's side of `workers.run_worker`."""

import gc
import os
import pickle
import pkgutil
import signal
import sys
import threading
import time
import traceback

import psutil

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import without_secrets
from vlmconvert.core.worker_failure import WorkerFailure, shortage_of
from vlmconvert.core.worker_messages import START, Emit, Raised, Returned, WorkerMessage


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
    parent_id = int(sys.argv[1])
    job_name, *warm_ups = sys.argv[2:]
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    threading.Thread(target=_die_with, args=(parent_id,), daemon=True).start()

    # Libraries print from C++ too, so the channel is moved off descriptor 1.
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    channel.write(START)
    channel_lock = threading.Lock()

    def send(message: WorkerMessage) -> None:
        sys.stdout.flush()
        data = pickle.dumps(message)
        with channel_lock:
            channel.write(data)
            channel.flush()

    try:
        gc.disable()  # imports make many objects and no garbage
        job = pkgutil.resolve_name(job_name)
        for warm_up in warm_ups:
            pkgutil.resolve_name(warm_up)()
        request = pickle.load(sys.stdin.buffer)
        gc.freeze()
        gc.enable()
        send(Returned(job(request, Emit(send))))
    except VlmconvertError as error:
        traceback.print_exc()
        send(Raised(error))
    except Exception as error:
        traceback.print_exc()
        detail = without_secrets(f"{type(error).__name__}: {error}")
        from vlmconvert.core.disk_errors import cache_error  # only a failure pays for this import

        send(Raised(cache_error(error) or WorkerFailure("failed", detail, shortage_of(error), raised=True)))
    os._exit(0)  # tearing down torch and OpenVINO takes seconds, and at times crashes


if __name__ == "__main__":
    main()
