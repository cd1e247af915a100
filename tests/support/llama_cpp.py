"""llama.cpp as a peer. LLAMA_CPP names its source folder, with `llama-server` built in `build`."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import requests

SOURCE = Path(os.environ["LLAMA_CPP"]) if os.environ.get("LLAMA_CPP") else None


def convert(checkpoint, folder):
    """To Q8_0, which has 8.5 bits for each weight."""
    folder.mkdir(exist_ok=True)
    script = [sys.executable, SOURCE / "convert_hf_to_gguf.py", checkpoint, "--outtype", "q8_0", "--outfile"]
    for arguments in ([folder / "language.gguf"], [folder / "vision.gguf", "--mmproj"]):
        subprocess.run([*script, *arguments], check=True, capture_output=True, env=os.environ | {"PYTHONPATH": SOURCE})


@contextlib.contextmanager
def serving(folder, *options):
    """Yield the server's address and its process, once it has loaded the model."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [SOURCE / "build/bin/llama-server", "-m", folder / "language.gguf", "--mmproj", folder / "vision.gguf"]
    command += ["--port", port, "--threads", os.cpu_count(), "--ctx-size", 2048, "--parallel", 1, "--cache-ram", 0]
    with psutil.Popen([*map(str, command), "--special", *options], stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_ready(port):
                assert server.poll() is None, "llama-server has ended"
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/v1", server
        finally:
            server.kill()


def _is_ready(port):
    with contextlib.suppress(requests.ConnectionError):
        return requests.get(f"http://127.0.0.1:{port}/health", timeout=10).ok
    return False
