"""Compile one graph for the NPU. A Windows Python may run this file, so it imports nothing of vlmconvert.

The request comes as JSON on stdin. The verdict goes to a file, since the compiler prints to both streams.
"""

import ctypes
import json
import os
import sys
import threading
import time
from pathlib import Path


def _end_with_parent() -> None:
    """Writing fails once the parent is gone. Under Wine its process id means nothing."""
    try:
        while True:
            os.write(1, b"\0")
            time.sleep(0.5)
    except OSError:
        os._exit(1)


def main() -> None:
    request = json.load(sys.stdin)
    verdict = Path(request["verdict"])
    threading.Thread(target=_end_with_parent, daemon=True).start()
    import openvino

    core = openvino.Core()
    model = core.read_model(Path(request["xml"]), Path(request["bin"]))
    verdict.write_text(json.dumps({"ended": False}))
    try:
        compiled = core.compile_model(model, "NPU", request["properties"])
        if request["blob"]:
            Path(request["blob"]).write_bytes(compiled.export_model().getvalue())
        refusal = None
    except RuntimeError as error:
        refusal = str(error)
    verdict.write_text(json.dumps({"ended": True, "refusal": refusal}))
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)  # the compiler's last words
    os._exit(0)  # after a refusal, tearing down the compiler may crash


if __name__ == "__main__":
    main()
