"""Remember the compiles that passed. A refusal is tried again, since its cause may have been the machine."""

import contextlib
import hashlib
import json
from pathlib import Path

from vlmconvert.core.cache import cache_folder
from vlmconvert.core.textfiles import read_json_object, write_json
from vlmconvert.modeldir.properties import Properties
from vlmconvert.runtime.compiler.model import Compiler, Verdict


def entry_for(fingerprint: str, properties: Properties, compiler: Compiler) -> Path:
    key = json.dumps([fingerprint, properties, str(compiler)], sort_keys=True)
    return cache_folder("compiles") / f"passed-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


def recall(entry: Path) -> Verdict | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        stored = read_json_object(entry)
        return Verdict(None, float(stored["seconds"]), int(stored["peak_memory"]))
    return None


def remember(entry: Path, verdict: Verdict) -> None:
    if verdict.refusal is None:
        with contextlib.suppress(OSError):
            write_json(entry, {"seconds": verdict.seconds, "peak_memory": verdict.peak_memory})
