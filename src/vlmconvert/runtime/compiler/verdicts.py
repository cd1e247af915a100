"""Remember the compiles that passed. A refusal is tried again, since its cause may have been the machine."""

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.modeldir.properties import Properties
from vlmconvert.runtime.compiler.model import Compiler, Verdict
from vlmconvert.runtime.compiler.process import compile_graph


def key_for(fingerprint: str, properties: Properties, compiler: Compiler) -> str:
    return cache_key("compile", [compile_graph], fingerprint, properties, str(compiler))


def recall(key: str) -> Verdict | None:
    values = cache_entries.recall(key)
    return Verdict(None, **values) if values else None


def remember(key: str, verdict: Verdict) -> None:
    if verdict.refusal is None:
        values = {"seconds": verdict.seconds, "peak_memory": verdict.peak_memory}
        cache_entries.store(key, "a graph that compiled for an NPU", [], values)
